// Reads problem descriptors, as benchdnn spells them.
#ifndef OPGATE_KERNELBENCH_DESCRIPTOR_H
#define OPGATE_KERNELBENCH_DESCRIPTOR_H

#include "diagnose/bench_case.h"

// Fills in the sizes of the case's driver, and its name, which points into `text`. `batch` replaces
// the descriptor's unless it is 0. Every size comes out below 2^31; products are not checked.
MUST_USE Status read_descriptor(const char *text, int batch, BenchCase *bench, Error *err);

#endif
