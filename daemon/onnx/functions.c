// Model-local functions, which are inlined at each call.
#include "onnx/importer.h"

#include <string.h>

// The lengths keep any three strings apart.
static const char *function_key(Importer *importer, const char *domain, const char *name,
                                const char *overload) {
    domain = import_domain(domain);
    return arena_printf(importer->scratch, "%zu %zu %s%s%s", strlen(domain), strlen(name), domain,
                        name, overload);
}

static Status add_function(Importer *importer, const Onnx__Function *proto, int index) {
    const char *key = function_key(importer, proto->domain, proto->name, proto->overload);
    TRY(IMPORT_GOT(importer, key));
    if (name_map_find(&importer->function_index, key)) {
        return IMPORT_INVALID(importer, "it is defined twice");
    }
    TRY(IMPORT_GOT(importer, name_map_put(&importer->function_index, key, index)));
    Function *function = &importer->functions[index];
    function->proto = proto;
    function->file_bytes = protobuf_c_message_get_packed_size(&proto->base);
    TRY(import_opsets(importer, proto->opset_import, proto->n_opset_import, &function->opsets));
    return index_attributes(importer, proto->attribute_proto, proto->n_attribute_proto,
                            &function->defaults);
}

Status import_functions(Importer *importer) {
    const Onnx__Model *model = importer->files.proto;
    importer->function_index = (NameMap){.arena = importer->scratch};
    importer->functions = ARENA_ARRAY(importer->scratch, Function, model->n_functions);
    TRY(IMPORT_GOT(importer, importer->functions));
    for (size_t i = 0; i < model->n_functions; i++) {
        TRY(error_context(importer->err, add_function(importer, model->functions[i], (int)i),
                          "function '%s'", model->functions[i]->name));
    }
    return STATUS_OK;
}

Status find_function(Importer *importer, const Onnx__Node *proto, const Function **function) {
    const char *key = function_key(importer, proto->domain, proto->op_type, proto->overload);
    TRY(IMPORT_GOT(importer, key));
    const int *index = name_map_find(&importer->function_index, key);
    *function = index ? &importer->functions[*index] : NULL;
    return STATUS_OK;
}

static Status check_call(Importer *importer, const Scope *scope, const Function *function,
                         const Onnx__Node *proto) {
    for (const Call *call = scope->call; call; call = call->caller->call) {
        if (call->function == function) {
            return IMPORT_INVALID(importer, "function '%s' calls itself", proto->op_type);
        }
    }
    if (proto->n_input > function->proto->n_input || proto->n_output > function->proto->n_output) {
        return IMPORT_INVALID(
            importer, "it has %zu inputs and %zu outputs; the function has %zu and %zu",
            proto->n_input, proto->n_output, function->proto->n_input, function->proto->n_output);
    }
    return STATUS_OK;
}

static Status bind_inputs(Importer *importer, Scope *body, const Node *node) {
    const Onnx__Function *function = body->call->function->proto;
    for (size_t i = 0; i < function->n_input; i++) {
        const char *name = function->input[i];
        if (name_map_find(&body->values, name)) {
            return IMPORT_INVALID(importer, "the value '%s' is defined twice", name);
        }
        int id = i < (size_t)node->input_count ? node->inputs[i] : NO_VALUE;
        TRY(IMPORT_GOT(importer, !*name || name_map_put(&body->values, name, id)));
    }
    return STATUS_OK;
}

// The node keeps only the outputs that it names, each with the body's result as its input.
static Status bind_outputs(Importer *importer, const Scope *body, Node *node) {
    const Onnx__Function *function = body->call->function->proto;
    node->inputs = ARENA_ARRAY(importer->model->arena, int, node->output_count);
    TRY(IMPORT_GOT(importer, node->inputs));
    int kept = 0;
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == NO_VALUE) {
            continue;
        }
        TRY(scope_find(importer, body, function->output[i], &node->inputs[kept]));
        if (node->inputs[kept] == NO_VALUE) {
            return IMPORT_INVALID(importer, "output %d is an input that the call omits", i);
        }
        node->outputs[kept++] = node->outputs[i];
    }
    node->input_count = node->output_count = kept;
    return STATUS_OK;
}

Status inline_call(Importer *importer, const Scope *scope, const Function *function,
                   const Onnx__Node *proto, Node *node) {
    TRY(check_call(importer, scope, function, proto));
    importer->inlined_bytes += function->file_bytes;
    Call call = {.function = function, .node = proto, .name = node->name, .caller = scope};
    Scope body = {.call = &call, .graph = scope->graph, .values = {.arena = importer->scratch}};
    TRY(index_attributes(importer, proto->attribute, proto->n_attribute, &call.attributes));
    TRY(bind_inputs(importer, &body, node));
    TRY(import_nodes(importer, &body, function->proto->node, function->proto->n_node));
    node->is_call = true;
    return bind_outputs(importer, &body, node);
}
