// The recurrent cells in f64, one sequence and one unit at a time.
#include "native/recurrent.h"

#include <math.h>
#include <string.h>

typedef struct {
    const Recurrent *layer;
    const Tensor *inputs;
    int direction;
    const double *x;
    double *h;
    double *c;
    double *reset_h;
    double *gates;
} Sequence;

// NaN fails both comparisons, and so passes through.
static double clamp(double x, double low, double high) {
    if (x < low) {
        return low;
    }
    return x > high ? high : x;
}

double gate_function(const GateFunction *function, double x) {
    double alpha = function->alpha;
    switch (function->kind) {
    case GATE_SIGMOID:
        return 1 / (1 + exp(-x));
    case GATE_TANH:
        return tanh(x);
    case GATE_LEAKY_RELU:
        return x < 0 ? alpha * x : x;
    case GATE_AFFINE:
        return alpha * x + function->beta;
    case GATE_HARD_SIGMOID:
        return clamp(alpha * x + function->beta, 0, 1);
    case GATE_ELU:
        return x < 0 ? alpha * expm1(x) : x;
    case GATE_THRESHOLDED_RELU:
        return x < alpha ? 0 : x;
    case GATE_SCALED_TANH:
        return alpha * tanh(function->beta * x);
    case GATE_SOFTSIGN:
        return x / (1 + fabs(x));
    default:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    }
}

static double element_or_zero(const Tensor *tensor, int64_t index) {
    return tensor_present(tensor) ? ((const double *)tensor->data)[index] : 0;
}

// One unit's row of W or R times `values`, plus the bias that goes with it.
static double term(const Sequence *sequence, int which, int64_t unit, const double *values) {
    const Recurrent *layer = sequence->layer;
    int64_t width = recurrent_width(layer);
    int64_t depth = which == RECURRENT_W ? layer->input_size : layer->hidden;
    const double *weights = sequence->inputs[which].data;
    double sum = element_or_zero(&sequence->inputs[RECURRENT_BIAS],
                                 (2 * sequence->direction + (which == RECURRENT_R)) * width + unit);
    for (int64_t i = 0; i < depth; i++) {
        sum += weights[(sequence->direction * width + unit) * depth + i] * values[i];
    }
    return sum;
}

static double gate(const Sequence *sequence, int function, double sum) {
    const Recurrent *layer = sequence->layer;
    return gate_function(&layer->functions[sequence->direction][function],
                         clamp(sum, -layer->clip, layer->clip));
}

static double peeking_gate(const Sequence *sequence, int number, int64_t i) {
    int64_t size = sequence->layer->hidden;
    double peephole = element_or_zero(&sequence->inputs[RECURRENT_PEEPHOLES],
                                      (3 * sequence->direction + number) * size + i);
    return gate(sequence, 0, sequence->gates[number * size + i] + peephole * sequence->c[i]);
}

static void finish_lstm(const Sequence *sequence) {
    const Recurrent *layer = sequence->layer;
    for (int64_t i = 0; i < layer->hidden; i++) {
        double input = peeking_gate(sequence, 0, i);
        double forget = layer->input_forget ? 1 - input : peeking_gate(sequence, 2, i);
        double candidate = gate(sequence, 1, sequence->gates[3 * layer->hidden + i]);
        sequence->c[i] = forget * sequence->c[i] + input * candidate;
        sequence->h[i] = peeking_gate(sequence, 1, i) *
                         gate_function(&layer->functions[sequence->direction][2], sequence->c[i]);
    }
}

static void finish_gru(const Sequence *sequence) {
    int64_t size = sequence->layer->hidden;
    bool late = sequence->layer->linear_before_reset;
    double *reset = sequence->gates + size;
    for (int64_t i = 0; i < size; i++) {
        reset[i] = gate(sequence, 0, reset[i]);
        sequence->reset_h[i] = (late ? 1 : reset[i]) * sequence->h[i];
    }
    for (int64_t i = 0; i < size; i++) {
        double state = term(sequence, RECURRENT_R, 2 * size + i, sequence->reset_h);
        double sum = term(sequence, RECURRENT_W, 2 * size + i, sequence->x);
        double candidate = gate(sequence, 1, sum + (late ? reset[i] : 1) * state);
        double update = gate(sequence, 0, sequence->gates[i]);
        sequence->h[i] = (1 - update) * candidate + update * sequence->h[i];
    }
}

static void run_step(const Sequence *sequence) {
    const Recurrent *layer = sequence->layer;
    int64_t units = layer->cell == CELL_GRU ? 2 * layer->hidden : recurrent_width(layer);
    for (int64_t unit = 0; unit < units; unit++) {
        sequence->gates[unit] = term(sequence, RECURRENT_W, unit, sequence->x) +
                                term(sequence, RECURRENT_R, unit, sequence->h);
    }
    if (layer->cell == CELL_LSTM) {
        finish_lstm(sequence);
    } else if (layer->cell == CELL_GRU) {
        finish_gru(sequence);
    } else {
        for (int64_t i = 0; i < layer->hidden; i++) {
            sequence->h[i] = gate(sequence, 0, sequence->gates[i]);
        }
    }
}

static void store_row(const Tensor *output, int64_t row, const double *values, int64_t size) {
    if (tensor_present(output)) {
        memcpy((double *)output->data + row * size, values, (size_t)size * sizeof(double));
    }
}

void recurrent_f64(const Recurrent *layer, const Tensor *inputs, const Tensor *outputs,
                   double *scratch) {
    int64_t size = layer->hidden;
    Sequence sequence = {layer, inputs, .c = scratch + size, .reset_h = scratch + 2 * size,
                         .gates = scratch + 3 * size};
    sequence.h = scratch;
    if (tensor_present(&outputs[RECURRENT_Y])) {
        memset(outputs[RECURRENT_Y].data, 0, tensor_bytes(&outputs[RECURRENT_Y]));
    }
    for (int64_t state = 0; state < layer->directions * layer->batch; state++) {
        int64_t length = recurrent_length(layer, inputs, state % layer->batch);
        sequence.direction = (int)(state / layer->batch);
        for (int64_t i = 0, at = state * size; i < size; i++, at++) {
            sequence.h[i] = length ? element_or_zero(&inputs[RECURRENT_INITIAL_H], at) : 0;
            sequence.c[i] = length ? element_or_zero(&inputs[RECURRENT_INITIAL_C], at) : 0;
        }
        for (int64_t i = 0; i < length; i++) {
            int64_t step = recurrent_runs_backwards(layer, sequence.direction) ? length - 1 - i : i;
            int64_t row = step * layer->batch + state % layer->batch;
            sequence.x = (const double *)inputs[RECURRENT_X].data + row * layer->input_size;
            run_step(&sequence);
            store_row(&outputs[RECURRENT_Y], row * layer->directions + sequence.direction,
                      sequence.h, size);
        }
        store_row(&outputs[RECURRENT_FINAL_H], state, sequence.h, size);
        store_row(&outputs[RECURRENT_FINAL_C], state, sequence.c, size);
    }
}
