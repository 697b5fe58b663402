#include "trace/entry.h"

#include "base/clock.h"
#include "base/json_writer.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_STRING_BYTES = 1024 };

typedef struct {
    TimeSpan span;
    int64_t calls;
} Timing;

struct TraceEntry {
    atomic_int references;
    int plan_count;
    size_t bytes;
    TraceRecord record; // without its run and caller
    const char *traceparent;
    Outline *outline;
    Timing timings[]; // the plans', then the measured nodes'; the strings follow
};

static void copy_timings(TraceEntry *entry, const RunTrace *run) {
    Timing *timing = entry->timings;
    for (int i = 0; i < entry->plan_count; i++) {
        *timing++ = (Timing){run->plans[i], 1};
    }
    for (int i = 0; i < entry->outline->measured_count; i++) {
        const NodeTrace *ran = run_trace_at(run, entry->outline->measured[i]);
        *timing++ = (Timing){{ran->started_ns, ran->ns}, ran->calls};
    }
}

// Moves `head` and its strings into one allocation, with room for its timings.
static TraceEntry *allocate(TraceEntry *head) {
    TraceRecord *record = &head->record;
    const char **strings[] = {&record->request_id, &record->model, &record->version,
                              &record->config_digest, &head->traceparent};
    size_t lengths[COUNT_OF(strings)];
    int timings = head->outline ? head->plan_count + head->outline->measured_count : 0;
    head->bytes = sizeof *head + (size_t)timings * sizeof(Timing);
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        lengths[i] = strnlen(*strings[i], MAX_STRING_BYTES);
        head->bytes += lengths[i] + 1;
    }
    TraceEntry *entry = malloc(head->bytes);
    if (!entry) {
        return NULL;
    }
    char *next = (char *)(entry->timings + timings);
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        *strings[i] = memcpy(next, *strings[i], lengths[i]);
        next += lengths[i];
        *next++ = '\0';
    }
    return memcpy(entry, head, sizeof *head);
}

TraceEntry *trace_entry_create(const TraceRecord *record, Outlines *outlines) {
    const RunTrace *run = record->run;
    TraceEntry head = {
        .references = 1,
        .plan_count = run ? run->plan_count : 0,
        .record = *record,
        .traceparent = record->caller ? record->caller->parent : "",
        .outline = run ? outline_acquire(outlines, run, record->generation) : NULL,
    };
    head.record.request_id = record->request_id ? record->request_id : "";
    head.record.queued_ns = record->queued_ns ? record->queued_ns : clock_monotonic_ns();
    head.record.run = NULL;
    head.record.caller = NULL;
    TraceEntry *entry = head.outline || !run ? allocate(&head) : NULL;
    if (!entry) {
        outline_release(head.outline);
    } else if (run && head.outline) {
        copy_timings(entry, run);
    }
    return entry;
}

TraceEntry *trace_entry_retain(TraceEntry *entry) {
    atomic_fetch_add(&entry->references, 1);
    return entry;
}

void trace_entry_release(TraceEntry *entry) {
    if (entry && atomic_fetch_sub(&entry->references, 1) == 1) {
        outline_release(entry->outline);
        free(entry);
    }
}

size_t trace_entry_bytes(const TraceEntry *entry) {
    return entry->bytes;
}

const char *trace_entry_model(const TraceEntry *entry) {
    return entry->record.model;
}

const Outline *trace_entry_outline(const TraceEntry *entry) {
    return entry->outline;
}

bool trace_entry_has_id(const TraceEntry *entry, const char *id) {
    return strncmp(entry->record.request_id, id, MAX_STRING_BYTES) == 0 ||
           (*entry->traceparent && strlen(id) == TRACE_ID_LENGTH &&
            memcmp(entry->traceparent + TRACE_ID_OFFSET, id, TRACE_ID_LENGTH) == 0);
}

bool node_filter_passes(const NodeFilter *filter, const NodeKind *kind) {
    return (!filter->by_backend || filter->backend == kind->backend) &&
           (!filter->by_op || op_set_has(&filter->ops, kind->op));
}

// --- JSON

// Counted from when the request was queued.
static void write_span(const TraceEntry *entry, const char *key, TimeSpan span, Text *json) {
    json_begin_array(json, key);
    json_int(json, NULL, span.started_ns - entry->record.queued_ns);
    json_int(json, NULL, span.ns);
    json_end_array(json);
}

static void write_node(const TraceEntry *entry, const OutlineNode *node, const Timing *timing,
                       bool timeline, Text *json) {
    json_key(json, NULL);
    text_append_bytes(json, node->json, node->json_length);
    if (node->shows_calls) {
        json_int(json, "calls", timing->calls);
    }
    if (node->shows_time) {
        json_microseconds(json, "us", timing->span.ns);
    }
    if (timeline && node->shows_time && timing->span.started_ns) {
        write_span(entry, "span_ns", timing->span, json);
    }
    json_end_object(json);
}

static void write_nodes(const TraceEntry *entry, const NodeFilter *filter, bool timeline,
                        Text *json) {
    const Outline *outline = entry->outline;
    const Timing *timing = entry->timings + entry->plan_count;
    json_begin_array(json, "nodes");
    for (int i = 0; outline && i < outline->node_count; i++) {
        const OutlineNode *node = &outline->nodes[i];
        if (!filter || node_filter_passes(filter, &outline->kinds[node->kind])) {
            write_node(entry, node, timing, timeline, json);
        }
        timing += node->shows_calls || node->shows_time;
    }
    json_end_array(json);
}

static void write_timeline(const TraceEntry *entry, Text *json) {
    const TraceRecord *record = &entry->record;
    json_begin_object(json, "timeline");
    json_int(json, "queued_ns", record->queued_ns);
    write_span(entry, "run_ns", (TimeSpan){record->queued_ns + record->queue_ns, record->run_ns},
               json);
    json_begin_array(json, "plans_ns");
    for (int i = 0; i < entry->plan_count; i++) {
        write_span(entry, NULL, entry->timings[i].span, json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_run(const TraceEntry *entry, Text *json) {
    const TraceRecord *record = &entry->record;
    json_int(json, "threads", record->threads);
    if (record->threads) {
        json_int(json, "worker", record->worker);
        json_int(json, "batch_size", record->batch_size);
    }
    json_int(json, "queue_us", record->queue_ns / 1000);
    json_int(json, "run_us", record->run_ns / 1000);
    int64_t plan_ns = 0;
    for (int i = 0; i < entry->plan_count; i++) {
        plan_ns += entry->timings[i].span.ns;
    }
    if (entry->plan_count) {
        json_int(json, "plan_us", plan_ns / 1000);
    }
}

void trace_entry_write(const TraceEntry *entry, const NodeFilter *filter, bool timeline,
                       Text *json) {
    const TraceRecord *record = &entry->record;
    json_begin_object(json, NULL);
    json_time(json, "time", record->wall_ns);
    json_string(json, "request_id", record->request_id);
    json_optional_string(json, "traceparent", *entry->traceparent ? entry->traceparent : NULL);
    json_string(json, "model", record->model);
    json_string(json, "version", record->version);
    json_int(json, "generation", record->generation);
    json_string(json, "config_digest", record->config_digest);
    json_string(json, "status", status_name(record->status));
    write_run(entry, json);
    if (timeline) {
        write_timeline(entry, json);
    }
    write_nodes(entry, filter, timeline, json);
    json_end_object(json);
}
