#include "native/attention.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/fast_math.h"
#include "native/gemm.h"
#include "native/softmax.h"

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

static int64_t block_rows(const Attention *attention) {
    int64_t fitting = BLOCK_FLOATS / max_i64(attention->keys, 1) / ROW_UNIT * ROW_UNIT;
    int64_t most = min_i64(max_i64(fitting, ROW_UNIT), MOST_ROWS);
    int64_t queries = max_i64(attention->queries, 1);
    return ceil_div(queries, ceil_div(queries, most));
}

int64_t attention_scratch_floats(const Attention *attention) {
    int64_t floats = 0;
    return checked_mul(parallel_width() * block_rows(attention), attention->keys, &floats)
               ? floats
               : INT64_MAX;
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

INLINED bool is_blind(const Row *row) {
    for (int64_t j = row->seen.begin; j < row->seen.end; j++) {
        if (row->scores[j] != -INFINITY) {
            return false;
        }
    }
    return true;
}

// Turns one query's products into its weights.
PER_ISA(weigh_row, Row) {
    const Attention *attention = job->attention;
    const KeyRange all = job->computed;
    KeyRange seen = job->seen;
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
    if (seen.begin == seen.end || (attention->zeroes_blind_rows && is_blind(job))) {
        seen.end = seen.begin;
    } else {
        softmax_f32((Lines){1, seen.end - seen.begin, 1}, false, scores + seen.begin,
                    scores + seen.begin);
    }
    fill_unseen(job, seen, 0);
    report(job, SCORES_NORMALISED);
}

static float *row_at(const Heads *heads, int64_t item, int64_t head, int64_t row) {
    return heads->data + item * heads->strides[HEADS_BATCH] + head * heads->strides[HEADS_HEAD] +
           row * heads->strides[HEADS_ROW];
}

static Matrix rows_from(const Heads *heads, int64_t item, int64_t head, int64_t row) {
    return matrix_strided(row_at(heads, item, head, row), heads->strides[HEADS_ROW],
                          heads->strides[HEADS_COLUMN]);
}

// `index` counts heads over the whole batch.
static void attend(const Attention *in, int64_t index, int64_t first, int64_t rows, float *scores) {
    int64_t item = index / in->heads;
    int64_t head = index % in->heads;
    int64_t kv_head = head / (in->heads / in->kv_heads);
    KeyRange keys = {0, in->keys};
    if (!in->scores) {
        keys.begin = keys_seen(in, item, first).begin;
        keys.end = keys_seen(in, item, first + rows - 1).end;
    }
    gemm_f32(&(Gemm){.m = rows,
                     .n = keys.end - keys.begin,
                     .k = in->depth,
                     .a = rows_from(&in->q, item, head, first),
                     .b = matrix_strided(row_at(&in->k, item, kv_head, keys.begin),
                                         in->k.strides[HEADS_COLUMN], in->k.strides[HEADS_ROW]),
                     .c = scores + keys.begin,
                     .c_stride = in->keys});
    for (int64_t query = first; query < first + rows; query++) {
        weigh_row(&(Row){
            .attention = in,
            .scores = scores + (query - first) * in->keys,
            .computed = keys,
            .seen = keys_seen(in, item, query),
            .mask = in->mask.data ? row_at(&in->mask, item, head, query) : NULL,
            .report = in->scores ? in->scores + (index * in->queries + query) * in->keys : NULL,
        });
    }
    gemm_f32(&(Gemm){.m = rows,
                     .n = in->value_depth,
                     .k = keys.end - keys.begin,
                     .a = matrix_strided(scores + keys.begin, in->keys, 1),
                     .b = rows_from(&in->v, item, kv_head, keys.begin),
                     .c = row_at(&in->y, item, head, first),
                     .c_stride = in->y.strides[HEADS_ROW]});
}

typedef struct {
    const Attention *attention;
    int64_t rows;   // of a block
    int64_t blocks; // of a head
    float *scratch;
} Blocks;

static void attend_blocks(void *context, int64_t begin, int64_t end, int thread) {
    const Blocks *job = context;
    const Attention *attention = job->attention;
    for (int64_t block = begin; block < end; block++) {
        int64_t first = block % job->blocks * job->rows;
        attend(attention, block / job->blocks, first,
               min_i64(job->rows, attention->queries - first),
               job->scratch + thread * job->rows * attention->keys);
    }
}

void attention_f32(const Attention *attention, float *scratch) {
    if (attention->value_depth == 0 && (!attention->scores || attention->keys == 0)) {
        return;
    }
    Blocks job = {.attention = attention, .rows = block_rows(attention)};
    job.blocks = ceil_div(attention->queries, job.rows);
    job.scratch = scratch;
    int64_t cost = job.rows * attention->keys * min_i64(attention->depth + 1, 16);
    parallel_for(attention->batch * attention->heads * job.blocks, parallel_grain(cost),
                 attend_blocks, &job);
}
