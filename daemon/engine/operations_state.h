// What lies behind operations.h. It lasts as long as the engine. Private to engine/.
#ifndef OPGATE_ENGINE_OPERATIONS_STATE_H
#define OPGATE_ENGINE_OPERATIONS_STATE_H

#include "engine/history.h"
#include "engine/quarantine.h"
#include "engine/state.h"
#include "engine/watcher.h"

struct Operations {
    const char *state_dir;       // NULL for none
    const char *state_dir_error; // why it could not be used at start-up, or NULL
    Quarantine quarantine;       // the loader's alone
    History history;
    Watcher *watcher; // NULL without a config file
};

// Appends this part's members of the status report. `generation` is NULL while models load.
void operations_report(Engine *engine, const Generation *generation, Text *json);

#endif
