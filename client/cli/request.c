#include "cli/request.h"

#include "cli/npy.h"

#include <errno.h>
#include <string.h>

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

ExitCode build_request(const Options *options, OpgateRequest **result) {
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
    opgate_request_set_trace(request, options->given & OPTION_TRACE);
    Error err;
    Status status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < options->input_count; i++) {
        status = add_input(options->arena, &options->inputs[i], request, &err);
    }
    return exit_unless_ok(status, &err, EXIT_USAGE);
}
