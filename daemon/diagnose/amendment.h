// A change to a model's own `onednn` block, by node, and the lists that spell it most briefly.
#ifndef OPGATE_DIAGNOSE_AMENDMENT_H
#define OPGATE_DIAGNOSE_AMENDMENT_H

#include "base/text.h"
#include "diagnose/order.h"

typedef struct {
    // The op under which the node runs on oneDNN without the change; NULL if it does not. That is
    // its own, or that of the pattern which it stands for.
    const char *op;
    bool off;
    bool preferred;
    const char *impl_off; // an implementation to pass over, or NULL
} NodeChange;

typedef struct {
    NodeChange *nodes; // by node id; one more stands for the executor's reorders
    bool disabled;
} Amendment;

// Changes nothing yet. Both fail only for lack of memory.
MUST_USE Status amendment_create(const Model *model, Arena *arena, Amendment *amendment,
                                 Error *err);
MUST_USE Status amendment_copy(const Amendment *source, const Model *model, Arena *arena,
                               Amendment *copy, Error *err);

// The subject with the change added to its present block. An op is named in place of its nodes if
// that moves no others. The new lists are in `arena`.
MUST_USE Status amendment_apply(const Amendment *amendment, const Subject *subject, Arena *arena,
                                Subject *amended, Error *err);

static inline PolicyLevel *own_level(Subject *subject) {
    return &subject->levels[subject->level_count - 1];
}

// Adds the name, which it borrows, unless it is there. Other copies of the list stay as they are.
MUST_USE Status name_list_add(NameList *list, const char *name, Arena *arena, Error *err);

// Appends the subject's own `onednn` block; null for NULL.
void write_onednn_block(Text *json, const char *key, const Subject *subject);

#endif
