// The order goes over a socket that is the child's standard input, and the answer comes back on it:
// one byte for the status, then the text or the message.
#include "diagnose/child.h"

#include "base/log.h"
#include "cpu/parallel.h"
#include "diagnose/snapshot.h"
#include "dnn/isa_cap.h"
#include "dnn/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static char flag[] = "--diagnosis-child";
enum { LOOK_UP_EVERY_US = 100000, MAX_LOGGED_BYTES = 3000 };

// --- In the daemon

typedef struct {
    int socket;
    int far_end;
    int errors; // a file in memory: the child's standard error
    pid_t pid;
} Child;

// /proc/self/exe is this very program even after an upgrade has replaced its file. oneDNN's verbose
// log goes nowhere, so that the daemon's tells only of what served.
static int spawn(Child *child) {
    static char name[] = "opgated";
    char *arguments[] = {name, flag, NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    bool ready = !posix_spawn_file_actions_adddup2(&files, child->far_end, STDIN_FILENO) &&
                 !posix_spawn_file_actions_adddup2(&files, child->errors, STDERR_FILENO) &&
                 !posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    int result =
        ready ? posix_spawn(&child->pid, "/proc/self/exe", &files, &attributes, arguments, environ)
              : ENOMEM;
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return result;
}

static Status start(Child *child, Error *err) {
    int pair[2];
    int result = 0;
    child->errors = memfd_create("opgate-child-errors", MFD_CLOEXEC);
    if (child->errors < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0) {
        result = errno;
    } else {
        const struct timeval timeout = {.tv_usec = LOOK_UP_EVERY_US};
        child->socket = pair[0];
        child->far_end = pair[1];
        setsockopt(child->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
        setsockopt(child->socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
        result = spawn(child);
        close(child->far_end);
    }
    return result ? FAIL(err, STATUS_RESOURCE_EXHAUSTED, "cannot start a child process: %s",
                         strerror(result))
                  : STATUS_OK;
}

static bool is_unwanted(const Order *order, const atomic_bool *stopping) {
    return atomic_load(stopping) || (order->cancelled && atomic_load(order->cancelled));
}

static void receive_all(int socket, const Order *order, const atomic_bool *stopping,
                        Text *received) {
    while (!is_unwanted(order, stopping) && !received->failed) {
        char chunk[16384];
        ssize_t bytes = recv(socket, chunk, sizeof chunk, 0);
        if (bytes > 0) {
            text_append_bytes(received, chunk, (size_t)bytes);
        } else if (bytes == 0 || (errno != EAGAIN && errno != EINTR)) {
            return;
        }
    }
}

// As when an assertion inside oneDNN fails.
static void log_errors(const Child *child) {
    char text[MAX_LOGGED_BYTES];
    ssize_t bytes = pread(child->errors, text, sizeof text, 0);
    if (bytes > 1) {
        LOG_WARNING("the diagnosis child wrote: %.*s", (int)bytes - 1, text);
    }
}

static Status converse(const Child *child, Order *order, const atomic_bool *stopping,
                       Text *received, Error *err) {
    Wire wire = {.socket = child->socket, .stopping = stopping};
    wire_order(&wire, order);
    wire_finish(&wire);
    shutdown(child->socket, SHUT_WR);
    receive_all(child->socket, order, stopping, received);
    bool gives_up = is_unwanted(order, stopping) || received->failed;
    int ending = 0;
    if (gives_up) {
        kill(-child->pid, SIGKILL);
    }
    while (waitpid(child->pid, &ending, 0) < 0 && errno == EINTR) {
    }
    log_errors(child);
    if (atomic_load(stopping)) {
        return FAIL(err, STATUS_UNAVAILABLE, "the daemon is stopping");
    }
    if (gives_up) {
        return received->failed ? FAIL_NO_MEMORY(err)
                                : FAIL(err, STATUS_CANCELLED, "the caller gave up");
    }
    if (ending || !received->length) {
        return FAIL(err, STATUS_INTERNAL, "the child process %s %d without an answer; see the log",
                    WIFSIGNALED(ending) ? "was ended by signal" : "exited with code",
                    WIFSIGNALED(ending) ? WTERMSIG(ending) : WEXITSTATUS(ending));
    }
    Status status = (Status)(received->data[0] - 'A');
    return status == STATUS_OK ? status : FAIL(err, status, "%s", received->data + 1);
}

Status child_ask(Order *order, const atomic_bool *stopping, Text *answer, Error *err) {
    Child child = {.socket = -1, .errors = -1};
    Text received = {0};
    Status status = start(&child, err);
    if (status == STATUS_OK) {
        status = converse(&child, order, stopping, &received, err);
    }
    if (status == STATUS_OK) {
        text_append(answer, received.data + 1);
    }
    text_free(&received);
    close(child.socket);
    close(child.errors);
    return status == STATUS_OK && answer->failed ? FAIL_NO_MEMORY(err) : status;
}

// --- In the child

bool child_is_requested(int argc, char **argv) {
    return argc == 2 && strcmp(argv[1], flag) == 0;
}

// A daemon that died before this line has closed the socket, so the child still ends.
static void yield_to_daemon(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "opgate-diagnose");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    FILE *score = fopen("/proc/self/oom_score_adj", "we");
    if (score) {
        fputs("1000", score); // when memory runs out, this goes first
        fclose(score);
    }
}

static Status match_onednn(const Order *order, Error *err) {
    TRY(dnn_isa_cap(order->max_isa, err));
    if (strcmp(dnn_version(), order->onednn_version) != 0) {
        return FAIL(err, STATUS_FAILED_PRECONDITION,
                    "the daemon runs oneDNN %s, but %s is installed now; restart it first",
                    order->onednn_version, dnn_version());
    }
    return STATUS_OK;
}

void child_serve(ChildWork work) {
    static const atomic_bool never = false;
    yield_to_daemon();
    parallel_set_width(1); // a process that has had a team cannot fork
    Wire in = {.stream = stdin, .arena = arena_create()};
    Order *order = wire_room(&in, 1, sizeof *order);
    wire_order(&in, order);

    Text answer = {0};
    Error err;
    Status status = match_onednn(order, &err);
    status = status == STATUS_OK ? work(order, in.arena, &answer, &err) : status;
    status = status == STATUS_OK && answer.failed ? FAIL_NO_MEMORY(&err) : status;
    char code = (char)('A' + status);
    const char *text = status == STATUS_OK ? text_string(&answer) : err.message;
    Wire out = {.socket = STDIN_FILENO, .stopping = &never};
    wire_bytes(&out, &code, 1);
    wire_bytes(&out, (void *)text, strlen(text));
    wire_finish(&out);
    _Exit(out.failed ? EXIT_FAILURE : EXIT_SUCCESS);
}
