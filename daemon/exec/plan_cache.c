#include "exec/plan_cache.h"

#include <pthread.h>
#include <string.h>

enum { MAX_PLANS = 2048 };
static const int64_t BUDGET_BYTES = (int64_t)768 << 20;

typedef struct {
    Plan *plan;
    bool has_served;
} Entry;

struct PlanCache {
    pthread_mutex_t lock;
    int64_t bytes_left;
    int count;
    Entry entries[MAX_PLANS + 1];
};

static void release_all(void *handle) {
    PlanCache *cache = handle;
    for (int i = 0; i < cache->count; i++) {
        plan_release(cache->entries[i].plan);
    }
}

PlanCache *plan_cache_create(Arena *arena) {
    PlanCache *cache = ARENA_NEW(arena, PlanCache);
    if (!cache || !arena_defer(arena, release_all, cache)) {
        return NULL;
    }
    cache->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    cache->bytes_left = BUDGET_BYTES;
    return cache;
}

// Puts `entry` first, over the first `count` entries, which move down.
static void put_first(PlanCache *cache, Entry entry, int count) {
    memmove(cache->entries + 1, cache->entries, (size_t)count * sizeof entry);
    cache->entries[0] = entry;
}

static void drop(PlanCache *cache, int place) {
    Plan *plan = cache->entries[place].plan;
    memmove(cache->entries + place, cache->entries + place + 1,
            (size_t)(--cache->count - place) * sizeof(Entry));
    cache->bytes_left += (int64_t)plan->own_bytes;
    plan_release(plan);
}

Plan *plan_cache_find(PlanCache *cache, const PlanKey *key, bool to_serve) {
    Plan *found = NULL;
    pthread_mutex_lock(&cache->lock);
    for (int i = 0; !found && i < cache->count; i++) {
        if (plan_fits(cache->entries[i].plan, key)) {
            found = plan_retain(cache->entries[i].plan);
            put_first(cache, (Entry){found, cache->entries[i].has_served || to_serve}, i);
        }
    }
    pthread_mutex_unlock(&cache->lock);
    return found;
}

void plan_cache_add(PlanCache *cache, Plan *plan, bool to_serve) {
    pthread_mutex_lock(&cache->lock);
    for (int i = cache->count - 1; to_serve && i >= 0; i--) {
        if (!cache->entries[i].has_served && cache->entries[i].plan->first == plan->first) {
            drop(cache, i);
        }
    }
    put_first(cache, (Entry){plan_retain(plan), to_serve}, cache->count++);
    cache->bytes_left -= (int64_t)plan->own_bytes;
    while (cache->count > MAX_PLANS || (cache->bytes_left < 0 && cache->count > 1)) {
        drop(cache, cache->count - 1);
    }
    pthread_mutex_unlock(&cache->lock);
}
