// A hash map from strings to ints, in an arena. Start from `NameMap map = {.arena = arena}`.
// Keys are borrowed and must outlive the map. Any number of readers, or one writer.
#ifndef OPGATE_BASE_NAME_MAP_H
#define OPGATE_BASE_NAME_MAP_H

#include "base/arena.h"

typedef struct {
    const char *key;
    int value;
} NameMapEntry;

typedef struct {
    Arena *arena;
    NameMapEntry *entries;
    size_t capacity;
    size_t count;
} NameMap;

// The value stored under `key`, or NULL. The pointer lasts until the next put.
int *name_map_find(const NameMap *map, const char *key);

// Adds or replaces. False when memory runs out.
MUST_USE bool name_map_put(NameMap *map, const char *key, int value);

#endif
