#include "lib/reply.h"

#include <string.h>

// Two bytes of a reply can stand for a whole OpgateTensor, so their number needs a bound.
enum { MAX_OUTPUTS = 1 << 16 };

struct OpgateReply {
    Arena *arena;
    const char *model;
    const char *version;
    const char *id;
    const char *config_digest;
    const char *trace;
    int64_t generation;
    OpgateTensor *outputs;
    size_t output_count;
    Bytes *contents;
    size_t contents_count;
    StringTarget targets[3];
};

static bool read_parameter(pb_istream_t *stream, const pb_field_t *field, void **target) {
    (void)field;
    OpgateReply *reply = *target;
    const char *key = "";
    const char *text = "";
    inference_ModelInferResponse_ParametersEntry entry = {
        .key = field_to_string(&(StringTarget){reply->arena, &key}),
        .value.string_param = field_to_string(&(StringTarget){reply->arena, &text}),
    };
    if (!pb_decode(stream, inference_ModelInferResponse_ParametersEntry_fields, &entry)) {
        return false;
    }
    if (strcmp(key, "config_generation") == 0) {
        reply->generation = entry.value.int64_param;
    } else if (strcmp(key, "config_digest") == 0) {
        reply->config_digest = text;
    } else if (strcmp(key, "trace") == 0) {
        reply->trace = text;
    }
    return true;
}

static bool read_output(pb_istream_t *stream, const pb_field_t *field, void **target) {
    (void)field;
    OpgateReply *reply = *target;
    reply->outputs =
        arena_grow(reply->arena, reply->outputs, reply->output_count, sizeof *reply->outputs);
    if (!reply->outputs || reply->output_count == MAX_OUTPUTS) {
        PB_RETURN_ERROR(stream, "too many outputs");
    }
    OpgateTensor *output = &reply->outputs[reply->output_count++];
    output->name = output->datatype = "";
    inference_ModelInferResponse_InferOutputTensor message = {
        .name = field_to_string(&(StringTarget){reply->arena, &output->name}),
        .datatype = field_to_string(&(StringTarget){reply->arena, &output->datatype}),
        .shape = field_to_shape(&output->shape),
    };
    return pb_decode(stream, inference_ModelInferResponse_InferOutputTensor_fields, &message);
}

static bool read_contents(pb_istream_t *stream, const pb_field_t *field, void **target) {
    (void)field;
    OpgateReply *reply = *target;
    reply->contents =
        arena_grow(reply->arena, reply->contents, reply->contents_count, sizeof *reply->contents);
    if (!reply->contents || reply->contents_count == MAX_OUTPUTS) {
        PB_RETURN_ERROR(stream, "too many outputs");
    }
    return field_read_bytes(stream, reply->arena, &reply->contents[reply->contents_count++]);
}

OpgateReply *reply_new(inference_ModelInferResponse *message) {
    Arena *arena = arena_create();
    OpgateReply *reply = arena ? ARENA_NEW(arena, OpgateReply) : NULL;
    if (!reply) {
        arena_destroy(arena);
        return NULL;
    }
    *reply = (OpgateReply){
        .arena = arena,
        .targets = {{arena, &reply->model}, {arena, &reply->version}, {arena, &reply->id}},
    };
    reply->model = reply->version = reply->id = reply->config_digest = reply->trace = "";
    *message = (inference_ModelInferResponse){
        .model_name = field_to_string(&reply->targets[0]),
        .model_version = field_to_string(&reply->targets[1]),
        .id = field_to_string(&reply->targets[2]),
        .parameters = FIELD_READER(read_parameter, reply),
        .outputs = FIELD_READER(read_output, reply),
        .raw_output_contents = FIELD_READER(read_contents, reply),
    };
    return reply;
}

OpgateStatus reply_finish(OpgateReply *reply, Error *err) {
    if (reply->contents_count != reply->output_count) {
        return FAIL(err, OPGATE_INTERNAL, "the reply has %zu outputs but %zu raw_output_contents",
                    reply->output_count, reply->contents_count);
    }
    for (size_t i = 0; i < reply->output_count; i++) {
        Error cause;
        reply->outputs[i].contents = reply->contents[i];
        if (!tensor_is_sound(&reply->outputs[i], &cause)) {
            return FAIL(err, OPGATE_INTERNAL, "the reply's %s", cause.message);
        }
    }
    return OPGATE_OK;
}

void opgate_reply_free(OpgateReply *reply) {
    if (reply) {
        arena_destroy(reply->arena);
    }
}

const char *opgate_reply_model(const OpgateReply *reply) {
    return reply->model;
}

const char *opgate_reply_version(const OpgateReply *reply) {
    return reply->version;
}

const char *opgate_reply_id(const OpgateReply *reply) {
    return reply->id;
}

int64_t opgate_reply_generation(const OpgateReply *reply) {
    return reply->generation;
}

const char *opgate_reply_config_digest(const OpgateReply *reply) {
    return reply->config_digest;
}

const char *opgate_reply_trace(const OpgateReply *reply) {
    return reply->trace;
}

size_t opgate_reply_output_count(const OpgateReply *reply) {
    return reply->output_count;
}

const OpgateTensor *opgate_reply_output(const OpgateReply *reply, size_t index) {
    return index < reply->output_count ? &reply->outputs[index] : NULL;
}

const OpgateTensor *opgate_reply_find_output(const OpgateReply *reply, const char *name) {
    for (size_t i = 0; i < reply->output_count; i++) {
        if (strcmp(reply->outputs[i].name, name) == 0) {
            return &reply->outputs[i];
        }
    }
    return NULL;
}
