#include "passes/prepare.h"

#include "base/name_map.h"
#include "base/text.h"
#include "ops/call.h"
#include "ops/registry.h"
#include "passes/fold.h"

#include <limits.h>

static const char *describe_unknown_op(Arena *arena, const Node *node) {
    if (*node->domain) {
        return arena_printf(arena, "%s (domain %s)", node->op_type, node->domain);
    }
    if (op_find(node->op_type, INT_MAX)) {
        return arena_printf(arena, "%s (at opset %d)", node->op_type, node->opset);
    }
    return node->op_type;
}

// Lists each op that has no row, once.
static Status bind_nodes(Model *model, Text *unknown, Error *err) {
    NameMap listed = {.arena = model->arena};
    for (int id = 0; id < model->node_count; id++) {
        Node *node = model->nodes[id];
        node->op = op_for_node(node);
        if (node->op) {
            continue;
        }
        const char *description = describe_unknown_op(model->arena, node);
        if (description && name_map_find(&listed, description)) {
            continue;
        }
        if (!description || !name_map_put(&listed, description, id)) {
            return FAIL_NO_MEMORY(err);
        }
        text_printf(unknown, "%s%s", unknown->length ? ", " : "", description);
    }
    if (listed.count) {
        return FAIL(err, STATUS_UNIMPLEMENTED, "unsupported operator%s: %s",
                    listed.count > 1 ? "s" : "", text_string(unknown));
    }
    return STATUS_OK;
}

Status model_prepare(Model *model, Error *err) {
    Text unknown = {0};
    Status bound = bind_nodes(model, &unknown, err);
    text_free(&unknown);
    TRY(bound);
    for (int id = 0; id < model->node_count; id++) {
        TRY(node_context(model->nodes[id], op_check_node(model->nodes[id], err), err));
    }
    for (int id = 1; id < model->graph_count; id++) {
        for (int i = 0; i < model->graphs[id]->node_count; i++) {
            model->graphs[id]->nodes[i]->nested = true;
        }
    }
    return fold_model(model, err);
}
