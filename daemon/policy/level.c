#include "policy/level.h"

#include "policy/op_names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <strings.h>

const char *list_kind_name(ListKind kind) {
    static const char *const names[] = {
        [LIST_OPS_ON] = "ops_on",       [LIST_OPS_OFF] = "ops_off", [LIST_NODES_OFF] = "nodes_off",
        [LIST_IMPLS_OFF] = "impls_off", [LIST_PREFER] = "prefer",
    };
    return names[kind];
}

bool level_ignores(const PolicyLevel *level, ListKind kind) {
    return kind == LIST_OPS_OFF && level->lists[LIST_OPS_ON].count > 0;
}

bool entry_names_node(ListKind kind, const char *entry) {
    return kind == LIST_NODES_OFF || (kind == LIST_PREFER && !op_name_is_known(entry));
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
