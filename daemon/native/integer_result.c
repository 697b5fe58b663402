#include "native/integer_result.h"

#include "base/checked.h"
#include "native/rounding.h"

#include <string.h>

enum {
    LINE = 1024,      // the most columns whose terms are at hand at once
    BYTE_VECTOR = 64, // loops that store bytes take so many at a time
    PREFETCH_BYTES = 1024,
    SHORTEST_JOINED = 256,
};

Rounding rounding_to(DType dtype, float scale, int32_t zero, const float *bounds) {
    float lowest = (float)((dtype == DTYPE_S8 ? INT8_MIN : 0) - zero);
    float highest = lowest + UINT8_MAX;
    Rounding rounding = {lowest, highest, zero};
    if (bounds) {
        rounding.low = fminf(fmaxf(rintf(bounds[0] / scale), lowest), highest);
        rounding.high = fminf(fmaxf(rintf(bounds[1] / scale), lowest), highest);
    }
    return rounding;
}

// value = (sum + offset) * scale + shift, for each place along a line.
typedef struct {
    _Alignas(BUFFER_ALIGNMENT) uint32_t offsets[LINE];
    float scales[LINE];
    float shifts[LINE];
    float b_scales[LINE];
} Terms;

INLINED void spread_scales(const Tensor *scale, int64_t first, int64_t count, float *target) {
    const int64_t total = tensor_count(scale);
    if (total == 1) {
        const float only = (float)tensor_real(scale, 0);
        for (int64_t j = 0; j < count; j++) {
            target[j] = only;
        }
    } else if (scale->dtype == DTYPE_F32 && first % total + count <= total) {
        memcpy(target, (const float *)scale->data + first % total, (size_t)count * sizeof *target);
    } else {
        for (int64_t j = 0; j < count; j++) {
            target[j] = (float)tensor_real(scale, (first + j) % total);
        }
    }
}

INLINED void set_column_terms(const IntegerResult *result, const SumTile *tile, Terms *terms) {
    const int64_t count = tile->columns;
    spread_scales(result->b_scale, tile->b_column, count, terms->b_scales);
    for (int64_t j = 0; result->scale && j < count; j++) {
        terms->b_scales[j] *= result->scale[tile->y_column + j];
    }
    memset(terms->shifts, 0, (size_t)count * sizeof *terms->shifts);
    for (int64_t j = 0; result->shift && j < count; j++) {
        terms->shifts[j] = result->shift[tile->y_column + j] / result->y_scale;
    }
}

INLINED void set_row_terms(const IntegerResult *result, const SumTile *tile, RowTerms row,
                           Terms *terms) {
    const int64_t count = tile->columns;
    const uint32_t *bias = result->bias ? (const uint32_t *)result->bias + tile->y_column : NULL;
    const uint32_t *sums = (const uint32_t *)tile->column_sums;
    for (int64_t j = 0; j < count; j++) {
        terms->offsets[j] = (bias ? bias[j] : 0) - (sums ? sums[j] * (uint32_t)row.zero : 0);
    }
    if (result->y->dtype == DTYPE_S32) {
        return;
    }
    const float divisor = result->y_scale;
    for (int64_t j = 0; j < count; j++) {
        float product = row.scale * terms->b_scales[j];
        terms->scales[j] = divisor == 1 ? product : product / divisor;
    }
}

INLINED float value_at(const Terms *terms, const int32_t *sums, int64_t j) {
    return (float)(int32_t)((uint32_t)sums[j] + terms->offsets[j]) * terms->scales[j] +
           terms->shifts[j];
}

INLINED void store_sum_codes(const IntegerResult *result, const Terms *terms, const int32_t *sums,
                             int64_t at, int64_t count) {
    const Residual residual = result->residual;
    const Rounding own = result->rounding;
    const uint8_t *others = (const uint8_t *)residual.codes->data + at;
    const uint8_t flip = residual.codes->dtype == DTYPE_S8 ? 0x80 : 0;
    const float other_zero = (float)(residual.zero + flip);
    uint8_t *codes = (uint8_t *)result->y->data + at;
    INDEPENDENT
    for (int64_t j = 0; j < count; j++) {
        float first = round_small(clamp_real(value_at(terms, sums, j), own.low, own.high));
        float other = (float)(int32_t)(uint8_t)(others[j] ^ flip) - other_zero;
        codes[j] =
            round_to_byte(first * residual.own_factor + other * residual.factor,
                          residual.rounding.low, residual.rounding.high, residual.rounding.zero);
    }
}

INLINED void store_line(const IntegerResult *result, const Terms *terms, const int32_t *sums,
                        int64_t at, int64_t count) {
    if (result->y->dtype == DTYPE_S32) {
        uint32_t *y = (uint32_t *)result->y->data + at;
        INDEPENDENT
        for (int64_t j = 0; j < count; j++) {
            y[j] = (uint32_t)sums[j] + terms->offsets[j];
        }
    } else if (result->y->dtype == DTYPE_F32) {
        float *y = (float *)result->y->data + at;
        INDEPENDENT
        for (int64_t j = 0; j < count; j++) {
            y[j] = value_at(terms, sums, j);
        }
    } else if (result->residual.codes) {
        store_sum_codes(result, terms, sums, at, count);
    } else {
        const Rounding rounding = result->rounding;
        uint8_t *y = (uint8_t *)result->y->data + at;
        INDEPENDENT
        for (int64_t j = 0; j < count; j++) {
            y[j] =
                round_to_byte(value_at(terms, sums, j), rounding.low, rounding.high, rounding.zero);
        }
    }
}

// Where rows are adjacent, and short or leave part of a vector over, several make one line. Returns
// how many, with their terms repeated.
INLINED int64_t join_rows(const IntegerResult *result, const SumTile *tile, Terms *terms) {
    const int64_t count = tile->columns;
    if (tile->terms_by_row || count != tile->stride || count != result->width) {
        return 1;
    }
    int64_t rows = 1;
    for (; (rows * count % BYTE_VECTOR != 0 || rows * count < SHORTEST_JOINED) &&
           (rows + 1) * count <= LINE;
         rows++) {
        memcpy(terms->offsets + rows * count, terms->offsets, (size_t)count * sizeof(uint32_t));
        memcpy(terms->scales + rows * count, terms->scales, (size_t)count * sizeof(float));
        memcpy(terms->shifts + rows * count, terms->shifts, (size_t)count * sizeof(float));
    }
    return rows;
}

INLINED void take_out_b_zeros(const SumTile *tile) {
    const int64_t count = tile->columns;
    const uint32_t *zeros = (const uint32_t *)tile->b_zeros;
    for (int64_t i = 0; i < tile->rows; i++) {
        uint32_t *sums = (uint32_t *)tile->sums + i * tile->stride;
        const uint32_t row_sum = (uint32_t)tile->row_sums[i];
        INDEPENDENT
        for (int64_t j = 0; j < count; j++) {
            sums[j] -= zeros[j] * row_sum;
        }
    }
}

// A tile's rows lie too far apart for the CPU to fetch the next ones by itself.
INLINED void prefetch_line(const IntegerResult *result, int64_t at, int64_t count, size_t size) {
    const char *y = (const char *)result->y->data + (size_t)at * size;
    const Tensor *others = result->residual.codes;
    for (size_t byte = 0; byte < (size_t)count * size; byte += BUFFER_ALIGNMENT) {
        __builtin_prefetch(y + byte, 1);
        if (others) {
            __builtin_prefetch((const char *)others->data + at + byte);
        }
    }
}

typedef struct {
    const IntegerResult *result;
    const SumTile *tile;
} Finishing;

PER_ISA(store_tile, Finishing) {
    const IntegerResult *result = job->result;
    const SumTile *tile = job->tile;
    Terms terms;
    if (tile->b_zeros) {
        take_out_b_zeros(tile);
    }
    if (result->y->dtype != DTYPE_S32) {
        set_column_terms(result, tile, &terms);
    }
    set_row_terms(result, tile, tile->row_terms[0], &terms);
    const int64_t joined = join_rows(result, tile, &terms);
    const size_t size = dtype_size(result->y->dtype);
    const int64_t ahead = ceil_div(PREFETCH_BYTES, tile->columns * (int64_t)size);
    for (int64_t i = 0; i < tile->rows; i += joined) {
        if (i + ahead + joined <= tile->rows) {
            prefetch_line(result, (tile->y_row + i + ahead) * result->width + tile->y_column,
                          joined * tile->columns, size);
        }
        if (tile->terms_by_row && i > 0) {
            set_row_terms(result, tile, tile->row_terms[i], &terms);
        }
        store_line(result, &terms, tile->sums + i * tile->stride,
                   (tile->y_row + i) * result->width + tile->y_column,
                   min_i64(joined, tile->rows - i) * tile->columns);
    }
}

void integer_finish(const IntegerResult *result, const SumTile *tile) {
    for (int64_t first = 0; first < tile->columns; first += LINE) {
        SumTile part = *tile;
        part.sums += first;
        part.columns = min_i64(LINE, tile->columns - first);
        part.y_column += first;
        part.b_column += first;
        part.column_sums = tile->column_sums ? tile->column_sums + first : NULL;
        part.b_zeros = tile->b_zeros ? tile->b_zeros + first : NULL;
        store_tile(&(Finishing){result, &part});
    }
    if (result->y->dtype == DTYPE_F32) {
        float *corner = (float *)result->y->data + tile->y_row * result->width + tile->y_column;
        post_ops_apply(result->post, 0,
                       &(OutputBlock){corner, result->width, tile->y_row, tile->rows,
                                      tile->y_column, tile->columns});
    }
}
