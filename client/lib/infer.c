// The ModelInfer call.
#include "lib/client.h"
#include "lib/reply.h"
#include "lib/request.h"

static bool write_inputs(pb_ostream_t *stream, const pb_field_t *field, void *const *source) {
    const OpgateRequest *request = *source;
    bool ok = true;
    for (size_t i = 0; ok && i < request->input_count; i++) {
        inference_ModelInferRequest_InferInputTensor input = {
            .name = field_from_string(request->inputs[i].name),
            .datatype = field_from_string(request->inputs[i].datatype),
            .shape = field_from_shape(&request->inputs[i].shape),
        };
        ok = field_write_message(stream, field, inference_ModelInferRequest_InferInputTensor_fields,
                                 &input);
    }
    return ok;
}

static bool write_outputs(pb_ostream_t *stream, const pb_field_t *field, void *const *source) {
    const OpgateRequest *request = *source;
    bool ok = true;
    for (size_t i = 0; ok && i < request->output_count; i++) {
        inference_ModelInferRequest_InferRequestedOutputTensor output = {
            .name = field_from_string(request->outputs[i]),
        };
        ok = field_write_message(
            stream, field, inference_ModelInferRequest_InferRequestedOutputTensor_fields, &output);
    }
    return ok;
}

static bool write_contents(pb_ostream_t *stream, const pb_field_t *field, void *const *source) {
    const OpgateRequest *request = *source;
    bool ok = true;
    for (size_t i = 0; ok && i < request->input_count; i++) {
        ok = field_write_bytes(stream, field, request->inputs[i].contents);
    }
    return ok;
}

static bool write_parameters(pb_ostream_t *stream, const pb_field_t *field, void *const *source) {
    const OpgateRequest *request = *source;
    inference_ModelInferRequest_ParametersEntry entry = {
        .key = field_from_string("trace"),
        .has_value = true,
        .value = {.bool_param = true},
    };
    return !request->wants_trace ||
           field_write_message(stream, field, inference_ModelInferRequest_ParametersEntry_fields,
                               &entry);
}

OpgateStatus opgate_infer(OpgateClient *client, const OpgateRequest *request, OpgateReply **reply) {
    *reply = NULL;
    OpgateStatus status = request_check(request, &client->error);
    if (status != OPGATE_OK) {
        return status;
    }
    inference_ModelInferRequest question = {
        .model_name = field_from_string(request->model),
        .model_version = field_from_string(request->version),
        .id = field_from_string(request->id),
        .parameters = FIELD_WRITER(write_parameters, request),
        .inputs = FIELD_WRITER(write_inputs, request),
        .outputs = FIELD_WRITER(write_outputs, request),
        .raw_input_contents = FIELD_WRITER(write_contents, request),
    };
    inference_ModelInferResponse answer;
    OpgateReply *result = reply_new(&answer);
    if (!result) {
        return FAIL(&client->error, OPGATE_RESOURCE_EXHAUSTED, "out of memory");
    }
    status = client_call(client, INFERENCE_SERVICE "ModelInfer",
                         (Message){inference_ModelInferRequest_fields, &question},
                         (Message){inference_ModelInferResponse_fields, &answer});
    if (status == OPGATE_OK) {
        status = reply_finish(result, &client->error);
    }
    if (status == OPGATE_OK) {
        *reply = result;
    } else {
        opgate_reply_free(result);
    }
    return status;
}
