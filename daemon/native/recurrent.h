// One layer of RNN, GRU or LSTM cells, with ONNX's gate order. The description serves both back
// ends. The kernels use the calling thread's team.
#ifndef OPGATE_NATIVE_RECURRENT_H
#define OPGATE_NATIVE_RECURRENT_H

#include "native/panels.h"
#include "tensor/tensor.h"

// The places of the operands among a node's inputs and outputs. Whatever their logical axes, the
// kernels expect them to lie in memory as stated here. All but the first three may be absent.
enum {
    RECURRENT_X,         // [steps, batch, input_size]
    RECURRENT_W,         // [directions, gates * hidden, input_size]
    RECURRENT_R,         // [directions, gates * hidden, hidden]
    RECURRENT_BIAS,      // [directions, 2, gates * hidden]
    RECURRENT_LENGTHS,   // [batch], s32 from 0 to steps
    RECURRENT_INITIAL_H, // [directions, batch, hidden]
    RECURRENT_INITIAL_C, // the same; LSTM only
    RECURRENT_PEEPHOLES, // [directions, 3, hidden]; LSTM only
    RECURRENT_INPUTS,
};
enum {
    RECURRENT_Y,       // [steps, batch, directions, hidden]; zeros past a sequence's length
    RECURRENT_FINAL_H, // as the initial states; zeros for a sequence of length 0
    RECURRENT_FINAL_C,
    RECURRENT_OUTPUTS,
};

// Each value is the cell's number of gates.
typedef enum { CELL_RNN = 1, CELL_GRU = 3, CELL_LSTM = 4 } CellKind;

typedef enum {
    GATE_SIGMOID,
    GATE_TANH,
    GATE_LEAKY_RELU, // with an alpha of 0, Relu
    GATE_AFFINE,
    GATE_HARD_SIGMOID,
    GATE_ELU,
    GATE_THRESHOLDED_RELU,
    GATE_SCALED_TANH,
    GATE_SOFTSIGN,
    GATE_SOFTPLUS,
} GateFunctionKind;

typedef struct {
    GateFunctionKind kind;
    float alpha;
    float beta;
} GateFunction;

enum { MAX_DIRECTIONS = 2, MAX_GATE_FUNCTIONS = 3 };

typedef struct {
    CellKind cell;
    int64_t steps, batch, input_size, hidden;
    int directions;
    bool reverse; // of a single direction
    bool input_forget;
    bool linear_before_reset;
    float clip; // bounds what enters the gates' functions; INFINITY for none
    GateFunction functions[MAX_DIRECTIONS][MAX_GATE_FUNCTIONS];
} Recurrent;

static inline int64_t recurrent_width(const Recurrent *layer) {
    return (int64_t)layer->cell * layer->hidden;
}

static inline bool recurrent_runs_backwards(const Recurrent *layer, int direction) {
    return layer->reverse || direction == 1;
}

static inline int64_t recurrent_length(const Recurrent *layer, const Tensor *inputs, int64_t row) {
    const int32_t *lengths = inputs[RECURRENT_LENGTHS].data;
    return tensor_present(&inputs[RECURRENT_LENGTHS]) ? lengths[row] : layer->steps;
}

double gate_function(const GateFunction *function, double x);

// Writes [hidden] floats: the sum of a gate's two biases. linear_before_reset keeps the candidate's
// recurrent bias apart, as if of one more gate. `biases` may be absent.
void recurrent_gate_bias(const Recurrent *layer, const Tensor *biases, int direction, int gate,
                         float *bias);

typedef struct {
    PanelFormat format; // of R
    const void *w;      // packed while planning, or NULL
    const void *r;
} RecurrentWeights;

// From here on, `which` is RECURRENT_W or RECURRENT_R.
static inline int64_t recurrent_depth(const Recurrent *layer, int which) {
    return which == RECURRENT_R ? layer->hidden : layer->input_size;
}

// W meets many rows at once, so widening it from bf16 would cost more than the reads that it saves.
static inline PanelFormat recurrent_format(const RecurrentWeights *weights, int which) {
    bool stays_wide = which == RECURRENT_W && weights->format.dtype == DTYPE_BF16;
    return stays_wide ? (PanelFormat){.dtype = DTYPE_F32} : weights->format;
}

// The packed form is 64-byte aligned.
size_t recurrent_packed_bytes(const Recurrent *layer, const RecurrentWeights *weights, int which);
void recurrent_pack(const Recurrent *layer, const RecurrentWeights *weights, int which,
                    const float *values, void *packed);

// For the calling thread's team; INT64_MAX if that overflows.
int64_t recurrent_scratch_bytes(const Recurrent *layer, const RecurrentWeights *weights);

// `inputs` and `outputs` have all RECURRENT_INPUTS and RECURRENT_OUTPUTS places, and are f32
// whatever the weights' format. The results do not depend on the number of threads.
__attribute__((nonnull)) void recurrent_f32(const Recurrent *layer, const RecurrentWeights *weights,
                                            const Tensor *inputs, const Tensor *outputs,
                                            void *scratch);

// The plain definition, on one thread. `scratch` holds RECURRENT_F64_ROWS * hidden values.
enum { RECURRENT_F64_ROWS = 7 };
void recurrent_f64(const Recurrent *layer, const Tensor *inputs, const Tensor *outputs,
                   double *scratch);

#endif
