#include "cpu/parallel.h"

#include "base/checked.h"

#include <omp.h>
#include <sched.h>
#include <stdatomic.h>

// Element operations that outweigh waking a team.
enum { WORK_WORTH_A_THREAD = 16384 };

void parallel_set_width(int threads) {
    omp_set_num_threads(threads);
}

int parallel_width(void) {
    return omp_get_max_threads();
}

void parallel_release_team(void) {
    omp_pause_resource_all(omp_pause_soft);
}

// False if another thread of the team is on that CPU already.
static bool claim_cpu(atomic_bool *claimed, int cpu) {
    return cpu < 0 || cpu >= CPU_SETSIZE || !atomic_exchange(&claimed[cpu], true);
}

static void move_to_free_cpu(atomic_bool *claimed) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        return;
    }
    cpu_set_t unclaimed = allowed;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (atomic_load(&claimed[cpu])) {
            CPU_CLR(cpu, &unclaimed);
        }
    }
    if (CPU_COUNT(&unclaimed) && sched_setaffinity(0, sizeof unclaimed, &unclaimed) == 0) {
        claim_cpu(claimed, sched_getcpu());
        sched_setaffinity(0, sizeof allowed, &allowed);
    }
}

void parallel_spread_team(void) {
    if (parallel_width() == 1) {
        return;
    }
    atomic_bool claimed[CPU_SETSIZE] = {0};
    claim_cpu(claimed, sched_getcpu());
#pragma omp parallel
    if (omp_get_thread_num() > 0 && !claim_cpu(claimed, sched_getcpu())) {
        move_to_free_cpu(claimed);
    }
}

void parallel_for(int64_t count, int64_t grain, ParallelBody body, void *context) {
    int64_t parts = omp_in_parallel() ? 1 : min_i64(parallel_width(), count / max_i64(grain, 1));
    if (parts <= 1) {
        if (count > 0) {
            body(context, 0, count, 0);
        }
        return;
    }
    int64_t share = count / parts;
    int64_t extra = count % parts;
    // The whole team is always called: libgomp ends and restarts threads when its size changes.
#pragma omp parallel
    for (int64_t part = omp_get_thread_num(); part < parts; part += omp_get_num_threads()) {
        int64_t begin = part * share + min_i64(part, extra);
        body(context, begin, begin + share + (part < extra), omp_get_thread_num());
    }
}

int64_t parallel_grain(int64_t item_cost) {
    return ceil_div(WORK_WORTH_A_THREAD, max_i64(item_cost, 1));
}
