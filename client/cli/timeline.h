// Writes trace records as a timeline in Chrome's JSON trace format, which Perfetto reads: a track
// for each worker, with plans and kernels inside each run, and the waits in the queue above them.
#ifndef OPGATE_CLI_TIMELINE_H
#define OPGATE_CLI_TIMELINE_H

#include "base/arena.h"
#include "cli/json.h"

typedef struct Timeline Timeline;

// It lives in the arena. A failure's message names the file.
MUST_USE Status timeline_open(Arena *arena, const char *path, Timeline **timeline, Error *err);

// `record` has the fields that OPGATE_TRACE_TIMELINE adds. False once the file cannot be written.
bool timeline_add(Timeline *timeline, const cJSON *record);

MUST_USE Status timeline_close(Timeline *timeline, Error *err);

#endif
