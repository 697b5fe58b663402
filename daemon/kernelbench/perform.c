#include "kernelbench/perform.h"

#include "base/clock.h"
#include "cpu/parallel.h"
#include "diagnose/check.h"
#include "kernelbench/stand.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// The few results of a tiny case may all be zeros, which test nothing; other data gets a turn.
enum { SEEDS = 4, FEWEST_RUNS = 5 };

// --- Checking

typedef struct {
    StepObserver observer; // first, so that the observer is the checker
    const Stand *stand;
    Verdict worst;
} Checker;

static int severity(Outcome outcome) {
    static const int order[] = {[OUTCOME_PASSED] = 1, [OUTCOME_UNTESTED] = 2, [OUTCOME_WRONG] = 3};
    return order[outcome];
}

static Status check_kernel(StepObserver *self, const StepRun *run) {
    Checker *checker = (Checker *)self;
    if (!run->step->kernel.dnn || !stand_counts_step(checker->stand, run->step)) {
        return step_run_kernel(run);
    }
    Verdict verdict;
    const Verdict *worst = &checker->worst;
    TRY(check_step(run, checker->stand->program, &verdict));
    int order = severity(verdict.outcome) - severity(worst->outcome);
    if (order ? order > 0 : verdict.error * worst->tolerance > worst->error * verdict.tolerance) {
        checker->worst = verdict;
    }
    return STATUS_OK;
}

static Status check(Stand *stand, Result *result) {
    Checker checker = {{check_kernel}, stand, .worst.why_untested = "no oneDNN kernel ran"};
    TRY(stand_run(stand, &checker.observer, &result->why));
    const Verdict *worst = &checker.worst;
    result->error = worst->error;
    result->tolerance = worst->tolerance;
    if (worst->outcome == OUTCOME_WRONG) {
        return FAIL(&result->why, STATUS_INTERNAL,
                    "it differs from native by %.3g; the tolerance is %.3g", worst->error,
                    worst->tolerance);
    }
    return worst->outcome == OUTCOME_PASSED
               ? STATUS_OK
               : FAIL(&result->why, STATUS_FAILED_PRECONDITION, "%s", worst->why_untested);
}

// --- Timing

typedef struct {
    StepObserver observer; // first, as above
    const Stand *stand;
    int64_t ns;
} Timer;

static Status time_kernel(StepObserver *self, const StepRun *run) {
    Timer *timer = (Timer *)self;
    int64_t started_ns = clock_monotonic_ns();
    Status status = step_run_kernel(run);
    int64_t ns = clock_monotonic_ns() - started_ns;
    timer->ns += stand_counts_step(timer->stand, run->step) ? ns : 0;
    return status;
}

static bool has_run_enough(const Job *job, const Result *result, int64_t started_ns) {
    if (job->fixed_runs) {
        return result->runs >= job->fixed_runs;
    }
    return result->runs >= FEWEST_RUNS &&
           clock_monotonic_ns() - started_ns >= (int64_t)job->max_ms * 1000000;
}

static Status time_runs(Stand *stand, Result *result) {
    TRY(stand_run(stand, NULL, &result->why));
    parallel_spread_team();
    result->best_ns = INT64_MAX;
    for (int64_t started_ns = clock_monotonic_ns(); !has_run_enough(stand->job, result, started_ns);
         result->runs++) {
        Timer timer = {{time_kernel}, stand, 0};
        TRY(stand_run(stand, &timer.observer, &result->why));
        int64_t ns = max_i64(timer.ns, 1);
        result->best_ns = min_i64(result->best_ns, ns);
        result->worst_ns = max_i64(result->worst_ns, ns);
        result->total_ns += ns;
    }
    return STATUS_OK;
}

// --- The child

static Status perform_in(const Job *job, uint64_t seed, Arena *arena, Result *result) {
    Stand *stand = NULL;
    TRY(stand_open(job, seed, arena, &stand, &result->why));
    stand_describe(stand, result);
    if (job->verbosity >= 2) {
        Text nodes = {0};
        run_trace_write_nodes(stand->trace, false, &nodes);
        printf("nodes: %s\n", text_string(&nodes));
        text_free(&nodes);
    }
    TRY(job->checks ? check(stand, result) : STATUS_OK);
    return job->times ? time_runs(stand, result) : STATUS_OK;
}

static ResultKind perform(const Job *job, Result *result) {
    Status status = STATUS_FAILED_PRECONDITION;
    for (uint64_t seed = 1; seed <= SEEDS && status == STATUS_FAILED_PRECONDITION; seed++) {
        Arena *arena = arena_create();
        status = arena ? perform_in(job, seed, arena, result) : FAIL_NO_MEMORY(&result->why);
        arena_destroy(arena);
    }
    switch (status) {
    case STATUS_OK:
        return RESULT_PASSED;
    case STATUS_UNIMPLEMENTED:
        return RESULT_UNIMPLEMENTED;
    case STATUS_FAILED_PRECONDITION:
        return RESULT_UNTESTED;
    default:
        return RESULT_FAILED;
    }
}

static void perform_in_child(const Job *job, Result *shared) {
    pid_t parent = getpid();
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() != parent) {
            _exit(EXIT_FAILURE);
        }
        shared->kind = perform(job, shared);
        exit(EXIT_SUCCESS);
    }
    int ending = 0;
    if (child < 0 || waitpid(child, &ending, 0) < 0) {
        error_set(&shared->why, "cannot run a process for it: %s", strerror(errno));
    } else if (WIFSIGNALED(ending)) {
        error_set(&shared->why, "it crashed: %s", strsignal(WTERMSIG(ending)));
    } else if (WEXITSTATUS(ending) != EXIT_SUCCESS) {
        error_set(&shared->why, "it crashed: exit code %d", WEXITSTATUS(ending));
    } else {
        return;
    }
    shared->kind = RESULT_FAILED;
}

Result job_perform(const Job *job) {
    Result result = {.kind = RESULT_FAILED};
    // Shared, so that the implementation is known even after a crash.
    Result *shared =
        mmap(NULL, sizeof result, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        error_set(&result.why, "out of memory");
        return result;
    }
    perform_in_child(job, shared);
    result = *shared;
    munmap(shared, sizeof result);
    return result;
}
