#include "base/name_map.h"

#include <string.h>
#include <xxhash.h>

enum { FIRST_CAPACITY = 16 };

// The entry that holds `key`, or the empty one where it belongs.
static NameMapEntry *probe(const NameMap *map, const char *key) {
    size_t mask = map->capacity - 1;
    size_t at = XXH3_64bits(key, strlen(key)) & mask;
    while (map->entries[at].key && strcmp(map->entries[at].key, key) != 0) {
        at = (at + 1) & mask;
    }
    return &map->entries[at];
}

int *name_map_find(const NameMap *map, const char *key) {
    NameMapEntry *entry = map->capacity ? probe(map, key) : NULL;
    return entry && entry->key ? &entry->value : NULL;
}

static bool grow(NameMap *map) {
    NameMap larger = *map;
    larger.capacity = map->capacity ? map->capacity * 2 : FIRST_CAPACITY;
    larger.entries = ARENA_ARRAY(map->arena, NameMapEntry, larger.capacity);
    if (!larger.entries) {
        return false;
    }
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->entries[i].key) {
            *probe(&larger, map->entries[i].key) = map->entries[i];
        }
    }
    *map = larger;
    return true;
}

bool name_map_put(NameMap *map, const char *key, int value) {
    if (map->count * 2 >= map->capacity && !grow(map)) {
        return false;
    }
    NameMapEntry *entry = probe(map, key);
    map->count += !entry->key;
    *entry = (NameMapEntry){key, value};
    return true;
}
