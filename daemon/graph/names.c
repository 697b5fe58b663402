#include "graph/names.h"

#include "tensor/dtype.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

NodeNames node_names_start(Arena *arena) {
    return (NodeNames){.taken = {.arena = arena}, .lowest_free = {.arena = arena}};
}

static bool is_digit(unsigned char c) {
    return c >= '0' && c <= '9';
}

static bool is_allowed(unsigned char c, bool first) {
    bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
    return letter || (!first && (is_digit(c) || c == '.' || c == '-'));
}

static bool is_type_name(const char *name) {
    for (DType dtype = DTYPE_NONE; dtype < DTYPE_COUNT; dtype++) {
        if (dtype_size(dtype) && strcmp(name, dtype_name(dtype)) == 0) {
            return true;
        }
    }
    return false;
}

static bool starts_with(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static char *make_safe(Arena *arena, const char *wanted) {
    char *name = arena_alloc(arena, strlen(wanted) + 2, 1);
    if (!name) {
        return NULL;
    }
    size_t length = 0;
    unsigned char previous = 0;
    for (const unsigned char *at = (const unsigned char *)wanted; *at; previous = *at++) {
        bool continues_character = previous >= 0x80 && (*at & 0xC0) == 0x80; // in UTF-8
        if (!continues_character) {
            name[length] = (char)(is_allowed(*at, length == 0) ? *at : '_');
            length++;
        }
    }
    if (length == 0 || is_type_name(name)) {
        name[length] = '_';
    }
    // The last two are the names of the executor's conversions.
    if (starts_with(name, "__") &&
        (!starts_with(name, "__opgate_") || starts_with(name, "__opgate_reorder") ||
         starts_with(name, "__opgate_cast"))) {
        name[0] = 'a';
    }
    return name;
}

// The length of the name's root. `number` is its suffix, or 0.
static size_t split_suffix(const char *name, long long *number) {
    size_t length = strlen(name);
    size_t start = length;
    while (start > 0 && is_digit(name[start - 1])) {
        start--;
    }
    bool has_digits = start < length;
    start -= start > 0 && name[start - 1] == '-';
    if (has_digits && start > 2 && name[start - 1] == '_' && name[start - 2] == '_') {
        errno = 0;
        *number = strtoll(name + start, NULL, 10);
        if (errno == 0) {
            return start - 2;
        }
    }
    *number = 0;
    return length;
}

typedef enum { CLAIM_WON, CLAIM_TAKEN, CLAIM_NO_MEMORY } Claim;

static Claim claim(NodeNames *names, const char *root, long long number) {
    const char *key = arena_printf(names->taken.arena, "%s %lld", root, number);
    if (key && name_map_find(&names->taken, key)) {
        return CLAIM_TAKEN;
    }
    return key && name_map_put(&names->taken, key, 1) ? CLAIM_WON : CLAIM_NO_MEMORY;
}

static const char *renumber(NodeNames *names, const char *root) {
    const int *lowest = name_map_find(&names->lowest_free, root);
    int number = lowest ? *lowest : 0;
    Claim outcome = claim(names, root, number);
    while (outcome == CLAIM_TAKEN) {
        outcome = claim(names, root, ++number);
    }
    if (outcome != CLAIM_WON || !name_map_put(&names->lowest_free, root, number + 1)) {
        return NULL;
    }
    return arena_printf(names->taken.arena, "%s__%d", root, number);
}

const char *node_names_take(NodeNames *names, const char *wanted, const char *op_type) {
    Arena *arena = names->taken.arena;
    const char *name = make_safe(arena, *wanted ? wanted : op_type);
    long long number = 0;
    const char *root = name ? arena_strndup(arena, name, split_suffix(name, &number)) : NULL;
    Claim outcome = root ? claim(names, root, number) : CLAIM_NO_MEMORY;
    if (outcome != CLAIM_TAKEN) {
        return outcome == CLAIM_WON ? name : NULL;
    }
    // With a suffix, the root "_" would start with two underscores.
    return renumber(names, strcmp(root, "_") == 0 ? "a" : root);
}
