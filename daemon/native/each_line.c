#include "native/each_line.h"

#include "cpu/parallel.h"
#include "native/convert.h"
#include "native/fold.h"

enum { ELEMENT_COST = 4 };

typedef struct {
    const LineJob *job;
    const Tensor *input;
    const Tensor *output;
    int64_t *scratch;
} Context;

static int64_t scratch_per_thread(const LineJob *job) {
    return 2 * job->lines.length;
}

int64_t each_line_scratch(const LineJob *job) {
    return scratch_per_thread(job) * parallel_width();
}

// Each of the two buffers also stages the other's elements in their narrow type.
static void do_lines(void *opaque, int64_t begin, int64_t end, int thread) {
    const Context *context = opaque;
    const LineJob *job = context->job;
    Lines lines = job->lines;
    int64_t *values = context->scratch + thread * scratch_per_thread(job);
    int64_t *results = values + lines.length;
    DType from = context->input->dtype;
    DType to = context->output->dtype;
    Line line = {job->settings, fold_type(from), lines.length, values, results};
    int64_t made = job->gives_index ? 1 : lines.length;
    for (int64_t index = begin; index < end; index++) {
        int64_t column = index % lines.inner;
        const char *source = context->input->data;
        source += ((index - column) * lines.length + column) * dtype_size(from);
        if (lines.inner > 1) {
            walk_copy(dtype_size(from), source, lines.inner, results, 1, lines.length);
            source = (const char *)results;
        }
        convert_span(from, source, line.type, values, lines.length);
        job->function(&line);
        convert_span(job->gives_index ? DTYPE_S64 : line.type, results, to, values, made);
        char *target = context->output->data;
        target += ((index - column) * made + column) * dtype_size(to);
        walk_copy(dtype_size(to), values, 1, target, lines.inner, made);
    }
}

void each_line(const LineJob *job, const Tensor *input, const Tensor *output, void *scratch) {
    parallel_for(job->lines.outer * job->lines.inner,
                 parallel_grain(job->lines.length * ELEMENT_COST), do_lines,
                 &(Context){job, input, output, scratch});
}

#define FIND_EXTREME(name, Type, IS_NAN)                                              \
    static int64_t name(const Type *values, int64_t count, bool largest, bool last) { \
        int64_t best = last ? count - 1 : 0;                                          \
        int64_t step = last ? -1 : 1;                                                 \
        for (int64_t i = best, left = count; left > 0; i += step, left--) {           \
            if (IS_NAN(values[i])) {                                                  \
                return i;                                                             \
            }                                                                         \
            if (largest ? values[i] > values[best] : values[i] < values[best]) {      \
                best = i;                                                             \
            }                                                                         \
        }                                                                             \
        return best;                                                                  \
    }
#define NEVER(value) false

FIND_EXTREME(extreme_f64, double, isnan)
FIND_EXTREME(extreme_s64, int64_t, NEVER)
FIND_EXTREME(extreme_u64, uint64_t, NEVER)

int64_t line_extreme(const Line *line, bool largest, bool last) {
    if (line->type == DTYPE_F64) {
        return extreme_f64(line->values, line->length, largest, last);
    }
    return line->type == DTYPE_S64 ? extreme_s64(line->values, line->length, largest, last)
                                   : extreme_u64(line->values, line->length, largest, last);
}
