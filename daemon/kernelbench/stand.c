#include "kernelbench/stand.h"

#include "diagnose/jitter.h"
#include "kernelbench/case_model.h"
#include "policy/level.h"

#include <stdio.h>
#include <string.h>

static Precision precision_of(const BenchCase *bench) {
    if (bench->types[ARG_SRC] == DTYPE_BF16) {
        return PRECISION_BF16;
    }
    bool file_has_codes = bench->driver != DRIVER_RNN && bench->types[ARG_SRC] != DTYPE_F32;
    return bench->types[ARG_WEI] == DTYPE_F32 || file_has_codes ? PRECISION_F32 : PRECISION_INT8;
}

static Status add_entry(PolicyLevel *level, ListKind kind, const char *entry, Arena *arena,
                        Error *err) {
    NameList *list = &level->lists[kind];
    list->source = list->place = "opgate-bench";
    list->entries = arena_grow(arena, (void *)list->entries, (size_t)list->count, sizeof entry);
    if (!entry || !list->entries) {
        return FAIL_NO_MEMORY(err);
    }
    list->entries[list->count++] = entry;
    return STATUS_OK;
}

static Status fill_lists(const Stand *stand, PolicyLevel *level, Arena *arena, Error *err) {
    const Model *model = stand->builder.model;
    TRY(add_entry(level, LIST_OPS_OFF, "Reorder", arena, err));
    for (int id = 0; id < model->node_count; id++) {
        const char *name = model->nodes[id]->name;
        if (stand->builder.roles[id] == ROLE_SCAFFOLD) {
            TRY(add_entry(level, LIST_NODES_OFF, name, arena, err));
        } else if (stand->builder.roles[id] != ROLE_GLUE && !stand->job->native) {
            TRY(add_entry(level, LIST_PREFER, name, arena, err));
        }
    }
    for (const char *at = stand->job->skipped_impls; *(at += strspn(at, ","));) {
        int length = (int)strcspn(at, ",");
        TRY(add_entry(level, LIST_IMPLS_OFF, arena_printf(arena, "*%.*s*", length, at), arena,
                      err));
        at += length;
    }
    return STATUS_OK;
}

static Status create_program(Stand *stand, Arena *arena, Error *err) {
    const BenchCase *bench = &stand->job->bench;
    Precision precision = precision_of(bench);
    // A native kernel uses less than f32 only where the daemon picks it by itself.
    PolicyLevel level = {.enabled_source = "--backend",
                         .disabled = stand->job->native && precision == PRECISION_F32,
                         .precision_place = "--cfg",
                         .precision = precision,
                         .scaling = precision == PRECISION_INT8 ? bench->scaling : SCALING_NONE};
    TRY(fill_lists(stand, &level, arena, err));
    const Policy *policy = policy_create(&level, 1, stand->builder.model, arena);
    return policy
               ? program_create(stand->builder.model, "opgate-bench", policy, &stand->program, err)
               : FAIL_NO_MEMORY(err);
}

static Status check_choice(const Stand *stand, const Node *node, Error *err) {
    const Job *job = stand->job;
    const KernelChoice *choice = &stand->trace->nodes[node->id].choice;
    Role role = stand->builder.roles[node->id];
    DType wanted = job->bench.types[ARG_SRC];
    wanted = precision_of(&job->bench) == PRECISION_INT8 ? DTYPE_U8 : wanted;
    if (program_fell_back(stand->program, node)) {
        return FAIL(err, STATUS_INTERNAL, "oneDNN returned an error for %s", node->op_type);
    }
    if (role <= ROLE_PART && !job->native && choice->backend == BACKEND_NATIVE) {
        bool recodes = strcasestr(node->op_type, "QuantizeLinear") != NULL;
        return FAIL(err, STATUS_UNIMPLEMENTED, "%s%s runs native, with the reason %s",
                    recodes ? "no 8-bit kernel takes these weights, bias and post-ops; " : "",
                    node->op_type, reason_name(choice->reason));
    }
    if (role == ROLE_MAIN && choice->dtype != wanted) {
        return FAIL(err, STATUS_UNIMPLEMENTED, "%s runs in %s, with the reason %s", node->op_type,
                    dtype_name(choice->dtype),
                    choice->dtype_reason ? choice->dtype_reason : DTYPE_REASON_UNSUPPORTED);
    }
    bool has_u8_states = job->bench.driver == DRIVER_RNN && job->bench.types[ARG_DST] == DTYPE_U8;
    if (role == ROLE_MAIN && job->native && (choice->backend != BACKEND_NATIVE || has_u8_states)) {
        return FAIL(err, STATUS_UNIMPLEMENTED, "%s has no native kernel for this cfg and size",
                    node->op_type);
    }
    return STATUS_OK;
}

static Status run(Stand *stand, RunRequest request, Error *err) {
    const Model *model = stand->builder.model;
    request.inputs = stand->builder.inputs;
    request.outputs = stand->outputs;
    request.threads = stand->job->bench.threads;
    request.trace = stand->trace;
    TRY(runner_run(stand->runner, stand->program, &request, err));
    for (int i = 0; i < model->graphs[0]->output_count; i++) {
        tensor_release(&stand->outputs[i]);
    }
    for (int id = 0; id < model->node_count; id++) {
        TRY(check_choice(stand, model->nodes[id], err));
    }
    return STATUS_OK;
}

static void close_stand(void *handle) {
    Stand *stand = handle;
    run_trace_destroy(stand->trace);
    runner_destroy(stand->runner);
    program_release(stand->program);
}

Status stand_open(const Job *job, uint64_t seed, Arena *arena, Stand **stand, Error *err) {
    if (precision_of(&job->bench) == PRECISION_BF16 && !dnn_has_bf16()) {
        return FAIL(err, STATUS_UNIMPLEMENTED, "%s: the instruction set in use is %s",
                    DTYPE_REASON_CPU, dnn_isa());
    }
    Stand *made = ARENA_NEW(arena, Stand);
    if (!made || !arena_defer(arena, close_stand, made)) {
        return FAIL_NO_MEMORY(err);
    }
    TRY(builder_open(&made->builder, seed, arena, err));
    TRY(case_model_build(&job->bench, &made->builder));
    made->job = job;
    made->runner = runner_create();
    made->trace = run_trace_create(made->builder.model);
    made->outputs = ARENA_ARRAY(arena, Tensor, made->builder.model->graphs[0]->output_count);
    if (!made->runner || !made->trace || !made->outputs) {
        return FAIL_NO_MEMORY(err);
    }
    TRY(create_program(made, arena, err));
    *stand = made;
    return run(made, (RunRequest){.plan_only = true, .keep_plans = true}, err);
}

Status stand_run(Stand *stand, StepObserver *observer, Error *err) {
    return run(stand, (RunRequest){.observer = observer}, err);
}

bool stand_counts_step(const Stand *stand, const Step *step) {
    return step->node && stand->builder.roles[step->node->id] != ROLE_SCAFFOLD;
}

// Layers that share an implementation name it once.
void stand_describe(const Stand *stand, Result *result) {
    const char *last = "";
    result->impl[0] = '\0';
    result->operations = 0;
    for (int id = 0; id < stand->builder.model->node_count; id++) {
        const KernelChoice *choice = &stand->trace->nodes[id].choice;
        Role role = stand->builder.roles[id];
        result->operations += role == ROLE_MAIN ? choice->flops : 0;
        if (role <= ROLE_PART && choice->impl && strcmp(choice->impl, last) != 0) {
            size_t used = strlen(result->impl);
            snprintf(result->impl + used, sizeof result->impl - used, "%s%s%s", used ? "+" : "",
                     choice->backend == BACKEND_NATIVE ? "native:" : "", choice->impl);
            last = choice->impl;
        }
    }
}
