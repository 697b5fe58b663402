#include "diagnose/amendment.h"

#include "base/json_writer.h"
#include "cpu/running.h"
#include "policy/op_names.h"

#include <string.h>

Status amendment_create(const Model *model, Arena *arena, Amendment *amendment, Error *err) {
    *amendment = (Amendment){ARENA_ARRAY(arena, NodeChange, model->node_count + 1), false};
    return amendment->nodes ? STATUS_OK : FAIL_NO_MEMORY(err);
}

Status amendment_copy(const Amendment *source, const Model *model, Arena *arena, Amendment *copy,
                      Error *err) {
    size_t bytes = (size_t)(model->node_count + 1) * sizeof(NodeChange);
    *copy = (Amendment){arena_copy(arena, source->nodes, bytes), source->disabled};
    return copy->nodes ? STATUS_OK : FAIL_NO_MEMORY(err);
}

Status name_list_add(NameList *list, const char *name, Arena *arena, Error *err) {
    for (int i = 0; i < list->count; i++) {
        if (strcmp(list->entries[i], name) == 0) {
            return STATUS_OK;
        }
    }
    const char **entries = ARENA_ARRAY(arena, const char *, list->count + 1);
    if (!entries) {
        return FAIL_NO_MEMORY(err);
    }
    for (int i = 0; i < list->count; i++) {
        entries[i] = list->entries[i];
    }
    entries[list->count++] = name;
    list->entries = entries;
    return STATUS_OK;
}

// Whether naming the op moves several nodes, and only those that are to move.
static bool op_can_stand_in(const Amendment *amendment, const Model *model, const char *op) {
    int moving = 0;
    for (int id = 0; id < model->node_count; id++) {
        const NodeChange *change = &amendment->nodes[id];
        if (change->op &&
            (strcmp(change->op, op) == 0 || strcmp(model->nodes[id]->op_type, op) == 0)) {
            if (!change->off) {
                return false;
            }
            moving++;
        }
    }
    return moving > 1 && op_name_is_known(op);
}

static Status switch_off(const Amendment *amendment, const Model *model, int id, PolicyLevel *level,
                         Arena *arena, Error *err) {
    NameList *ops = &level->lists[LIST_OPS_OFF];
    if (id == model->node_count) {
        return name_list_add(ops, RUNNING_REORDER_OP, arena, err);
    }
    const char *op = amendment->nodes[id].op;
    if (op && !level_ignores(level, LIST_OPS_OFF) && op_can_stand_in(amendment, model, op)) {
        return name_list_add(ops, op, arena, err);
    }
    return name_list_add(&level->lists[LIST_NODES_OFF], model->nodes[id]->name, arena, err);
}

Status amendment_apply(const Amendment *amendment, const Subject *subject, Arena *arena,
                       Subject *amended, Error *err) {
    const Model *model = subject->model;
    *amended = *subject;
    PolicyLevel *level = own_level(amended);
    level->disabled |= amendment->disabled;
    for (int id = 0; !amendment->disabled && id <= model->node_count; id++) {
        const NodeChange *change = &amendment->nodes[id];
        if (change->off) {
            TRY(switch_off(amendment, model, id, level, arena, err));
        }
        if (change->impl_off) {
            TRY(name_list_add(&level->lists[LIST_IMPLS_OFF], change->impl_off, arena, err));
        }
        if (change->preferred) {
            TRY(name_list_add(&level->lists[LIST_PREFER], model->nodes[id]->name, arena, err));
        }
    }
    return STATUS_OK;
}

void write_onednn_block(Text *json, const char *key, const Subject *subject) {
    if (!subject) {
        json_null(json, key);
        return;
    }
    const PolicyLevel *level = &subject->levels[subject->level_count - 1];
    json_begin_object(json, key);
    if (level->disabled) {
        json_bool(json, "enabled", false);
    }
    for (ListKind kind = 0; kind < LIST_KIND_COUNT; kind++) {
        const NameList *list = &level->lists[kind];
        if (list->count && list_role(kind) == kind) {
            json_begin_array(json, list_kind_name(kind));
            for (int i = 0; i < list->count; i++) {
                json_string(json, NULL, list->entries[i]);
            }
            json_end_array(json);
        }
    }
    json_end_object(json);
}
