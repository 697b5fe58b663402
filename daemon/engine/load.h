// Decides which model each name and version of a new generation gets: the file's, or the last good
// one. Slow, and for one thread at a time.
#ifndef OPGATE_ENGINE_LOAD_H
#define OPGATE_ENGINE_LOAD_H

#include "engine/build.h"

typedef struct {
    Generation *next;
    const Generation *previous; // NULL at start-up
    const BuildOptions *options;
    Error *err;
} Build;

// Both add the entries of `next`, unsorted and without programs. The first reads the files, and
// gives up between two of them once the daemon is stopping. The second repeats those of `previous`.
MUST_USE Status load_models(Build *build);
MUST_USE Status keep_models(Build *build);

#endif
