#include "policy/level.h"

#include "policy/op_names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <strings.h>

// Each `ops_off` comes just after its `ops_on`.
static const struct {
    const char *name;
    ListKind role;
} KINDS[] = {
    [LIST_OPS_ON] = {"ops_on", LIST_OPS_ON},
    [LIST_OPS_OFF] = {"ops_off", LIST_OPS_OFF},
    [LIST_NODES_OFF] = {"nodes_off", LIST_NODES_OFF},
    [LIST_IMPLS_OFF] = {"impls_off", LIST_IMPLS_OFF},
    [LIST_PREFER] = {"prefer", LIST_PREFER},
    [LIST_BF16_OPS_ON] = {"bf16.ops_on", LIST_OPS_ON},
    [LIST_BF16_OPS_OFF] = {"bf16.ops_off", LIST_OPS_OFF},
    [LIST_BF16_NODES_OFF] = {"bf16.nodes_off", LIST_NODES_OFF},
};

const char *list_kind_name(ListKind kind) {
    return KINDS[kind].name;
}

ListKind list_role(ListKind kind) {
    return KINDS[kind].role;
}

bool level_ignores(const PolicyLevel *level, ListKind kind) {
    return list_role(kind) == LIST_OPS_OFF && level->lists[kind - 1].count > 0;
}

bool entry_names_node(ListKind kind, const char *entry) {
    return list_role(kind) == LIST_NODES_OFF || (kind == LIST_PREFER && !op_name_is_known(entry));
}

static const char *skip_spaces(const char *text) {
    while (isspace((unsigned char)*text)) {
        text++;
    }
    return text;
}

// Entries are trimmed, so the names that they are compared with have to be.
static bool name_matches(const NodeMatcher *matcher, const char *name) {
    size_t length = strlen(matcher->name);
    name = skip_spaces(name);
    return matcher->compare(name, matcher->name, length) == 0 && !*skip_spaces(name + length);
}

bool node_matches(const NodeMatcher *matcher, const Node *node) {
    return name_matches(matcher, node->name) || name_matches(matcher, node->file_name);
}

NodeMatcher node_matcher(const char *name, const Model *model) {
    NodeMatcher exact = {name, strncmp};
    for (int i = 0; i < model->node_count; i++) {
        if (node_matches(&exact, model->nodes[i])) {
            return exact;
        }
    }
    return (NodeMatcher){name, strncasecmp};
}

int entry_count_nodes(ListKind kind, const char *entry, const Model *model) {
    int count = 0;
    if (entry_names_node(kind, entry)) {
        NodeMatcher matcher = node_matcher(entry, model);
        for (int i = 0; i < model->node_count; i++) {
            count += node_matches(&matcher, model->nodes[i]);
        }
        return count;
    }
    OpSet ops = {0};
    op_set_add(&ops, entry);
    for (int i = 0; i < model->node_count; i++) {
        count += op_set_has(&ops, model->nodes[i]->op_type);
    }
    return count;
}

bool impl_matches(const char *pattern, const char *impl) {
    return fnmatch(pattern, impl, FNM_CASEFOLD) == 0;
}
