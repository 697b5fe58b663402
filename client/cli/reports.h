// The daemon's JSON reports (docs/admin.md), laid out for people. A field that is missing or has
// another type prints as nothing, so a daemon of another version does no harm.
#ifndef OPGATE_CLI_REPORTS_H
#define OPGATE_CLI_REPORTS_H

#include "base/arena.h"

#include <cjson/cJSON.h>

void print_status(Arena *arena, const cJSON *report);
void print_models(Arena *arena, const cJSON *report);
void print_reload(Arena *arena, const cJSON *report);
void print_explain(Arena *arena, const cJSON *report);

// Names on standard error each model that the report says failed to load. False if there is none.
bool complain_of_failed_models(const cJSON *report);

#endif
