// Packed B is a list of panels, each [k][panel_columns].
#include "native/gemm_pack.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/grid.h"
#include "native/tiles.h"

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

void gemm_pack_panel(const Matrix *b, const float *scale, Extent rows, Extent columns, float *panel,
                     int64_t stride) {
    const TileKernels *kernels = tile_kernels();
    int64_t row_offsets[BLOCK_DEPTH];
    int64_t column_offsets[MAX_PANEL_COLUMNS];
    PanelCopy copy = {.depth = rows.count, .columns = columns.count, .stride = stride};
    copy.panel = panel;
    if (rows.count == 0) {
        return;
    }
    if (is_contiguous(b->columns, b->column_stride)) {
        matrix_offsets(b->rows, b->row_stride, rows, row_offsets);
        copy.source = b->data + columns.first;
        copy.offsets = row_offsets;
        kernels->copy_rows(&copy);
    } else if (is_contiguous(b->rows, b->row_stride)) {
        matrix_offsets(b->columns, b->column_stride, columns, column_offsets);
        copy.source = b->data + rows.first;
        copy.offsets = column_offsets;
        kernels->copy_columns(&copy);
    } else {
        matrix_offsets(b->rows, b->row_stride, rows, row_offsets);
        matrix_offsets(b->columns, b->column_stride, columns, column_offsets);
        int64_t padded = ceil_div(columns.count, kernels->lanes) * kernels->lanes;
        for (int64_t k = 0; k < rows.count; k++) {
            for (int64_t j = 0; j < padded; j++) {
                panel[k * stride + j] =
                    j < columns.count ? b->data[row_offsets[k] + column_offsets[j]] : 0;
            }
        }
    }
    for (int64_t k = 0; scale && k < rows.count; k++) {
        kernels->mul_row(panel + k * stride, scale + columns.first, 1, columns.count);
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
                            job->packed + j * job->k + k * job->width, job->width);
        }
    }
}

void gemm_pack(int64_t k, int64_t n, const Matrix *b, const float *scale, float *packed) {
    Packing job = {k, n, tile_kernels()->panel_columns, b, scale, NULL};
    job.packed = packed;
    parallel_for(ceil_div(n, job.width), parallel_grain(k * job.width), pack_panels, &job);
}
