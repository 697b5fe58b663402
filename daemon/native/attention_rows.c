// Attention with a row of scores for each query, which allows every option.
#include "native/attention_rows.h"

#include "base/checked.h"
#include "native/attention_kernels.h"
#include "native/fast_math.h"
#include "native/gemm.h"

// K and V are packed once a block, so blocks are as tall as the second-level cache allows.
enum { BLOCK_FLOATS = 48 * 1024, ROW_UNIT = 12, MOST_ROWS = 144 };

typedef struct {
    int64_t begin, end;
} KeyRange;

typedef struct {
    const Attention *attention;
    float *scores; // indexed by key
    KeyRange computed;
    KeyRange seen;
    const float *mask;
    float *report;
} Row;

int64_t attention_rows_most(const Attention *attention) {
    int64_t fitting = BLOCK_FLOATS / max_i64(attention->keys, 1) / ROW_UNIT * ROW_UNIT;
    return min_i64(max_i64(fitting, ROW_UNIT), MOST_ROWS);
}

int64_t attention_rows_stride(const Attention *attention) {
    enum { LINE_FLOATS = BUFFER_ALIGNMENT / sizeof(float) };
    return ceil_div(min_i64(attention->keys, INT64_MAX / 2), LINE_FLOATS) * LINE_FLOATS;
}

// Neither end falls as the query rises.
static KeyRange keys_seen(const Attention *attention, int64_t item, int64_t query) {
    const KeyWindow *window = attention->window;
    if (!window) {
        return (KeyRange){0, attention->keys};
    }
    int64_t end = window->limit;
    int64_t position = query + window->offset;
    if (window->lengths) {
        end = min_i64(end, window->lengths[item]);
        position = query + window->lengths[item] - attention->queries;
    }
    if (window->after >= 0) {
        end = min_i64(end, max_i64(position + window->after + 1, 0));
    }
    int64_t begin = window->before >= 0 ? max_i64(position - window->before, 0) : 0;
    return (KeyRange){min_i64(begin, end), end};
}

INLINED void report(const Row *row, ScoreStage stage) {
    if (row->report && row->attention->stage == stage) {
        memcpy(row->report, row->scores, (size_t)row->attention->keys * sizeof(float));
    }
}

INLINED void fill_unseen(const Row *row, KeyRange seen, float value) {
    for (int64_t j = row->computed.begin; j < seen.begin; j++) {
        row->scores[j] = value;
    }
    for (int64_t j = seen.end; j < row->computed.end; j++) {
        row->scores[j] = value;
    }
}

// Turns one query's products into its weights, a stage at a time.
PER_ISA(weigh_row, Row) {
    const Attention *attention = job->attention;
    const KeyRange all = job->computed;
    const KeyRange seen = job->seen;
    const float scale = attention->scale;
    const float cap = attention->softcap;
    float *scores = job->scores;
    for (int64_t j = all.begin; j < all.end; j++) {
        scores[j] *= scale;
    }
    report(job, SCORES_SCALED);
    for (int64_t j = all.begin; cap > 0 && j < all.end; j++) {
        scores[j] = cap * fast_tanh(scores[j] / cap);
    }
    report(job, SCORES_CAPPED);
    if (job->mask) {
        const int64_t step = attention->mask.strides[HEADS_COLUMN];
        const bool hides_nan = attention->zeroes_blind_rows;
        for (int64_t j = seen.begin; j < seen.end; j++) {
            float bias = job->mask[j * step];
            scores[j] = (hides_nan & (bias == -INFINITY)) ? bias : scores[j] + bias;
        }
    }
    fill_unseen(job, seen, -INFINITY);
    report(job, SCORES_MASKED);
    attention_kernels()->softmax_rows(
        &(ScoreRows){.scores = scores + seen.begin,
                     .rows = 1,
                     .columns = seen.end - seen.begin,
                     .scale = 1,
                     .zeroes_blind_rows = attention->zeroes_blind_rows});
    fill_unseen(job, seen, 0);
    report(job, SCORES_NORMALISED);
}

static Matrix rows_from(const Heads *heads, int64_t item, int64_t head, int64_t row) {
    return matrix_strided(heads_row(heads, item, head, row), heads->strides[HEADS_ROW],
                          heads->strides[HEADS_COLUMN]);
}

// Some queries of one head, and the keys that any of them sees.
typedef struct {
    const Attention *attention;
    int64_t item, head;
    int64_t first, rows;
    KeyRange keys;
    float *scores;
    int64_t stride;
} Block;

static Row row_of(const Block *block, int64_t row) {
    const Attention *in = block->attention;
    int64_t query = block->first + row;
    int64_t place = (block->item * in->heads + block->head) * in->queries + query;
    return (Row){
        .attention = in,
        .scores = block->scores + row * block->stride,
        .computed = block->keys,
        .seen = keys_seen(in, block->item, query),
        .mask = in->mask.data ? heads_row(&in->mask, block->item, block->head, query) : NULL,
        .report = in->scores ? in->scores + place * in->keys : NULL,
    };
}

// Usually no stage is needed apart, and without a window all the rows are alike.
static void weigh_block(const Block *block) {
    const Attention *in = block->attention;
    bool in_stages =
        in->scores || in->softcap > 0 || (in->mask.data && in->mask.strides[HEADS_COLUMN] != 1);
    int64_t together = in_stages || in->window ? 1 : block->rows;
    for (int64_t i = 0; i < block->rows; i += together) {
        Row row = row_of(block, i);
        if (in_stages) {
            weigh_row(&row);
            continue;
        }
        attention_kernels()->softmax_rows(
            &(ScoreRows){.scores = row.scores + row.seen.begin,
                         .rows = together,
                         .columns = row.seen.end - row.seen.begin,
                         .stride = block->stride,
                         .scale = in->scale,
                         .mask = row.mask ? row.mask + row.seen.begin : NULL,
                         .mask_stride = in->mask.strides[HEADS_ROW],
                         .zeroes_blind_rows = in->zeroes_blind_rows});
        fill_unseen(&row, row.seen, 0);
    }
}

void attention_by_rows(const Attention *in, int64_t item, int64_t head, int64_t first, int64_t rows,
                       float *scores) {
    int64_t kv_head = head / (in->heads / in->kv_heads);
    int64_t stride = attention_rows_stride(in);
    KeyRange keys = {0, in->keys};
    if (!in->scores) {
        keys.begin = keys_seen(in, item, first).begin;
        keys.end = keys_seen(in, item, first + rows - 1).end;
    }
    gemm_f32(&(Gemm){.m = rows,
                     .n = keys.end - keys.begin,
                     .k = in->depth,
                     .a = rows_from(&in->q, item, head, first),
                     .b = matrix_strided(heads_row(&in->k, item, kv_head, keys.begin),
                                         in->k.strides[HEADS_COLUMN], in->k.strides[HEADS_ROW]),
                     .c = scores + keys.begin,
                     .c_stride = stride});
    weigh_block(&(Block){in, item, head, first, rows, keys, scores, stride});
    gemm_f32(&(Gemm){.m = rows,
                     .n = in->value_depth,
                     .k = keys.end - keys.begin,
                     .a = matrix_strided(scores + keys.begin, stride, 1),
                     .b = rows_from(&in->v, item, kv_head, keys.begin),
                     .c = heads_row(&in->y, item, head, first),
                     .c_stride = in->y.strides[HEADS_ROW]});
}
