#include "trace/writer.h"

#include "base/json_writer.h"
#include "base/log.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { MAX_QUEUED = 1024, MAX_STRING_BYTES = 1024, NO_FILE = -1, FILE_MODE = 0644 };

typedef struct Line {
    struct Line *next;
    TraceRecord record;
    char strings[];
} Line;

struct TraceWriter {
    pthread_t thread;
    atomic_uint_fast64_t draws;
    atomic_int_fast64_t written;
    atomic_int_fast64_t dropped;

    // The writing thread's own.
    int fd;
    bool failing;    // so that a full disk is logged once
    bool unfinished; // the file ends in part of a line

    pthread_mutex_t lock; // guards the rest
    pthread_cond_t changed;
    Line *first;
    Line *last;
    int queued;
    bool has_next_fd;
    int next_fd;
    bool stopping;
};

static void close_file(int fd) {
    if (fd != NO_FILE) {
        close(fd);
    }
}

static void format_record(const TraceRecord *record, Text *json) {
    json_begin_object(json, NULL);
    json_time(json, "time", record->wall_ns);
    json_string(json, "request_id", record->request_id);
    json_string(json, "model", record->model);
    json_string(json, "version", record->version);
    json_int(json, "generation", record->generation);
    json_string(json, "config_digest", record->config_digest);
    json_string(json, "status", status_name(record->status));
    json_int(json, "threads", record->threads);
    json_int(json, "queue_us", record->queue_ns / 1000);
    json_int(json, "run_us", record->run_ns / 1000);
    json_key(json, "nodes");
    if (record->run) {
        run_trace_write_nodes(record->run, true, json);
    } else {
        text_append(json, "[]");
    }
    json_end_object(json);
    text_append(json, "\n");
}

static bool write_text(TraceWriter *writer, const Text *text) {
    for (size_t done = 0; done < text->length;) {
        ssize_t count = write(writer->fd, text->data + done, text->length - done);
        if (count <= 0) {
            if (!writer->failing) {
                LOG_WARNING("trace lines are being dropped: %s", strerror(errno));
            }
            writer->failing = true;
            return false;
        }
        done += (size_t)count;
        writer->unfinished = text->data[done - 1] != '\n';
    }
    writer->failing = false;
    return true;
}

static void write_line(TraceWriter *writer, Line *line, Text *text) {
    text_clear(text);
    text_append(text, writer->unfinished ? "\n" : "");
    format_record(&line->record, text);
    bool written = !text->failed && writer->fd != NO_FILE && write_text(writer, text);
    atomic_fetch_add(written ? &writer->written : &writer->dropped, 1);
    run_trace_destroy(line->record.run);
    free(line);
}

static void *write_lines(void *argument) {
    TraceWriter *writer = argument;
    Text text = {0};
    pthread_mutex_lock(&writer->lock);
    while (writer->first || !writer->stopping) {
        Line *line = writer->first;
        int old_fd = NO_FILE;
        // Lines that were queued for a file still go there when tracing is switched off.
        if (writer->has_next_fd && (writer->next_fd != NO_FILE || !line)) {
            old_fd = writer->fd;
            writer->fd = writer->next_fd;
            writer->has_next_fd = false;
        } else if (!line) {
            pthread_cond_wait(&writer->changed, &writer->lock);
            continue;
        }
        if (line) {
            writer->first = line->next;
            writer->queued--;
        }
        pthread_mutex_unlock(&writer->lock);
        close_file(old_fd);
        if (line) {
            write_line(writer, line, &text);
        }
        pthread_mutex_lock(&writer->lock);
    }
    pthread_mutex_unlock(&writer->lock);
    text_free(&text);
    return NULL;
}

Status trace_writer_create(TraceWriter **writer, Error *err) {
    TraceWriter *created = malloc(sizeof *created);
    if (!created) {
        return FAIL_NO_MEMORY(err);
    }
    *created = (TraceWriter){
        .fd = NO_FILE, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    Status status = thread_start(&created->thread, "opgate-trace", write_lines, created, err);
    if (status != STATUS_OK) {
        free(created);
        return status;
    }
    *writer = created;
    return STATUS_OK;
}

void trace_writer_destroy(TraceWriter *writer) {
    if (!writer) {
        return;
    }
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_cond_signal(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);
    close_file(writer->fd);
    close_file(writer->has_next_fd ? writer->next_fd : NO_FILE);
    free(writer);
}

static Status cannot_write(const char *path, Error *err) {
    return FAIL(err, STATUS_INVALID_ARGUMENT, "cannot write to %s: %s", path, strerror(errno));
}

// It does not open the file: the reader of a pipe would take the close for the end.
Status trace_file_check(const char *path, Error *err) {
    struct stat info;
    if (path && stat(path, &info) == 0 && S_ISDIR(info.st_mode)) {
        errno = EISDIR;
    } else if (!path || access(path, W_OK) == 0) {
        return STATUS_OK;
    }
    bool missing = errno == ENOENT;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s/", (int)(strrchr(path, '/') - path), path);
    return missing && access(folder, W_OK | X_OK) == 0 ? STATUS_OK : cannot_write(path, err);
}

Status trace_writer_open(TraceWriter *writer, const char *path, Error *err) {
    // A pipe that nobody reads fails here, where a blocking open would wait for ever.
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, FILE_MODE) : NO_FILE;
    if (path && (fd == NO_FILE || fcntl(fd, F_SETFL, O_APPEND) != 0)) {
        close_file(fd);
        return cannot_write(path, err);
    }
    pthread_mutex_lock(&writer->lock);
    int unused_fd = writer->has_next_fd ? writer->next_fd : NO_FILE;
    writer->next_fd = fd;
    writer->has_next_fd = true;
    pthread_cond_signal(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    close_file(unused_fd);
    return STATUS_OK;
}

bool trace_writer_draw(TraceWriter *writer, double share) {
    // Hashed, because every Nth request could always be of one kind.
    uint64_t draw = atomic_fetch_add(&writer->draws, 1);
    return (double)(XXH64(&draw, sizeof draw, 0) >> 11) < share * 0x1p53;
}

static Line *copy_record(const TraceRecord *record) {
    TraceRecord copy = *record;
    copy.request_id = copy.request_id ? copy.request_id : "";
    const char **strings[] = {&copy.request_id, &copy.model, &copy.version, &copy.config_digest};
    size_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        bytes += strnlen(*strings[i], MAX_STRING_BYTES) + 1;
    }
    Line *line = calloc(1, sizeof *line + bytes);
    if (!line) {
        return NULL;
    }
    char *next = line->strings;
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        size_t length = strnlen(*strings[i], MAX_STRING_BYTES);
        *strings[i] = memcpy(next, *strings[i], length);
        next += length + 1;
    }
    line->record = copy;
    return line;
}

void trace_writer_submit(TraceWriter *writer, const TraceRecord *record) {
    Line *line = copy_record(record);
    pthread_mutex_lock(&writer->lock);
    bool accepted = line && writer->queued < MAX_QUEUED;
    if (accepted) {
        *(writer->first ? &writer->last->next : &writer->first) = line;
        writer->last = line;
        writer->queued++;
        pthread_cond_signal(&writer->changed);
    }
    pthread_mutex_unlock(&writer->lock);
    if (!accepted) {
        atomic_fetch_add(&writer->dropped, 1);
        run_trace_destroy(record->run);
        free(line);
    }
}

TraceCounts trace_writer_counts(TraceWriter *writer) {
    return (TraceCounts){atomic_load(&writer->written), atomic_load(&writer->dropped)};
}
