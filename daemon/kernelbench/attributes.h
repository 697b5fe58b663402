// Post-ops, scales and zero points, in benchdnn's old and new spellings. Each takes `text` apart.
#ifndef OPGATE_KERNELBENCH_ATTRIBUTES_H
#define OPGATE_KERNELBENCH_ATTRIBUTES_H

#include "diagnose/bench_case.h"

// "sum+relu:0.1+add:f32:per_oc"
MUST_USE Status read_post_ops(char *text, BenchCase *bench, Error *err);

// "src:common:0.5+wei:per_oc"
MUST_USE Status read_scales(char *text, BenchCase *bench, Error *err);

// "per_oc:0.5", which stands for the weights' scale.
MUST_USE Status read_output_scale(char *text, BenchCase *bench, Error *err);

// "src:common:3+dst:common:-2"
MUST_USE Status read_zero_points(char *text, BenchCase *bench, Error *err);

// "oscale=common:0.5;post_ops='sum;relu'"
MUST_USE Status read_attributes(char *text, BenchCase *bench, Error *err);

#endif
