// The options that take a value. Private to options.c.
#ifndef OPGATE_KERNELBENCH_OPTION_TABLE_H
#define OPGATE_KERNELBENCH_OPTION_TABLE_H

#include "kernelbench/options.h"

enum {
    OPTION_LIST = 1 << 0,     // commas separate values, each of which makes a case
    OPTION_KEPT = 1 << 1,     // by --reset
    OPTION_VERBATIM = 1 << 2, // quotes in its value are not dropped
};

// `value` is a copy that the job may keep, and the function may take apart. An option has one of
// the two functions.
struct Option {
    const char *name;
    const char *alias;
    unsigned flags;
    Status (*set)(char *value, Job *job, Error *err);
    Status (*set_attribute)(char *value, BenchCase *bench, Error *err);
};

extern const Option OPTIONS[];
extern const size_t OPTION_COUNT;

#endif
