#include "engine/pool.h"

#include "base/clock.h"
#include "base/thread.h"

#include <stdlib.h>

typedef struct {
    Pool *pool;
    Runner *runner;
    pthread_t thread;
} Worker;

typedef struct {
    Job *first;
    Job *last;
} JobList;

struct Pool {
    int cores;
    int capacity;
    int started;

    pthread_mutex_t lock; // guards all but `workers`
    pthread_cond_t wake_leader;
    pthread_cond_t wake_others;
    JobList ready;
    JobList held;
    PoolLoad load;
    int busy_cores;
    bool stopping;

    Worker workers[]; // the first is the leader
};

static void append(JobList *list, Job *job) {
    job->next = NULL;
    *(list->first ? &list->last->next : &list->first) = job;
    list->last = job;
}

// Makes ready the held jobs that are due. Returns when the next of the others is; 0 for none.
static int64_t release_due_jobs(Pool *pool) {
    int64_t now_ns = pool->held.first ? clock_monotonic_ns() : 0;
    int64_t next_ns = 0;
    Job *job = pool->held.first;
    pool->held = (JobList){0};
    while (job) {
        Job *next = job->next;
        bool is_due = job->hold_until_ns <= now_ns;
        append(is_due ? &pool->ready : &pool->held, job);
        if (!is_due && (!next_ns || job->hold_until_ns < next_ns)) {
            next_ns = job->hold_until_ns;
        }
        job = next;
    }
    return next_ns;
}

// The cores that such a worker may take for the next job now; 0 if it has to wait.
static int cores_on_offer(const Pool *pool, bool is_leader) {
    if (!pool->ready.first || pool->busy_cores == pool->cores) {
        return 0;
    }
    if (pool->load.running == 0 && !pool->ready.first->next) {
        return is_leader ? pool->cores : 0;
    }
    return 1;
}

// While a job is held, a worker of each kind is woken to look at the clock.
static void wake_workers(Pool *pool) {
    if (pool->held.first || cores_on_offer(pool, true)) {
        pthread_cond_signal(&pool->wake_leader);
    }
    if ((pool->held.first && pool->load.running) || cores_on_offer(pool, false)) {
        pthread_cond_signal(&pool->wake_others);
    }
}

static void wait_for_job(Pool *pool, bool is_leader) {
    pthread_cond_t *wake = is_leader ? &pool->wake_leader : &pool->wake_others;
    for (;;) {
        int64_t due_ns = release_due_jobs(pool);
        if (pool->stopping || cores_on_offer(pool, is_leader)) {
            return;
        }
        if (cores_on_offer(pool, true)) {
            pthread_cond_signal(&pool->wake_leader);
        }
        if (due_ns) {
            struct timespec due = {due_ns / NS_PER_SECOND, due_ns % NS_PER_SECOND};
            pthread_cond_clockwait(wake, &pool->lock, CLOCK_MONOTONIC, &due);
        } else {
            pthread_cond_wait(wake, &pool->lock);
        }
    }
}

// NULL once the pool stops.
static Job *take_job(Pool *pool, bool is_leader, int *cores) {
    pthread_mutex_lock(&pool->lock);
    wait_for_job(pool, is_leader);
    Job *job = pool->stopping ? NULL : pool->ready.first;
    if (job) {
        *cores = cores_on_offer(pool, is_leader);
        pool->ready.first = job->next;
        pool->load.queued -= 1 + job->joined;
        pool->load.running += 1 + job->joined;
        pool->busy_cores += *cores;
        wake_workers(pool);
    }
    pthread_mutex_unlock(&pool->lock);
    return job;
}

static void return_cores(Pool *pool, const Job *job, int cores) {
    pthread_mutex_lock(&pool->lock);
    pool->load.running -= 1 + job->joined;
    pool->busy_cores -= cores;
    wake_workers(pool);
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *argument) {
    Worker *worker = argument;
    Pool *pool = worker->pool;
    int cores = 0;
    for (Job *job; (job = take_job(pool, worker == pool->workers, &cores));) {
        job->worker = (int)(worker - pool->workers);
        job->run(job, worker->runner, cores);
        // Before the reply leaves, so that the caller's next request finds the cores free.
        return_cores(pool, job, cores);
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

static void finish_unrun(JobList *list) {
    while (list->first) {
        Job *job = list->first;
        list->first = job->next;
        job->finish(job);
    }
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
    finish_unrun(&pool->ready);
    finish_unrun(&pool->held);
    free(pool);
}

static bool join_waiting(const JobList *list, Job *job) {
    for (Job *waiting = job->join ? list->first : NULL; waiting; waiting = waiting->next) {
        if (waiting->join == job->join && job->join(waiting, job)) {
            waiting->joined++;
            return true;
        }
    }
    return false;
}

static void enqueue(Pool *pool, Job *job) {
    if (!join_waiting(&pool->ready, job) && !join_waiting(&pool->held, job)) {
        job->joined = 0;
        append(job->hold_until_ns ? &pool->held : &pool->ready, job);
    }
    release_due_jobs(pool);
    wake_workers(pool);
}

bool pool_submit(Pool *pool, Job *job) {
    pthread_mutex_lock(&pool->lock);
    bool accepted = pool->load.queued < pool->capacity;
    if (accepted) {
        pool->load.queued++;
        enqueue(pool, job);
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
