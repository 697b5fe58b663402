// opgate: the command-line client.
#include "cli/commands.h"
#include "cli/help.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { COMMON_OPTIONS = OPTION_SERVER | OPTION_JSON | OPTION_TIMEOUT };

typedef struct {
    const char *name;
    ExitCode (*run)(const Options *options);
    int least_arguments; // a model, then a node
    int most_arguments;
    unsigned options;
} Command;

static const Command commands[] = {
    {"status", run_status, 0, 0, 0},
    {"models", run_models, 0, 0, 0},
    {"infer", run_infer, 1, 1,
     OPTION_INPUT | OPTION_OUTPUT | OPTION_OUTPUT_DIR | OPTION_TOP | OPTION_ID |
         OPTION_MODEL_VERSION | OPTION_TRACE},
    {"reload", run_reload, 0, 0, OPTION_OPS_ONLY | OPTION_DRY_RUN},
    {"explain", run_explain, 1, 1, OPTION_INPUT | OPTION_MODEL_VERSION},
    {"release", run_release, 1, 2, 0},
    {"verify", run_verify, 1, 1, OPTION_INPUT | OPTION_MODEL_VERSION | OPTION_THREADS},
    {"tune", run_tune, 1, 1, OPTION_INPUT | OPTION_MODEL_VERSION | OPTION_THREADS},
    {"profile", run_profile, 1, 1, OPTION_COMPARE | OPTION_TOP | OPTION_MODEL_VERSION},
    {"trace", run_trace, 0, 1,
     OPTION_MODEL | OPTION_OP | OPTION_BACKEND | OPTION_ID | OPTION_RECENT | OPTION_FOLLOW |
         OPTION_COUNT | OPTION_DURATION | OPTION_NODES | OPTION_PERFETTO},
};

static const Command *check_usage(const Command *command, const Options *options, Error *err) {
    unsigned foreign = options->given & ~(command->options | COMMON_OPTIONS);
    if (foreign) {
        return FAIL(err, NULL, "%s does not take --%s", command->name, option_name(foreign));
    }
    if (command->least_arguments && !options->model) {
        return FAIL(err, NULL, "%s needs a model's name", command->name);
    }
    if (!command->most_arguments && options->model) {
        return FAIL(err, NULL, "%s takes no argument, but got '%s'", command->name, options->model);
    }
    if (command->most_arguments < 2 && options->node) {
        return FAIL(err, NULL, "'%s' is one argument too many", options->node);
    }
    return command;
}

static const Command *find_command(const Options *options, Error *err) {
    if (!options->command) {
        return FAIL(err, NULL, "give a command, such as status, models or infer");
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i].name, options->command) == 0) {
            return check_usage(&commands[i], options, err);
        }
    }
    return FAIL(err, NULL, "'%s' is not a command", options->command);
}

static ExitCode run(int argc, char **argv, Arena *arena) {
    Options options = {.arena = arena};
    Error err;
    if (options_parse(argc, argv, &options, &err) == STATUS_OK) {
        if (options.given & OPTION_HELP || (options.command && !strcmp(options.command, "help"))) {
            fputs(HELP, stdout);
            return EXIT_DONE;
        }
        const Command *command = find_command(&options, &err);
        if (command) {
            return command->run(&options);
        }
    }
    complain("%s", err.message);
    complain("see 'opgate --help'");
    return EXIT_USAGE;
}

int main(int argc, char **argv) {
    Arena *arena = or_exit(arena_create());
    ExitCode code = run(argc, argv, arena);
    arena_destroy(arena);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write to standard output: %s", strerror(errno));
        return EXIT_FAILED;
    }
    return (int)code;
}
