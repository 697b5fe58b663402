// Reads the numbers and names in options. Each failure is INVALID_ARGUMENT, and quotes the text.
#ifndef OPGATE_KERNELBENCH_VALUES_H
#define OPGATE_KERNELBENCH_VALUES_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

#define FAIL_USAGE(err, ...) FAIL((err), STATUS_INVALID_ARGUMENT, __VA_ARGS__)

MUST_USE Status read_integer(const char *text, int lowest, int highest, int *value, Error *err);

// Any but NaN.
MUST_USE Status read_real(const char *text, float *value, Error *err);

MUST_USE Status read_truth(const char *text, bool *value, Error *err);

// `names` ends in NULL. Case does not count. find_name gives -1 for any other text.
int find_name(const char *text, const char *const *names);
MUST_USE Status read_name(const char *text, const char *const *names, int *index, Error *err);

#endif
