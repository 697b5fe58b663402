#include "exec/plan_cache.h"

#include <pthread.h>
#include <string.h>

// oneDNN does not report what a primitive takes, so plans are weighed by their tasks. The cache
// holds as much as this many plans of the whole model.
enum { WHOLE_PLANS = 128, TASKS_FOR_A_PLAN = 4, MAX_PLANS = 2048 };

struct PlanCache {
    pthread_mutex_t lock;
    int64_t weight_left;
    int count;
    Plan *plans[MAX_PLANS + 1];
};

static int64_t weight_of(int task_count) {
    return (int64_t)task_count + TASKS_FOR_A_PLAN;
}

static void release_all(void *handle) {
    PlanCache *cache = handle;
    for (int i = 0; i < cache->count; i++) {
        plan_release(cache->plans[i]);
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

// Puts `plan` first, over the first `count` plans, which move down.
static void put_first(PlanCache *cache, Plan *plan, int count) {
    memmove((void *)(cache->plans + 1), (void *)cache->plans, (size_t)count * sizeof(Plan *));
    cache->plans[0] = plan;
}

Plan *plan_cache_find(PlanCache *cache, const PlanKey *key) {
    Plan *found = NULL;
    pthread_mutex_lock(&cache->lock);
    for (int i = 0; !found && i < cache->count; i++) {
        if (plan_fits(cache->plans[i], key)) {
            found = plan_retain(cache->plans[i]);
            put_first(cache, found, i);
        }
    }
    pthread_mutex_unlock(&cache->lock);
    return found;
}

void plan_cache_add(PlanCache *cache, Plan *plan) {
    pthread_mutex_lock(&cache->lock);
    put_first(cache, plan_retain(plan), cache->count++);
    cache->weight_left -= weight_of(plan->task_count);
    while (cache->count > MAX_PLANS || (cache->weight_left < 0 && cache->count > 1)) {
        Plan *oldest = cache->plans[--cache->count];
        cache->weight_left += weight_of(oldest->task_count);
        plan_release(oldest);
    }
    pthread_mutex_unlock(&cache->lock);
}
