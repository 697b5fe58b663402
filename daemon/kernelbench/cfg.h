// The names of --cfg. Pure functions.
#ifndef OPGATE_KERNELBENCH_CFG_H
#define OPGATE_KERNELBENCH_CFG_H

#include "diagnose/bench_case.h"

// Fails unless some driver has it.
MUST_USE Status cfg_check_name(const char *name, Error *err);

// Sets the case's types. Fails unless the cfg suits its driver, cell and scaling.
MUST_USE Status cfg_apply(const char *name, BenchCase *bench, Error *err);

#endif
