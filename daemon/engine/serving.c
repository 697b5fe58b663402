#include "engine/serving.h"

#include "base/clock.h"
#include "passes/rows.h"

// Made-up inputs can send a Loop round for ever.
static const int64_t WARM_LIMIT_NS = 120000000000;

// One tensor without data for each of the model's inputs; absent where the default is taken.
static Status bind_shapes(const Signature *signature, const WarmRequest *request, Arena *arena,
                          Tensor **inputs, Error *err) {
    NamedTensor *given = ARENA_ARRAY(arena, NamedTensor, request->input_count);
    *inputs = ARENA_ARRAY(arena, Tensor, signature->inputs.count);
    if (!given || !*inputs) {
        return FAIL_NO_MEMORY(err);
    }
    for (int i = 0; i < request->input_count; i++) {
        const WarmInput *input = &request->inputs[i];
        const int *place = name_map_find(&signature->inputs.by_name, input->name);
        DType dtype = place ? signature->inputs.tensors[*place].dtype : DTYPE_NONE;
        given[i] = (NamedTensor){input->name, {.dtype = dtype, .shape = input->shape}};
    }
    return signature_bind_inputs(signature, given, request->input_count, *inputs, err);
}

static Status check_warm_shapes(const WarmShapes *shapes, const Model *model, Arena *arena,
                                Error *err) {
    Signature signature;
    TRY(signature_build(model, arena, &signature, err));
    for (int i = 0; i < shapes->count; i++) {
        Tensor *inputs = NULL;
        TRY(error_context(err, bind_shapes(&signature, &shapes->requests[i], arena, &inputs, err),
                          "%s", shapes->requests[i].place));
    }
    return STATUS_OK;
}

Status serving_check_model(const Config *config, const char *name, const Model *model, Error *err) {
    const ModelConfig *block = config_find_model(config, name);
    if (block && block->batching.max_batch) {
        TRY(error_context(err, rows_prove_independent(model, err),
                          "%s: the model's rows cannot be proved independent",
                          block->batching.place));
    }
    if (!block || !block->warm_shapes.count) {
        return STATUS_OK;
    }
    Arena *arena = arena_create();
    Status status =
        arena ? check_warm_shapes(&block->warm_shapes, model, arena, err) : FAIL_NO_MEMORY(err);
    arena_destroy(arena);
    return status;
}

Status serving_prepare(Generation *generation, Error *err) {
    for (int i = 0; i < generation->model_count; i++) {
        ServedModel *entry = &generation->models[i];
        const ModelConfig *block = config_find_model(generation->config, entry->info.name);
        if (block && entry->model) {
            TRY(error_context(
                err, serving_check_model(generation->config, block->name, entry->model, err),
                "model %s version %d", block->name, entry->version));
            entry->batching = block->batching;
        }
    }
    return STATUS_OK;
}

static Status plan_shapes(const ServedModel *entry, const WarmRequest *shapes, const Prober *prober,
                          Error *err) {
    const Signature *signature = &entry->signature;
    Tensor *inputs = NULL;
    TRY(bind_shapes(signature, shapes, prober->arena, &inputs, err));
    for (int i = 0; i < signature->inputs.count; i++) {
        Tensor like = inputs[i];
        TRY(tensor_present(&like) ? probe_tensor(prober, &like, &inputs[i], err) : STATUS_OK);
    }
    RunRequest request = {
        .inputs = inputs,
        .outputs = ARENA_ARRAY(prober->arena, Tensor, signature->outputs.count),
        .threads = prober->threads,
        .plan_only = true,
        .keep_plans = true,
        .cancelled = prober->stopping,
        .deadline_ns = clock_monotonic_ns() + WARM_LIMIT_NS,
    };
    TRY(request.outputs ? runner_run(prober->runner, entry->program, &request, err)
                        : FAIL_NO_MEMORY(err));
    request.threads = 1;
    return prober->threads > 1 ? runner_run(prober->runner, entry->program, &request, err)
                               : STATUS_OK;
}

static Status warm_request(const ServedModel *entry, const WarmRequest *shapes,
                           const Prober *prober, Error *err) {
    Prober own = *prober;
    own.arena = arena_create(); // so that the inputs of all the entries never exist at once
    Status status = own.arena ? plan_shapes(entry, shapes, &own, err) : FAIL_NO_MEMORY(err);
    arena_destroy(own.arena);
    if (status != STATUS_OK && atomic_load(prober->stopping)) {
        return FAIL(err, STATUS_UNAVAILABLE, "the daemon is stopping");
    }
    return error_context(err, status == STATUS_OK ? STATUS_OK : STATUS_INVALID_ARGUMENT,
                         "%s: version %d cannot run these shapes", shapes->place, entry->version);
}

Status serving_warm(const Generation *generation, const Prober *prober, Error *err) {
    for (int i = 0; i < generation->model_count; i++) {
        const ServedModel *entry = &generation->models[i];
        const ModelConfig *block = config_find_model(generation->config, entry->info.name);
        for (int k = 0; block && entry->program && k < block->warm_shapes.count; k++) {
            TRY(warm_request(entry, &block->warm_shapes.requests[k], prober, err));
        }
    }
    return STATUS_OK;
}
