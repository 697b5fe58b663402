// Joins waiting requests along axis 0, runs them as one, and hands each its rows of the outputs.
#include "engine/infer_job.h"

#include "base/checked.h"
#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

static bool have_equal_rows(const Shape *a, const Shape *b) {
    Shape resized = *b;
    resized.dims[0] = a->dims[0];
    return shape_equal(a, &resized);
}

// One ServedModel is one version in one generation.
static bool join(Job *waiting, Job *joining) {
    InferJob *first = (InferJob *)waiting;
    InferJob *job = (InferJob *)joining;
    const ServedModel *model = job->request->model;
    int64_t room = model->batching.max_batch - first->batch_rows;
    if (first->request->model != model || job->rows > room) {
        return false;
    }
    for (int i = 0; i < model->signature.inputs.count; i++) {
        if (!have_equal_rows(&first->inputs[i].shape, &job->inputs[i].shape)) {
            return false;
        }
    }
    first->last_mate->next_mate = job;
    first->last_mate = job;
    first->batch_rows += job->rows;
    waiting->hold_until_ns =
        job->rows == room ? 0 : min_i64(waiting->hold_until_ns, joining->hold_until_ns);
    return true;
}

// 0 for a request that the proof of independence does not cover.
static int64_t count_rows(const InferJob *job) {
    const Signature *signature = &job->request->model->signature;
    int64_t rows = 0;
    for (int i = 0; i < signature->inputs.count; i++) {
        const Tensor *input = &job->inputs[i];
        if (!tensor_present(input)) {
            continue;
        }
        if (signature->has_default[i] || tensor_count(input) == 0 ||
            (rows && input->shape.dims[0] != rows)) {
            return 0;
        }
        rows = input->shape.dims[0];
    }
    return rows;
}

void batch_admit(InferJob *job) {
    const InferRequest *request = job->request;
    const BatchingConfig *batching = &request->model->batching;
    job->rows = batching->max_batch ? count_rows(job) : 0;
    if (job->rows == 0 || job->rows >= batching->max_batch) {
        return;
    }
    job->job.join = join;
    job->last_mate = job;
    job->batch_rows = job->rows;
    int64_t hold_ns = (int64_t)batching->max_delay_us * 1000;
    if (request->deadline_ns) {
        // Waiting for mates must leave it time to run.
        hold_ns = min_i64(hold_ns, (request->deadline_ns - job->record.queued_ns) / 2);
    }
    job->job.hold_until_ns = hold_ns > 0 ? job->record.queued_ns + hold_ns : 0;
}

// The jobs of a list that have not ended.
typedef struct {
    InferJob *first;
    int64_t rows;
    ModelRun run;
    Tensor *inputs; // for each of the model's; the outputs follow
    Tensor *outputs;
} Batch;

static InferJob *next_live(InferJob *job) {
    while (job && job->has_ended) {
        job = job->next_mate;
    }
    return job;
}

static Status join_input(Batch *batch, int place, Error *err) {
    Shape shape = batch->first->inputs[place].shape;
    shape.dims[0] = batch->rows;
    TRY(tensor_allocate(&batch->inputs[place], batch->first->inputs[place].dtype, &shape, err));
    char *end = batch->inputs[place].data;
    for (InferJob *job = batch->first; job; job = next_live(job->next_mate)) {
        end = mempcpy(end, job->inputs[place].data, tensor_bytes(&job->inputs[place]));
    }
    return STATUS_OK;
}

static Status run_joined(Batch *batch, Error *err) {
    const Signature *signature = &batch->first->request->model->signature;
    for (int i = 0; i < signature->inputs.count; i++) {
        TRY(signature->has_default[i] ? STATUS_OK : join_input(batch, i, err));
    }
    batch->run.request.inputs = batch->inputs;
    batch->run.request.outputs = batch->outputs;
    TRY(infer_run_model(batch->first, &batch->run, err));
    for (int i = 0; i < signature->outputs.count; i++) {
        const Shape *shape = &batch->outputs[i].shape;
        if (shape->rank == 0 || shape->dims[0] % batch->rows != 0) {
            return FAIL(err, STATUS_INTERNAL, "an output of the batch does not part into its rows");
        }
    }
    return STATUS_OK;
}

// Each job's outputs are views that share the batch's memory.
static void share_out(Batch *batch) {
    int output_count = batch->first->request->model->signature.outputs.count;
    int64_t rows_before = 0;
    for (InferJob *job = batch->first; job; job = next_live(job->next_mate)) {
        for (int i = 0; i < output_count; i++) {
            const Tensor *whole = &batch->outputs[i];
            size_t offset = tensor_bytes(whole) / (size_t)batch->rows * (size_t)rows_before;
            job->outputs[i] = tensor_retain(whole);
            job->outputs[i].shape.dims[0] = whole->shape.dims[0] / batch->rows * job->rows;
            job->outputs[i].data = offset ? (char *)whole->data + offset : whole->data;
        }
        rows_before += job->rows;
        infer_end(job, &batch->run, STATUS_OK);
    }
}

// Ends every job if the run succeeds, and none if it fails.
static void try_together(Batch *batch) {
    const Signature *signature = &batch->first->request->model->signature;
    int count = signature->inputs.count + signature->outputs.count;
    batch->inputs = calloc((size_t)count, sizeof(Tensor));
    if (!batch->inputs) {
        return;
    }
    batch->outputs = batch->inputs + signature->inputs.count;
    Error ignored;
    if (run_joined(batch, &ignored) == STATUS_OK) {
        share_out(batch);
    }
    for (int i = 0; i < count; i++) {
        tensor_release(&batch->inputs[i]);
    }
    free(batch->inputs);
}

void batch_run(InferJob *first, const Seat *seat) {
    Batch batch = {.run = {.seat = seat, .started_ns = clock_monotonic_ns()}};
    int64_t last_deadline_ns = 0;
    for (InferJob *job = first; job; job = job->next_mate) {
        if (!infer_end_if_unwanted(job, batch.run.started_ns)) {
            int64_t deadline_ns = job->request->deadline_ns;
            last_deadline_ns = max_i64(last_deadline_ns, deadline_ns ? deadline_ns : INT64_MAX);
            batch.rows += job->rows;
            batch.run.batch_size++;
        }
    }
    batch.first = next_live(first);
    batch.run.request.deadline_ns = last_deadline_ns == INT64_MAX ? 0 : last_deadline_ns;
    if (batch.first && batch.run.batch_size > 1) {
        try_together(&batch);
    }
    // After a failure nothing tells whose it was, so each finds out for itself.
    for (InferJob *job = next_live(first); job; job = next_live(job->next_mate)) {
        infer_run_alone(job, seat);
    }
}
