#include "cpu/lockstep.h"
#include "cpu/parallel.h"

#include <omp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <unistd.h>

#include <cmocka.h>

enum { MOST_PARTS = 7, ROUNDS = 300 };

typedef struct {
    int64_t parts;
    int64_t slow_rounds; // in which the last part sleeps
    _Atomic int64_t done[MOST_PARTS];
    int last_thread[MOST_PARTS];
    atomic_int faults;
} Tally;

static void count_round(const void *context, int64_t round, int64_t part) {
    Tally *tally = *(Tally *const *)context;
    for (int64_t other = 0; other < tally->parts; other++) {
        int64_t done = tally->done[other];
        tally->faults += done < round || done > round + (other != part);
    }
    if (part == tally->parts - 1 && round < tally->slow_rounds) {
        usleep(2000);
    }
    tally->last_thread[part] = omp_get_thread_num();
    tally->done[part]++;
}

static void run_and_check(Tally *tally) {
    lockstep_run(ROUNDS, tally->parts, count_round, (const void *)&tally);
    assert_int_equal(tally->faults, 0);
    for (int64_t part = 0; part < tally->parts; part++) {
        assert_int_equal(tally->done[part], ROUNDS);
    }
}

static void no_part_starts_a_round_before_all_have_ended_the_last(void **state) {
    (void)state;
    for (int threads = 1; threads <= 4; threads++) {
        parallel_set_width(threads);
        for (int64_t parts = 1; parts <= MOST_PARTS; parts++) {
            run_and_check(&(Tally){.parts = parts});
        }
    }
}

static void the_caller_finishes_alone_if_a_thread_keeps_it_waiting(void **state) {
    (void)state;
    parallel_set_width(2);
    Tally tally = {.parts = 2, .slow_rounds = ROUNDS / 3};
    run_and_check(&tally);
    assert_int_equal(tally.last_thread[1], 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_part_starts_a_round_before_all_have_ended_the_last),
        cmocka_unit_test(the_caller_finishes_alone_if_a_thread_keeps_it_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
