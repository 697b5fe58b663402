#include "cpu/lockstep.h"

#include "base/checked.h"
#include "base/clock.h"

#include <limits.h>
#include <linux/futex.h>
#include <omp.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SPINS_BETWEEN_CLOCKS = 32,
    // Longer than waking a thread takes, or one sleeper would send the others to sleep in turn.
    LONGEST_SPIN_NS = 100 * 1000,
    // Stalls that say nothing yet about the CPUs, such as the team's start.
    FORGIVEN_NS = 500 * 1000,
};

typedef struct {
    _Alignas(BUFFER_ALIGNMENT) atomic_uint arrivals; // over all rounds; it may wrap
    _Alignas(BUFFER_ALIGNMENT) atomic_int sleepers;
    _Atomic int64_t shared_rounds; // the rest are the caller's alone
    int64_t parts;
    LockstepBody body;
    const void *context;
} Team;

static bool has_reached(unsigned arrivals, unsigned goal) {
    return arrivals - goal <= INT_MAX;
}

static bool spin_briefly(Team *team, unsigned goal) {
    for (int i = 0; i < SPINS_BETWEEN_CLOCKS; i++) {
        if (has_reached(atomic_load(&team->arrivals), goal)) {
            return true;
        }
#if defined(__x86_64__)
        __builtin_ia32_pause();
#endif
    }
    return false;
}

static void sleep_until(Team *team, unsigned goal) {
    atomic_fetch_add(&team->sleepers, 1);
    for (unsigned seen = 0; !has_reached(seen = atomic_load(&team->arrivals), goal);) {
        syscall(SYS_futex, &team->arrivals, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    }
    atomic_fetch_sub(&team->sleepers, 1);
}

// Waits for the others. Returns how long that took if it came to sleeping, else 0.
static int64_t meet(Team *team, unsigned goal) {
    if (atomic_fetch_add(&team->arrivals, 1) + 1 == goal) {
        if (atomic_load(&team->sleepers)) {
            syscall(SYS_futex, &team->arrivals, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
        }
        return 0;
    }
    for (int64_t since = 0; !spin_briefly(team, goal);) {
        int64_t now = clock_monotonic_ns();
        since = since ? since : now;
        if (now - since > LONGEST_SPIN_NS) {
            sleep_until(team, goal);
            return clock_monotonic_ns() - since;
        }
    }
    return 0;
}

static void run_round(const Team *team, int64_t round, int thread, int threads) {
    for (int64_t part = thread; part < team->parts; part += threads) {
        team->body(team->context, round, part);
    }
}

// A thread that has stalled for longer than it has worked ends the sharing. It says so before the
// next meeting, so that all leave after the same round.
static void take_part(Team *team, int thread, int threads) {
    int64_t start = clock_monotonic_ns();
    int64_t stalled = 0;
    bool giving_up = false;
    for (int64_t round = 0; round < atomic_load(&team->shared_rounds); round++) {
        run_round(team, round, thread, threads);
        if (giving_up) {
            atomic_store(&team->shared_rounds, round + 1);
        }
        int64_t stall = meet(team, (unsigned)(round + 1) * (unsigned)threads);
        stalled += stall;
        giving_up = stall && 2 * stalled > clock_monotonic_ns() - start + FORGIVEN_NS;
    }
}

void lockstep_run(int64_t rounds, int64_t parts, LockstepBody body, const void *context) {
    bool shared = parts > 1 && !omp_in_parallel();
    Team team = {
        .shared_rounds = shared ? rounds : 0, .parts = parts, .body = body, .context = context};
    if (shared) {
#pragma omp parallel
        {
            int threads = (int)min_i64(omp_get_num_threads(), parts);
            if (omp_get_thread_num() < threads) {
                take_part(&team, omp_get_thread_num(), threads);
            }
        }
    }
    for (int64_t round = atomic_load(&team.shared_rounds); round < rounds; round++) {
        run_round(&team, round, 0, 1);
    }
}
