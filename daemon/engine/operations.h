// The engine's calls about quarantines, reload history and the state folder. Unless it says
// otherwise, a call is quick and safe from any thread.
#ifndef OPGATE_ENGINE_OPERATIONS_H
#define OPGATE_ENGINE_OPERATIONS_H

#include "engine/engine.h"

// On the main thread, straight after engine_create: reads the state folder, has crashes leave
// their note there, and starts watching the config file. A folder that cannot be used is logged.
MUST_USE Status engine_open_state(Engine *engine, Error *err);

// On the main thread, before engine_destroy. Blocks. Accepts NULL.
void engine_stop_watching(Engine *engine);

// Moves a node to native for giving wrong results: stores that, logs it and publishes a new
// generation, all later. It copies its arguments; `impl` and `detail` may be NULL. Harmless for a
// node that is quarantined already.
void engine_quarantine(Engine *engine, const char *model, const char *node, const char *op,
                       const char *impl, const char *detail);

// Lifts the quarantine of one node or op or, if `node` is NULL or "", all of the model's. It copies
// its arguments. Ends with NOT_FOUND if there is none.
void engine_release(Engine *engine, const char *model, const char *node, const char *asked_by,
                    EngineDone done, void *context);

typedef struct {
    int64_t reloads_applied;
    int64_t reloads_partial; // applied, but a model failed to load
    int64_t reloads_refused;
    bool last_reload_ok;         // true before the first
    int64_t last_reload_wall_ns; // 0 before the first
    bool config_is_stand_in;
    bool config_file_differs; // as of a second ago at most, unless the disk is slow
} OperationsCounts;

OperationsCounts engine_operations_counts(Engine *engine);

#endif
