// One allocator per lifetime: everything taken from an arena goes when the arena does, so
// functions can return early. An arena is used by one thread at a time.
#ifndef OPGATE_BASE_ARENA_H
#define OPGATE_BASE_ARENA_H

#include "base/status.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct Arena Arena;

// Every function that returns a pointer returns NULL when memory runs out or a size overflows.
Arena *arena_create(void);

// Runs the clean-ups, newest first, then frees the memory. Accepts NULL.
void arena_destroy(Arena *arena);

// Zeroed room for `count` items, never NULL on success. 16-byte aligned; BUFFER_ALIGNMENT from
// 64 bytes up.
void *arena_alloc(Arena *arena, size_t count, size_t item_size);
#define ARENA_NEW(arena, Type) ((Type *)arena_alloc((arena), 1, sizeof(Type)))
#define ARENA_ARRAY(arena, Type, count) \
    ((Type *)arena_alloc((arena), (size_t)(count), sizeof(Type)))

void *arena_copy(Arena *arena, const void *source, size_t bytes);
char *arena_strdup(Arena *arena, const char *text);
char *arena_strndup(Arena *arena, const char *text, size_t length);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

// For an array that only this function has ever allocated (NULL at first) and that holds `count`
// items: returns it, moved if need be, with room for one more, zeroed.
void *arena_grow(Arena *arena, void *items, size_t count, size_t item_size);

// Has `cleanup(handle)` run when the arena is destroyed. If that cannot be recorded it runs at
// once and the result is false.
MUST_USE bool arena_defer(Arena *arena, void (*cleanup)(void *), void *handle);

// Bytes taken from the system so far.
size_t arena_bytes(const Arena *arena);

#endif
