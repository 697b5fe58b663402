#include "base/arena.h"

#include "base/checked.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Under AddressSanitizer each allocation is a block of its own, so overruns are seen.
#ifdef __SANITIZE_ADDRESS__
enum { LARGEST_SHARED = 0 };
#else
enum { LARGEST_SHARED = 2048 };
#endif
enum { SHARED_BLOCK_BYTES = 8192, SMALL_ALIGNMENT = 16, FIRST_ARRAY_CAPACITY = 4 };

typedef struct Block {
    struct Block *next;
} Block;

typedef struct Cleanup {
    struct Cleanup *next;
    void (*run)(void *);
    void *handle;
} Cleanup;

struct Arena {
    Block *blocks;
    Cleanup *cleanups;
    char *shared;
    size_t shared_used;
    size_t bytes;
};

Arena *arena_create(void) {
    return calloc(1, sizeof(Arena));
}

void arena_destroy(Arena *arena) {
    if (!arena) {
        return;
    }
    for (Cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->next) {
        cleanup->run(cleanup->handle);
    }
    for (Block *block = arena->blocks; block;) {
        Block *next = block->next;
        free(block);
        block = next;
    }
    free(arena);
}

static char *add_block(Arena *arena, size_t bytes) {
    size_t total = 0;
    void *memory = NULL;
    if (!checked_size_add(bytes, BUFFER_ALIGNMENT, &total) ||
        posix_memalign(&memory, BUFFER_ALIGNMENT, total) != 0) {
        return NULL;
    }
    Block *block = memory;
    block->next = arena->blocks;
    arena->blocks = block;
    arena->bytes += total;
    return (char *)memory + BUFFER_ALIGNMENT;
}

static void *take(Arena *arena, size_t bytes) {
    if (bytes >= LARGEST_SHARED + (size_t)1 || LARGEST_SHARED == 0) {
        return add_block(arena, bytes);
    }
    size_t alignment = bytes >= BUFFER_ALIGNMENT ? BUFFER_ALIGNMENT : SMALL_ALIGNMENT;
    size_t offset = (arena->shared_used + alignment - 1) & ~(alignment - 1);
    if (!arena->shared || offset + bytes > SHARED_BLOCK_BYTES) {
        char *fresh = add_block(arena, SHARED_BLOCK_BYTES);
        if (!fresh) {
            return NULL;
        }
        arena->shared = fresh;
        offset = 0;
    }
    arena->shared_used = offset + bytes;
    return arena->shared + offset;
}

void *arena_alloc(Arena *arena, size_t count, size_t item_size) {
    size_t bytes = 0;
    void *memory = checked_size_mul(count, item_size, &bytes) ? take(arena, bytes) : NULL;
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *arena_copy(Arena *arena, const void *source, size_t bytes) {
    void *memory = take(arena, bytes);
    return memory && bytes ? memcpy(memory, source, bytes) : memory;
}

char *arena_strndup(Arena *arena, const char *text, size_t length) {
    char *copy = arena_alloc(arena, length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

char *arena_strdup(Arena *arena, const char *text) {
    return arena_strndup(arena, text, strlen(text));
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = length < 0 ? NULL : take(arena, (size_t)length + 1);
    if (text) {
        va_start(args, format);
        vsnprintf(text, (size_t)length + 1, format, args);
        va_end(args);
    }
    return text;
}

void *arena_grow(Arena *arena, void *items, size_t count, size_t item_size) {
    // Capacities are powers of two, so the count alone tells when the array is full.
    bool full = count >= FIRST_ARRAY_CAPACITY && (count & (count - 1)) == 0;
    if (items && !full) {
        return items;
    }
    void *larger = arena_alloc(arena, items ? count * 2 : FIRST_ARRAY_CAPACITY, item_size);
    return larger && items ? memcpy(larger, items, count * item_size) : larger;
}

bool arena_defer(Arena *arena, void (*cleanup)(void *), void *handle) {
    Cleanup *entry = ARENA_NEW(arena, Cleanup);
    if (!entry) {
        cleanup(handle);
        return false;
    }
    *entry = (Cleanup){.next = arena->cleanups, .run = cleanup, .handle = handle};
    arena->cleanups = entry;
    return true;
}

size_t arena_bytes(const Arena *arena) {
    return arena->bytes;
}
