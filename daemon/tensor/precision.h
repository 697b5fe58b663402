// The precision that an operator asks for, and why a node stays in f32 all the same.
#ifndef OPGATE_TENSOR_PRECISION_H
#define OPGATE_TENSOR_PRECISION_H

typedef enum { PRECISION_F32, PRECISION_BF16, PRECISION_INT8 } Precision;

// How many scales quantised weights get: one for the tensor, or one for each output channel.
typedef enum { SCALING_NONE, SCALING_COMMON, SCALING_PER_OC } Scaling8;

// The trace's `dtype_reason`, beside the names of the bf16 lists. docs/precision.md explains each.
#define DTYPE_REASON_CPU "cpu_lacks_bf16"
#define DTYPE_REASON_NATIVE "native"
#define DTYPE_REASON_NO_KERNEL "no_kernel"
#define DTYPE_REASON_UNSUPPORTED "unsupported"
#define DTYPE_REASON_UNKNOWN_SHAPE "unknown_shape"
#define DTYPE_REASON_NO_GAIN "no_gain"

#endif
