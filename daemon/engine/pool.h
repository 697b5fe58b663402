// Threads that share a number of cores and run jobs in the order they came. A job that is alone
// gets every core, always on the first thread, so there is one OpenMP team and one large slab.
// Under load each job gets one core. A waiting job may take in later ones, and be held back for a
// while so that it can. Every call but destroy is safe from any thread.
#ifndef OPGATE_ENGINE_POOL_H
#define OPGATE_ENGINE_POOL_H

#include "exec/runner.h"

typedef struct Pool Pool;

typedef struct Job Job;
struct Job {
    void (*run)(Job *job, Runner *runner, int cores);
    // The pool's last use of the job, after it has freed the cores. If the pool stops first, this
    // is called without `run`.
    void (*finish)(Job *job);

    // Optional. It does not start before this monotonic time.
    int64_t hold_until_ns;
    // Optional. Called under the pool's lock for each waiting job that has the same function. If it
    // gives true, `waiting` has taken `job` in, and the pool calls nothing more of `job`. It may
    // bring `waiting->hold_until_ns` forward.
    bool (*join)(Job *waiting, Job *job);

    // The pool's.
    Job *next;
    int joined; // how many it has taken in
    int worker; // from 0; set before `run`
};

typedef struct {
    int queued; // both count the jobs that were taken in too
    int running;
} PoolLoad;

// One thread for each core. At most `capacity` jobs wait.
MUST_USE Status pool_create(const char *name, int cores, int capacity, Pool **pool, Error *err);

// Waits for the jobs that have begun, and finishes the rest unrun. Accepts NULL.
void pool_destroy(Pool *pool);

// False if the queue is full.
MUST_USE bool pool_submit(Pool *pool, Job *job);

PoolLoad pool_load(Pool *pool);

#endif
