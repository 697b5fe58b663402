// One run of recurrent_f32, for the two files that set it up and take its steps.
//
// The work is cut into parts by direction, by rows of the batch and by hidden units. A part owns
// its units' columns of every gate, so all that it needs from the others is their share of h.
#ifndef OPGATE_NATIVE_RECURRENT_JOB_H
#define OPGATE_NATIVE_RECURRENT_JOB_H

#include "native/recurrent.h"

typedef struct {
    const Recurrent *layer;
    const Tensor *inputs;
    const Tensor *outputs;
    RecurrentWeights weights; // both are packed
    int64_t padded;           // hidden, in whole panels
    int64_t longest;          // of the sequences
    int64_t chunk;            // steps whose input terms one product gives
    int64_t row_parts;
    int64_t unit_parts;

    float *biases; // [directions, gates + 1, padded]; the last is linear_before_reset's
    float *gates;  // [directions, chunk, batch, gates, padded]
    float *h[2];   // [directions, batch, padded]; steps write them in turn
    float *c;      // the same
    float *spare;  // the same
    char *codes;   // [parts, code_bytes], for s8
    int64_t code_bytes;
} RecurrentJob;

// A GRU whose candidate reads the reset state must wait for all of that first.
static inline int64_t recurrent_rounds_a_step(const Recurrent *layer) {
    return layer->cell == CELL_GRU && !layer->linear_before_reset ? 2 : 1;
}

// A LockstepBody for a RecurrentJob.
void recurrent_round(const void *context, int64_t round, int64_t index);

#endif
