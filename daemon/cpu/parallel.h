// Parallel loops on the OpenMP runtime that oneDNN also uses, so the two back ends share one team.
// The width belongs to the calling thread, and oneDNN primitives created on it keep that width.
#ifndef OPGATE_CPU_PARALLEL_H
#define OPGATE_CPU_PARALLEL_H

#include <stdint.h>

// Handles items [begin, end). `thread` is below parallel_width() and picks per-thread scratch.
typedef void (*ParallelBody)(void *context, int64_t begin, int64_t end, int thread);

void parallel_set_width(int threads);
int parallel_width(void);

// Ends the calling thread's helper threads. While idle ones make OpenMP's threads outnumber the
// CPUs, libgomp lets every team spin less, which slows the one that serves.
void parallel_release_team(void);

// Wakes the calling thread's team, and moves any thread that shares a CPU with another to a free
// one. Threads that spin for each other on one CPU run many times slower, and the scheduler can
// leave them so for long. Nothing stays pinned, so other processes are not in the way.
void parallel_spread_team(void);

// Splits [0, count) into at most one contiguous range a thread, of about `grain` items or more.
// The split depends only on the arguments and the width, so results repeat bit for bit.
void parallel_for(int64_t count, int64_t grain, ParallelBody body, void *context);

// The grain for items that each cost about `item_cost` simple element operations.
int64_t parallel_grain(int64_t item_cost);

#endif
