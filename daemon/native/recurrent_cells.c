#include "native/recurrent_cells.h"

#include "native/activation.h"
#include "native/fast_math.h"

static void apply(const Cells *cells, int which, const float *source, float *target) {
    static const ActivationKind vectorised[] = {
        [GATE_SIGMOID] = ACTIVATION_SIGMOID,           [GATE_TANH] = ACTIVATION_TANH,
        [GATE_LEAKY_RELU] = ACTIVATION_RELU,           [GATE_AFFINE] = ACTIVATION_LINEAR,
        [GATE_HARD_SIGMOID] = ACTIVATION_HARD_SIGMOID, [GATE_ELU] = ACTIVATION_ELU,
    };
    const GateFunction *function = &cells->layer->functions[cells->direction][which];
    if (function->kind < COUNT_OF(vectorised)) {
        Activation activation = {vectorised[function->kind], function->alpha, function->beta};
        activation_apply(&activation, source, target, cells->padded_count);
        return;
    }
    for (int64_t i = 0; i < cells->padded_count; i++) {
        target[i] = (float)gate_function(function, source[i]);
    }
}

// Clips a gate and applies the direction's function of that number.
static void open_gate(const Cells *cells, int which, float *gate) {
    float clip = cells->layer->clip;
    if (clip < INFINITY) {
        activation_apply(&(Activation){ACTIVATION_CLIP, -clip, clip}, gate, gate,
                         cells->padded_count);
    }
    apply(cells, which, gate, gate);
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

INLINED void peep(const Cells *cells, int gate) {
    if (cells->peepholes) {
        multiply_add(cells->gates + gate * cells->gate_stride,
                     cells->peepholes + gate * cells->layer->hidden, cells->c, cells->count);
    }
}

enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };

PER_ISA(finish_lstm, Cells) {
    const int64_t count = job->padded_count;
    float *input = job->gates;
    float *output = job->gates + LSTM_OUTPUT * job->gate_stride;
    float *forget = job->gates + LSTM_FORGET * job->gate_stride;
    float *candidate = job->gates + LSTM_CANDIDATE * job->gate_stride;
    float *restrict c = job->c;
    peep(job, LSTM_INPUT);
    peep(job, LSTM_FORGET);
    open_gate(job, 0, input);
    open_gate(job, 0, forget);
    open_gate(job, 1, candidate);
    const bool coupled = job->layer->input_forget;
    for (int64_t i = 0; i < count; i++) {
        c[i] = (coupled ? 1 - input[i] : forget[i]) * c[i] + input[i] * candidate[i];
    }
    peep(job, LSTM_OUTPUT);
    open_gate(job, 0, output);
    apply(job, 2, job->c, job->h);
    multiply(job->h, job->h, output, count);
}

PER_ISA(reset_gru, Cells) {
    float *reset = job->gates + job->gate_stride;
    open_gate(job, 0, job->gates);
    open_gate(job, 0, reset);
    if (job->layer->linear_before_reset) {
        multiply_add(reset + job->gate_stride, reset, job->spare, job->padded_count);
    } else {
        multiply(job->spare, reset, job->old_h, job->padded_count);
    }
}

PER_ISA(finish_gru, Cells) {
    const int64_t count = job->padded_count;
    const float *update = job->gates;
    const float *old_h = job->old_h;
    float *candidate = job->gates + 2 * job->gate_stride;
    float *restrict h = job->h;
    if (job->layer->linear_before_reset) {
        reset_gru(job);
    }
    open_gate(job, 1, candidate);
    for (int64_t i = 0; i < count; i++) {
        h[i] = (1 - update[i]) * candidate[i] + update[i] * old_h[i];
    }
}

void cells_reset(const Cells *cells) {
    reset_gru(cells);
}

void cells_finish(const Cells *cells) {
    if (cells->layer->cell == CELL_LSTM) {
        finish_lstm(cells);
    } else if (cells->layer->cell == CELL_GRU) {
        finish_gru(cells);
    } else {
        open_gate(cells, 0, cells->gates);
        memcpy(cells->h, cells->gates, (size_t)cells->padded_count * sizeof(float));
    }
}
