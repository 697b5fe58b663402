// TfIdfVectorizer over integer tokens. The pool is sorted once, and searched for each n-gram.
#include "base/checked.h"
#include "ops/support.h"

#include <stdlib.h>
#include <string.h>

enum { MODE_TF, MODE_IDF, MODE_TFIDF };

typedef struct {
    const int64_t *tokens;
    int64_t length;
    int64_t column; // of the output
    float weight;
} Gram;

typedef struct {
    int mode;
    int64_t shortest;
    int64_t longest;
    int64_t max_skip;
    int64_t columns;
    Gram *pool;
    size_t pool_size;
} TfIdf;

// Any total order will do.
static int compare_grams(const void *left, const void *right) {
    const Gram *a = left;
    const Gram *b = right;
    if (a->length != b->length) {
        return a->length < b->length ? -1 : 1;
    }
    return memcmp(a->tokens, b->tokens, (size_t)a->length * sizeof *a->tokens);
}

static Status read_pool(OpCall *call) {
    TfIdf *params = call->params;
    const Attribute *tokens = node_attribute(call->node, "pool_int64s");
    const Attribute *starts = node_attribute(call->node, "ngram_counts");
    const Attribute *columns = node_attribute(call->node, "ngram_indexes");
    TRY(OP_ALLOCATE(call, params->pool, columns->count));
    for (int length = 1; length <= starts->count; length++) {
        int64_t begin = starts->ints[length - 1];
        int64_t end = length < starts->count ? starts->ints[length] : tokens->count;
        if (begin < 0 || begin > end || end > tokens->count || (end - begin) % length != 0 ||
            (end - begin) / length > columns->count - (int64_t)params->pool_size) {
            return OP_INVALID(
                call, "ngram_counts does not fit pool_int64s and ngram_indexes at length %d",
                length);
        }
        for (int64_t at = begin; at < end; at += length, params->pool_size++) {
            params->pool[params->pool_size] =
                (Gram){&tokens->ints[at], length, columns->ints[params->pool_size], 1};
        }
    }
    for (int i = 0; i < columns->count; i++) {
        if (columns->ints[i] < 0 || columns->ints[i] >= INT32_MAX) {
            return OP_INVALID(call, "ngram_indexes holds %" PRId64, columns->ints[i]);
        }
        params->columns = max_i64(params->columns, columns->ints[i] + 1);
    }
    params->longest = min_i64(params->longest, starts->count);
    return STATUS_OK;
}

// They go by place in the pool, not by output column.
static Status read_weights(OpCall *call) {
    TfIdf *params = call->params;
    const Attribute *weights = node_attribute(call->node, "weights");
    if (!weights || weights->count == 0 || params->mode == MODE_TF) {
        return STATUS_OK;
    }
    if ((size_t)weights->count < params->pool_size) {
        return OP_INVALID(call, "weights has %d entries; expected %zu", weights->count,
                          params->pool_size);
    }
    for (size_t i = 0; i < params->pool_size; i++) {
        params->pool[i].weight = weights->floats[i];
    }
    return STATUS_OK;
}

static Status infer_tf_idf(OpCall *call) {
    TfIdf *params = call->params;
    TRY(op_check_rank(call, 0, 1, 2));
    TRY(op_choice(call, "mode", (const char *const[]){"TF", "IDF", "TFIDF", NULL}, &params->mode));
    params->shortest = attribute_int(call->node, "min_gram_length", 0);
    params->longest = attribute_int(call->node, "max_gram_length", 0);
    params->max_skip = attribute_int(call->node, "max_skip_count", 0);
    if (params->shortest < 1 || params->longest < params->shortest || params->max_skip < 0) {
        return OP_INVALID(
            call, "expected 1 <= min_gram_length <= max_gram_length and max_skip_count >= 0");
    }
    TRY(read_pool(call));
    TRY(read_weights(call));
    qsort(params->pool, params->pool_size, sizeof(Gram), compare_grams);
    Shape shape = call->inputs[0].shape;
    shape.dims[shape.rank - 1] = params->columns;
    op_set_output(call, 0, DTYPE_F32, &shape);
    return STATUS_OK;
}

static Status prepare_tf_idf(OpCall *call) {
    const TfIdf *params = call->params;
    return op_set_scratch(call, params->longest, sizeof(int64_t));
}

// Counts the n-grams that start at `first` and take every `step`-th token before `end`.
static void count_grams(OpCall *call, int64_t first, int64_t end, int64_t step, float *counts) {
    const TfIdf *params = call->params;
    int64_t *tokens = call->scratch;
    Gram gram = {.tokens = tokens};
    for (int64_t at = first; at < end && gram.length < params->longest; at += step) {
        tokens[gram.length++] = tensor_int(&call->inputs[0], at);
        // A single token skips nothing, so it counts at the first step only.
        if (gram.length >= params->shortest && (gram.length > 1 || step == 1)) {
            const Gram *found =
                bsearch(&gram, params->pool, params->pool_size, sizeof gram, compare_grams);
            if (found) {
                float *count = &counts[found->column];
                *count = found->weight + (params->mode == MODE_IDF ? 0 : *count);
            }
        }
    }
}

static Status run_tf_idf(OpCall *call) {
    const TfIdf *params = call->params;
    const Shape *shape = &call->inputs[0].shape;
    int64_t width = shape->dims[shape->rank - 1];
    memset(call->outputs[0].data, 0, tensor_bytes(&call->outputs[0]));
    for (int64_t row = 0; row < shape_product(shape, 0, shape->rank - 1); row++) {
        float *counts = (float *)call->outputs[0].data + row * params->columns;
        int64_t end = (row + 1) * width;
        for (int64_t first = row * width; first < end; first++) {
            for (int64_t skip = 0; skip <= min_i64(params->max_skip, end - first); skip++) {
                count_grams(call, first, end, skip + 1, counts);
            }
        }
    }
    return STATUS_OK;
}

static const Op TF_IDF_OPS[] = {
    {.name = "TfIdfVectorizer",
     .since = 9,
     .min_inputs = 1,
     .max_inputs = 1,
     .types = TYPES_INDEX,
     .attributes = "max_gram_length:i! max_skip_count:i! min_gram_length:i! mode:s! "
                   "ngram_counts:is! ngram_indexes:is! pool_int64s:is! weights:fs",
     .params_size = sizeof(TfIdf),
     .infer = infer_tf_idf,
     .run = run_tf_idf,
     .prepare_native = prepare_tf_idf},
};
REGISTER_OPS(TF_IDF_OPS);
