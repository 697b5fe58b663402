// "precision": "int8" for a product of f32 matrices.
#ifndef OPGATE_OPS_QUANTISED_FLOAT_H
#define OPGATE_OPS_QUANTISED_FLOAT_H

#include "native/matmul.h"
#include "ops/op.h"

// For prepare_onednn, with A and B as inputs 0 and 1 and the epilogue's operands plain. If it sets
// the call's kernel.dnn, the kernel is whole and has its own params. Otherwise the node stays in
// f32, and only the kernel's dtype_reason has changed.
MUST_USE Status quantised_float_prepare(OpCall *call, const Product *product,
                                        const Epilogue *epilogue, bool transposes_a);

#endif
