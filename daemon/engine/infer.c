// The path of an inference request: check, queue, run, trace.
#include "engine/state.h"

#include "base/clock.h"

#include <stdlib.h>

typedef struct {
    Job job;
    Engine *engine;
    InferRequest *request;
    TraceRecord record;
    bool traced;
    int64_t queued_ns;
    Tensor *outputs;    // for each of the model's
    int *output_places; // for each in the reply
    int output_count;
    Tensor inputs[]; // for each of the model's; the two arrays above follow
} InferJob;

static bool draw_for_trace(Engine *engine, const ServedModel *model) {
    const Config *config = model->generation->config;
    return config->trace_file && trace_writer_draw(engine->tracer, config->trace_sample);
}

static TraceRecord begin_record(const ServedModel *model, const char *id) {
    return (TraceRecord){.wall_ns = clock_wall_ns(),
                         .request_id = id,
                         .model = model->info.name,
                         .version = model->info.version,
                         .generation = model->info.generation,
                         .config_digest = model->info.config_digest};
}

void engine_trace_refusal(Engine *engine, const ServedModel *model, const char *id, Status status) {
    atomic_fetch_add(&engine->requests_failed, 1);
    if (draw_for_trace(engine, model)) {
        TraceRecord record = begin_record(model, id);
        record.status = status;
        trace_writer_submit(engine->tracer, &record);
    }
}

void infer_request_release_outputs(InferRequest *request) {
    for (int i = 0; i < request->output_count; i++) {
        tensor_release(&request->outputs[i].tensor);
    }
    free(request->outputs);
    request->outputs = NULL;
    request->output_count = 0;
}

static Status hand_over_outputs(InferJob *job, Error *err) {
    InferRequest *request = job->request;
    request->outputs = calloc((size_t)job->output_count + 1, sizeof *request->outputs);
    if (!request->outputs) {
        return FAIL_NO_MEMORY(err);
    }
    for (int i = 0; i < job->output_count; i++) {
        int place = job->output_places[i];
        const char *name = request->model->info.outputs[place].name;
        if (!dtype_in(job->outputs[place].dtype, TYPES_TENSOR)) {
            infer_request_release_outputs(request);
            return FAIL(err, STATUS_UNIMPLEMENTED,
                        "output \"%s\" is a sequence or an optional, which the protocol cannot "
                        "carry",
                        name);
        }
        request->outputs[request->output_count++] =
            (NamedTensor){name, tensor_retain(&job->outputs[place])};
    }
    return STATUS_OK;
}

static Status run_model(InferJob *job, Runner *runner, int cores, int64_t now_ns, Error *err) {
    const InferRequest *request = job->request;
    ServedModel *model = request->model;
    if (atomic_load(&request->cancelled)) {
        return FAIL(err, STATUS_CANCELLED, "the request was cancelled while it waited");
    }
    if (request->deadline_ns && now_ns >= request->deadline_ns) {
        return FAIL(err, STATUS_DEADLINE_EXCEEDED, "the deadline passed while the request waited");
    }
    job->record.threads = cores;
    job->record.run = job->traced ? run_trace_create(model->model) : NULL;
    RunRequest run = {.inputs = job->inputs,
                      .outputs = job->outputs,
                      .threads = cores,
                      .trace = job->record.run,
                      .cancelled = &request->cancelled,
                      .deadline_ns = request->deadline_ns};
    TRY(runner_run(runner, model->program, &run, err));
    served_model_note_shapes(model, job->inputs);
    Status status = hand_over_outputs(job, err);
    for (int i = 0; i < model->info.output_count; i++) {
        tensor_release(&job->outputs[i]);
    }
    return status;
}

static void run_job(Job *base, Runner *runner, int cores) {
    InferJob *job = (InferJob *)base;
    int64_t start_ns = clock_monotonic_ns();
    job->record.status = run_model(job, runner, cores, start_ns, &job->request->error);
    job->record.queue_ns = start_ns - job->queued_ns;
    job->record.run_ns = clock_monotonic_ns() - start_ns;
}

static void finish_job(Job *base) {
    InferJob *job = (InferJob *)base;
    Engine *engine = job->engine;
    InferRequest *request = job->request;
    request->status = job->record.status;
    if (request->status == STATUS_UNAVAILABLE && !job->record.threads) {
        error_set(&request->error, "the daemon is stopping");
    }
    atomic_fetch_add(request->status == STATUS_OK ? &engine->requests_ok : &engine->requests_failed,
                     1);
    if (job->traced) {
        trace_writer_submit(engine->tracer, &job->record);
    }
    free(job);
    request->done(request);
}

static InferJob *create_job(Engine *engine, InferRequest *request) {
    const Signature *signature = &request->model->signature;
    size_t inputs = (size_t)signature->inputs.count;
    size_t outputs = (size_t)signature->outputs.count;
    InferJob *job =
        calloc(1, sizeof *job + (inputs + outputs) * sizeof(Tensor) + outputs * sizeof(int));
    if (job) {
        job->job = (Job){.run = run_job, .finish = finish_job};
        job->engine = engine;
        job->request = request;
        job->outputs = job->inputs + inputs;
        job->output_places = (int *)(job->outputs + outputs);
    }
    return job;
}

static Status choose_outputs(InferJob *job, Error *err) {
    const InferRequest *request = job->request;
    const Signature *signature = &request->model->signature;
    if (request->wanted_output_count) {
        job->output_count = request->wanted_output_count;
        return signature_find_outputs(signature, request->wanted_outputs, job->output_count,
                                      job->output_places, err);
    }
    for (; job->output_count < signature->outputs.count; job->output_count++) {
        job->output_places[job->output_count] = job->output_count;
    }
    return STATUS_OK;
}

static Status queue_job(InferJob *job, Error *err) {
    Engine *engine = job->engine;
    const InferRequest *request = job->request;
    TRY(signature_bind_inputs(&request->model->signature, request->inputs, request->input_count,
                              job->inputs, err));
    TRY(choose_outputs(job, err));
    job->traced = draw_for_trace(engine, request->model);
    job->record = begin_record(request->model, request->id);
    job->record.status = STATUS_UNAVAILABLE; // until it runs
    job->queued_ns = clock_monotonic_ns();
    if (!pool_submit(engine->workers, &job->job)) {
        return FAIL(err, STATUS_RESOURCE_EXHAUSTED,
                    "the queue is full: %d requests are waiting (max_queued_requests)",
                    engine->start_config->max_queued_requests);
    }
    return STATUS_OK;
}

Status engine_infer(Engine *engine, InferRequest *request, Error *err) {
    InferJob *job = create_job(engine, request);
    Status status = job ? queue_job(job, err) : FAIL_NO_MEMORY(err);
    if (status != STATUS_OK) {
        free(job);
        engine_trace_refusal(engine, request->model, request->id, status);
    }
    return status;
}
