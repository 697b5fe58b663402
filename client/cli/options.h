// The command line.
#ifndef OPGATE_CLI_OPTIONS_H
#define OPGATE_CLI_OPTIONS_H

#include "cli/console.h"

#include <stdint.h>

typedef struct {
    const char *name;
    const char *path;
} InputFile;

// Each option's bit, above the characters that getopt returns.
typedef enum {
    OPTION_SERVER = 1 << 8,
    OPTION_JSON = 1 << 9,
    OPTION_TIMEOUT = 1 << 10,
    OPTION_INPUT = 1 << 11,
    OPTION_OUTPUT = 1 << 12,
    OPTION_OUTPUT_DIR = 1 << 13,
    OPTION_TOP = 1 << 14,
    OPTION_ID = 1 << 15,
    OPTION_MODEL_VERSION = 1 << 16,
    OPTION_OPS_ONLY = 1 << 17,
    OPTION_DRY_RUN = 1 << 18,
    OPTION_HELP = 1 << 19,
} Option;

// Strings are NULL where not given, and point into argv or the arena.
typedef struct {
    Arena *arena; // lives as long as the command runs
    unsigned given;
    const char *command;
    const char *model;
    const char *server;
    uint64_t timeout_ms;
    InputFile *inputs;
    size_t input_count;
    const char **outputs;
    size_t output_count;
    const char *output_dir;
    size_t top;
    const char *id;
    const char *model_version;
} Options;

// `options` starts zeroed but for its arena.
MUST_USE Status options_parse(int argc, char **argv, Options *options, Error *err);

// The name of the first of these options, without its dashes.
const char *option_name(unsigned options);

extern const char options_help[];

#endif
