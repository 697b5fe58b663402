// The target is made a row at a time. A row runs from the innermost resampled axis inwards: the
// source rows that it depends on are blended into one, which is then stretched along that axis.
#include "native/resample.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/convert.h"
#include "native/vectorised.h"

#include <math.h>
#include <string.h>

enum { THIN_ROWS = 6 };

typedef struct {
    const Resampling *plan;
    const Tensor *source;
    const Tensor *target;
    float *scratch;
    int row_axis;
    int64_t inner;             // elements inside one position of the row axis
    int64_t strides[MAX_RANK]; // the source's
    uint64_t outside;          // as an element of the tensors' type
} Job;

// The source rows behind one target row: a box of indices, walked like an odometer.
typedef struct {
    int64_t position[MAX_RANK]; // in the target
    ResampleSpan spans[MAX_RANK];
    int64_t tap[MAX_RANK];
} Box;

double cubic_weight(double distance, double a) {
    double d = fabs(distance);
    if (d <= 1) {
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    }
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

// Starts at the first corner of the box for item `index` of the first `rank` axes. False if it is
// empty.
static bool box_open(const Resampling *plan, int rank, int64_t index, Box *box) {
    bool inside = true;
    for (int axis = rank - 1; axis >= 0; axis--) {
        const ResampleAxis *table = &plan->axes[axis];
        int64_t position = index % table->target_size;
        index /= table->target_size;
        box->position[axis] = position;
        box->spans[axis] = table->spans ? table->spans[position] : (ResampleSpan){position, 1};
        box->tap[axis] = 0;
        inside &= box->spans[axis].count > 0;
    }
    return inside;
}

static bool box_advance(Box *box, int rank) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++box->tap[axis] < box->spans[axis].count) {
            return true;
        }
        box->tap[axis] = 0;
    }
    return false;
}

static int64_t box_offset(const Job *job, const Box *box, int rank) {
    int64_t offset = 0;
    for (int axis = 0; axis < rank; axis++) {
        offset += (box->spans[axis].first + box->tap[axis]) * job->strides[axis];
    }
    return offset;
}

static double box_weight(const Resampling *plan, const Box *box, int rank) {
    double weight = 1;
    for (int axis = 0; axis < rank; axis++) {
        const ResampleAxis *table = &plan->axes[axis];
        if (table->spans) {
            weight *= table->weights[box->position[axis] * table->taps + box->tap[axis]];
        }
    }
    return weight;
}

static void fill_outside(const Job *job, char *target, int64_t count) {
    size_t size = dtype_size(job->target->dtype);
    for (int64_t i = 0; i < count; i++) {
        memcpy(target + (size_t)i * size, &job->outside, size);
    }
}

INLINED void pick_pieces(const Job *job, const char *source, char *target, size_t bytes) {
    const ResampleAxis *axis = &job->plan->axes[job->row_axis];
    const ResampleSpan *spans = axis->spans;
    for (int64_t i = 0, count = axis->target_size; i < count; i++, target += bytes) {
        if (spans[i].count) {
            memcpy(target, source + (size_t)spans[i].first * bytes, bytes);
        } else {
            fill_outside(job, target, job->inner);
        }
    }
}

static void pick_rows(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Job *job = context;
    size_t size = dtype_size(job->source->dtype);
    size_t piece = (size_t)job->inner * size;
    int64_t pieces = job->plan->axes[job->row_axis].target_size;
    size_t row_bytes = (size_t)pieces * piece;
    const char *previous = NULL;
    for (int64_t row = begin; row < end; row++) {
        char *target = (char *)job->target->data + (size_t)row * row_bytes;
        Box box;
        const char *source = NULL;
        if (box_open(job->plan, job->row_axis, row, &box)) {
            source =
                (char *)job->source->data + (size_t)box_offset(job, &box, job->row_axis) * size;
        }
        if (!source) {
            fill_outside(job, target, pieces * job->inner);
        } else if (source == previous) {
            memcpy(target, target - row_bytes, row_bytes);
        } else if (piece == sizeof(float)) {
            pick_pieces(job, source, target, sizeof(float));
        } else {
            pick_pieces(job, source, target, piece);
        }
        previous = source;
    }
}

INLINED void accumulate(float *restrict sum, const float *restrict values, float weight,
                        int64_t count, bool first) {
    if (first) {
        for (int64_t i = 0; i < count; i++) {
            sum[i] = weight * values[i];
        }
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        sum[i] += weight * values[i];
    }
}

// With nothing to vectorise inside a position, several rows go together.
static int rows_at_once(int64_t inner) {
    return inner == 1 ? THIN_ROWS : 1;
}

// Stretches `rows` adjacent rows, which share the work of reading the table.
INLINED void stretch_rows(const Job *job, const float *restrict source, float *restrict target,
                          int64_t inner, int rows) {
    const ResampleAxis axis = job->plan->axes[job->row_axis];
    int64_t source_row = axis.source_size * inner;
    int64_t target_row = axis.target_size * inner;
    for (int64_t i = 0; i < axis.target_size; i++, target += inner) {
        ResampleSpan span = axis.spans[i];
        const float *weights = axis.weights_f32 + i * axis.taps;
        const float *values = source + span.first * inner;
        if (span.count == 2) {
            float left = weights[0];
            float right = weights[1];
            for (int row = 0; row < rows; row++, values += source_row) {
                for (int64_t k = 0; k < inner; k++) {
                    target[row * target_row + k] = left * values[k] + right * values[inner + k];
                }
            }
            continue;
        }
        for (int row = 0; row < rows; row++, values += source_row) {
            if (span.count == 0) {
                fill_outside(job, (char *)(target + row * target_row), inner);
            }
            for (int64_t tap = 0; tap < span.count; tap++) {
                accumulate(target + row * target_row, values + tap * inner, weights[tap], inner,
                           tap == 0);
            }
        }
    }
}

// False if the target row lies outside the source.
INLINED bool blend_row(const Job *job, int64_t row, float *blend, int64_t count) {
    Box box;
    bool first = true;
    for (bool more = box_open(job->plan, job->row_axis, row, &box); more; first = false) {
        accumulate(blend, (float *)job->source->data + box_offset(job, &box, job->row_axis),
                   (float)box_weight(job->plan, &box, job->row_axis), count, first);
        more = box_advance(&box, job->row_axis);
    }
    return !first;
}

PER_ISA_RANGE(mix_rows, Job) {
    const ResampleAxis *axis = &job->plan->axes[job->row_axis];
    int64_t source_row = axis->source_size * job->inner;
    int64_t target_row = axis->target_size * job->inner;
    float *blend = job->scratch + thread * resample_scratch_count(job->plan);
    for (int64_t row = begin; row < end;) {
        float *target = (float *)job->target->data + row * target_row;
        int64_t most = min_i64(rows_at_once(job->inner), end - row);
        int rows = 0;
        while (rows < most && blend_row(job, row + rows, blend + rows * source_row, source_row)) {
            rows++;
        }
        if (rows == 0) {
            fill_outside(job, (char *)target, target_row);
        } else if (rows == THIN_ROWS) {
            stretch_rows(job, blend, target, 1, THIN_ROWS);
        } else if (job->inner == 1) {
            stretch_rows(job, blend, target, 1, rows);
        } else {
            stretch_rows(job, blend, target, job->inner, 1);
        }
        row += max_i64(rows, 1);
    }
}

// Any type, an element at a time.
static void mix_elements(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Job *job = context;
    int rank = job->plan->rank;
    bool whole = !dtype_in(job->target->dtype, TYPES_FLOAT);
    for (int64_t index = begin; index < end; index++) {
        Box box;
        double sum = job->plan->outside;
        if (box_open(job->plan, rank, index, &box)) {
            sum = 0;
            do {
                sum += box_weight(job->plan, &box, rank) *
                       tensor_real(job->source, box_offset(job, &box, rank));
            } while (box_advance(&box, rank));
        }
        store_real(job->target->dtype, job->target->data, index, whole ? nearbyint(sum) : sum);
    }
}

// The innermost axis that changes, or -1. Sets the number of elements inside it.
static int find_row_axis(const Resampling *plan, int64_t *inner) {
    int axis = plan->rank - 1;
    for (*inner = 1; axis >= 0 && !plan->axes[axis].spans; axis--) {
        *inner *= plan->axes[axis].source_size;
    }
    return axis;
}

int64_t resample_scratch_count(const Resampling *resampling) {
    int64_t inner = 0;
    int axis = find_row_axis(resampling, &inner);
    if (axis < 0 || resampling->nearest) {
        return 0;
    }
    size_t count = (size_t)(resampling->axes[axis].source_size * inner * rows_at_once(inner));
    return (int64_t)(align_up(count * sizeof(float)) / sizeof(float));
}

void resample(const Resampling *resampling, const Tensor *source, const Tensor *target,
              float *scratch) {
    Job job = {.plan = resampling, .source = source, .target = target};
    job.scratch = scratch;
    job.row_axis = find_row_axis(resampling, &job.inner);
    if (job.row_axis < 0) {
        memcpy(target->data, source->data, tensor_bytes(target));
        return;
    }
    int64_t stride = 1;
    for (int axis = resampling->rank - 1; axis >= 0; axis--) {
        job.strides[axis] = stride;
        stride *= resampling->axes[axis].source_size;
    }
    store_real(target->dtype, &job.outside, 0, resampling->outside);

    int64_t row = resampling->axes[job.row_axis].target_size * job.inner;
    int64_t count = tensor_count(target);
    if (resampling->nearest) {
        parallel_for(count / row, parallel_grain(row), pick_rows, &job);
    } else if (source->dtype == DTYPE_F32) {
        parallel_for(count / row, parallel_grain(2 * row), mix_rows, &job);
    } else {
        parallel_for(count, parallel_grain(32), mix_elements, &job);
    }
}
