#include "cli/record.h"

#include "cli/console.h"
#include "cli/table.h"
#include "cli/units.h"

#include <string.h>

const char *node_kernel_text(Arena *arena, const cJSON *node) {
    const char *host = string(node, "fused_into");
    return *host ? FORMAT(arena, "fused into %s", host) : string(node, "impl");
}

static void append_time(Arena *arena, Text *line, const char *label, double microseconds) {
    text_printf(line, "  %s %s", label, time_text(arena, microseconds));
}

static void append_kernels(Arena *arena, Text *line, const cJSON *record) {
    double onednn_us = 0;
    double native_us = 0;
    const cJSON *slowest = NULL;
    EACH (node, record, "nodes") {
        double us = number(node, "us");
        *(strcmp(string(node, "backend"), "onednn") == 0 ? &onednn_us : &native_us) += us;
        slowest = us > number(slowest, "us") ? node : slowest;
    }
    if (slowest) {
        append_time(arena, line, "onednn", onednn_us);
        append_time(arena, line, "native", native_us);
        text_printf(line, "  slowest %s", string(slowest, "name"));
    }
}

// The caller's id comes last and in quotes, so that it cannot pass for another field.
static void print_headline(Arena *arena, const cJSON *record, bool with_kernels) {
    const char *time = string(record, "time");
    Text line = {0};
    text_printf(&line, "%s  %s/%s  gen %.0f  %s", strchr(time, 'T') ? strchr(time, 'T') + 1 : time,
                string(record, "model"), string(record, "version"), number(record, "generation"),
                string(record, "status"));
    if (number(record, "threads") || number(record, "queue_us")) {
        append_time(arena, &line, "queue", number(record, "queue_us"));
        append_time(arena, &line, "run", number(record, "run_us"));
    }
    if (field(record, "plan_us")) {
        append_time(arena, &line, "plan", number(record, "plan_us"));
    }
    if (number(record, "batch_size") > 1) {
        text_printf(&line, "  batch of %.0f", number(record, "batch_size"));
    }
    if (with_kernels) {
        append_kernels(arena, &line, record);
    }
    if (*string(record, "request_id")) {
        text_append(&line, "  id ");
        text_append_json(&line, string(record, "request_id"));
    }
    say("%s", text_or_exit(&line));
    text_free(&line);
}

static void print_nodes(Arena *arena, const cJSON *record) {
    Table table = {.arena = arena};
    TABLE_ADD(&table, "NODE", "OP", "BACKEND", "KERNEL", "TYPE", "TIME", "CALLS", "REASON");
    EACH (node, record, "nodes") {
        TABLE_ADD(&table, string(node, "name"), string(node, "op"), string(node, "backend"),
                  node_kernel_text(arena, node), string(node, "dtype"),
                  field(node, "us") ? time_text(arena, number(node, "us")) : "",
                  field(node, "calls") ? FORMAT(arena, "%.0f", number(node, "calls")) : "",
                  string(node, "reason"));
    }
    table_print(&table);
}

void print_record(const cJSON *record, bool with_nodes) {
    Arena *arena = or_exit(arena_create()); // its own, since `opgate trace` may run for days
    print_headline(arena, record, !with_nodes);
    if (with_nodes) {
        print_nodes(arena, record);
    }
    arena_destroy(arena);
}
