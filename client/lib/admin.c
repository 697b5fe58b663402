// The calls of opgate.v1.Admin.
#include "lib/client.h"
#include "lib/request.h"

#include <admin.pb.h>

#define ADMIN_SERVICE "/opgate.v1.Admin/"

struct OpgateReport {
    Arena *arena;
    const char *json;
};

const char *opgate_report_json(const OpgateReport *report) {
    return report->json;
}

void opgate_report_free(OpgateReport *report) {
    if (report) {
        arena_destroy(report->arena);
    }
}

static OpgateStatus fetch_report(OpgateClient *client, const char *path, Message request,
                                 OpgateReport **report) {
    *report = NULL;
    Arena *arena = arena_create();
    OpgateReport *result = arena ? ARENA_NEW(arena, OpgateReport) : NULL;
    if (!result) {
        arena_destroy(arena);
        return FAIL(&client->error, OPGATE_RESOURCE_EXHAUSTED, "out of memory");
    }
    *result = (OpgateReport){.arena = arena, .json = ""};
    opgate_v1_Report reply = {.json = field_to_string(&(StringTarget){arena, &result->json})};
    OpgateStatus status =
        client_call(client, path, request, (Message){opgate_v1_Report_fields, &reply});
    if (status == OPGATE_OK) {
        *report = result;
    } else {
        arena_destroy(arena);
    }
    return status;
}

OpgateStatus opgate_admin_status(OpgateClient *client, OpgateReport **report) {
    opgate_v1_StatusRequest message = {0};
    return fetch_report(client, ADMIN_SERVICE "Status",
                        (Message){opgate_v1_StatusRequest_fields, &message}, report);
}

OpgateStatus opgate_admin_models(OpgateClient *client, OpgateReport **report) {
    opgate_v1_ModelsRequest message = {0};
    return fetch_report(client, ADMIN_SERVICE "Models",
                        (Message){opgate_v1_ModelsRequest_fields, &message}, report);
}

OpgateStatus opgate_admin_reload(OpgateClient *client, unsigned flags, OpgateReport **report) {
    // A program built for a later library must not have a flag dropped in silence.
    if (flags & ~(OPGATE_RELOAD_OPS_ONLY | OPGATE_RELOAD_DRY_RUN)) {
        *report = NULL;
        return FAIL(&client->error, OPGATE_UNIMPLEMENTED, "unknown reload flags in %#x", flags);
    }
    opgate_v1_ReloadRequest message = {
        .ops_only = flags & OPGATE_RELOAD_OPS_ONLY,
        .dry_run = flags & OPGATE_RELOAD_DRY_RUN,
    };
    return fetch_report(client, ADMIN_SERVICE "Reload",
                        (Message){opgate_v1_ReloadRequest_fields, &message}, report);
}

static bool write_inputs(pb_ostream_t *stream, const pb_field_t *field, void *const *source) {
    const OpgateRequest *request = *source;
    bool ok = true;
    for (size_t i = 0; ok && i < request->input_count; i++) {
        opgate_v1_ExplainRequest_Input input = {
            .name = field_from_string(request->inputs[i].name),
            .datatype = field_from_string(request->inputs[i].datatype),
            .shape = field_from_shape(&request->inputs[i].shape),
            .contents = field_from_bytes(&request->inputs[i].contents),
        };
        ok = field_write_message(stream, field, opgate_v1_ExplainRequest_Input_fields, &input);
    }
    return ok;
}

OpgateStatus opgate_admin_explain(OpgateClient *client, const OpgateRequest *request,
                                  OpgateReport **report) {
    *report = NULL;
    OpgateStatus status = request_check(request, &client->error);
    if (status != OPGATE_OK) {
        return status;
    }
    opgate_v1_ExplainRequest message = {
        .model = field_from_string(request->model),
        .version = field_from_string(request->version),
        .inputs = FIELD_WRITER(write_inputs, request),
    };
    return fetch_report(client, ADMIN_SERVICE "Explain",
                        (Message){opgate_v1_ExplainRequest_fields, &message}, report);
}
