#include "trace/query.h"

#include "base/json_writer.h"

#include <string.h>
#include <strings.h>

enum { PAGE_BYTES = 256 << 10 };

typedef struct {
    EntryTest test;
    const TraceQuery *query;
    NodeFilter nodes;
    // Neighbours mostly share an outline. It is remembered only while the ring is locked.
    const Outline *last_outline;
    bool last_passed;
} Filter;

static bool is_given(const char *filter) {
    return filter && *filter;
}

static bool has_wanted_node(Filter *filter, const Outline *outline) {
    if (outline != filter->last_outline) {
        filter->last_outline = outline;
        filter->last_passed = false;
        for (int i = 0; outline && !filter->last_passed && i < outline->kind_count; i++) {
            filter->last_passed = node_filter_passes(&filter->nodes, &outline->kinds[i]);
        }
    }
    return outline && filter->last_passed;
}

static bool passes(EntryTest *test, const TraceEntry *entry) {
    Filter *filter = (Filter *)test;
    const TraceQuery *query = filter->query;
    bool by_node = filter->nodes.by_op || filter->nodes.by_backend;
    return (!is_given(query->model) || strcmp(query->model, trace_entry_model(entry)) == 0) &&
           (!is_given(query->id) || trace_entry_has_id(entry, query->id)) &&
           (!by_node || has_wanted_node(filter, trace_entry_outline(entry)));
}

static Status parse_backend(const char *name, Backend *backend, Error *err) {
    for (*backend = BACKEND_NONE; *backend <= BACKEND_NATIVE; ++*backend) {
        if (strcasecmp(name, backend_name(*backend)) == 0) {
            return STATUS_OK;
        }
    }
    return FAIL(err, STATUS_INVALID_ARGUMENT,
                "unknown back end \"%.200s\"; expected onednn, native or none", name);
}

static Status parse_node_filter(const TraceQuery *query, NodeFilter *filter, Error *err) {
    filter->by_op = is_given(query->op);
    filter->by_backend = is_given(query->backend);
    if (filter->by_op && !op_set_add(&filter->ops, query->op)) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "unknown op \"%.200s\"; did you mean \"%s\"?",
                    query->op, op_name_nearest(query->op));
    }
    return filter->by_backend ? parse_backend(query->backend, &filter->backend, err) : STATUS_OK;
}

// A cursor is the number of the first entry not yet read.
static void write_page(const RingPage *page, const Filter *filter, Text *json) {
    uint64_t cursor = page->examined + 1;
    json_begin_object(json, NULL);
    json_begin_array(json, "records");
    for (int i = 0; i < page->count; i++) {
        if (json->length >= PAGE_BYTES) {
            cursor = page->numbers[i];
            break;
        }
        trace_entry_write(page->entries[i], &filter->nodes, filter->query->timeline, json);
    }
    json_end_array(json);
    json_int(json, "missed", (int64_t)page->missed);
    json_int(json, "cursor", (int64_t)cursor);
    json_int(json, "end", (int64_t)page->newest + 1);
    json_end_object(json);
}

Status trace_query(TraceRing *ring, const TraceQuery *query, Text *json, Error *err) {
    Filter filter = {.test = {passes}, .query = query};
    TRY(parse_node_filter(query, &filter.nodes, err));
    uint64_t after =
        query->cursor ? query->cursor - 1 : ring_rewind(ring, &filter.test, query->recent);
    filter.last_outline = NULL;
    RingPage page;
    ring_read(ring, &filter.test, after, &page);
    write_page(&page, &filter, json);
    for (int i = 0; i < page.count; i++) {
        trace_entry_release(page.entries[i]);
    }
    return STATUS_OK;
}
