// One problem of opgate-bench with its options, and the words that spell it. `verify` and the
// program itself print the same lines through this. Pure functions.
#ifndef OPGATE_DIAGNOSE_BENCH_CASE_H
#define OPGATE_DIAGNOSE_BENCH_CASE_H

#include "base/text.h"
#include "native/activation.h"
#include "native/window.h"
#include "tensor/precision.h"
#include "tensor/tensor.h"

typedef enum { DRIVER_CONV, DRIVER_MATMUL, DRIVER_RNN } BenchDriver;
typedef enum { ALG_RNN, ALG_LSTM, ALG_GRU, ALG_LBR_GRU } BenchAlg;
typedef enum { LEFT_TO_RIGHT, RIGHT_TO_LEFT, BOTH_CONCAT, BOTH_SUM } BenchDirection;
typedef enum { CELL_RELU, CELL_TANH, CELL_LOGISTIC } BenchCellFunction;
typedef enum { ARG_SRC, ARG_WEI, ARG_DST, ARG_COUNT } BenchArg;

// By the enums above, Scaling8 and ActivationKind. Each ends in NULL.
extern const char *const BENCH_DRIVERS[], *const BENCH_ALGS[], *const BENCH_DIRECTIONS[];
extern const char *const BENCH_CELL_FUNCTIONS[], *const BENCH_ARGS[], *const BENCH_SCALINGS[];
extern const char *const BENCH_ACTIVATIONS[];

// A mask has bit i set if an operand varies along the result's axis i.
enum { MASK_CHANNELS = -1, MASK_ALL = -2 };
enum { MAX_BENCH_POST_OPS = 12 };

typedef enum { BENCH_ACTIVATION, BENCH_SUM, BENCH_ADD, BENCH_MUL } BenchPostKind;

typedef struct {
    BenchPostKind kind;
    Activation activation; // a sum keeps its scale in `alpha`
    DType dtype;           // of an add's or a mul's operand
    int mask;
} BenchPostOp;

typedef struct {
    int64_t groups, batch, inputs, outputs; // channels of all groups together
    Window window;
    bool has_bias;
} BenchConv;

typedef struct {
    Shape shapes[2];     // of src and wei, at one rank
    const char *tags[2]; // their axes from the outermost in memory, as "acb"; NULL for plain
    bool has_bias;
    int bias_mask;
} BenchMatmul;

typedef struct {
    int64_t layers, steps, batch, state, input;
    BenchAlg alg;
    BenchDirection direction;
    BenchCellFunction function;
    bool has_peepholes;
} BenchRnn;

// It borrows its strings.
typedef struct {
    BenchDriver driver;
    const char *name; // "" for none
    int threads;
    // A recurrent layer's int8 forms have u8 and s8, and then the type of its states.
    DType types[ARG_COUNT];
    bool weights_vary; // they come with each request, and are not packed beforehand
    Scaling8 scaling;  // of the weights
    float scales[ARG_COUNT];
    int zero_points[ARG_COUNT];
    int post_op_count;
    BenchPostOp post_ops[MAX_BENCH_POST_OPS];
    BenchConv conv;
    BenchMatmul matmul;
    BenchRnn rnn;
} BenchCase;

// What holds where no option is given.
BenchCase bench_case_defaults(void);

// The activation with the parameters that it has unless others are given.
Activation bench_activation_defaults(ActivationKind kind);

void bench_case_write_cfg(const BenchCase *bench, Text *text);
void bench_case_write_descriptor(const BenchCase *bench, Text *text);

// The driver, the options that differ from the defaults and the descriptor, quoted for a shell.
void bench_case_write(const BenchCase *bench, Text *text);

// Appends one word, quoted if a shell needs that.
void write_shell_word(const char *word, Text *text);

#endif
