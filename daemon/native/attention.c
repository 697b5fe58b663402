// Cuts each head's queries into blocks, and gives them to one of two kernels.
#include "native/attention.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/attention_kernels.h"
#include "native/attention_rows.h"
#include "native/gemm_pack.h"

#include <string.h>

// Beyond these, a block with a query in each lane outgrows the second-level cache.
enum { MOST_KEYS_IN_LANES = 2048, MOST_DEPTH_IN_LANES = BLOCK_DEPTH };
// So few stay in the nearest cache wherever they lie.
enum { FEW_KEYS = 32 };

typedef struct {
    Attention attention;
    bool in_lanes;
    int64_t share;  // queries in a block
    int64_t blocks; // of a head
    float *scratch;
    int64_t floats_a_thread;
} Blocks;

static bool sizes_suit_lanes(const Attention *in) {
    return 2 * in->queries >= attention_kernels()->lanes && in->keys > 0 &&
           in->keys <= MOST_KEYS_IN_LANES &&
           max_i64(in->depth, in->value_depth) <= MOST_DEPTH_IN_LANES;
}

static int64_t block_floats(const Attention *in) {
    return attention_kernels()->widest * (in->depth + in->keys + in->value_depth);
}

// Enough for either kernel, in whole cache lines; INT64_MAX if that overflows.
static int64_t floats_a_thread(const Attention *in) {
    int64_t rows = min_i64(in->queries, attention_rows_most(in));
    int64_t floats = 0;
    if (!checked_mul(rows, attention_rows_stride(in), &floats)) {
        return INT64_MAX;
    }
    if (!sizes_suit_lanes(in)) {
        return floats;
    }
    int64_t in_lanes = block_floats(in) + in->keys * (in->depth + in->value_depth);
    return max_i64(floats, (int64_t)(align_up((size_t)in_lanes * sizeof(float)) / sizeof(float)));
}

int64_t attention_scratch_floats(const Attention *attention) {
    int64_t floats = 0;
    return checked_mul(parallel_width(), floats_a_thread(attention), &floats) ? floats : INT64_MAX;
}

// Makes `heads` a copy of one head without the gaps between its rows. With gaps, which are usually
// other heads, the rows fall in few of the cache's sets and evict each other.
static void close_gaps(Heads *heads, int64_t rows, int64_t columns, float *copy) {
    if (heads->strides[HEADS_COLUMN] == 1 && heads->strides[HEADS_ROW] > columns) {
        for (int64_t row = 0; row < rows; row++) {
            memcpy(copy + row * columns, heads_row(heads, 0, 0, row),
                   (size_t)columns * sizeof *copy);
        }
        heads->data = copy;
        heads->strides[HEADS_ROW] = columns;
    }
}

static void attend_in_lanes(const Attention *whole, int64_t item, int64_t head, Extent queries,
                            int64_t share, float *scratch) {
    Attention in = *whole;
    int64_t kv_head = head / (in.heads / in.kv_heads);
    in.k.data = heads_row(&in.k, item, kv_head, 0);
    in.v.data = heads_row(&in.v, item, kv_head, 0);
    if (in.keys > FEW_KEYS && queries.count > share) {
        float *copies = scratch + block_floats(&in);
        close_gaps(&in.k, in.keys, in.depth, copies);
        close_gaps(&in.v, in.keys, in.value_depth, copies + in.keys * in.depth);
    }
    for (int64_t done = 0; done < queries.count; done += share) {
        int64_t first = queries.first + done;
        attention_kernels()->attend(&(QueryBlock){
            .attention = &in,
            .queries = min_i64(share, queries.count - done),
            .q = heads_row(&in.q, item, head, first),
            .k = in.k.data,
            .v = in.v.data,
            .mask = in.mask.data ? heads_row(&in.mask, item, head, first) : NULL,
            .y = heads_row(&in.y, item, head, first),
            .scratch = scratch,
        });
    }
}

static void attend_blocks(void *context, int64_t begin, int64_t end, int thread) {
    const Blocks *job = context;
    const Attention *in = &job->attention;
    float *scratch = job->scratch + thread * job->floats_a_thread;
    for (int64_t block = begin, count = 0; block < end; block += count) {
        int64_t head = block / job->blocks;
        int64_t place = block % job->blocks;
        count = job->in_lanes ? min_i64(end - block, job->blocks - place) : 1;
        Extent queries = {place * job->share, 0};
        queries.count = min_i64(count * job->share, in->queries - queries.first);
        if (job->in_lanes) {
            attend_in_lanes(in, head / in->heads, head % in->heads, queries, job->share, scratch);
        } else {
            attention_by_rows(in, head / in->heads, head % in->heads, queries.first, queries.count,
                              scratch);
        }
    }
}

static bool hides_keys(const KeyWindow *window, int64_t keys) {
    return window &&
           (window->before >= 0 || window->after >= 0 || window->limit < keys || window->lengths);
}

void attention_f32(const Attention *attention, float *scratch) {
    if (attention->value_depth == 0 && (!attention->scores || attention->keys == 0)) {
        return;
    }
    const AttentionKernels *kernels = attention_kernels();
    Blocks job = {*attention, .floats_a_thread = floats_a_thread(attention)};
    const Attention *in = &job.attention;
    job.attention.window = hides_keys(in->window, in->keys) ? in->window : NULL;
    job.in_lanes = sizes_suit_lanes(in) && !in->window && !in->scores && !(in->softcap > 0);
    int64_t unit = job.in_lanes ? kernels->lanes : 1;
    job.blocks = ceil_div(in->queries, job.in_lanes ? kernels->widest : attention_rows_most(in));
    job.share = ceil_div(ceil_div(in->queries, unit), max_i64(job.blocks, 1)) * unit;
    job.scratch = scratch;
    int64_t cost = job.share * in->keys * min_i64(in->depth + 1, 16);
    parallel_for(in->batch * in->heads * job.blocks, parallel_grain(cost), attend_blocks, &job);
}
