#include "trace/run_trace.h"

#include <inttypes.h>

const char *backend_name(Backend backend) {
    static const char *const names[] = {"none", "onednn", "native"};
    return names[backend];
}

RunTrace *run_trace_create(Model *model) {
    Arena *arena = arena_create();
    RunTrace *trace = arena ? ARENA_NEW(arena, RunTrace) : NULL;
    NodeTrace *nodes = trace ? ARENA_ARRAY(arena, NodeTrace, model->node_count) : NULL;
    if (!nodes) {
        arena_destroy(arena);
        return NULL;
    }
    *trace = (RunTrace){.model = model_retain(model), .nodes = nodes, .arena = arena};
    return trace;
}

void run_trace_destroy(RunTrace *trace) {
    if (trace) {
        model_release(trace->model);
        arena_destroy(trace->arena);
    }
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
    ConversionTrace *list =
        arena_grow(trace->arena, trace->conversions, (size_t)trace->conversion_count, sizeof *list);
    if (!list) {
        return NULL;
    }
    trace->conversions = list;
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
