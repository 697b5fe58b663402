#include "diagnose/experiment.h"

#include "base/json_writer.h"
#include "cpu/faults.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOOKS_BEFORE_HANG = 4, MAX_REPORT_BYTES = 64 << 20 };

// What an experiment leaves for its parent.
typedef struct {
    atomic_uint beats;
    Accident place;
    bool finished;
    Status status;
    Error error;
    char report[MAX_REPORT_BYTES]; // only the pages that are written take memory
} Board;

// In an experiment.
static Board *board;

typedef struct {
    void *start;
    size_t bytes;
} Mapping;

static void unmap(void *handle) {
    const Mapping *mapping = handle;
    munmap(mapping->start, mapping->bytes);
}

void *shared_alloc(Arena *arena, size_t count, size_t item_size) {
    Mapping *mapping = ARENA_NEW(arena, Mapping);
    if (!mapping || __builtin_mul_overflow(count + 1, item_size, &mapping->bytes)) {
        return NULL;
    }
    mapping->start = mmap(NULL, mapping->bytes, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return mapping->start != MAP_FAILED && arena_defer(arena, unmap, mapping) ? mapping->start
                                                                              : NULL;
}

// --- Inside an experiment

void experiment_beat(void) {
    atomic_fetch_add_explicit(&board->beats, 1, memory_order_relaxed);
}

static void copy_name(char *target, size_t capacity, const char *name) {
    size_t length = name ? strnlen(name, capacity - 1) : 0;
    memcpy(target, name ? name : "", length);
    target[length] = '\0';
}

static void note_place(const Running *running) {
    Accident *place = &board->place;
    *place = (Accident){0};
    if (!running) {
        return;
    }
    *place = (Accident){.node = running->node,
                        .op = running->op,
                        .onednn = running->onednn,
                        .preparing = running->preparing,
                        .shapes = input_shapes(running->inputs, running->input_count)};
    copy_name(place->impl, sizeof place->impl, running->impl);
}

// It exits rather than die by the signal, so that no crash reporter takes it for the daemon.
static void on_fault(const Fault *fault) {
    if (!fault->sent_from_outside) {
        note_place(fault->running);
        board->place.signal = fault->signal;
        _Exit(EXIT_FAILURE);
    }
}

// On the main thread. Planning has no beats, but moves from node to node.
static void on_asked_where(int number) {
    (void)number;
    if (board->place.signal) {
        return;
    }
    const char *before = board->place.node;
    note_place(*running_slot());
    if (board->place.preparing && board->place.node != before) {
        experiment_beat();
    }
}

static void catch_signals(void) {
    struct sigaction action = {.sa_handler = on_asked_where, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    faults_catch(on_fault);
    sigprocmask(SIG_SETMASK, &action.sa_mask, NULL);
}

static _Noreturn void perform(ExperimentBody body, void *context, Board *shared, pid_t parent) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) {
        _Exit(EXIT_FAILURE);
    }
    board = shared;
    catch_signals();
    Text report = {0};
    board->status = body(context, &report, &board->error);
    if (board->status == STATUS_OK && (report.failed || report.length >= sizeof board->report)) {
        board->status = FAIL_NO_MEMORY(&board->error);
    }
    if (board->status == STATUS_OK) {
        memcpy(board->report, text_string(&report), report.length);
    }
    board->finished = true;
    _Exit(EXIT_SUCCESS);
}

// --- Outside

// False if it hung, and was killed.
static bool watch(pid_t pid, const Board *shared, int hang_seconds, const sigset_t *ended,
                  int *wait_status) {
    long interval_ms = hang_seconds * 1000L / LOOKS_BEFORE_HANG;
    const struct timespec interval = {interval_ms / 1000, interval_ms % 1000 * 1000000};
    unsigned beats = 0;
    for (int idle_looks = 0; idle_looks <= LOOKS_BEFORE_HANG;) {
        if (waitpid(pid, wait_status, WNOHANG) != 0) {
            return true;
        }
        if (sigtimedwait(ended, NULL, &interval) >= 0 || errno != EAGAIN) {
            continue;
        }
        unsigned now = atomic_load(&shared->beats);
        idle_looks = now == beats ? idle_looks + 1 : 0;
        beats = now;
        if (idle_looks && idle_looks <= LOOKS_BEFORE_HANG) {
            syscall(SYS_tgkill, pid, pid, SIGUSR1);
        }
    }
    kill(pid, SIGKILL);
    waitpid(pid, wait_status, 0);
    return false;
}

AccidentText accident_text(const Accident *accident) {
    AccidentText result;
    const char *when = accident->preparing ? " while it was created" : " while it ran";
    bool crashed = accident->outcome == OUTCOME_CRASHED;
    snprintf(result.text, sizeof result.text, "%s%s%s", crashed ? "crashed with " : "hung",
             crashed ? accident->signal : "", accident->node ? when : "");
    return result;
}

// An end that no kernel's fault explains, as at the hands of the out-of-memory killer, is an error.
static Status explain_end(bool ended, int wait_status, const Board *shared, Accident *accident,
                          Error *err) {
    int number = ended && WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    if (ended && !shared->place.signal) {
        return FAIL(err, STATUS_INTERNAL, "the child process %s %d%s",
                    number ? "was ended by signal" : "exited with code",
                    number ? number : WEXITSTATUS(wait_status),
                    number == SIGKILL ? ", perhaps for lack of memory" : "");
    }
    *accident = shared->place;
    accident->outcome = ended ? OUTCOME_CRASHED : OUTCOME_HUNG;
    return FAIL(err, STATUS_INTERNAL, "%s%s %s", accident->node ? "node " : "the child process",
                accident->node ? accident->node : "", accident_text(accident).text);
}

static Status run_on(Board *shared, ExperimentBody body, void *context, int hang_seconds,
                     Accident *accident, Error *err) {
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGCHLD);
    sigaddset(&held, SIGUSR1); // until the experiment has its handler
    sigprocmask(SIG_BLOCK, &held, NULL);
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid < 0) {
        return FAIL(err, STATUS_RESOURCE_EXHAUSTED, "cannot start a process: %s", strerror(errno));
    }
    if (pid == 0) {
        perform(body, context, shared, parent);
    }
    int wait_status = 0;
    bool ended = watch(pid, shared, hang_seconds, &held, &wait_status);
    if (!shared->finished) {
        return explain_end(ended, wait_status, shared, accident, err);
    }
    *err = shared->error;
    return shared->status;
}

Status experiment_run(ExperimentBody body, void *context, int hang_seconds, Text *report,
                      Accident *accident, Error *err) {
    *accident = (Accident){0};
    Arena *arena = arena_create();
    Board *shared = arena ? shared_alloc(arena, 1, sizeof *shared) : NULL;
    Status status =
        shared ? run_on(shared, body, context, hang_seconds, accident, err) : FAIL_NO_MEMORY(err);
    if (status == STATUS_OK && report && *shared->report) {
        json_key(report, NULL);
        text_append(report, shared->report);
    }
    arena_destroy(arena);
    return status;
}
