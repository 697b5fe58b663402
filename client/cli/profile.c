#include "cli/profile.h"

#include "cli/console.h"
#include "cli/table.h"
#include "cli/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// An op or a node, in two generations. Outside a comparison there is only `now`.
typedef struct {
    const char *name;
    const char *op;
    struct Side {
        double us;
        const char *kernel;
        const cJSON *row;
    } before, now;
} Line;

typedef struct {
    Arena *arena;
    Line *items;
    size_t count;
} Lines;

static Line *line_for(Lines *lines, const char *name, const char *op) {
    for (size_t i = 0; i < lines->count; i++) {
        if (strcmp(lines->items[i].name, name) == 0) {
            return &lines->items[i];
        }
    }
    lines->items = or_exit(arena_grow(lines->arena, lines->items, lines->count, sizeof(Line)));
    lines->items[lines->count] = (Line){.name = name, .op = op};
    return &lines->items[lines->count++];
}

// An op has a row for each back end that it ran on.
static void add_rows(Lines *lines, const cJSON *profile, const char *list, bool is_now) {
    EACH (row, profile, list) {
        const char *op = string(row, "op");
        Line *line = line_for(lines, field(row, "name") ? string(row, "name") : op, op);
        struct Side *side = is_now ? &line->now : &line->before;
        const char *backend = string(row, "backend");
        const char *kernel = field(row, "fused_into") ? "(fused)" : string(row, "impl");
        kernel = *kernel ? FORMAT(lines->arena, "%s %s", backend, kernel) : backend;
        side->kernel = side->row ? FORMAT(lines->arena, "%s, %s", side->kernel, kernel) : kernel;
        side->us += number(row, "us");
        side->row = row;
    }
}

static int largest_change_first(const void *left, const void *right) {
    const Line *a = left;
    const Line *b = right;
    double difference = fabs(b->now.us - b->before.us) - fabs(a->now.us - a->before.us);
    return difference != 0 ? (difference > 0) - (difference < 0) : strcmp(a->name, b->name);
}

static Lines sorted_lines(Arena *arena, const cJSON *before, const cJSON *now, const char *list) {
    Lines lines = {.arena = arena};
    add_rows(&lines, before, list, false);
    add_rows(&lines, now, list, true);
    if (lines.count) {
        qsort(lines.items, lines.count, sizeof(Line), largest_change_first);
    }
    return lines;
}

static const char *rate_text(Arena *arena, const cJSON *row) {
    double rate = number(row, "gflops");
    return rate > 0 ? FORMAT(arena, "%.*f", rate < 1 ? 3 : 1, rate) : "";
}

static void say_if_cut(const Lines *nodes, size_t top) {
    if (nodes->count > top) {
        say("These are %zu of %zu nodes; --top K shows more.", top, nodes->count);
    }
}

// False if there is nothing more to say.
static bool print_heading(const cJSON *report, const cJSON *profile) {
    double requests = number(profile, "requests");
    say("%s, version %s, generation %.0f: %.0f request%s", string(report, "model"),
        string(profile, "version"), number(profile, "generation"), requests,
        requests == 1 ? "" : "s");
    if (requests == 0) {
        say("Send it some first. 'opgate explain' shows its kernels without any.");
    }
    return requests > 0;
}

// --- One generation

static void print_totals(Arena *arena, const cJSON *profile) {
    Table table = {.arena = arena};
    TABLE_ADD(&table, "MEAN OF A REQUEST", "TIME", "SHARE", "GFLOP/S");
    TABLE_ADD(&table, "run", time_text(arena, number(profile, "run_us")));
    TABLE_ADD(&table, "kernels", time_text(arena, number(profile, "kernel_us")), "",
              rate_text(arena, profile));
    EACH (row, profile, "backends") {
        TABLE_ADD(&table, FORMAT(arena, "  on %s", string(row, "backend")),
                  time_text(arena, number(row, "us")), share_text(arena, number(row, "share")));
    }
    TABLE_ADD(&table, "  in conversions", time_text(arena, number(profile, "conversion_us")),
              share_text(arena, number(profile, "conversion_share")));
    table_print(&table);
}

static void print_ops(Arena *arena, const cJSON *profile) {
    Table table = {.arena = arena};
    TABLE_ADD(&table, "OP", "BACKEND", "NODES", "TIME", "SHARE", "GFLOP/S");
    EACH (row, profile, "ops") {
        TABLE_ADD(&table, string(row, "op"), string(row, "backend"),
                  FORMAT(arena, "%.0f", number(row, "nodes")), time_text(arena, number(row, "us")),
                  share_text(arena, number(row, "share")), rate_text(arena, row));
    }
    table_print(&table);
}

void print_profile(Arena *arena, const cJSON *report, size_t top) {
    const cJSON *profile = field(report, "current");
    if (!print_heading(report, profile)) {
        return;
    }
    print_totals(arena, profile);
    print_ops(arena, profile);
    Lines nodes = sorted_lines(arena, NULL, profile, "nodes");
    Table table = {.arena = arena};
    TABLE_ADD(&table, "NODE", "OP", "KERNEL", "TYPE", "TIME", "SHARE", "GFLOP/S", "REASON");
    for (size_t i = 0; i < nodes.count && i < top; i++) {
        const Line *line = &nodes.items[i];
        const cJSON *row = line->now.row;
        TABLE_ADD(&table, line->name, line->op, line->now.kernel, string(row, "dtype"),
                  time_text(arena, line->now.us), share_text(arena, number(row, "share")),
                  rate_text(arena, row), string(row, "reason"));
    }
    table_print(&table);
    say_if_cut(&nodes, top);
}

// --- Two generations

static const char *change_text(Arena *arena, double before, double now) {
    const char *change =
        FORMAT(arena, "%s%s", now > before ? "+" : "", time_text(arena, now - before));
    return before > 0 ? FORMAT(arena, "%s (%+.0f%%)", change, (now / before - 1) * 100) : change;
}

static void add_change(Table *table, const char *name, const char *op, const Line *line) {
    Arena *arena = table->arena;
    TABLE_ADD(table, name, op, time_text(arena, line->before.us), time_text(arena, line->now.us),
              change_text(arena, line->before.us, line->now.us), line->before.kernel,
              line->now.kernel);
}

static void add_total(Table *table, const char *name, double before, double now) {
    add_change(table, name, NULL, &(Line){.before.us = before, .now.us = now});
}

static void compare_totals(Arena *arena, const cJSON *before, const cJSON *now) {
    Table table = {.arena = arena};
    TABLE_ADD(&table, "MEAN OF A REQUEST", NULL, "BEFORE", "NOW", "CHANGE");
    add_total(&table, "run", number(before, "run_us"), number(now, "run_us"));
    add_total(&table, "kernels", number(before, "kernel_us"), number(now, "kernel_us"));
    const cJSON *earlier = first(before, "backends");
    EACH (row, now, "backends") {
        add_total(&table, FORMAT(arena, "  on %s", string(row, "backend")), number(earlier, "us"),
                  number(row, "us"));
        earlier = earlier ? earlier->next : NULL;
    }
    add_total(&table, "  in conversions", number(before, "conversion_us"),
              number(now, "conversion_us"));
    table_print(&table);
}

static void print_changes(const Lines *lines, bool are_nodes, size_t top) {
    Table table = {.arena = lines->arena};
    TABLE_ADD(&table, "NODE", "OP", "BEFORE", "NOW", "CHANGE", "WAS ON", "IS ON");
    for (size_t i = 0; i < lines->count && i < top; i++) {
        const Line *line = &lines->items[i];
        add_change(&table, are_nodes ? line->name : NULL, line->op, line);
    }
    table_print(&table);
}

void print_profile_comparison(Arena *arena, const cJSON *report, size_t top) {
    const cJSON *before = field(report, "previous");
    const cJSON *now = field(report, "current");
    if (!cJSON_IsObject(before)) {
        say("No earlier generation served this model, so there is nothing to compare.");
        print_profile(arena, report, top);
        return;
    }
    if (!print_heading(report, now)) {
        return;
    }
    say("Before is version %s, generation %.0f: %.0f request%s", string(before, "version"),
        number(before, "generation"), number(before, "requests"),
        number(before, "requests") == 1 ? "" : "s");
    compare_totals(arena, before, now);
    Lines ops = sorted_lines(arena, before, now, "ops");
    print_changes(&ops, false, ops.count);
    Lines nodes = sorted_lines(arena, before, now, "nodes");
    print_changes(&nodes, true, top);
    say_if_cut(&nodes, top);
}
