// One product gives every step's input term. Each step then adds the state's term to its rows of
// that and finishes the cells. Directions, and parts of a large batch, run on threads of their own.
#include "native/recurrent.h"

#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/activation.h"
#include "native/gemm.h"
#include "native/vectorised.h"

#include <math.h>
#include <string.h>

enum { LEAST_ROWS_A_THREAD = 4, STATE_ARRAYS = 3 };

typedef struct {
    const Recurrent *layer;
    const Tensor *inputs;
    const Tensor *outputs;
    const float *packed_r;
    const float *reset_bias[MAX_DIRECTIONS];
    float *gates;  // [directions, steps, batch, width]
    float *states; // [STATE_ARRAYS, directions, batch, hidden]
    int64_t parts; // of the batch
} Job;

// Some rows of the batch in one direction, at one step. The pointers start at the first of them.
typedef struct {
    const Job *job;
    int direction;
    int64_t step;
    int64_t first_row;
    int64_t rows;
    float *gates;
    float *h;
    float *c;
    float *spare; // GRU: the reset state, or the candidate's recurrent term
} Strand;

// A GRU's candidate gate has a product of its own, after the other two.
static int64_t first_product_width(const Recurrent *layer, int which) {
    bool split = layer->cell == CELL_GRU && which == RECURRENT_R;
    return recurrent_width(layer) - (split ? layer->hidden : 0);
}

static int64_t depth_of(const Recurrent *layer, int which) {
    return which == RECURRENT_R ? layer->hidden : layer->input_size;
}

static size_t packed_floats(int64_t k, int64_t n) {
    return n ? gemm_packed_bytes(k, n) / sizeof(float) : 0;
}

static size_t direction_floats(const Recurrent *layer, int which) {
    int64_t first = first_product_width(layer, which);
    int64_t depth = depth_of(layer, which);
    return packed_floats(depth, first) + packed_floats(depth, recurrent_width(layer) - first);
}

size_t recurrent_packed_bytes(const Recurrent *layer, int which) {
    return (size_t)layer->directions * direction_floats(layer, which) * sizeof(float);
}

void recurrent_pack(const Recurrent *layer, int which, const float *weights, float *packed) {
    int64_t width = recurrent_width(layer);
    int64_t first = first_product_width(layer, which);
    int64_t depth = depth_of(layer, which);
    for (int direction = 0; direction < layer->directions; direction++) {
        Matrix matrix = matrix_strided(weights + direction * width * depth, 1, depth);
        gemm_pack(depth, first, &matrix, NULL, packed);
        if (first < width) {
            matrix.data += first * depth;
            gemm_pack(depth, width - first, &matrix, NULL, packed + packed_floats(depth, first));
        }
        packed += direction_floats(layer, which);
    }
}

const float *recurrent_sum_biases(const Recurrent *layer, const Tensor *biases, int direction,
                                  float *sum) {
    int64_t width = recurrent_width(layer);
    if (!tensor_present(biases)) {
        memset(sum, 0, (size_t)width * sizeof(float));
        return NULL;
    }
    const float *values = (const float *)biases->data + 2 * width * direction;
    int64_t summed = width - (layer->linear_before_reset ? layer->hidden : 0);
    for (int64_t i = 0; i < width; i++) {
        sum[i] = values[i] + (i < summed ? values[width + i] : 0);
    }
    return summed < width ? values + width + summed : NULL;
}

static void apply(const GateFunction *function, const float *source, float *target, int64_t count) {
    static const ActivationKind vectorised[] = {
        [GATE_SIGMOID] = ACTIVATION_SIGMOID,           [GATE_TANH] = ACTIVATION_TANH,
        [GATE_LEAKY_RELU] = ACTIVATION_RELU,           [GATE_AFFINE] = ACTIVATION_LINEAR,
        [GATE_HARD_SIGMOID] = ACTIVATION_HARD_SIGMOID, [GATE_ELU] = ACTIVATION_ELU,
    };
    if (function->kind < COUNT_OF(vectorised)) {
        Activation activation = {vectorised[function->kind], function->alpha, function->beta};
        activation_apply(&activation, source, target, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        target[i] = (float)gate_function(function, source[i]);
    }
}

// Clips `count` adjacent gates and applies the direction's function of that number.
static void open_gates(const Strand *strand, int function, float *gates, int count) {
    const Recurrent *layer = strand->job->layer;
    if (layer->clip < INFINITY) {
        Activation clip = {ACTIVATION_CLIP, -layer->clip, layer->clip};
        activation_apply(&clip, gates, gates, count * layer->hidden);
    }
    apply(&layer->functions[strand->direction][function], gates, gates, count * layer->hidden);
}

INLINED void multiply(float *target, const float *a, const float *b, int64_t count) {
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        target[i] = a[i] * b[i];
    }
}

INLINED void multiply_add(float *restrict target, const float *a, const float *b, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        target[i] += a[i] * b[i];
    }
}

INLINED void finish_lstm(const Strand *strand, float *gates, float *h, float *restrict c) {
    const Recurrent *layer = strand->job->layer;
    const Tensor *peepholes = &strand->job->inputs[RECURRENT_PEEPHOLES];
    int64_t size = layer->hidden;
    float *input = gates;
    float *output = gates + size;
    float *forget = gates + 2 * size;
    float *candidate = gates + 3 * size;
    const float *peek = NULL;
    if (tensor_present(peepholes)) {
        peek = (const float *)peepholes->data + 3 * size * strand->direction;
        multiply_add(input, peek, c, size);
        multiply_add(forget, peek + 2 * size, c, size);
        open_gates(strand, 0, input, 1);
        open_gates(strand, 0, forget, 1);
    } else {
        open_gates(strand, 0, gates, 3);
    }
    open_gates(strand, 1, candidate, 1);
    bool coupled = layer->input_forget;
    for (int64_t i = 0; i < size; i++) {
        c[i] = (coupled ? 1 - input[i] : forget[i]) * c[i] + input[i] * candidate[i];
    }
    if (peek) {
        multiply_add(output, peek + size, c, size);
        open_gates(strand, 0, output, 1);
    }
    apply(&layer->functions[strand->direction][2], c, h, size);
    multiply(h, h, output, size);
}

INLINED void finish_gru(const Strand *strand, float *gates, float *restrict h, const float *spare) {
    int64_t size = strand->job->layer->hidden;
    float *candidate = gates + 2 * size;
    if (strand->job->layer->linear_before_reset) {
        open_gates(strand, 0, gates, 2);
        multiply_add(candidate, gates + size, spare, size);
    }
    open_gates(strand, 1, candidate, 1);
    for (int64_t i = 0; i < size; i++) {
        h[i] = (1 - gates[i]) * candidate[i] + gates[i] * h[i];
    }
}

// Completes every gate's sum, which for a GRU may take its reset gate.
INLINED void add_state_terms(const Strand *strand) {
    const Recurrent *layer = strand->job->layer;
    int64_t size = layer->hidden;
    int64_t width = recurrent_width(layer);
    Gemm product = {
        .m = strand->rows,
        .n = first_product_width(layer, RECURRENT_R),
        .k = size,
        .a = matrix_strided(strand->h, size, 1),
        .packed_b =
            strand->job->packed_r + direction_floats(layer, RECURRENT_R) * strand->direction,
        .c = strand->gates,
        .c_stride = width,
        .accumulate = true,
    };
    gemm_f32(&product);
    if (layer->cell != CELL_GRU) {
        return;
    }
    product.packed_b += packed_floats(size, product.n);
    product.n = size;
    if (layer->linear_before_reset) {
        product.bias = strand->job->reset_bias[strand->direction];
        product.c = strand->spare;
        product.c_stride = size;
        product.accumulate = false;
    } else {
        for (int64_t row = 0; row < strand->rows; row++) {
            float *gates = strand->gates + row * width;
            open_gates(strand, 0, gates, 2);
            multiply(strand->spare + row * size, gates + size, strand->h + row * size, size);
        }
        product.a.data = strand->spare;
        product.c += 2 * size;
    }
    gemm_f32(&product);
}

PER_ISA(run_step, Strand) {
    const Recurrent *layer = job->job->layer;
    const Tensor *y = &job->job->outputs[RECURRENT_Y];
    int64_t size = layer->hidden;
    add_state_terms(job);
    for (int64_t row = 0; row < job->rows; row++) {
        if (job->step >= recurrent_length(layer, job->job->inputs, job->first_row + row)) {
            continue;
        }
        float *gates = job->gates + row * recurrent_width(layer);
        float *h = job->h + row * size;
        if (layer->cell == CELL_LSTM) {
            finish_lstm(job, gates, h, job->c + row * size);
        } else if (layer->cell == CELL_GRU) {
            finish_gru(job, gates, h, job->spare + row * size);
        } else {
            open_gates(job, 0, gates, 1);
            memcpy(h, gates, (size_t)size * sizeof(float));
        }
        if (tensor_present(y)) {
            int64_t place = (job->step * layer->batch + job->first_row + row) * layer->directions;
            memcpy((float *)y->data + (place + job->direction) * size, h,
                   (size_t)size * sizeof(float));
        }
    }
}

static void run_strands(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const Job *job = context;
    const Recurrent *layer = job->layer;
    int64_t state_count = layer->directions * layer->batch * layer->hidden;
    for (int64_t item = begin; item < end; item++) {
        Strand strand = {job, .direction = (int)(item / job->parts)};
        strand.first_row = item % job->parts * layer->batch / job->parts;
        strand.rows = (item % job->parts + 1) * layer->batch / job->parts - strand.first_row;
        strand.h =
            job->states + (strand.direction * layer->batch + strand.first_row) * layer->hidden;
        strand.c = strand.h + state_count;
        strand.spare = strand.c + state_count;
        int64_t longest = 0;
        for (int64_t row = 0; row < strand.rows; row++) {
            longest =
                max_i64(longest, recurrent_length(layer, job->inputs, strand.first_row + row));
        }
        for (int64_t i = 0; i < longest; i++) {
            strand.step = recurrent_runs_backwards(layer, strand.direction) ? longest - 1 - i : i;
            int64_t row = (strand.direction * layer->steps + strand.step) * layer->batch;
            strand.gates = job->gates + (row + strand.first_row) * recurrent_width(layer);
            run_step(&strand);
        }
    }
}

static void project_inputs(Job *job, const float *packed_w, float *bias) {
    const Recurrent *layer = job->layer;
    int64_t width = recurrent_width(layer);
    int64_t depth = layer->input_size;
    int64_t rows = layer->steps * layer->batch;
    const float *w = job->inputs[RECURRENT_W].data;
    for (int direction = 0; direction < layer->directions; direction++) {
        job->reset_bias[direction] =
            recurrent_sum_biases(layer, &job->inputs[RECURRENT_BIAS], direction, bias);
        gemm_f32(&(Gemm){
            .m = rows,
            .n = width,
            .k = depth,
            .a = matrix_strided(job->inputs[RECURRENT_X].data, depth, 1),
            .b = matrix_strided(w + direction * width * depth, 1, depth),
            .packed_b =
                packed_w ? packed_w + direction_floats(layer, RECURRENT_W) * direction : NULL,
            .bias = bias,
            .c = job->gates + direction * rows * width,
            .c_stride = width,
        });
    }
}

// A sequence of no steps starts from zeros, as that is what it must end with.
static void load_state(const Job *job, const Tensor *initial, float *state) {
    const Recurrent *layer = job->layer;
    size_t bytes = (size_t)layer->hidden * sizeof(float);
    for (int64_t row = 0; row < layer->directions * layer->batch; row++) {
        if (tensor_present(initial) && recurrent_length(layer, job->inputs, row % layer->batch)) {
            memcpy(state + row * layer->hidden, (float *)initial->data + row * layer->hidden,
                   bytes);
        } else {
            memset(state + row * layer->hidden, 0, bytes);
        }
    }
}

// Scratch holds R if it is packed for each run, the gates, the states, and one row of biases.
int64_t recurrent_scratch_count(const Recurrent *layer, const RecurrentWeights *packed) {
    double rows = (double)layer->directions * (double)layer->batch;
    double count =
        (rows * (double)layer->steps + 1) * (double)recurrent_width(layer) +
        rows * STATE_ARRAYS * (double)layer->hidden +
        (packed->r ? 0 : (double)recurrent_packed_bytes(layer, RECURRENT_R) / sizeof(float));
    return count < 0x1p52 ? (int64_t)count : INT64_MAX;
}

void recurrent_f32(const Recurrent *layer, const RecurrentWeights *packed, const Tensor *inputs,
                   const Tensor *outputs, float *scratch) {
    Job job = {layer, inputs, outputs, .packed_r = packed->r};
    if (!packed->r) {
        recurrent_pack(layer, RECURRENT_R, inputs[RECURRENT_R].data, scratch);
        job.packed_r = scratch;
        scratch += recurrent_packed_bytes(layer, RECURRENT_R) / sizeof(float);
    }
    int64_t rows = layer->directions * layer->batch;
    int64_t state_count = rows * layer->hidden;
    job.gates = scratch;
    job.states = job.gates + rows * layer->steps * recurrent_width(layer);
    project_inputs(&job, packed->w, job.states + STATE_ARRAYS * state_count);
    load_state(&job, &inputs[RECURRENT_INITIAL_H], job.states);
    load_state(&job, &inputs[RECURRENT_INITIAL_C], job.states + state_count);
    if (tensor_present(&outputs[RECURRENT_Y]) && tensor_present(&inputs[RECURRENT_LENGTHS])) {
        memset(outputs[RECURRENT_Y].data, 0, tensor_bytes(&outputs[RECURRENT_Y]));
    }

    // A lone strand runs outside the team, so that its products can use it.
    job.parts = max_i64(
        1, min_i64(parallel_width() / layer->directions, layer->batch / LEAST_ROWS_A_THREAD));
    int64_t cost = layer->steps * layer->batch * recurrent_width(layer) / job.parts;
    parallel_for(layer->directions * job.parts, parallel_grain(cost * 16), run_strands, &job);

    for (int i = RECURRENT_FINAL_H; i <= RECURRENT_FINAL_C; i++) {
        if (tensor_present(&outputs[i])) {
            memcpy(outputs[i].data, job.states + (i - RECURRENT_FINAL_H) * state_count,
                   tensor_bytes(&outputs[i]));
        }
    }
}
