#include "cli/options.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const char options_help[] =
    "Usage: opgate [--server HOST:PORT|unix:PATH] [--json] [--timeout SECONDS] COMMAND\n"
    "\n"
    "Commands:\n"
    "  status                    the generation, the last reload, and the op lists in effect\n"
    "  models                    each model and version, with its state, inputs and outputs\n"
    "  infer MODEL               run one request, and write NAME.npy for each output\n"
    "    --input NAME=FILE.npy     one for each input\n"
    "    --output NAME             ask only for this output; can be repeated\n"
    "    --output-dir DIR          where the files go (default: the current folder)\n"
    "    --top K                   show the K largest values along each output's last axis\n"
    "    --id ID                   the request's id in the trace\n"
    "    --model-version VERSION   (default: the model's default version)\n"
    "  reload                    apply the config file, and say which nodes change kernel\n"
    "    --ops-only                keep the loaded models, whatever their files hold now\n"
    "    --dry-run                 only say what would change\n"
    "  explain MODEL             each node's kernel, and the reason\n"
    "    --input NAME=FILE.npy     for these inputs (default: the shapes last served)\n"
    "    --model-version VERSION\n"
    "\n"
    "Options:\n"
    "  --server ADDRESS          (default: $OPGATE_SERVER, else this machine's admin socket)\n"
    "                            All commands but infer need the admin socket.\n"
    "  --json                    print one JSON object\n"
    "  --timeout SECONDS         give up after this long (default: wait)\n"
    "  -h, --help\n"
    "\n"
    "Examples:\n"
    "  opgate infer digits --input image=sample.npy --top 3\n"
    "  opgate --server 127.0.0.1:8001 infer digits --input image=sample.npy --output-dir out\n"
    "  opgate reload --ops-only --dry-run\n"
    "  opgate --server unix:/run/opgate/admin.sock --json explain digits\n"
    "\n"
    "Exit codes: 0 done, 1 the work failed, 2 wrong usage or a bad config.\n";

enum { POSITIONAL = 1, MAX_NUMBER = 1000000000 };

static const struct option known[] = {
    {"server", required_argument, NULL, OPTION_SERVER},
    {"json", no_argument, NULL, OPTION_JSON},
    {"timeout", required_argument, NULL, OPTION_TIMEOUT},
    {"input", required_argument, NULL, OPTION_INPUT},
    {"output", required_argument, NULL, OPTION_OUTPUT},
    {"output-dir", required_argument, NULL, OPTION_OUTPUT_DIR},
    {"top", required_argument, NULL, OPTION_TOP},
    {"id", required_argument, NULL, OPTION_ID},
    {"model-version", required_argument, NULL, OPTION_MODEL_VERSION},
    {"ops-only", no_argument, NULL, OPTION_OPS_ONLY},
    {"dry-run", no_argument, NULL, OPTION_DRY_RUN},
    {"help", no_argument, NULL, OPTION_HELP},
    {0},
};

const char *option_name(unsigned options) {
    const struct option *option = known;
    while (option->name && !(options & (unsigned)option->val)) {
        option++;
    }
    return option->name;
}

static Status parse_number(Option option, const char *text, double *number, Error *err) {
    char *end;
    *number = strtod(text, &end);
    bool whole = option == OPTION_TOP;
    if (*end || !(*number > 0 && *number <= MAX_NUMBER) || (whole && *number != floor(*number))) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "--%s takes a positive %s, not '%s'",
                    option_name(option), whole ? "whole number" : "number of seconds", text);
    }
    return STATUS_OK;
}

static Status add_input(Options *options, const char *text, Error *err) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1]) {
        return FAIL(err, STATUS_INVALID_ARGUMENT,
                    "--input takes NAME=FILE.npy, not '%s'; 'opgate models' lists the names", text);
    }
    options->inputs[options->input_count++] = (InputFile){
        .name = or_exit(arena_strndup(options->arena, text, (size_t)(equals - text))),
        .path = equals + 1,
    };
    return STATUS_OK;
}

static Status add_positional(Options *options, const char *word, Error *err) {
    if (options->model) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "'%s' is one argument too many", word);
    }
    *(options->command ? &options->model : &options->command) = word;
    return STATUS_OK;
}

static Status take_value(Options *options, Option option, const char *value, Error *err) {
    if (!*value) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "--%s needs a value", option_name(option));
    }
    double number;
    switch (option) {
    case OPTION_INPUT:
        return add_input(options, value, err);
    case OPTION_OUTPUT:
        options->outputs[options->output_count++] = value;
        break;
    case OPTION_TIMEOUT:
        TRY(parse_number(option, value, &number, err));
        options->timeout_ms = (uint64_t)ceil(number * 1000);
        break;
    case OPTION_TOP:
        TRY(parse_number(option, value, &number, err));
        options->top = (size_t)number;
        break;
    case OPTION_SERVER:
        options->server = value;
        break;
    case OPTION_OUTPUT_DIR:
        options->output_dir = value;
        break;
    case OPTION_ID:
        options->id = value;
        break;
    default:
        options->model_version = value;
    }
    return STATUS_OK;
}

Status options_parse(int argc, char **argv, Options *options, Error *err) {
    options->inputs = or_exit(ARENA_ARRAY(options->arena, InputFile, argc));
    options->outputs = or_exit(ARENA_ARRAY(options->arena, const char *, argc));
    // "-" lets options stand anywhere, and ":" keeps getopt from printing.
    for (int found, at = optind; (found = getopt_long(argc, argv, "-:h", known, NULL)) != -1;
         at = optind) {
        if (found == '?' || found == ':') {
            return FAIL(err, STATUS_INVALID_ARGUMENT, "%s %s", argv[at],
                        found == ':' ? "needs a value" : "is not an option");
        }
        if (found == POSITIONAL) {
            TRY(add_positional(options, optarg, err));
            continue;
        }
        options->given |= found == 'h' ? OPTION_HELP : (unsigned)found;
        TRY(optarg ? take_value(options, (Option)found, optarg, err) : STATUS_OK);
    }
    while (optind < argc) {
        TRY(add_positional(options, argv[optind++], err));
    }
    return STATUS_OK;
}
