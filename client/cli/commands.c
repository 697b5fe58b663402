#include "cli/commands.h"

#include "cli/reports.h"
#include "cli/server.h"
#include "cli/summary.h"

#include <errno.h>
#include <string.h>

// Returns from the calling command unless `step` is done.
#define STEP(step)                     \
    do {                               \
        ExitCode step_code_ = (step);  \
        if (step_code_ != EXIT_DONE) { \
            return step_code_;         \
        }                              \
    } while (0)

static ExitCode exit_unless_ok(Status status, const Error *err, ExitCode code) {
    if (status == STATUS_OK) {
        return EXIT_DONE;
    }
    complain("%s", err->message);
    return code;
}

static Status add_input(Arena *arena, const InputFile *input, OpgateRequest *request, Error *err) {
    FILE *file = fopen(input->path, "rb");
    if (!file) {
        return FAIL(err, STATUS_NOT_FOUND, "cannot read %s: %s", input->path, strerror(errno));
    }
    Array array;
    Status status = npy_read(file, arena, &array, err);
    fclose(file);
    if (status != STATUS_OK) {
        return error_context(err, status, "cannot read %s", input->path);
    }
    opgate_request_add_input(request, input->name, dtype_protocol_name(array.dtype),
                             array.shape.dims, (size_t)array.shape.rank, array.data,
                             array_bytes(&array));
    return STATUS_OK;
}

static void free_request(void *request) {
    opgate_request_free(request);
}

// The request lives in the options' arena.
static ExitCode build_request(const Options *options, OpgateRequest **result) {
    OpgateRequest *request = *result = or_exit(opgate_request_new(options->model));
    defer_or_exit(options->arena, free_request, request);
    if (options->model_version) {
        opgate_request_set_version(request, options->model_version);
    }
    if (options->id) {
        opgate_request_set_id(request, options->id);
    }
    for (size_t i = 0; i < options->output_count; i++) {
        opgate_request_add_output(request, options->outputs[i]);
    }
    Error err;
    Status status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < options->input_count; i++) {
        status = add_input(options->arena, &options->inputs[i], request, &err);
    }
    return exit_unless_ok(status, &err, EXIT_USAGE);
}

ExitCode run_infer(const Options *options) {
    const char *folder = options->output_dir ? options->output_dir : ".";
    Server server = {.options = options};
    OpgateRequest *request;
    Error err;
    STEP(build_request(options, &request));
    STEP(server_connect(&server));
    OpgateReply *reply;
    OpgateStatus status = opgate_infer(server.client, request, &reply);
    if (status != OPGATE_OK) {
        server_explain_failure(&server, status, NULL);
        return EXIT_FAILED;
    }
    Output *outputs;
    Status saved = outputs_save(options->arena, reply, folder, &outputs, &err);
    if (saved == STATUS_OK && options->given & OPTION_JSON) {
        print_summary_json(options->arena, reply, outputs, options->top);
    } else if (saved == STATUS_OK) {
        print_summary(options->arena, reply, outputs, options->top);
    }
    opgate_reply_free(reply);
    return exit_unless_ok(saved, &err, EXIT_FAILED);
}

typedef void PrintReport(Arena *arena, const cJSON *report);

// Line breaks in valid JSON lie between its tokens, where an escape would not be valid.
static void print_on_one_line(Arena *arena, const char *json) {
    char *line = or_exit(arena_strdup(arena, json));
    for (char *space = line; (space = strpbrk(space, "\t\r\n"));) {
        *space = ' ';
    }
    say("%s", line);
}

// Ends an operator call: prints its failure or its report, which it frees.
static ExitCode show(const Server *server, OpgateStatus status, OpgateReport *report,
                     PrintReport *print) {
    if (status != OPGATE_OK) {
        server_explain_failure(server, status, NULL);
        return EXIT_FAILED;
    }
    cJSON *parsed = cJSON_ParseWithOpts(opgate_report_json(report), NULL, true);
    bool failed = !cJSON_IsObject(parsed);
    if (failed) {
        complain("the server's report is not a JSON object");
    } else if (server->options->given & OPTION_JSON) {
        print_on_one_line(server->options->arena, opgate_report_json(report));
    } else {
        print(server->options->arena, parsed);
    }
    failed = failed || (print == print_reload && complain_of_failed_models(parsed));
    cJSON_Delete(parsed);
    opgate_report_free(report);
    return failed ? EXIT_FAILED : EXIT_DONE;
}

static ExitCode run_query(const Options *options,
                          OpgateStatus (*query)(OpgateClient *, OpgateReport **),
                          PrintReport *print) {
    Server server = {.options = options, .admin = true};
    STEP(server_connect(&server));
    OpgateReport *report;
    OpgateStatus status = query(server.client, &report);
    return show(&server, status, report, print);
}

ExitCode run_status(const Options *options) {
    return run_query(options, opgate_admin_status, print_status);
}

ExitCode run_models(const Options *options) {
    return run_query(options, opgate_admin_models, print_models);
}

ExitCode run_reload(const Options *options) {
    Server server = {.options = options, .admin = true};
    STEP(server_connect(&server));
    unsigned flags = (options->given & OPTION_OPS_ONLY ? OPGATE_RELOAD_OPS_ONLY : 0) |
                     (options->given & OPTION_DRY_RUN ? OPGATE_RELOAD_DRY_RUN : 0);
    OpgateReport *report;
    OpgateStatus status = opgate_admin_reload(server.client, flags, &report);
    if (status == OPGATE_INVALID_ARGUMENT) {
        server_explain_failure(&server, status,
                               "nothing changed: mend the config and reload again");
        return EXIT_USAGE;
    }
    if (status == OPGATE_DEADLINE_EXCEEDED) {
        server_explain_failure(&server, status, "it may yet finish: see 'opgate status'");
        return EXIT_FAILED;
    }
    return show(&server, status, report, print_reload);
}

ExitCode run_explain(const Options *options) {
    Server server = {.options = options, .admin = true};
    OpgateRequest *request;
    STEP(build_request(options, &request));
    STEP(server_connect(&server));
    OpgateReport *report;
    OpgateStatus status = opgate_admin_explain(server.client, request, &report);
    return show(&server, status, report, print_explain);
}
