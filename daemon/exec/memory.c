// Lays the activations of a plan out in one slab. Steps are walked in order and each output takes
// the lowest gap that fits, so memory that was just freed, and is still in cache, is used again.
#include "exec/planner.h"

#include "base/checked.h"

#include <string.h>
#include <unistd.h>

// Under AddressSanitizer the runner poisons all that a step may not touch, so gaps catch overruns.
#ifdef __SANITIZE_ADDRESS__
enum { GAP_BYTES = BUFFER_ALIGNMENT };
#else
enum { GAP_BYTES = 0 };
#endif

typedef struct {
    Plan *plan;
    Storage **live; // by offset
    int live_count;
} Slab;

static Storage *storage_in_slab(const Plan *plan, const Operand *operand) {
    Storage *storage = operand->storage == NO_STORAGE ? NULL : &plan->storages[operand->storage];
    return storage && storage->kind == STORAGE_SLAB ? storage : NULL;
}

static size_t end_of(const Storage *storage) {
    return storage->offset + align_up(storage->bytes) + GAP_BYTES;
}

static void allocate(Slab *slab, Storage *storage) {
    int place = 0;
    for (storage->offset = 0; place < slab->live_count; place++) {
        if (end_of(storage) <= slab->live[place]->offset) {
            break;
        }
        storage->offset = end_of(slab->live[place]);
    }
    memmove((void *)&slab->live[place + 1], (void *)&slab->live[place],
            (size_t)(slab->live_count++ - place) * sizeof(Storage *));
    slab->live[place] = storage;
    if (end_of(storage) > slab->plan->slab_bytes) {
        slab->plan->slab_bytes = end_of(storage);
    }
}

static void free_dead(Slab *slab, int step) {
    int kept = 0;
    for (int i = 0; i < slab->live_count; i++) {
        if (slab->live[i]->last_step > step) {
            slab->live[kept++] = slab->live[i];
        }
    }
    slab->live_count = kept;
}

// Whether every input on that storage lies as output 0 does, and the kernel lets it be overwritten.
static bool may_overwrite(const Step *step, int storage) {
    const Tensor *output = &step->operands[step->input_room].tensor;
    for (int i = 0; i < step->input_room; i++) {
        const Tensor *input = &step->operands[i].tensor;
        if (step->operands[i].storage == storage &&
            (i >= 32 || !(step->kernel.in_place & INPUT_BIT(i)) || input->dtype != output->dtype ||
             !shape_equal(&input->shape, &output->shape) ||
             !layout_same(&input->layout, &output->layout, &output->shape))) {
            return false;
        }
    }
    return true;
}

static bool take_over_input(Slab *slab, int index, Storage *output) {
    const Step *step = &slab->plan->steps[index];
    for (int place = 0; step->kernel.in_place && place < slab->live_count; place++) {
        Storage *input = slab->live[place];
        if (input->last_step == index && may_overwrite(step, (int)(input - slab->plan->storages))) {
            output->offset = input->offset;
            slab->live[place] = output;
            return true;
        }
    }
    return false;
}

// One request may not take more than half of the machine's memory.
static Status check_total(const Plan *plan, Error *err) {
    size_t limit = (size_t)sysconf(_SC_PHYS_PAGES) / 2 * (size_t)sysconf(_SC_PAGESIZE);
    size_t total = plan->slab_bytes + plan->scratch_bytes;
    for (int i = 0; i < plan->storage_count; i++) {
        total += plan->storages[i].kind == STORAGE_RESULT ? plan->storages[i].bytes : 0;
    }
    if (total > limit) {
        return FAIL(err, STATUS_RESOURCE_EXHAUSTED,
                    "these shapes need %zu MiB; one request may take %zu MiB, half of the memory",
                    total >> 20, limit >> 20);
    }
    return STATUS_OK;
}

Status lay_out_slab(Planner *planner) {
    Plan *plan = planner->plan;
    Slab slab = {plan, ARENA_ARRAY(planner->temporary, Storage *, plan->storage_count), 0};
    if (!slab.live) {
        return FAIL_NO_MEMORY(planner->err);
    }
    for (int index = 0; index < plan->step_count; index++) {
        const Step *step = &plan->steps[index];
        for (int i = 0; i < step->output_room; i++) {
            Storage *output = storage_in_slab(plan, &step->operands[step->input_room + i]);
            if (output && !(i == 0 && take_over_input(&slab, index, output))) {
                allocate(&slab, output);
            }
        }
        free_dead(&slab, index);
    }
    return check_total(plan, planner->err);
}
