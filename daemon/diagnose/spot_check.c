#include "diagnose/spot_check.h"

#include "cpu/running.h"
#include "diagnose/check.h"
#include "exec/program_parts.h"

#include <string.h>

typedef struct {
    StepObserver observer; // first, so that the observer is the watcher
    SpotCheck *check;
    Arena *arena;
} Watcher;

static Status note(const Watcher *watcher, const StepRun *run, const Verdict *verdict) {
    SpotCheck *check = watcher->check;
    const Node *node = run->step->node;
    const char *name = node ? node->name : RUNNING_REORDER_NODE;
    for (int i = 0; i < check->divergence_count; i++) {
        if (strcmp(check->divergences[i].node, name) == 0) {
            return STATUS_OK;
        }
    }
    Divergence *list = arena_grow(watcher->arena, check->divergences,
                                  (size_t)check->divergence_count, sizeof *list);
    if (!list) {
        return FAIL_NO_MEMORY(run->call->err);
    }
    check->divergences = list;
    list[check->divergence_count++] = (Divergence){
        name, node ? check->program->model->nodes[node->id]->op_type : RUNNING_REORDER_OP,
        run->step->kernel.impl, *verdict, input_shapes(run->call->inputs, run->call->input_count)};
    return STATUS_OK;
}

static Status observe(StepObserver *self, const StepRun *run) {
    const Watcher *watcher = (const Watcher *)self;
    if (atomic_load(watcher->check->stops[1])) {
        return FAIL(run->call->err, STATUS_CANCELLED, "the check was stopped");
    }
    if (!run->step->kernel.dnn) {
        return step_run_kernel(run);
    }
    Verdict verdict;
    TRY(check_step(run, watcher->check->program, &verdict));
    return outcome_is_fault(verdict.outcome) ? note(watcher, run, &verdict) : STATUS_OK;
}

Status spot_check(SpotCheck *check, Arena *arena, Error *err) {
    int output_count = check->program->model->graphs[0]->output_count;
    Watcher watcher = {{observe}, check, arena};
    RunRequest request = {.inputs = check->inputs,
                          .outputs = ARENA_ARRAY(arena, Tensor, output_count),
                          .threads = check->threads,
                          .observer = &watcher.observer,
                          .cancelled = check->stops[0]};
    Runner *runner = runner_create();
    Status status = runner && request.outputs ? runner_run(runner, check->program, &request, err)
                                              : FAIL_NO_MEMORY(err);
    for (int i = 0; status == STATUS_OK && i < output_count; i++) {
        tensor_release(&request.outputs[i]);
    }
    runner_destroy(runner);
    return status;
}
