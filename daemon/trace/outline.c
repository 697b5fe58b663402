#include "trace/outline.h"

#include <string.h>
#include <xxhash.h>

enum { WORDS_PER_NODE = 4, WORDS_PER_HASH = 64 * WORDS_PER_NODE };

// Addresses stand for strings: within a generation a model's never move or change.
static uint64_t key_of(const RunTrace *run, int64_t generation) {
    uint64_t words[WORDS_PER_HASH];
    uint64_t key = (uintptr_t)run->model;
    size_t count = 0;
    for (TraceWalk walk = {0}; run_trace_next(run, &walk);) {
        const KernelChoice *choice = &walk.ran->choice;
        words[count++] = (uintptr_t)choice->impl;
        // A conversion is never fused, and its op is not given by its place.
        words[count++] = choice->fused_into ? (uintptr_t)choice->fused_into : (uintptr_t)walk.op;
        words[count++] = (uintptr_t)choice->dtype_reason;
        words[count++] = (uint64_t)walk.place << 32 | choice->backend << 24 | choice->reason << 16 |
                         choice->dtype << 8 | walk.shows_calls;
        if (count == WORDS_PER_HASH) {
            key = XXH3_64bits_withSeed(words, sizeof words, key);
            count = 0;
        }
    }
    words[count++] = (uint64_t)generation;
    return XXH3_64bits_withSeed(words, count * sizeof *words, key);
}

// -1 when memory runs out.
static int add_kind(Outline *outline, const char *op, Backend backend) {
    for (int i = 0; i < outline->kind_count; i++) {
        if (outline->kinds[i].backend == backend && strcmp(outline->kinds[i].op, op) == 0) {
            return i;
        }
    }
    NodeKind *kinds =
        arena_grow(outline->arena, outline->kinds, (size_t)outline->kind_count, sizeof *kinds);
    const char *copy = arena_strdup(outline->arena, op);
    if (!kinds || !copy) {
        return -1;
    }
    outline->kinds = kinds;
    kinds[outline->kind_count] = (NodeKind){copy, backend};
    return outline->kind_count++;
}

static bool add_node(Outline *outline, const TraceWalk *walk, const Text *json) {
    OutlineNode node = {
        .json = arena_copy(outline->arena, text_string(json), json->length),
        .json_length = json->length,
        .kind = add_kind(outline, walk->op, walk->ran->choice.backend),
        .shows_calls = walk->shows_calls,
        .shows_time = walk->ran->choice.impl,
    };
    outline->nodes[outline->node_count++] = node;
    if (node.shows_calls || node.shows_time) {
        outline->measured[outline->measured_count++] = walk->place;
    }
    return !json->failed && node.json && node.kind >= 0;
}

static bool add_nodes(Outline *outline, const RunTrace *run) {
    int count = run->model->node_count + run->conversion_count;
    outline->nodes = ARENA_ARRAY(outline->arena, OutlineNode, count);
    outline->measured = ARENA_ARRAY(outline->arena, int, count);
    bool ok = outline->nodes && outline->measured;
    Text json = {0};
    for (TraceWalk walk = {0}; ok && run_trace_next(run, &walk);) {
        text_clear(&json);
        run_trace_write_choice(run, &walk, &json);
        ok = add_node(outline, &walk, &json);
    }
    text_free(&json);
    return ok;
}

static Outline *build(Outlines *table, const RunTrace *run, uint64_t key) {
    Arena *arena = arena_create();
    Outline *outline = arena ? ARENA_NEW(arena, Outline) : NULL;
    if (outline) {
        *outline = (Outline){.table = table, .arena = arena, .key = key, .references = 1};
    }
    if (!outline || !add_nodes(outline, run)) {
        arena_destroy(arena);
        return NULL;
    }
    return outline;
}

static Outline *find(Outlines *table, uint64_t key) {
    pthread_mutex_lock(&table->lock);
    Outline *outline = table->buckets[key % OUTLINE_BUCKETS];
    while (outline && outline->key != key) {
        outline = outline->next;
    }
    if (outline) {
        outline->references++;
    }
    pthread_mutex_unlock(&table->lock);
    return outline;
}

// Two workers may each add the same outline, which costs only its memory.
Outline *outline_acquire(Outlines *table, const RunTrace *run, int64_t generation) {
    uint64_t key = key_of(run, generation);
    Outline *outline = find(table, key);
    if (!outline && (outline = build(table, run, key))) {
        atomic_fetch_add(&table->bytes, arena_bytes(outline->arena));
        pthread_mutex_lock(&table->lock);
        outline->next = table->buckets[key % OUTLINE_BUCKETS];
        table->buckets[key % OUTLINE_BUCKETS] = outline;
        pthread_mutex_unlock(&table->lock);
    }
    return outline;
}

void outline_release(Outline *outline) {
    if (!outline) {
        return;
    }
    Outlines *table = outline->table;
    pthread_mutex_lock(&table->lock);
    bool unused = --outline->references == 0;
    if (unused) {
        Outline **link = &table->buckets[outline->key % OUTLINE_BUCKETS];
        while (*link != outline) {
            link = &(*link)->next;
        }
        *link = outline->next;
    }
    pthread_mutex_unlock(&table->lock);
    if (unused) {
        atomic_fetch_sub(&table->bytes, arena_bytes(outline->arena));
        arena_destroy(outline->arena);
    }
}
