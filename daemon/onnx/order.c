// A depth-first sort of each graph's nodes, which leaves an order that can already run as it is.
#include "onnx/importer.h"

// Nodes of other graphs are ELSEWHERE or PLACED, and are not followed.
typedef enum { ELSEWHERE, WAITING, ON_PATH, PLACED } Mark;

typedef struct {
    Node *node;
    int followed; // how many of its inputs, and then captures
} PathStep;

typedef struct {
    Importer *importer;
    Mark *marks;    // by node id
    PathStep *path; // not the call stack: a chain may be as long as the model
    Node **placed;
    int placed_count;
} Sorter;

static Status place(Sorter *sorter, Node *start) {
    int depth = 0;
    sorter->path[0] = (PathStep){start, 0};
    while (depth >= 0) {
        Node *node = sorter->path[depth].node;
        int next = sorter->path[depth].followed++;
        sorter->marks[node->id] = ON_PATH;
        if (next == node->input_count + node->capture_count) {
            sorter->marks[node->id] = PLACED;
            sorter->placed[sorter->placed_count++] = node;
            depth--;
            continue;
        }
        int id = next < node->input_count ? node->inputs[next]
                                          : node->captures[next - node->input_count];
        const Value *value = id == NO_VALUE ? NULL : &sorter->importer->model->values[id];
        Mark mark = value && value->producer ? sorter->marks[value->producer->id] : ELSEWHERE;
        if (mark == ON_PATH) {
            return IMPORT_INVALID(sorter->importer,
                                  "the graph has a cycle through node '%s' (%s) and the value '%s'",
                                  node->name, node->op_type, value->name);
        }
        if (mark == WAITING) {
            sorter->path[++depth] = (PathStep){value->producer, 0};
        }
    }
    return STATUS_OK;
}

static Status order_graph(Sorter *sorter, Graph *graph) {
    sorter->placed_count = 0;
    for (int i = 0; i < graph->node_count; i++) {
        sorter->marks[graph->nodes[i]->id] = WAITING;
    }
    for (int i = 0; i < graph->node_count; i++) {
        if (sorter->marks[graph->nodes[i]->id] == WAITING) {
            TRY(place(sorter, graph->nodes[i]));
        }
    }
    for (int i = 0; i < graph->node_count; i++) {
        graph->nodes[i] = sorter->placed[i];
    }
    return STATUS_OK;
}

Status order_nodes(Importer *importer) {
    const Model *model = importer->model;
    Sorter sorter = {.importer = importer,
                     .marks = ARENA_ARRAY(importer->scratch, Mark, model->node_count),
                     .path = ARENA_ARRAY(importer->scratch, PathStep, model->node_count),
                     .placed = ARENA_ARRAY(importer->scratch, Node *, model->node_count)};
    TRY(IMPORT_GOT(importer, sorter.marks && sorter.path && sorter.placed));
    for (int i = 0; i < model->graph_count; i++) {
        TRY(order_graph(&sorter, model->graphs[i]));
    }
    return STATUS_OK;
}
