#include "diagnose/trial.h"

#include "base/json_writer.h"
#include "diagnose/findings.h"
#include "diagnose/inputs.h"
#include "diagnose/tensors.h"
#include "diagnose/timing.h"

#include <string.h>

// Relative to each element and a typical one. Sound kernels in f32 agree better, through any model.
static const double ROUNDING = 1e-3;

typedef struct {
    const Order *order;
    Arena *arena;
    Tensor *inputs;
    Tensor *successor_inputs;
    const char **side; // shared: whose first run is under way; NULL afterwards
} Trial;

// Its place among `values`, or -1.
static int find_by_name(const Model *model, const int *values, int count, const char *name) {
    int place = count - 1;
    while (place >= 0 && strcmp(model->values[values[place]].name, name) != 0) {
        place--;
    }
    return place;
}

static bool fits(const Tensor *tensor, const Value *port) {
    const Shape *declared = &port->declared_shape;
    bool same = tensor->dtype == port->declared_type &&
                (declared->rank == UNKNOWN_RANK || declared->rank == tensor->shape.rank);
    for (int axis = 0; same && axis < declared->rank; axis++) {
        same =
            declared->dims[axis] == UNKNOWN_DIM || declared->dims[axis] == tensor->shape.dims[axis];
    }
    return same;
}

static Status match_inputs(Trial *trial, Error *err) {
    const Model *before = trial->order->subject.model;
    const Model *after = trial->order->successor.model;
    const Graph *graph = after->graphs[0];
    trial->successor_inputs = ARENA_ARRAY(trial->arena, Tensor, graph->input_count);
    if (!trial->successor_inputs) {
        return FAIL_NO_MEMORY(err);
    }
    for (int i = 0; i < graph->input_count; i++) {
        const Value *port = &after->values[graph->inputs[i]];
        Tensor *input = &trial->successor_inputs[i];
        int place = find_by_name(before, before->graphs[0]->inputs, before->graphs[0]->input_count,
                                 port->name);
        *input = place < 0 ? (Tensor){0} : trial->inputs[place];
        if (tensor_present(input) ? !fits(input, port) : !tensor_present(&port->default_value)) {
            return FAIL(err, STATUS_FAILED_PRECONDITION,
                        "input \"%s\" is new or has changed, so the two take different requests",
                        port->name);
        }
    }
    return STATUS_OK;
}

// Whether it differs by more than rounding.
static bool write_output(const char *name, const Tensor *before, const Tensor *after, Text *json) {
    json_begin_object(json, NULL);
    json_string(json, "name", name);
    const char *change = !before || !after ? (before ? "removed" : "added") : NULL;
    if (!change && (before->dtype != after->dtype || !shape_equal(&before->shape, &after->shape))) {
        change = "reshaped";
    }
    Gap gap = change ? (Gap){0} : gap_between_outputs(after, before, 1);
    bool differs = change || gap.worst > ROUNDING;
    if (!change) {
        change = differs ? "different" : gap.absolute > 0 ? "rounding" : "none";
        json_double(json, "largest_difference", gap.absolute);
        json_double(json, "error", gap.overall);
    }
    json_string(json, "change", change);
    json_end_object(json);
    return differs;
}

static void write_outputs(const Rig *before, const Rig *after, Text *json) {
    const int *old_values = before->model->graphs[0]->outputs;
    const int *new_values = after->model->graphs[0]->outputs;
    bool differ = false;
    json_begin_array(json, "outputs");
    for (int i = 0; i < before->output_count; i++) {
        const char *name = before->model->values[old_values[i]].name;
        int place = find_by_name(after->model, new_values, after->output_count, name);
        differ |= write_output(name, &before->outputs[i], place < 0 ? NULL : &after->outputs[place],
                               json);
    }
    for (int i = 0; i < after->output_count; i++) {
        const char *name = after->model->values[new_values[i]].name;
        if (find_by_name(before->model, old_values, before->output_count, name) < 0) {
            write_output(name, NULL, &after->outputs[i], json);
        }
    }
    json_end_array(json);
    json_bool(json, "outputs_differ", differ);
}

static Status first_run(const Trial *trial, const Subject *subject, const Tensor *inputs, Rig **rig,
                        Error *err) {
    *trial->side = subject == &trial->order->subject ? "before" : "after";
    TRY(rig_open(trial->order, subject, inputs, trial->arena, rig, err));
    TRY(rig_run(*rig, trial->order->threads, NULL, err));
    *trial->side = NULL;
    return STATUS_OK;
}

// The successor goes first: what serves now may be known to crash, and be why it is replaced.
static Status compare(void *context, Text *json, Error *err) {
    const Trial *trial = context;
    Rig *before = NULL;
    Rig *after = NULL;
    Timing timing;
    TRY(first_run(trial, &trial->order->successor, trial->successor_inputs, &after, err));
    TRY(first_run(trial, &trial->order->subject, trial->inputs, &before, err));
    write_outputs(before, after, json);
    TRY(timing_compare(before, after, trial->order->threads, &timing, err));
    timing_write(&timing, "time", json);
    return STATUS_OK;
}

static Status perform(Trial *trial, Accident *accident, Text *json, Error *err) {
    TRY(trial->side ? inputs_choose(trial->order, trial->arena, &trial->inputs, err)
                    : FAIL_NO_MEMORY(err));
    TRY(match_inputs(trial, err));
    Status status = experiment_run(compare, trial, trial->order->hang_seconds, json, accident, err);
    inputs_write(trial->order->subject.model, trial->inputs, json);
    json_optional_string(json, "side", *trial->side);
    return status;
}

void trial_perform(const Order *order, Arena *arena, Text *json) {
    Trial trial = {order, arena, .side = (const char **)shared_alloc(arena, 1, sizeof(char *))};
    Accident accident = {0};
    Error err;
    if (perform(&trial, &accident, json, &err) != STATUS_OK) {
        json_string(json, "error", err.message);
    }
    if (accident.outcome) {
        write_accident(&accident, "fault", json);
    }
    bool is_old_fault = accident.outcome && *trial.side && strcmp(*trial.side, "before") == 0;
    json_bool(json, "ok", !accident.outcome || is_old_fault);
}
