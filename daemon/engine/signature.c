#include "engine/signature.h"

#include "base/json_writer.h"

// Of a name that a request sent; longer, it would push what was expected out of the message.
#define GIVEN_NAME "\"%.200s\""

static DType value_type(const Value *value) {
    return value->declared_type != DTYPE_NONE ? value->declared_type : value->default_value.dtype;
}

static Status check_values(const Model *model, const int *ids, int count, bool are_inputs,
                           Error *err) {
    for (int i = 0; i < count; i++) {
        const Value *value = &model->values[ids[i]];
        DType dtype = value_type(value);
        if (dtype == DTYPE_SEQUENCE || dtype == DTYPE_EMPTY_OPTIONAL) {
            return FAIL(err, STATUS_UNIMPLEMENTED,
                        "%s \"%s\" is %s, which the protocol cannot carry",
                        are_inputs ? "input" : "output", value->name,
                        dtype == DTYPE_SEQUENCE ? "a sequence" : "an optional");
        }
        if (are_inputs && dtype == DTYPE_NONE) {
            return FAIL(err, STATUS_INVALID_ARGUMENT, "input \"%s\" declares no element type",
                        value->name);
        }
    }
    return STATUS_OK;
}

Status signature_check_model(const Model *model, Error *err) {
    const Graph *graph = model->graphs[0];
    TRY(check_values(model, graph->inputs, graph->input_count, true, err));
    return check_values(model, graph->outputs, graph->output_count, false, err);
}

static bool build_ports(const Model *model, const int *ids, int count, Arena *arena, Ports *ports) {
    *ports = (Ports){ARENA_ARRAY(arena, TensorSignature, count), count, {.arena = arena}};
    for (int i = 0; ports->tensors && i < count; i++) {
        const Value *value = &model->values[ids[i]];
        ports->tensors[i] =
            (TensorSignature){value->name, value_type(value), value->declared_shape};
        if (!name_map_put(&ports->by_name, value->name, i)) {
            return false;
        }
    }
    return ports->tensors;
}

Status signature_build(const Model *model, Arena *arena, Signature *signature, Error *err) {
    const Graph *graph = model->graphs[0];
    *signature = (Signature){
        .has_default = ARENA_ARRAY(arena, bool, graph->input_count),
        .required = ARENA_ARRAY(arena, TensorSignature, graph->input_count),
    };
    if (!signature->has_default || !signature->required ||
        !build_ports(model, graph->inputs, graph->input_count, arena, &signature->inputs) ||
        !build_ports(model, graph->outputs, graph->output_count, arena, &signature->outputs)) {
        return FAIL_NO_MEMORY(err);
    }
    for (int i = 0; i < graph->input_count; i++) {
        signature->has_default[i] = tensor_present(&model->values[graph->inputs[i]].default_value);
        if (!signature->has_default[i]) {
            signature->required[signature->required_count++] = signature->inputs.tensors[i];
        }
    }
    return STATUS_OK;
}

bool signature_fits(const TensorSignature *port, const Shape *shape) {
    const Shape *declared = &port->shape;
    if (declared->rank == UNKNOWN_RANK) {
        return true;
    }
    bool fits = declared->rank == shape->rank;
    for (int i = 0; fits && i < declared->rank; i++) {
        fits = declared->dims[i] == UNKNOWN_DIM || declared->dims[i] == shape->dims[i];
    }
    return fits;
}

// Adds "; the model's `what` are ..." to the message.
static Status fail_listing(const char *what, const TensorSignature *ports, int count, Error *err) {
    Text text = {0};
    text_printf(&text, "%s; the model's %s are", err->message, what);
    for (int i = 0; i < count && text.length < ERROR_CAPACITY; i++) {
        text_printf(&text, "%s \"%s\"", i ? "," : "", ports[i].name);
        if (ports[i].dtype != DTYPE_NONE && ports[i].shape.rank != UNKNOWN_RANK) {
            text_printf(&text, " (%s %s)", dtype_protocol_name(ports[i].dtype),
                        shape_text(&ports[i].shape).text);
        }
    }
    if (!text.failed) {
        error_set(err, "%s%s", text_string(&text), count ? "" : " none");
    }
    text_free(&text);
    return STATUS_INVALID_ARGUMENT;
}

static Status check_input(const TensorSignature *port, const Tensor *tensor, Error *err) {
    if (tensor->dtype != port->dtype) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "input \"%s\" has datatype %s; expected %s",
                    port->name, dtype_protocol_name(tensor->dtype),
                    dtype_protocol_name(port->dtype));
    }
    if (!signature_fits(port, &tensor->shape)) {
        return FAIL(err, STATUS_INVALID_ARGUMENT,
                    "input \"%s\" has shape %s; expected %s, where -1 is any size", port->name,
                    shape_text(&tensor->shape).text, shape_text(&port->shape).text);
    }
    return STATUS_OK;
}

Status signature_bind_inputs(const Signature *signature, const NamedTensor *given, int given_count,
                             Tensor *inputs, Error *err) {
    const Ports *ports = &signature->inputs;
    for (int i = 0; i < given_count; i++) {
        const int *place = name_map_find(&ports->by_name, given[i].name);
        if (!place) {
            error_set(err, "unknown input " GIVEN_NAME, given[i].name);
            return fail_listing("inputs", signature->required, signature->required_count, err);
        }
        if (tensor_present(&inputs[*place])) {
            return FAIL(err, STATUS_INVALID_ARGUMENT, "input \"%s\" is given twice", given[i].name);
        }
        TRY(check_input(&ports->tensors[*place], &given[i].tensor, err));
        inputs[*place] = given[i].tensor;
    }
    for (int i = 0; i < ports->count; i++) {
        if (!tensor_present(&inputs[i]) && !signature->has_default[i]) {
            error_set(err, "input \"%s\" is missing", ports->tensors[i].name);
            return fail_listing("inputs", signature->required, signature->required_count, err);
        }
    }
    return STATUS_OK;
}

Status signature_find_outputs(const Signature *signature, const char *const *names, int count,
                              int *places, Error *err) {
    const Ports *ports = &signature->outputs;
    for (int i = 0; i < count; i++) {
        const int *place = name_map_find(&ports->by_name, names[i]);
        if (!place) {
            error_set(err, "unknown output " GIVEN_NAME, names[i]);
            return fail_listing("outputs", ports->tensors, ports->count, err);
        }
        for (int k = 0; k < i; k++) {
            if (places[k] == *place) {
                return FAIL(err, STATUS_INVALID_ARGUMENT, "output \"%s\" is requested twice",
                            names[i]);
            }
        }
        places[i] = *place;
    }
    return STATUS_OK;
}

static void write_shape(Text *json, const Shape *shape) {
    json_key(json, "shape");
    text_append(json, shape->rank == UNKNOWN_RANK ? "null" : shape_text(shape).text);
}

void signature_write(Text *json, const char *key, const TensorSignature *tensors, int count) {
    json_begin_array(json, key);
    for (const TensorSignature *tensor = tensors; tensor < tensors + count; tensor++) {
        json_begin_object(json, NULL);
        json_string(json, "name", tensor->name);
        json_string(json, "datatype",
                    tensor->dtype == DTYPE_NONE ? NULL : dtype_protocol_name(tensor->dtype));
        write_shape(json, &tensor->shape);
        json_end_object(json);
    }
    json_end_array(json);
}
