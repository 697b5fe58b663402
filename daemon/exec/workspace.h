// Memory that a runner reuses from one request to the next. Used by one thread at a time.
#ifndef OPGATE_EXEC_WORKSPACE_H
#define OPGATE_EXEC_WORKSPACE_H

#include "base/status.h"

#include <stddef.h>

// Starts as zeros.
typedef struct {
    void *data; // page-aligned
    size_t capacity;
    size_t recent_peak; // the most that was asked for since the last review
    int requests;       // since the last review
} Workspace;

// Makes `data` at least `bytes` long. If it has to move it is all zeros; else it keeps its content.
MUST_USE Status workspace_reserve(Workspace *workspace, size_t bytes, Error *err);

// Call after each request: gives memory back once it has long been far more than was needed.
void workspace_review(Workspace *workspace);

void workspace_free(Workspace *workspace);

#endif
