// Many short rounds of work, each of which needs all of the one before, on the calling thread's
// team. A round costs far less than a parallel_for.
#ifndef OPGATE_CPU_LOCKSTEP_H
#define OPGATE_CPU_LOCKSTEP_H

#include <stdint.h>

typedef void (*LockstepBody)(const void *context, int64_t round, int64_t part);

// Calls `body` for every part of every round. A part stays with one thread, and so in one cache,
// unless the threads are short of CPUs: then the caller finishes alone. `body` must not use the
// team.
void lockstep_run(int64_t rounds, int64_t parts, LockstepBody body, const void *context);

#endif
