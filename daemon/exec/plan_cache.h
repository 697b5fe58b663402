// A program's plans, most recently used first, within a bound. Safe from any thread.
#ifndef OPGATE_EXEC_PLAN_CACHE_H
#define OPGATE_EXEC_PLAN_CACHE_H

#include "exec/plan.h"

typedef struct PlanCache PlanCache;

// It lasts as long as `arena`. NULL without memory.
PlanCache *plan_cache_create(Arena *arena);

// A reference to a plan that fits, or NULL. `to_serve` is false for a warm-up or an explanation.
Plan *plan_cache_find(PlanCache *cache, const PlanKey *key, bool to_serve);

// Takes a reference of its own, and drops the plans that have gone unused longest. A plan made to
// serve also drops those of its segment that never have: their shapes were a wrong guess, and they
// may hold weights in layouts that nothing else needs.
void plan_cache_add(PlanCache *cache, Plan *plan, bool to_serve);

#endif
