#include "exec/plan.h"

#include <string.h>

static bool guard_holds(const Tensor *assumed, const Tensor *actual) {
    if (assumed->dtype != actual->dtype || assumed->constant != actual->constant ||
        assumed->lowered != actual->lowered || !shape_equal(&assumed->shape, &actual->shape)) {
        return false;
    }
    if (assumed->constant) {
        return assumed->data == actual->data;
    }
    return !assumed->data || !tensor_bytes(assumed) ||
           memcmp(assumed->data, actual->data, tensor_bytes(assumed)) == 0;
}

bool plan_fits(const Plan *plan, const PlanKey *key) {
    bool fits = plan->first == key->first && plan->threads == key->threads &&
                plan->fallbacks == key->fallbacks;
    for (int i = 0; fits && i < plan->guard_count; i++) {
        fits = guard_holds(&plan->guards[i].tensor, &key->frame[plan->guards[i].value]);
    }
    return fits;
}

Plan *plan_retain(Plan *plan) {
    atomic_fetch_add(&plan->references, 1);
    return plan;
}

void plan_release(Plan *plan) {
    if (plan && atomic_fetch_sub(&plan->references, 1) == 1) {
        arena_destroy(plan->arena);
    }
}
