#include "engine/pool.h"

#include "base/thread.h"

#include <stdlib.h>

typedef struct {
    Pool *pool;
    Runner *runner;
    pthread_t thread;
} Worker;

struct Pool {
    int cores;
    int capacity;
    int started;

    pthread_mutex_t lock; // guards all but `workers`
    pthread_cond_t wake_leader;
    pthread_cond_t wake_others;
    Job *first;
    Job *last;
    PoolLoad load;
    int busy_cores;
    bool stopping;

    Worker workers[]; // the first is the leader
};

// The cores that such a worker may take for the next job now; 0 if it has to wait.
static int cores_on_offer(const Pool *pool, bool is_leader) {
    if (!pool->first || pool->busy_cores == pool->cores) {
        return 0;
    }
    if (pool->load.running == 0 && pool->load.queued == 1) {
        return is_leader ? pool->cores : 0;
    }
    return 1;
}

static void wake_workers(Pool *pool) {
    if (cores_on_offer(pool, true)) {
        pthread_cond_signal(&pool->wake_leader);
    }
    if (cores_on_offer(pool, false)) {
        pthread_cond_signal(&pool->wake_others);
    }
}

// NULL once the pool stops.
static Job *take_job(Pool *pool, bool is_leader, int *cores) {
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping && !cores_on_offer(pool, is_leader)) {
        pthread_cond_wait(is_leader ? &pool->wake_leader : &pool->wake_others, &pool->lock);
    }
    Job *job = pool->stopping ? NULL : pool->first;
    if (job) {
        *cores = cores_on_offer(pool, is_leader);
        pool->first = job->next;
        pool->load.queued--;
        pool->load.running++;
        pool->busy_cores += *cores;
        wake_workers(pool);
    }
    pthread_mutex_unlock(&pool->lock);
    return job;
}

static void return_cores(Pool *pool, int cores) {
    pthread_mutex_lock(&pool->lock);
    pool->load.running--;
    pool->busy_cores -= cores;
    wake_workers(pool);
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *argument) {
    Worker *worker = argument;
    Pool *pool = worker->pool;
    int cores = 0;
    for (Job *job; (job = take_job(pool, worker == pool->workers, &cores));) {
        job->run(job, worker->runner, cores);
        // Before the reply leaves, so that the caller's next request finds the cores free.
        return_cores(pool, cores);
        job->finish(job);
    }
    return NULL;
}

static Status start_workers(Pool *pool, const char *name, Error *err) {
    for (; pool->started < pool->cores; pool->started++) {
        Worker *worker = &pool->workers[pool->started];
        *worker = (Worker){.pool = pool, .runner = runner_create()};
        if (!worker->runner) {
            return FAIL_NO_MEMORY(err);
        }
        TRY(thread_start(&worker->thread, name, work, worker, err));
    }
    return STATUS_OK;
}

Status pool_create(const char *name, int cores, int capacity, Pool **pool, Error *err) {
    Pool *created = calloc(1, sizeof *created + (size_t)cores * sizeof(Worker));
    if (!created) {
        return FAIL_NO_MEMORY(err);
    }
    *created = (Pool){.cores = cores,
                      .capacity = capacity,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .wake_leader = PTHREAD_COND_INITIALIZER,
                      .wake_others = PTHREAD_COND_INITIALIZER};
    Status status = start_workers(created, name, err);
    if (status != STATUS_OK) {
        pool_destroy(created);
        return status;
    }
    *pool = created;
    return STATUS_OK;
}

void pool_destroy(Pool *pool) {
    if (!pool) {
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->wake_leader);
    pthread_cond_broadcast(&pool->wake_others);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->cores; i++) {
        if (i < pool->started) {
            pthread_join(pool->workers[i].thread, NULL);
        }
        runner_destroy(pool->workers[i].runner);
    }
    while (pool->first) {
        Job *job = pool->first;
        pool->first = job->next;
        job->finish(job);
    }
    free(pool);
}

bool pool_submit(Pool *pool, Job *job) {
    pthread_mutex_lock(&pool->lock);
    bool accepted = pool->load.queued < pool->capacity;
    if (accepted) {
        job->next = NULL;
        *(pool->first ? &pool->last->next : &pool->first) = job;
        pool->last = job;
        pool->load.queued++;
        wake_workers(pool);
    }
    pthread_mutex_unlock(&pool->lock);
    return accepted;
}

PoolLoad pool_load(Pool *pool) {
    pthread_mutex_lock(&pool->lock);
    PoolLoad load = pool->load;
    pthread_mutex_unlock(&pool->lock);
    return load;
}
