// Scaled dot-product attention in f32, on a block of query rows at a time so that their scores
// stay in cache. Uses the calling thread's team.
#ifndef OPGATE_NATIVE_ATTENTION_H
#define OPGATE_NATIVE_ATTENTION_H

#include <stdbool.h>
#include <stdint.h>

enum { HEADS_BATCH, HEADS_HEAD, HEADS_ROW, HEADS_COLUMN, HEADS_RANK };

// An operand as [batch, head, row, column]. Strides count elements, and are 0 where it repeats.
typedef struct {
    float *data;
    int64_t strides[HEADS_RANK];
} Heads;

// The keys that each query sees. Query i stands at key position i + offset.
typedef struct {
    int64_t before; // how far it sees either way, below 2^60; negative for no limit
    int64_t after;
    int64_t offset;
    int64_t limit; // keys from here on are hidden, and the mask need not cover them
    // Optional, for each batch item: how many keys are not padding, at most `keys`. The queries
    // are then the last of those positions, and `offset` is not used.
    const int64_t *lengths;
} KeyWindow;

typedef enum { SCORES_SCALED, SCORES_CAPPED, SCORES_MASKED, SCORES_NORMALISED } ScoreStage;

// y = softmax(cap(q * k' * scale) + mask) * v. Leave the optional parts zero.
typedef struct {
    int64_t batch;
    int64_t heads;
    int64_t kv_heads; // divides `heads`; each serves that many adjacent ones
    int64_t queries, keys;
    int64_t depth, value_depth;
    Heads q; // [batch, heads, queries, depth]
    Heads k; // [batch, kv_heads, keys, depth]
    Heads v; // [batch, kv_heads, keys, value_depth]
    Heads y; // [batch, heads, queries, value_depth], with its columns adjacent
    float scale;

    float softcap;
    Heads mask; // [batch, heads, queries, keys]
    const KeyWindow *window;
    bool zeroes_blind_rows; // a query whose keys are all masked gives zeros, not Softmax's NaN
    float *scores;          // gets a plain [batch, heads, queries, keys], as at `stage`
    ScoreStage stage;
} Attention;

// How many floats of scratch the team needs. It reads only the sizes.
int64_t attention_scratch_floats(const Attention *attention);

// `scratch` is 64-byte aligned.
void attention_f32(const Attention *attention, float *scratch);

#endif
