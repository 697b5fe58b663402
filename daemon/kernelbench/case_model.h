// The model that stands for a case: the nodes that a file would have for it.
#ifndef OPGATE_KERNELBENCH_CASE_MODEL_H
#define OPGATE_KERNELBENCH_CASE_MODEL_H

#include "kernelbench/builder.h"
#include "kernelbench/problem.h"

// The case has passed problem_check. UNIMPLEMENTED if no model can express it.
MUST_USE Status case_model_build(const BenchCase *bench, Builder *builder);

// The parts. Each returns its result's id.

// products.c: a convolution or a product, with its bias and the scales of src and wei.
int add_product(Builder *builder, const BenchCase *bench, const Problem *problem);

// layers.c
int add_layers(Builder *builder, const BenchCase *bench, const Problem *problem);

// layers.c, on the prepared model: tells oneDNN's int8 LSTM the range of the made-up data.
MUST_USE Status fix_int8_ranges(Builder *builder, const BenchCase *bench);

#endif
