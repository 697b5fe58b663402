// The daemon's command line.
#ifndef OPGATE_CONFIG_FLAGS_H
#define OPGATE_CONFIG_FLAGS_H

#include "config/config.h"

typedef enum { ACTION_SERVE, ACTION_CHECK, ACTION_HELP, ACTION_VERSION } Action;

typedef struct {
    Action action;
    ConfigSource source;
} Flags;

extern const char flags_usage[];

// `flags` points into `argv`, whose entries this reorders. Fails with INVALID_ARGUMENT.
MUST_USE Status flags_parse(int argc, char **argv, Flags *flags, Error *err);

#endif
