#include "policy/policy.h"

#include "policy/level.h"
#include "policy/op_names.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

// Sorted, without repeats.
typedef struct {
    const char **names;
    int count;
} NameSet;

enum { NODES_OFF, NODES_PREFERRED, IMPLS_OFF, NAME_SET_COUNT };

// The levels merged into one form, so that lists which decide alike compare equal.
struct Policy {
    bool disabled;
    bool has_ops_on;
    OpSet ops_on; // those that every level's `ops_on` names
    OpSet ops_off;
    OpSet ops_preferred;
    NameSet names[NAME_SET_COUNT]; // nodes go by their trace names
};

const char *reason_name(Reason reason) {
    static const char *const names[] = {
        [REASON_NONE] = "none",
        [REASON_DISABLED] = "disabled",
        [REASON_NOT_IN_OPS_ON] = "not_in_ops_on",
        [REASON_OPS_OFF] = "ops_off",
        [REASON_NODES_OFF] = "nodes_off",
        [REASON_NO_KERNEL] = "no_kernel",
        [REASON_UNSUPPORTED] = "unsupported",
        [REASON_LAYOUT] = "layout",
        [REASON_IMPLS_OFF] = "impls_off",
        [REASON_FALLBACK] = "fallback",
        [REASON_NATIVE_FASTER] = "native_faster",
    };
    return names[reason];
}

// --- Sets of names

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool name_set_has(const NameSet *set, const char *name) {
    return set->count && bsearch((const void *)&name, (const void *)set->names, (size_t)set->count,
                                 sizeof name, compare_names);
}

static bool name_set_add(NameSet *set, const char *name, Arena *arena) {
    if (name_set_has(set, name)) {
        return true;
    }
    set->names =
        (const char **)arena_grow(arena, (void *)set->names, (size_t)set->count, sizeof name);
    if (!set->names) {
        return false;
    }
    int at = set->count++;
    for (; at > 0 && strcmp(set->names[at - 1], name) > 0; at--) {
        set->names[at] = set->names[at - 1];
    }
    set->names[at] = name;
    return true;
}

// --- Building

static bool add_nodes(NameSet *set, const char *entry, const Model *model, Arena *arena) {
    NodeMatcher matcher = node_matcher(entry, model);
    for (int i = 0; i < model->node_count; i++) {
        const Node *node = model->nodes[i];
        if (node_matches(&matcher, node) && !name_set_add(set, node->name, arena)) {
            return false;
        }
    }
    return true;
}

static bool add_entry(Policy *policy, ListKind kind, const char *entry, const Model *model,
                      Arena *arena) {
    if (kind == LIST_IMPLS_OFF) {
        return name_set_add(&policy->names[IMPLS_OFF], entry, arena);
    }
    if (entry_names_node(kind, entry)) {
        NameSet *set = &policy->names[kind == LIST_PREFER ? NODES_PREFERRED : NODES_OFF];
        return add_nodes(set, entry, model, arena);
    }
    op_set_add(kind == LIST_PREFER ? &policy->ops_preferred : &policy->ops_off, entry);
    return true;
}

static void narrow_ops_on(Policy *policy, const NameList *list) {
    OpSet named = {0};
    for (int i = 0; i < list->count; i++) {
        op_set_add(&named, list->entries[i]);
    }
    for (int i = 0; i < OP_SET_WORDS; i++) {
        policy->ops_on.words[i] =
            named.words[i] & (policy->has_ops_on ? policy->ops_on.words[i] : UINT64_MAX);
    }
    policy->has_ops_on = true;
}

static bool add_level(Policy *policy, const PolicyLevel *level, const Model *model, Arena *arena) {
    if (level->lists[LIST_OPS_ON].count) {
        narrow_ops_on(policy, &level->lists[LIST_OPS_ON]);
    }
    for (ListKind kind = LIST_OPS_OFF; kind < LIST_KIND_COUNT; kind++) {
        const NameList *list = &level->lists[kind];
        for (int i = 0; i < list->count && !level_ignores(level, kind); i++) {
            if (!add_entry(policy, kind, list->entries[i], model, arena)) {
                return false;
            }
        }
    }
    return true;
}

const Policy *policy_create(const PolicyLevel *levels, int level_count, const Model *model,
                            Arena *arena) {
    Policy *policy = ARENA_NEW(arena, Policy);
    for (int i = 0; policy && i < level_count; i++) {
        if (levels[i].disabled) {
            *policy = (Policy){.disabled = true};
            break;
        }
        if (!add_level(policy, &levels[i], model, arena)) {
            return NULL;
        }
    }
    return policy;
}

const Policy *policy_copy(const Policy *policy, Arena *arena) {
    Policy *copy = arena_copy(arena, policy, sizeof *policy);
    for (int k = 0; copy && k < NAME_SET_COUNT; k++) {
        copy->names[k] = (NameSet){0};
        for (int i = 0; i < policy->names[k].count; i++) {
            const char *name = arena_strdup(arena, policy->names[k].names[i]);
            if (!name || !name_set_add(&copy->names[k], name, arena)) {
                return NULL;
            }
        }
    }
    return copy;
}

uint64_t policy_digest(const Policy *policy) {
    const OpSet sets[] = {policy->ops_on, policy->ops_off, policy->ops_preferred};
    uint64_t digest = XXH64(sets, sizeof sets, policy->disabled * 2U + policy->has_ops_on);
    for (int k = 0; k < NAME_SET_COUNT; k++) {
        const NameSet *set = &policy->names[k];
        digest = XXH64(&set->count, sizeof set->count, digest);
        for (int i = 0; i < set->count; i++) {
            digest = XXH64(set->names[i], strlen(set->names[i]), digest);
        }
    }
    return digest;
}

bool policy_equal(const Policy *a, const Policy *b) {
    return policy_digest(a) == policy_digest(b);
}

// --- Judging

Reason policy_judge_op(const Policy *policy, const char *op_type) {
    if (policy->disabled) {
        return REASON_DISABLED;
    }
    if (policy->has_ops_on && !op_set_has(&policy->ops_on, op_type)) {
        return REASON_NOT_IN_OPS_ON;
    }
    return op_set_has(&policy->ops_off, op_type) ? REASON_OPS_OFF : REASON_NONE;
}

Reason policy_judge_node(const Policy *policy, const Node *node) {
    Reason reason = policy_judge_op(policy, node->op_type);
    if (reason == REASON_NONE && name_set_has(&policy->names[NODES_OFF], node->name)) {
        return REASON_NODES_OFF;
    }
    return reason;
}

Reason policy_judge_reorder(const Policy *policy) {
    if (policy->disabled) {
        return REASON_DISABLED;
    }
    return op_set_has(&policy->ops_off, "Reorder") ? REASON_OPS_OFF : REASON_NONE;
}

bool policy_impl_is_off(const Policy *policy, const char *impl) {
    const NameSet *patterns = &policy->names[IMPLS_OFF];
    for (int i = 0; i < patterns->count; i++) {
        if (impl_matches(patterns->names[i], impl)) {
            return true;
        }
    }
    return false;
}

bool policy_prefers_onednn(const Policy *policy, const Node *node) {
    return op_set_has(&policy->ops_preferred, node->op_type) ||
           name_set_has(&policy->names[NODES_PREFERRED], node->name);
}
