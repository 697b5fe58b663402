// What a convolution or a product does to its f32 result before storing it: the nodes fused into
// it. Both back ends read the same description.
#ifndef OPGATE_NATIVE_EPILOGUE_H
#define OPGATE_NATIVE_EPILOGUE_H

#include "native/activation.h"

#include <stdbool.h>

enum { MAX_POST_OPS = 6 };

typedef enum { POST_ACTIVATION, POST_ADD, POST_MUL } PostOpKind;

typedef struct {
    PostOpKind kind;
    Activation activation; // for POST_ACTIVATION
    // For the others: which of the kernel's inputs is the operand. It is f32, broadcasts to the
    // output, and never shares memory with it.
    int input;
} PostOp;

// y = post_ops(result * scale[channel] + shift[channel]), where `result` includes the node's own
// bias. Kernels fold `scale` into their packed weights and `shift` into their bias.
typedef struct {
    const float *scale; // NULL for ones
    const float *shift; // NULL for zeros
    int post_op_count;
    PostOp post_ops[MAX_POST_OPS];
} Epilogue;

bool epilogue_is_empty(const Epilogue *epilogue);

// Puts `op` before the other post-ops. False if there is no room.
bool epilogue_prepend(Epilogue *epilogue, PostOp op);

// Writes the shift that stands for adding factor * bias[channel * stride] before the epilogue.
void epilogue_fold_bias(const Epilogue *epilogue, const float *bias, int64_t stride, float factor,
                        int64_t channels, float *shift);

#endif
