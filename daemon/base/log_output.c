#include "base/log_output.h"

#include "base/clock.h"
#include "base/thread.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_BACKLOG_BYTES = 256 << 10, LAST_WAIT_MS = 1000, RETRY_MS = 10 };

static struct {
    pthread_mutex_t lock;
    Text backlog; // whole lines, but that the first may be partly written
    int64_t dropped;
    DescribeLoss *describe_loss;
    bool is_draining; // there is a thread for it
    bool drains_at_exit;
} output = {.lock = PTHREAD_MUTEX_INITIALIZER};

// The stream is shared with other processes, so making it non-blocking would change theirs too.
static bool is_writable(int wait_ms) {
    struct pollfd stream = {.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&stream, 1, wait_ms) > 0;
}

// How many bytes are done with. If the stream is broken, that is all of them.
static size_t offer(const char *bytes, size_t length) {
    if (!is_writable(0)) {
        return 0;
    }
    ssize_t count = write(STDERR_FILENO, bytes, length);
    if (count < 0) {
        return errno == EAGAIN || errno == EINTR ? 0 : length;
    }
    return (size_t)count;
}

// With the lock. True if nothing is left.
static bool drain(void) {
    Text *backlog = &output.backlog;
    size_t done = 0;
    for (size_t count = 1; count && done < backlog->length; done += count) {
        const char *line = backlog->data + done;
        const char *newline = memchr(line, '\n', backlog->length - done);
        count = offer(line, (size_t)(newline - line) + 1);
    }
    if (done) {
        backlog->length -= done;
        memmove(backlog->data, backlog->data + done, backlog->length);
    }
    if (!backlog->length && output.dropped) {
        text_clear(backlog);
        output.describe_loss(output.dropped, backlog);
        output.dropped = 0;
    }
    return !backlog->length;
}

static void *drain_in_background(void *unused) {
    for (bool done = false; !done;) {
        poll(NULL, 0, RETRY_MS);
        is_writable(-1);
        pthread_mutex_lock(&output.lock);
        done = drain();
        output.is_draining = !done;
        pthread_mutex_unlock(&output.lock);
    }
    return unused;
}

static void drain_at_exit(void) {
    int64_t deadline = clock_monotonic_ns() + (int64_t)LAST_WAIT_MS * 1000000;
    pthread_mutex_lock(&output.lock);
    while (!drain() && clock_monotonic_ns() < deadline) {
        is_writable(RETRY_MS);
    }
    pthread_mutex_unlock(&output.lock);
}

// If no thread can be had, the next line tries again.
static void start_draining(void) {
    pthread_t thread;
    Error err;
    if (!output.is_draining &&
        thread_start(&thread, "opgate-log", drain_in_background, NULL, &err) == STATUS_OK) {
        pthread_detach(thread);
        output.is_draining = true;
    }
    output.drains_at_exit = output.drains_at_exit || atexit(drain_at_exit) == 0;
}

// Once one line is dropped so are the next, until the notice can stand where they would have.
static void keep(const char *bytes, size_t length) {
    Text *backlog = &output.backlog;
    bool fits = !output.dropped && backlog->length + length <= MAX_BACKLOG_BYTES;
    if (fits) {
        text_append_bytes(backlog, bytes, length);
    }
    output.dropped += !fits || backlog->failed;
    start_draining();
}

void log_output_write(const char *line, size_t length, DescribeLoss *describe_loss) {
    pthread_mutex_lock(&output.lock);
    output.describe_loss = describe_loss;
    size_t done = drain() ? offer(line, length) : 0;
    if (done < length) {
        keep(line + done, length - done);
    }
    pthread_mutex_unlock(&output.lock);
}

void log_output_write_last(const char *line, size_t length) {
    for (size_t count = 1; count && length && is_writable(LAST_WAIT_MS); length -= count) {
        count = offer(line, length);
        line += count;
    }
}
