// The work that the daemon orders from a child process. The daemon's copy borrows all that it
// points to; the child's lives until the child ends.
#ifndef OPGATE_DIAGNOSE_ORDER_H
#define OPGATE_DIAGNOSE_ORDER_H

#include "policy/level.h"

enum { MAX_LEVELS = 4 };

// A model and all that decides its kernels.
typedef struct {
    const char *name;
    const char *version;
    Model *model;
    PolicyLevel levels[MAX_LEVELS]; // the model's own block is the last in use
    int level_count;
    bool *fell_back; // by node id; one more stands for the executor's reorders
} Subject;

typedef enum { ORDER_VERIFY, ORDER_TUNE, ORDER_TRIAL } OrderKind;

typedef struct {
    OrderKind kind;
    Subject subject;
    Subject successor; // ORDER_TRIAL: what would serve in its place

    // One for each of the model's inputs, or NULL if not even the shapes are known. An absent one
    // takes its default, and one without data is given values.
    Tensor *inputs;
    bool has_given_inputs; // else they have the shapes last served
    size_t max_input_bytes;

    int threads;
    bool also_one_thread; // requests run at both widths
    int hang_seconds;
    const atomic_bool *cancelled; // for the daemon alone, and optional: the caller has given up

    // The child has to run the same oneDNN as the daemon.
    const char *max_isa; // NULL for no cap
    const char *onednn_version;
} Order;

#endif
