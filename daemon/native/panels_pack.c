// Weights into panels, and rows into codes.
#include "native/panels.h"

#include "cpu/parallel.h"
#include "native/vectorised.h"
#include "tensor/half.h"

#include <float.h>

enum { LARGEST_CODE = 127, LARGEST_WEIGHT = 127 };

typedef struct {
    PanelFormat format;
    int64_t columns, depth;
    const float *weights;
    char *packed;
    float largest; // of all the weights, if they share a scale
} Packing;

static float largest_of(const float *values, int64_t count) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++) {
        largest = GREATER_OF(fabsf(values[i]), largest);
    }
    return largest;
}

static void pack_f32(const Packing *job, const float *column, int lane, void *panel) {
    float(*lines)[PANEL_WIDTH] = panel;
    for (int64_t k = 0; k < job->depth; k++) {
        lines[k][lane] = column[k];
    }
}

static void pack_bf16(const Packing *job, const float *column, int lane, void *panel) {
    uint32_t(*lines)[PANEL_WIDTH] = panel;
    for (int64_t k = 0; k < job->depth; k++) {
        lines[k / 2][lane] |= (uint32_t)f32_to_bf16(column[k]) << (k % 2 * 16);
    }
}

static void pack_s8(const Packing *job, const float *column, int lane, void *panel) {
    float(*header)[PANEL_WIDTH] = panel;
    int8_t(*lines)[PANEL_WIDTH][4] = (void *)(header + S8_HEADER_LINES);
    double largest = job->format.scale_per_column ? largest_of(column, job->depth) : job->largest;
    double factor = largest > 0 ? LARGEST_WEIGHT / largest : 0;
    int32_t sum = 0;
    for (int64_t k = 0; k < job->depth; k++) {
        int32_t weight = (int32_t)lrint(column[k] * factor);
        lines[k / 4][lane][k % 4] = (int8_t)weight;
        sum += weight;
    }
    header[0][lane] = (float)(largest / LARGEST_WEIGHT);
    header[1][lane] = (float)sum;
}

static void pack_some(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Packing *job = context;
    DType dtype = job->format.dtype;
    void (*pack_column)(const Packing *, const float *, int, void *) =
        dtype == DTYPE_S8 ? pack_s8 : (dtype == DTYPE_BF16 ? pack_bf16 : pack_f32);
    int64_t across = ceil_div(job->columns, PANEL_WIDTH);
    int64_t bytes = panel_bytes(dtype, job->depth);
    for (int64_t index = begin; index < end; index++) {
        char *panel = job->packed + index * bytes;
        int64_t first = index % across * PANEL_WIDTH;
        const float *columns = job->weights + (index / across * job->columns + first) * job->depth;
        memset(panel, 0, (size_t)bytes);
        for (int lane = 0; lane < min_i64(PANEL_WIDTH, job->columns - first); lane++) {
            pack_column(job, columns + lane * job->depth, lane, panel);
        }
    }
}

void panels_pack(PanelFormat format, int64_t matrices, int64_t columns, int64_t depth,
                 const float *weights, void *packed) {
    Packing job = {format, columns, depth, weights, packed, 0};
    if (format.dtype == DTYPE_S8 && !format.scale_per_column) {
        job.largest = largest_of(weights, matrices * columns * depth);
    }
    parallel_for(matrices * ceil_div(columns, PANEL_WIDTH), parallel_grain(depth * PANEL_WIDTH),
                 pack_some, &job);
}

typedef struct {
    const float *values;
    int64_t count;
    CodedRow *row;
} Coding;

PER_ISA(code_row, Coding) {
    const float *restrict x = job->values;
    const int64_t count = job->count;
    float lows[LANES];
    float highs[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        lows[lane] = highs[lane] = count ? x[0] : 0;
    }
    // NaN counts as infinity, so that it shows in the range.
    FOR_LANES(count, lows[lane] = LESSER_OF(x[i], lows[lane]);
              float value = LESSER_OF(x[i], INFINITY);
              highs[lane] = GREATER_OF(value, highs[lane]));
    JOIN_LANES(lows, LESSER_OF)
    JOIN_LANES(highs, GREATER_OF)
    const float low = lows[0];
    const float range = highs[0] - low;
    uint8_t *restrict codes = job->row->codes;
    job->row->low = low;
    job->row->step = isfinite(range) ? range / LARGEST_CODE : NAN;
    memset(codes, 0, (size_t)coded_row_bytes(count) - sizeof(CodedRow));
    if (isfinite(range) && range > LARGEST_CODE * FLT_MIN) {
        const float factor = LARGEST_CODE / range;
        for (int64_t i = 0; i < count; i++) {
            codes[i] = (uint8_t)(int32_t)((x[i] - low) * factor + 0.5F); // NOLINT(*-roundings)
        }
    }
}

void panels_code_rows(int64_t rows, int64_t depth, const float *source, int64_t stride,
                      void *coded) {
    for (int64_t row = 0; row < rows; row++) {
        void *target = (char *)coded + row * coded_row_bytes(depth);
        code_row(&(Coding){source + row * stride, depth, target});
    }
}
