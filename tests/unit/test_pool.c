#include "engine/pool.h"

#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { CORES = 3, CAPACITY = 4 };

// Holds its cores until the test lets it go.
typedef struct {
    Job job;
    sem_t started;
    sem_t let_go;
    sem_t finished;
    int cores;
    pthread_t thread;
} HeldJob;

static void run_held(Job *job, Runner *runner, int cores) {
    (void)runner;
    HeldJob *held = (HeldJob *)job;
    held->cores = cores;
    held->thread = pthread_self();
    sem_post(&held->started);
    sem_wait(&held->let_go);
}

static void finish_held(Job *job) {
    sem_post(&((HeldJob *)job)->finished);
}

static bool submit(Pool *pool, HeldJob *held) {
    *held = (HeldJob){.job = {.run = run_held, .finish = finish_held}};
    sem_init(&held->started, 0, 0);
    sem_init(&held->let_go, 0, 0);
    sem_init(&held->finished, 0, 0);
    return pool_submit(pool, &held->job);
}

static void let_finish(HeldJob *held) {
    sem_post(&held->let_go);
    sem_wait(&held->finished);
}

static void lone_jobs_get_every_core_on_one_thread(void **state) {
    HeldJob jobs[20];
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        assert_true(submit(*state, &jobs[i]));
        let_finish(&jobs[i]);
        assert_int_equal(jobs[i].cores, CORES);
        assert_true(pthread_equal(jobs[i].thread, jobs[0].thread));
    }
}

static void a_crowd_gets_one_core_each_and_the_queue_is_bounded(void **state) {
    Pool *pool = *state;
    HeldJob first;
    HeldJob crowd[CAPACITY + 1];
    assert_true(submit(pool, &first));
    sem_wait(&first.started);
    for (int i = 0; i <= CAPACITY; i++) {
        assert_int_equal(submit(pool, &crowd[i]), i < CAPACITY);
    }
    assert_int_equal(pool_load(pool).running, 1);

    let_finish(&first);
    for (int i = 0; i < CORES; i++) {
        sem_wait(&crowd[i].started);
    }
    assert_int_equal(pool_load(pool).queued, CAPACITY - CORES);
    let_finish(&crowd[0]);
    sem_wait(&crowd[CORES].started);
    for (int i = 1; i < CAPACITY; i++) {
        let_finish(&crowd[i]);
        assert_int_equal(crowd[i].cores, 1);
    }
}

static int create_pool(void **state) {
    Error err;
    return pool_create("test", CORES, CAPACITY, (Pool **)state, &err) != STATUS_OK;
}

static int destroy_pool(void **state) {
    pool_destroy(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lone_jobs_get_every_core_on_one_thread),
        cmocka_unit_test(a_crowd_gets_one_core_each_and_the_queue_is_bounded),
    };
    return cmocka_run_group_tests(tests, create_pool, destroy_pool);
}
