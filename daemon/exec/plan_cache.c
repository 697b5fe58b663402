#include "exec/plan_cache.h"

#include <pthread.h>
#include <string.h>

// oneDNN does not report what a primitive takes, so plans are weighed by their tasks. The cache
// holds as much as this many plans of the whole model.
enum { WHOLE_PLANS = 320, TASKS_FOR_A_PLAN = 4, MAX_PLANS = 2048 };

typedef struct {
    Plan *plan;
    bool has_served;
} Entry;

struct PlanCache {
    pthread_mutex_t lock;
    int64_t weight_left;
    int count;
    Entry entries[MAX_PLANS + 1];
};

static int64_t weight_of(int task_count) {
    return (int64_t)task_count + TASKS_FOR_A_PLAN;
}

static void release_all(void *handle) {
    PlanCache *cache = handle;
    for (int i = 0; i < cache->count; i++) {
        plan_release(cache->entries[i].plan);
    }
}

PlanCache *plan_cache_create(Arena *arena, int task_count) {
    PlanCache *cache = ARENA_NEW(arena, PlanCache);
    if (!cache || !arena_defer(arena, release_all, cache)) {
        return NULL;
    }
    cache->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    cache->weight_left = weight_of(task_count) * WHOLE_PLANS;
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
    cache->weight_left += weight_of(plan->task_count);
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
    cache->weight_left -= weight_of(plan->task_count);
    while (cache->count > MAX_PLANS || (cache->weight_left < 0 && cache->count > 1)) {
        drop(cache, cache->count - 1);
    }
    pthread_mutex_unlock(&cache->lock);
}
