// Packed B is a list of panels, each [k][panel_columns].
#include "native/gemm_pack.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/grid.h"
#include "native/tiles.h"

#include <string.h>

typedef float Quad __attribute__((vector_size(16), aligned(sizeof(float)), may_alias));

void matrix_offsets(const Grid *grid, int64_t stride, Extent span, int64_t *offsets) {
    if (grid) {
        grid_offsets(grid, span.first, span.count, offsets);
        return;
    }
    for (int64_t i = 0; i < span.count; i++) {
        offsets[i] = (span.first + i) * stride;
    }
}

static bool is_contiguous(const Grid *grid, int64_t stride) {
    return grid ? grid->rank == 1 && grid->strides[0] == 1 : stride == 1;
}

// Four columns, each of four adjacent elements, become four rows.
static inline void transpose_quads(const float *source, const int64_t *columns, float *target,
                                   int64_t width) {
    Quad a = *(const Quad *)(source + columns[0]);
    Quad b = *(const Quad *)(source + columns[1]);
    Quad c = *(const Quad *)(source + columns[2]);
    Quad d = *(const Quad *)(source + columns[3]);
    for (int i = 0; i < 4; i++) {
        *(Quad *)(target + i * width) = (Quad){a[i], b[i], c[i], d[i]};
    }
}

void gemm_pack_panel(const Matrix *b, const float *scale, Extent rows, Extent columns,
                     float *panel) {
    int64_t width = tile_kernels()->panel_columns;
    int64_t row_offsets[BLOCK_DEPTH];
    int64_t column_offsets[MAX_PANEL_COLUMNS] = {0};
    matrix_offsets(b->rows, b->row_stride, rows, row_offsets);
    matrix_offsets(b->columns, b->column_stride, columns, column_offsets);
    if (columns.count < width) {
        memset(panel, 0, (size_t)(rows.count * width) * sizeof(float));
    }
    bool by_rows = is_contiguous(b->columns, b->column_stride);
    bool by_columns = !by_rows && is_contiguous(b->rows, b->row_stride);
    int64_t quad_rows = by_rows ? rows.count : by_columns ? rows.count / 4 * 4 : 0;
    int64_t quad_columns = columns.count / 4 * 4;
    for (int64_t k = 0; k < quad_rows; k += by_rows ? 1 : 4) {
        const float *source = b->data + row_offsets[k];
        for (int64_t j = 0; j < quad_columns; j += 4) {
            if (by_rows) {
                *(Quad *)(panel + k * width + j) = *(const Quad *)(source + columns.first + j);
            } else {
                transpose_quads(source, column_offsets + j, panel + k * width + j, width);
            }
        }
    }
    for (int64_t k = 0; k < rows.count; k++) {
        float *row = panel + k * width;
        for (int64_t j = k < quad_rows ? quad_columns : 0; j < columns.count; j++) {
            row[j] = b->data[row_offsets[k] + column_offsets[j]];
        }
        for (int64_t j = 0; scale && j < columns.count; j++) {
            row[j] *= scale[columns.first + j];
        }
    }
}

size_t gemm_packed_bytes(int64_t k, int64_t n) {
    int64_t width = tile_kernels()->panel_columns;
    int64_t bytes = 0;
    bool fits = checked_mul(k, ceil_div(n, width), &bytes) &&
                checked_mul(bytes, width * (int64_t)sizeof(float), &bytes);
    return fits ? align_up((size_t)bytes) : SIZE_MAX;
}

typedef struct {
    int64_t k, n, width;
    const Matrix *b;
    const float *scale;
    float *packed;
} Packing;

static void pack_panels(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Packing *job = context;
    for (int64_t j = begin * job->width; j < end * job->width; j += job->width) {
        for (int64_t k = 0; k < job->k; k += BLOCK_DEPTH) {
            gemm_pack_panel(job->b, job->scale, (Extent){k, min_i64(BLOCK_DEPTH, job->k - k)},
                            (Extent){j, min_i64(job->width, job->n - j)},
                            job->packed + j * job->k + k * job->width);
        }
    }
}

void gemm_pack(int64_t k, int64_t n, const Matrix *b, const float *scale, float *packed) {
    Packing job = {k, n, tile_kernels()->panel_columns, b, scale, NULL};
    job.packed = packed;
    parallel_for(ceil_div(n, job.width), parallel_grain(k * job.width), pack_panels, &job);
}
