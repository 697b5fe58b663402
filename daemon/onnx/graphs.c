// A graph's initializers, inputs and outputs.
#include "onnx/importer.h"

#include <string.h>

// Until then the format made every initializer an input, with no thought of overriding it.
enum { FIRST_IR_WITH_DEFAULTS = 4 };

static bool lists(char *const *names, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++) {
        if (strcmp(names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

// Says which value failed, and the first op that touches it.
static Status blame(Importer *importer, Status status, const Onnx__Graph *graph, const char *role,
                    const char *name) {
    for (size_t i = 0; status != STATUS_OK && i < graph->n_node; i++) {
        const Onnx__Node *node = graph->node[i];
        if (lists(node->input, node->n_input, name) || lists(node->output, node->n_output, name)) {
            return error_context(importer->err, status, "%s '%s' (of %s)", role, name,
                                 node->op_type);
        }
    }
    return error_context(importer->err, status, "%s '%s'", role, name);
}

static Status import_initializers(Importer *importer, Scope *scope, const Onnx__Graph *proto) {
    int id = NO_VALUE;
    for (size_t i = 0; i < proto->n_initializer; i++) {
        const Onnx__Tensor *dense = proto->initializer[i];
        TRY(scope_define(importer, scope, dense->name, &id));
        Status status = import_tensor(importer, dense, &importer->model->values[id].constant);
        TRY(blame(importer, status, proto, "initializer", dense->name));
    }
    for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
        const Onnx__SparseTensor *sparse = proto->sparse_initializer[i];
        const char *name = sparse->values ? sparse->values->name : "";
        TRY(scope_define(importer, scope, name, &id));
        Tensor *constant = &importer->model->values[id].constant;
        TRY(blame(importer, import_sparse_tensor(importer, sparse, constant), proto, "initializer",
                  name));
    }
    return STATUS_OK;
}

static Status import_input(Importer *importer, Scope *scope, const Onnx__ValueInfo *proto) {
    bool is_main = !scope->outer;
    if (is_main && !*proto->name) {
        return IMPORT_INVALID(importer, "it has no name");
    }
    const int *known = name_map_find(&scope->values, proto->name);
    int id = known ? *known : NO_VALUE;
    if (!known || !tensor_present(&importer->model->values[id].constant)) {
        TRY(scope_define(importer, scope, proto->name, &id));
    } else if (!is_main || importer->files.proto->ir_version < FIRST_IR_WITH_DEFAULTS) {
        return STATUS_OK;
    }
    Tensor declared;
    TRY(import_type(importer, proto->type, &declared));
    Value *value = &importer->model->values[id];
    DType initial = value->constant.dtype;
    if (initial && declared.dtype && initial != declared.dtype) {
        return IMPORT_INVALID(importer, "it is declared as %s, but its initializer is %s",
                              dtype_name(declared.dtype), dtype_name(initial));
    }
    value->declared_type = initial ? initial : declared.dtype;
    value->declared_shape = declared.shape;
    value->default_value = value->constant;
    value->constant = (Tensor){0};
    scope->graph->inputs[scope->graph->input_count++] = id;
    return STATUS_OK;
}

static Status import_output(Importer *importer, const Scope *scope, const Onnx__ValueInfo *proto) {
    Graph *graph = scope->graph;
    int id = NO_VALUE;
    TRY(scope_find(importer, scope, proto->name, &id));
    if (id == NO_VALUE) {
        return IMPORT_INVALID(importer, "it names no value");
    }
    Tensor *declared = &graph->declared_outputs[graph->output_count];
    TRY(import_type(importer, proto->type, declared));
    Value *value = &importer->model->values[id];
    if (name_map_find(&scope->values, proto->name) && value->declared_type == DTYPE_NONE) {
        value->declared_type = declared->dtype;
        value->declared_shape = declared->shape;
    }
    graph->outputs[graph->output_count++] = id;
    return STATUS_OK;
}

static Status add_graph(Importer *importer, const Onnx__Graph *proto, Graph **added) {
    Model *model = importer->model;
    Graph *graph = ARENA_NEW(model->arena, Graph);
    model->graphs = arena_grow(model->arena, model->graphs, model->graph_count, sizeof(Graph *));
    TRY(IMPORT_GOT(importer, graph && model->graphs));
    TRY(import_check_budget(importer, proto->n_output * sizeof(Tensor)));
    graph->id = model->graph_count++;
    graph->inputs = ARENA_ARRAY(model->arena, int, proto->n_input);
    graph->outputs = ARENA_ARRAY(model->arena, int, proto->n_output);
    graph->declared_outputs = ARENA_ARRAY(model->arena, Tensor, proto->n_output);
    *added = model->graphs[graph->id] = graph;
    return IMPORT_GOT(importer, graph->inputs && graph->outputs && graph->declared_outputs);
}

Status import_graph(Importer *importer, const Scope *outer, const Onnx__Graph *proto,
                    Graph **graph) {
    TRY(add_graph(importer, proto, graph));
    Scope scope = {.outer = outer,
                   .call = outer ? outer->call : NULL,
                   .graph = *graph,
                   .values = {.arena = importer->scratch}};
    TRY(import_initializers(importer, &scope, proto));
    for (size_t i = 0; i < proto->n_input; i++) {
        const Onnx__ValueInfo *input = proto->input[i];
        TRY(blame(importer, import_input(importer, &scope, input), proto, "input", input->name));
    }
    TRY(import_nodes(importer, &scope, proto->node, proto->n_node));
    for (size_t i = 0; i < proto->n_output; i++) {
        const Onnx__ValueInfo *output = proto->output[i];
        TRY(blame(importer, import_output(importer, &scope, output), proto, "output",
                  output->name));
    }
    return STATUS_OK;
}
