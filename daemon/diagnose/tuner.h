// The state of `opgate tune`, inside its experiment. tuner.c times the kernels and makes moves of
// those that gain on the other back end; tune.c tries the moves on the whole model.
#ifndef OPGATE_DIAGNOSE_TUNER_H
#define OPGATE_DIAGNOSE_TUNER_H

#include "diagnose/amendment.h"
#include "diagnose/rig.h"

// In the order in which moves of equal promise are tried, the narrowest first.
typedef enum { TO_OTHER_IMPL, TO_NATIVE, TO_NATIVE_FUSED, TO_ONEDNN } Direction;

typedef struct {
    Direction direction;
    bool *kernels; // by the id of the node that stands for each; one more for the reorders
    double gain_us;
} Move;

typedef struct {
    const char *op; // NULL unless the node stands for a kernel that has a choice
    const char *impl;
    bool on_onednn;
    bool has_followers;
    bool is_timed;
    double onednn_us;
    double native_us;
    double native_fused_us;
} Row;

typedef struct {
    const Order *order;
    const Tensor *inputs;
    Arena *arena;
    Error *err;
    int count; // the nodes, and one more for the reorders
    Rig *present;
    Row *rows;
    Move *moves;
    int move_count;
    Amendment unchanged;
    Amendment kept;
} Tuner;

// Fills in the rows and the moves, once `present` has run. It runs no kernel that is switched off
// or quarantined.
MUST_USE Status tuner_find_moves(Tuner *tuner);

// A rig in `arena` for `base` plus the move, which together are `amendment`.
MUST_USE Status tuner_open_move(const Tuner *tuner, const Amendment *base, const Move *move,
                                Arena *arena, Amendment *amendment, Rig **rig);

#endif
