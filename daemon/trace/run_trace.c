#include "trace/run_trace.h"

#include <inttypes.h>
#include <string.h>

const char *backend_name(Backend backend) {
    static const char *const names[] = {"none", "onednn", "native"};
    return names[backend];
}

static RunTrace *allocate(int node_count) {
    Arena *arena = arena_create();
    RunTrace *trace = arena ? ARENA_NEW(arena, RunTrace) : NULL;
    NodeTrace *nodes = trace ? ARENA_ARRAY(arena, NodeTrace, node_count) : NULL;
    if (!nodes) {
        arena_destroy(arena);
        return NULL;
    }
    *trace = (RunTrace){.nodes = nodes, .arena = arena, .node_room = node_count};
    return trace;
}

RunTrace *run_trace_create(Model *model) {
    RunTrace *trace = allocate(model->node_count);
    if (trace) {
        trace->model = model_retain(model);
    }
    return trace;
}

void run_trace_destroy(RunTrace *trace) {
    if (trace) {
        model_release(trace->borrows_model ? NULL : trace->model);
        arena_destroy(trace->arena);
    }
}

RunTrace *run_trace_reuse(RunTrace **kept, Model *model) {
    if (!*kept || (*kept)->node_room < model->node_count) {
        run_trace_destroy(*kept);
        *kept = allocate(model->node_count);
    }
    RunTrace *trace = *kept;
    if (trace) {
        trace->model = model;
        trace->borrows_model = true;
        trace->conversion_count = 0;
        trace->plan_count = 0;
        // A run that fails before it starts must not show the nodes of the last.
        memset(trace->nodes, 0, (size_t)model->node_count * sizeof *trace->nodes);
    }
    return trace;
}

void run_trace_add_plan(RunTrace *trace, int64_t started_ns, int64_t ns) {
    if (trace->plan_count < MAX_PLAN_SPANS) {
        trace->plans[trace->plan_count++] = (TimeSpan){started_ns, ns};
    } else {
        trace->plans[MAX_PLAN_SPANS - 1].ns += ns;
    }
}

static bool make_room_for_conversion(RunTrace *trace) {
    if (trace->conversion_count < trace->conversion_room) {
        return true;
    }
    ConversionTrace *list =
        arena_grow(trace->arena, trace->conversions, (size_t)trace->conversion_count, sizeof *list);
    if (list) {
        trace->conversions = list;
        trace->conversion_room++;
    }
    return list;
}

NodeTrace *run_trace_conversion(RunTrace *trace, int before_node, int value, bool is_cast) {
    // The list is kept in the order of the nodes, and new entries mostly belong at its end.
    int place = trace->conversion_count;
    while (place > 0 && trace->conversions[place - 1].before_node > before_node) {
        place--;
    }
    for (int i = place - 1; i >= 0 && trace->conversions[i].before_node == before_node; i--) {
        if (trace->conversions[i].value == value && trace->conversions[i].is_cast == is_cast) {
            return &trace->conversions[i].ran;
        }
    }
    if (!make_room_for_conversion(trace)) {
        return NULL;
    }
    ConversionTrace *list = trace->conversions;
    for (int i = trace->conversion_count++; i > place; i--) {
        list[i] = list[i - 1];
    }
    list[place] = (ConversionTrace){.before_node = before_node, .value = value, .is_cast = is_cast};
    return &list[place].ran;
}

static void write_field(Text *json, const char *key, const char *value) {
    text_append(json, key);
    text_append_json(json, value);
}

// All of an entry after its name.
static void write_entry(Text *json, const char *op, const NodeTrace *ran, bool with_calls,
                        bool with_times) {
    const KernelChoice *choice = &ran->choice;
    write_field(json, ",\"op\":", op);
    write_field(json, ",\"backend\":", backend_name(choice->backend));
    if (choice->impl) {
        write_field(json, ",\"impl\":", choice->impl);
    }
    if (choice->fused_into) {
        write_field(json, ",\"fused_into\":", choice->fused_into->name);
    }
    if (choice->backend == BACKEND_NATIVE) {
        write_field(json, ",\"reason\":", reason_name(choice->reason));
    }
    if (choice->dtype != DTYPE_NONE) {
        write_field(json, ",\"dtype\":", dtype_name(choice->dtype));
    }
    if (choice->dtype_reason) {
        write_field(json, ",\"dtype_reason\":", choice->dtype_reason);
    }
    if (with_calls) {
        text_printf(json, ",\"calls\":%" PRId64, ran->calls);
    }
    if (with_times && choice->impl) {
        text_printf(json, ",\"us\":%" PRId64 ".%d", ran->ns / 1000, (int)(ran->ns / 100 % 10));
    }
    text_append(json, "}");
}

void run_trace_write_nodes(const RunTrace *trace, bool with_times, Text *json) {
    const Model *model = trace->model;
    const char *opening = "{\"name\":";
    int next = 0;
    text_append(json, "[");
    for (int id = 0; id <= model->node_count; id++) {
        for (; next < trace->conversion_count && trace->conversions[next].before_node == id;
             next++) {
            const ConversionTrace *conversion = &trace->conversions[next];
            text_printf(json, "%s\"__opgate_%s_%d\"", opening,
                        conversion->is_cast ? "cast" : "reorder", next);
            write_entry(json, conversion->is_cast ? "Cast" : "Reorder", &conversion->ran,
                        conversion->ran.calls > 1, with_times);
            opening = ",{\"name\":";
        }
        if (id < model->node_count) {
            const Node *node = model->nodes[id];
            const NodeTrace *ran = &trace->nodes[id];
            write_field(json, opening, node->name);
            write_entry(json, node->op_type, ran, !node->folded && (node->nested || !ran->calls),
                        with_times);
            opening = ",{\"name\":";
        }
    }
    text_append(json, "]");
}
