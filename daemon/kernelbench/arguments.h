// Reads the command line and its batch files, left to right.
#ifndef OPGATE_KERNELBENCH_ARGUMENTS_H
#define OPGATE_KERNELBENCH_ARGUMENTS_H

#include "kernelbench/options.h"

// Leaves every case in `options`, so that wrong usage anywhere is found before anything runs.
MUST_USE Status arguments_read(int count, char **words, Options *options, Error *err);

#endif
