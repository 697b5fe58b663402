#include "cli/timeline.h"

#include "cli/console.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The format's times are microseconds in doubles, and a reader's rounding can make neighbours
// overlap, whereupon it drops one. So times are kept small, and slices end a little early.
static const double LEAD_NS = 3600e9;
static const double GAP_NS = 2;

// Worker N is thread FIRST_THREAD + N; a thread with the process's id would be its main one.
enum { PROCESS = 1, FIRST_THREAD = 2, MAX_WORKERS = 4096 };

struct Timeline {
    const char *path;
    FILE *file;
    int error; // of the first write that failed
    Text event;
    size_t requests;
    double origin_ns;
    bool named[MAX_WORKERS];
    double busy_until_ns[MAX_WORKERS];
};

typedef struct {
    double start_ns;
    double ns;
    const cJSON *node; // NULL for a plan
} Slice;

static void begin_event(Timeline *timeline, const char *phase, const char *category,
                        const char *name, int thread, double at_ns) {
    Text *event = &timeline->event;
    text_printf(event, ",\n{\"ph\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":%.3f,\"cat\":", phase,
                PROCESS, thread, fmax(at_ns, 0) / 1e3);
    text_append_json(event, category);
    text_append(event, ",\"name\":");
    text_append_json(event, name);
}

// Its arguments are the plain fields of `source`, which may be NULL.
static void end_event(Timeline *timeline, const cJSON *source) {
    Text *event = &timeline->event;
    const char *comma = "";
    text_append(event, ",\"args\":{");
    for (const cJSON *item = source && cJSON_IsObject(source) ? source->child : NULL; item;
         item = item->next) {
        if (cJSON_IsString(item) || cJSON_IsNumber(item)) {
            text_append(event, comma);
            text_append_json(event, item->string);
            text_append(event, ":");
            comma = ",";
        }
        if (cJSON_IsString(item)) {
            text_append_json(event, item->valuestring);
        } else if (cJSON_IsNumber(item)) {
            text_printf(event, "%.15g", item->valuedouble);
        }
    }
    text_append(event, "}}");
}

static void name_worker(Timeline *timeline, int worker) {
    if (!timeline->named[worker]) {
        timeline->named[worker] = true;
        begin_event(timeline, "M", "__metadata", "thread_name", FIRST_THREAD + worker, 0);
        text_printf(&timeline->event, ",\"args\":{\"name\":\"worker %d\"}}", worker);
    }
}

static void add_slice(Timeline *timeline, int worker, const char *category, const char *name,
                      Slice slice) {
    begin_event(timeline, "X", category, name, FIRST_THREAD + worker, slice.start_ns);
    text_printf(&timeline->event, ",\"dur\":%.3f", fmax(slice.ns - GAP_NS, 0) / 1e3);
    end_event(timeline, slice.node);
}

// Waits overlap, so they are asynchronous slices, which a viewer stacks.
static void add_wait(Timeline *timeline, const cJSON *record, double from_ns, double until_ns) {
    for (int ends = 0; ends <= 1; ends++) {
        begin_event(timeline, ends ? "e" : "b", "queue", "queue", PROCESS,
                    ends ? until_ns : from_ns);
        text_printf(&timeline->event, ",\"id2\":{\"local\":\"0x%zx\"}", timeline->requests);
        end_event(timeline, ends ? NULL : record);
    }
}

static Slice slice_of(const cJSON *span, double base_ns, const cJSON *node) {
    return (Slice){base_ns + as_number(cJSON_GetArrayItem(span, 0)),
                   as_number(cJSON_GetArrayItem(span, 1)), node};
}

static int compare_starts(const void *left, const void *right) {
    const Slice *a = left;
    const Slice *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

// In the order of their starts.
static size_t list_parts(const cJSON *record, double base_ns, Slice **parts) {
    const cJSON *times = field(record, "timeline");
    int room =
        cJSON_GetArraySize(field(times, "plans_ns")) + cJSON_GetArraySize(field(record, "nodes"));
    Slice *list = *parts = or_exit(calloc((size_t)room + 1, sizeof(Slice)));
    size_t count = 0;
    EACH (plan, times, "plans_ns") {
        list[count++] = slice_of(plan, base_ns, NULL);
    }
    EACH (node, record, "nodes") {
        if (field(node, "span_ns")) {
            list[count++] = slice_of(field(node, "span_ns"), base_ns, node);
        }
    }
    qsort(list, count, sizeof *list, compare_starts);
    return count;
}

// A node in a loop has one time for all its calls, so the loop's nodes are laid end to end.
static void add_parts(Timeline *timeline, int worker, const cJSON *record, double base_ns,
                      Slice run) {
    Slice *parts;
    size_t count = list_parts(record, base_ns, &parts);
    double free_ns = run.start_ns + GAP_NS;
    for (size_t i = 0; i < count; i++) {
        Slice part = parts[i];
        double end_ns = run.start_ns + run.ns - GAP_NS;
        part.start_ns = fmin(fmax(part.start_ns, free_ns), end_ns - GAP_NS);
        part.ns = fmin(part.ns, end_ns - part.start_ns);
        free_ns = part.start_ns + part.ns;
        add_slice(timeline, worker, part.node ? string(part.node, "backend") : "plan",
                  part.node ? string(part.node, "name") : "plan", part);
    }
    free(parts);
}

static void add_run(Timeline *timeline, const cJSON *record, double base_ns, Slice run) {
    int worker = (int)fmin(fmax(number(record, "worker"), 0), MAX_WORKERS - 1);
    // The requests of a batch share one run.
    if (run.start_ns + run.ns / 2 < timeline->busy_until_ns[worker]) {
        return;
    }
    timeline->busy_until_ns[worker] = run.start_ns + run.ns;
    name_worker(timeline, worker);
    add_slice(timeline, worker, "request", string(record, "model"), run);
    add_parts(timeline, worker, record, base_ns, run);
}

static bool flush_events(Timeline *timeline) {
    if (fputs(text_or_exit(&timeline->event), timeline->file) < 0 && !timeline->error) {
        timeline->error = errno;
    }
    text_clear(&timeline->event);
    return !timeline->error;
}

bool timeline_add(Timeline *timeline, const cJSON *record) {
    const cJSON *times = field(record, "timeline");
    if (timeline->requests++ == 0) {
        timeline->origin_ns = number(times, "queued_ns") - LEAD_NS;
    }
    double queued_ns = number(times, "queued_ns") - timeline->origin_ns;
    Slice run = slice_of(field(times, "run_ns"), queued_ns, record);
    add_wait(timeline, record, queued_ns, run.start_ns);
    if (number(record, "threads")) {
        add_run(timeline, record, queued_ns, run);
    }
    return flush_events(timeline);
}

static Status cannot_write(const char *path, int error, Error *err) {
    return FAIL(err, STATUS_INVALID_ARGUMENT, "cannot write %s: %s", path, strerror(error));
}

Status timeline_open(Arena *arena, const char *path, Timeline **timeline, Error *err) {
    Timeline *opened = *timeline = or_exit(ARENA_NEW(arena, Timeline));
    opened->path = path;
    opened->file = fopen(path, "we");
    if (!opened->file) {
        return cannot_write(path, errno, err);
    }
    text_printf(&opened->event,
                "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":%d,"
                "\"tid\":%d,\"ts\":0,\"name\":\"process_name\",\"args\":{\"name\":\"opgated\"}}",
                PROCESS, PROCESS);
    return STATUS_OK;
}

Status timeline_close(Timeline *timeline, Error *err) {
    text_append(&timeline->event, "\n]}\n");
    flush_events(timeline);
    text_free(&timeline->event);
    if (fclose(timeline->file) != 0 && !timeline->error) {
        timeline->error = errno;
    }
    return timeline->error ? cannot_write(timeline->path, timeline->error, err) : STATUS_OK;
}
