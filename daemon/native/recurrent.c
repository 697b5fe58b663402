// Packs a layer's weights, shares its work out among the team, and lays out its scratch.
#include "native/recurrent.h"

#include "cpu/lockstep.h"
#include "cpu/parallel.h"
#include "native/recurrent_job.h"

#include <math.h>
#include <string.h>

enum {
    // Enough rows to repay a pass over W, and few enough that their gates stay in cache.
    CHUNK_ROWS = 144,
    LEAST_ROWS_A_PART = 4,
    // Up to here, every thread can keep all of R in its own cache.
    SMALL_R_BYTES = 256 * 1024,
    // Multiply-adds in a round that outweigh its meeting, and the state's trip between caches.
    WORK_WORTH_A_MEETING = 24 * 1024,
};

static int64_t padded_hidden(const Recurrent *layer) {
    return ceil_div(layer->hidden, PANEL_WIDTH) * PANEL_WIDTH;
}

size_t recurrent_packed_bytes(const Recurrent *layer, const RecurrentWeights *weights, int which) {
    int64_t panels = layer->directions * layer->cell * padded_hidden(layer) / PANEL_WIDTH;
    DType dtype = recurrent_format(weights, which).dtype;
    return (size_t)(panels * panel_bytes(dtype, recurrent_depth(layer, which)));
}

void recurrent_pack(const Recurrent *layer, const RecurrentWeights *weights, int which,
                    const float *values, void *packed) {
    panels_pack(recurrent_format(weights, which), layer->directions * layer->cell, layer->hidden,
                recurrent_depth(layer, which), values, packed);
}

void recurrent_gate_bias(const Recurrent *layer, const Tensor *biases, int direction, int gate,
                         float *bias) {
    int64_t width = recurrent_width(layer);
    bool is_apart = gate == (int)layer->cell;
    if (!tensor_present(biases) || (is_apart && !layer->linear_before_reset)) {
        memset(bias, 0, (size_t)layer->hidden * sizeof(float));
        return;
    }
    const float *of_x =
        (const float *)biases->data + 2 * width * direction + (gate - is_apart) * layer->hidden;
    bool takes_h = is_apart || !layer->linear_before_reset || gate < 2;
    for (int64_t i = 0; i < layer->hidden; i++) {
        bias[i] = (is_apart ? 0 : of_x[i]) + (takes_h ? of_x[width + i] : 0);
    }
}

// Directions and rows need no meetings. Units do, but each thread then reads only its share of R.
static void share_out(RecurrentJob *job) {
    const Recurrent *layer = job->layer;
    int64_t threads = max_i64(parallel_width() / layer->directions, 1);
    int64_t most_row_parts = max_i64(layer->batch / LEAST_ROWS_A_PART, 1);
    size_t r_bytes = recurrent_packed_bytes(layer, &job->weights, RECURRENT_R) / layer->directions;
    job->row_parts = r_bytes <= SMALL_R_BYTES ? min_i64(threads, most_row_parts) : 1;
    double work = (double)layer->batch * (double)(recurrent_width(layer) * layer->hidden) /
                  (double)(job->row_parts * recurrent_rounds_a_step(layer));
    int64_t most_unit_parts = min_i64(threads / job->row_parts, job->padded / PANEL_WIDTH);
    job->unit_parts = (int64_t)fmax(fmin((double)most_unit_parts, work / WORK_WORTH_A_MEETING), 1);
    job->row_parts = min_i64(threads / job->unit_parts, most_row_parts);
}

static int64_t part_count(const RecurrentJob *job) {
    return job->layer->directions * job->row_parts * job->unit_parts;
}

// Hands out scratch or, with no base, only counts it. Doubles cannot overflow.
typedef struct {
    char *base;
    double bytes;
} Carver;

static void *carve(Carver *carver, double bytes) {
    void *piece = carver->base ? carver->base + (int64_t)carver->bytes : NULL;
    carver->bytes += ceil(bytes / BUFFER_ALIGNMENT) * BUFFER_ALIGNMENT;
    return piece;
}

static void carve_codes(RecurrentJob *job, Carver *carver) {
    const Recurrent *layer = job->layer;
    double rows = (double)job->chunk * (double)layer->batch;
    double bytes = fmax(rows * (double)coded_row_bytes(layer->input_size),
                        (double)layer->batch * (double)coded_row_bytes(layer->hidden));
    double start = carver->bytes;
    job->codes = carve(carver, job->weights.format.dtype == DTYPE_S8 ? bytes : 0);
    double each = carver->bytes - start;
    carve(carver, each * (double)(part_count(job) - 1));
    job->code_bytes = carver->base ? (int64_t)each : 0;
}

static RecurrentJob lay_out(const Recurrent *layer, const RecurrentWeights *weights,
                            Carver *carver) {
    RecurrentJob job = {layer, .weights = *weights, .padded = padded_hidden(layer)};
    job.chunk = max_i64(min_i64(layer->steps, CHUNK_ROWS / max_i64(layer->batch, 1)), 1);
    share_out(&job);
    double row_bytes = (double)layer->directions * (double)job.padded * sizeof(float);
    double state_bytes = row_bytes * (double)layer->batch;
    job.biases = carve(carver, row_bytes * (layer->cell + 1));
    job.gates = carve(carver, state_bytes * (double)job.chunk * layer->cell);
    job.h[0] = carve(carver, state_bytes);
    job.h[1] = carve(carver, state_bytes);
    job.c = carve(carver, state_bytes);
    job.spare = carve(carver, state_bytes);
    carve_codes(&job, carver);
    return job;
}

static void pack_if_needed(RecurrentJob *job, int which, Carver *carver) {
    const void **place = which == RECURRENT_W ? &job->weights.w : &job->weights.r;
    if (*place) {
        return;
    }
    void *packed = carve(carver, (double)recurrent_packed_bytes(job->layer, &job->weights, which));
    if (packed) {
        recurrent_pack(job->layer, &job->weights, which, job->inputs[which].data, packed);
        *place = packed;
    }
}

int64_t recurrent_scratch_bytes(const Recurrent *layer, const RecurrentWeights *weights) {
    Carver carver = {0};
    RecurrentJob job = lay_out(layer, weights, &carver);
    pack_if_needed(&job, RECURRENT_W, &carver);
    pack_if_needed(&job, RECURRENT_R, &carver);
    return carver.bytes < 0x1p52 ? (int64_t)carver.bytes : INT64_MAX;
}

static void load_biases(const RecurrentJob *job) {
    const Recurrent *layer = job->layer;
    float *bias = job->biases;
    for (int direction = 0; direction < layer->directions; direction++) {
        for (int gate = 0; gate <= (int)layer->cell; gate++, bias += job->padded) {
            memset(bias, 0, (size_t)job->padded * sizeof(float));
            recurrent_gate_bias(layer, &job->inputs[RECURRENT_BIAS], direction, gate, bias);
        }
    }
}

// A sequence of no steps starts from zeros, as that is what it must end with.
static void load_state(const RecurrentJob *job, const Tensor *initial, float *state) {
    const Recurrent *layer = job->layer;
    int64_t rows = layer->directions * layer->batch;
    memset(state, 0, (size_t)(rows * job->padded) * sizeof(float));
    for (int64_t row = 0; tensor_present(initial) && row < rows; row++) {
        if (recurrent_length(layer, job->inputs, row % layer->batch)) {
            memcpy(state + row * job->padded, (const float *)initial->data + row * layer->hidden,
                   (size_t)layer->hidden * sizeof(float));
        }
    }
}

static void store_state(const RecurrentJob *job, const float *state, const Tensor *final) {
    const Recurrent *layer = job->layer;
    for (int64_t row = 0; tensor_present(final) && row < layer->directions * layer->batch; row++) {
        memcpy((float *) final->data + row * layer->hidden, state + row * job->padded,
               (size_t)layer->hidden * sizeof(float));
    }
}

static void run_apart(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const RecurrentJob *job = context;
    int64_t rounds = job->longest * recurrent_rounds_a_step(job->layer);
    for (int64_t part = begin; part < end; part++) {
        for (int64_t round = 0; round < rounds; round++) {
            recurrent_round(job, round, part);
        }
    }
}

static void run_steps(RecurrentJob *job) {
    const Recurrent *layer = job->layer;
    if (job->unit_parts > 1) {
        lockstep_run(job->longest * recurrent_rounds_a_step(layer), part_count(job),
                     recurrent_round, job);
        return;
    }
    int64_t cost = job->longest * layer->batch * recurrent_width(layer) / job->row_parts;
    parallel_for(part_count(job), parallel_grain(cost * 16), run_apart, job);
}

void recurrent_f32(const Recurrent *layer, const RecurrentWeights *weights, const Tensor *inputs,
                   const Tensor *outputs, void *scratch) {
    Carver carver = {scratch, 0};
    RecurrentJob job = lay_out(layer, weights, &carver);
    job.inputs = inputs;
    job.outputs = outputs;
    pack_if_needed(&job, RECURRENT_W, &carver);
    pack_if_needed(&job, RECURRENT_R, &carver);
    for (int64_t row = 0; row < layer->batch; row++) {
        job.longest = max_i64(job.longest, recurrent_length(layer, inputs, row));
    }
    load_biases(&job);
    load_state(&job, &inputs[RECURRENT_INITIAL_H], job.h[0]);
    load_state(&job, &inputs[RECURRENT_INITIAL_C], job.c);
    if (tensor_present(&outputs[RECURRENT_Y]) && tensor_present(&inputs[RECURRENT_LENGTHS])) {
        memset(outputs[RECURRENT_Y].data, 0, tensor_bytes(&outputs[RECURRENT_Y]));
    }
    run_steps(&job);
    store_state(&job, job.h[job.longest % 2], &outputs[RECURRENT_FINAL_H]);
    store_state(&job, job.c, &outputs[RECURRENT_FINAL_C]);
}
