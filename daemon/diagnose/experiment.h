// Runs kernels where they can do no harm. The diagnosis child never runs one itself: it stays a
// single thread, and forks for each experiment, so it outlives a crash or a hang and can go on.
// Whatever it allocated beforehand has the same address in the experiment. For that child only.
#ifndef OPGATE_DIAGNOSE_EXPERIMENT_H
#define OPGATE_DIAGNOSE_EXPERIMENT_H

#include "base/arena.h"
#include "base/text.h"
#include "diagnose/verdict.h"

enum { IMPL_CAPACITY = 128 };

// A crash or a hang, and what was running.
typedef struct {
    Outcome outcome;    // OUTCOME_NONE if there was neither
    const char *signal; // "SIGSEGV"; NULL if it hung
    const char *node;   // NULL if no kernel was running
    const char *op;
    char impl[IMPL_CAPACITY];
    bool onednn;
    bool preparing;
    InputShapes shapes;
} Accident;

// It need free nothing. If it succeeds, the JSON members or items in `report` join the caller's.
typedef Status (*ExperimentBody)(void *context, Text *report, Error *err);

// Gives the body's status and message; after an accident, INTERNAL and a description. `report`
// may be NULL.
MUST_USE Status experiment_run(ExperimentBody body, void *context, int hang_seconds, Text *report,
                               Accident *accident, Error *err);

// Tells that the experiment is getting on. Call it for each kernel.
void experiment_beat(void);

// Zeroed memory that experiments write to, which lasts as long as `arena`. NULL without memory.
void *shared_alloc(Arena *arena, size_t count, size_t item_size);

// "crashed with SIGSEGV while it ran", without the node.
typedef struct {
    char text[96];
} AccidentText;
AccidentText accident_text(const Accident *accident);

#endif
