// ModelInfer: the request's fields to the engine, and its outputs back.
#include "api/rpc.h"
#include "api/tensor_codec.h"

#include <string.h>

typedef Inference__ModelInferRequest Request;
typedef Inference__ModelInferRequest__InferInputTensor Input;
typedef Inference__ModelInferRequest__InferRequestedOutputTensor WantedOutput;
typedef Inference__ModelInferResponse__InferOutputTensor Output;

enum { RAW_OUTPUT_CONTENTS_FIELD = 6 };

typedef struct {
    Rpc *rpc;
    InferRequest request;
    NamedTensor *inputs;
    CallerTrace trace;
    Letter letter;
} Inference;

// Other parameters are ignored, but a caller who sets one of these expects a different answer.
static Status check_parameter(const char *key, const Inference__InferParameter *value, Error *err) {
    bool is_zero =
        value &&
        value->parameter_choice_case == INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_INT64_PARAM &&
        value->int64_param == 0;
    if ((strcmp(key, "classification") == 0 && !is_zero) ||
        strcmp(key, "shared_memory_region") == 0) {
        return FAIL(err, STATUS_UNIMPLEMENTED, "the parameter \"%s\" is not supported", key);
    }
    return STATUS_OK;
}

static bool asks_for_trace(const Request *message) {
    bool asks = false;
    for (size_t i = 0; i < message->n_parameters; i++) {
        const Inference__InferParameter *value = message->parameters[i]->value;
        if (strcmp(message->parameters[i]->key, "trace") == 0) {
            asks = value &&
                   value->parameter_choice_case ==
                       INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM &&
                   value->bool_param;
        }
    }
    return asks;
}

// `payload` is NULL if the request has typed contents.
static Status decode_input(const Input *input, const Tensor *payload, Tensor *tensor, Error *err) {
    for (size_t i = 0; i < input->n_parameters; i++) {
        TRY(check_parameter(input->parameters[i]->key, input->parameters[i]->value, err));
    }
    TRY(decode_tensor_header(input->datatype, input->shape, input->n_shape, tensor, err));
    if (!payload) {
        return decode_typed_contents(input->contents, tensor, err);
    }
    if (typed_contents_count(input->contents)) {
        return FAIL(err, STATUS_INVALID_ARGUMENT,
                    "expected either contents or raw_input_contents, got both");
    }
    TRY(decode_raw_contents(payload->data, tensor_bytes(payload), tensor, err));
    tensor->owner = tensor_retain(payload).owner;
    return STATUS_OK;
}

static Status decode_inputs(Inference *inference, const Request *message, Error *err) {
    const RequestBody *body = &inference->rpc->body;
    if (body->payload_count && body->payload_count != message->n_inputs) {
        return FAIL(err, STATUS_INVALID_ARGUMENT,
                    "expected one raw_input_contents for each of the %zu inputs, got %zu",
                    message->n_inputs, body->payload_count);
    }
    inference->inputs = ARENA_ARRAY(inference->rpc->arena, NamedTensor, message->n_inputs);
    if (!inference->inputs) {
        return FAIL_NO_MEMORY(err);
    }
    inference->request.inputs = inference->inputs;
    inference->request.input_count = (int)message->n_inputs;
    for (size_t i = 0; i < message->n_inputs; i++) {
        NamedTensor *input = &inference->inputs[i];
        input->name = message->inputs[i]->name;
        const Tensor *payload = body->payload_count ? &body->payloads[i] : NULL;
        TRY(error_context(err, decode_input(message->inputs[i], payload, &input->tensor, err),
                          "input \"%.200s\"", input->name));
    }
    return STATUS_OK;
}

static Status decode_wanted_outputs(Inference *inference, const Request *message, Error *err) {
    const char **names = ARENA_ARRAY(inference->rpc->arena, const char *, message->n_outputs);
    if (!names) {
        return FAIL_NO_MEMORY(err);
    }
    for (size_t i = 0; i < message->n_outputs; i++) {
        const WantedOutput *output = message->outputs[i];
        names[i] = output->name;
        for (size_t k = 0; k < output->n_parameters; k++) {
            Status status =
                check_parameter(output->parameters[k]->key, output->parameters[k]->value, err);
            TRY(error_context(err, status, "output \"%.200s\"", output->name));
        }
    }
    inference->request.wanted_outputs = names;
    inference->request.wanted_output_count = (int)message->n_outputs;
    return STATUS_OK;
}

static Inference__InferParameter string_parameter(const char *value) {
    Inference__InferParameter parameter = INFERENCE__INFER_PARAMETER__INIT;
    parameter.parameter_choice_case = INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_STRING_PARAM;
    parameter.string_param = (char *)value;
    return parameter;
}

// All of the reply but the outputs' elements.
static Status pack_head(Rpc *rpc, const InferRequest *request, WireBytes *head, Error *err) {
    const ModelInfo *info = served_model_info(request->model);
    Inference__InferParameter generation = INFERENCE__INFER_PARAMETER__INIT;
    generation.parameter_choice_case = INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_INT64_PARAM;
    generation.int64_param = info->generation;
    Inference__InferParameter digest = string_parameter(info->config_digest);
    const Text *record = &request->trace->json;
    Inference__InferParameter trace = string_parameter(text_string(record));
    typedef Inference__ModelInferResponse__ParametersEntry Entry;
    const ProtobufCMessage entry =
        PROTOBUF_C_MESSAGE_INIT(&inference__model_infer_response__parameters_entry__descriptor);
    Entry *parameters[] = {&(Entry){entry, "config_generation", &generation},
                           &(Entry){entry, "config_digest", &digest},
                           &(Entry){entry, "trace", &trace}};

    Inference__ModelInferResponse reply = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    reply.model_name = (char *)info->name;
    reply.model_version = (char *)info->version;
    reply.id = (char *)request->id;
    reply.n_parameters = COUNT_OF(parameters) - (record->failed || !record->length);
    reply.parameters = parameters;
    reply.n_outputs = (size_t)request->output_count;
    reply.outputs = ARENA_ARRAY(rpc->arena, Output *, reply.n_outputs);
    Output *outputs = ARENA_ARRAY(rpc->arena, Output, reply.n_outputs);
    if (!reply.outputs || !outputs) {
        return FAIL_NO_MEMORY(err);
    }
    for (size_t i = 0; i < reply.n_outputs; i++) {
        NamedTensor *output = &request->outputs[i];
        inference__model_infer_response__infer_output_tensor__init(&outputs[i]);
        outputs[i].name = (char *)output->name;
        outputs[i].datatype = (char *)dtype_protocol_name(output->tensor.dtype);
        outputs[i].n_shape = (size_t)output->tensor.shape.rank;
        outputs[i].shape = output->tensor.shape.dims;
        reply.outputs[i] = &outputs[i];
    }
    return rpc_pack(rpc, &reply.base, head, err);
}

// Each raw_output_contents is appended by hand, so that it is sent from the tensor itself.
static Status send_outputs(Rpc *rpc, const InferRequest *request, Error *err) {
    size_t count = 1 + 2 * (size_t)request->output_count;
    WireBytes *parts = ARENA_ARRAY(rpc->arena, WireBytes, count);
    uint8_t *prefix = arena_alloc(rpc->arena, (size_t)request->output_count, WIRE_PREFIX_CAPACITY);
    if (!parts || !prefix) {
        return FAIL_NO_MEMORY(err);
    }
    for (int i = 0; i < request->output_count; i++, prefix += WIRE_PREFIX_CAPACITY) {
        const Tensor *tensor = &request->outputs[i].tensor;
        if (!dtype_in(tensor->dtype, TYPES_TENSOR)) {
            return FAIL(err, STATUS_UNIMPLEMENTED,
                        "output \"%s\" is not a tensor, and the protocol carries nothing else",
                        request->outputs[i].name);
        }
        size_t size = tensor_bytes(tensor);
        parts[1 + 2 * i] =
            (WireBytes){prefix, wire_write_prefix(prefix, RAW_OUTPUT_CONTENTS_FIELD, size)};
        parts[2 + 2 * i] = (WireBytes){tensor->data, size};
    }
    TRY(pack_head(rpc, request, &parts[0], err));
    grpc_reply(rpc->call, parts, count);
    return STATUS_OK;
}

static void answer(void *context) {
    Inference *inference = context;
    InferRequest *request = &inference->request;
    Status status = request->status;
    if (status == STATUS_OK) {
        status = send_outputs(inference->rpc, request, &request->error);
    }
    if (status != STATUS_OK) {
        grpc_fail(inference->rpc->call, status, request->error.message);
    }
}

// On a worker thread.
static void on_done(InferRequest *request) {
    Inference *inference = request->context;
    mailbox_post(inference->rpc->api->mailbox, &inference->letter);
}

static void release_inference(void *context) {
    Inference *inference = context;
    text_free(&inference->trace.json);
    infer_request_release_outputs(&inference->request);
    for (int i = 0; i < inference->request.input_count; i++) {
        tensor_release(&inference->inputs[i].tensor);
    }
}

Status rpc_model_infer(Rpc *rpc, const void *message, Error *err) {
    const Request *fields = message;
    ServedModel *model = NULL;
    Status found = rpc_acquire_model(rpc, fields->model_name, fields->model_version, &model, err);
    if (found != STATUS_OK) {
        engine_count_unrouted(rpc->api->engine, found);
        return found;
    }
    // Clean-ups run newest first, so the outputs go before the model that they may point into.
    Inference *inference = ARENA_NEW(rpc->arena, Inference);
    if (!inference || !arena_defer(rpc->arena, release_inference, inference)) {
        return FAIL_NO_MEMORY(err);
    }
    inference->rpc = rpc;
    inference->letter = (Letter){.deliver = answer, .context = inference};
    InferRequest *request = &inference->request;
    request->model = model;
    request->id = fields->id;
    request->trace = &inference->trace;
    request->trace->wanted = asks_for_trace(fields);
    caller_trace_set_parent(request->trace, grpc_traceparent(rpc->call));
    request->deadline_ns = grpc_deadline_ns(rpc->call);
    request->done = on_done;
    request->context = inference;
    rpc->cancelled = &request->cancelled;

    Status status = decode_inputs(inference, fields, err);
    if (status == STATUS_OK) {
        status = decode_wanted_outputs(inference, fields, err);
    }
    if (status != STATUS_OK) {
        engine_trace_refusal(rpc->api->engine, model, request->id, request->trace, status);
        return status;
    }
    return engine_infer(rpc->api->engine, request, err);
}
