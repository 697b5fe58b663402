#include "diagnose/findings.h"

#include "base/json_writer.h"

#include <string.h>

static const char *const FAULT_NAMES[] = {
    [OUTCOME_WRONG] = "wrong", [OUTCOME_CRASHED] = "crashed", [OUTCOME_HUNG] = "hung"};

void write_kernel(const Survey *survey, int index, Text *json) {
    const Finding *finding = &survey->findings[index];
    const Node *node = index < survey->model->node_count ? survey->model->nodes[index] : NULL;
    json_string(json, "name", node ? node->name : finding->name);
    json_string(json, "op", node ? node->op_type : finding->op);
    if (node && strcmp(node->op_type, finding->op) != 0) {
        json_string(json, "computes", finding->op);
    }
    json_string(json, "backend", finding->is_native ? "native" : "onednn");
    json_string(json, "impl", *finding->impl ? finding->impl : NULL);
    if (finding->verdict.dtype) {
        json_string(json, "dtype", dtype_name(finding->verdict.dtype));
    }
}

static void write_fused(const Survey *survey, int index, Text *json) {
    json_begin_array(json, "fused");
    for (int id = 0; id < survey->model->node_count; id++) {
        if (id != index && survey->findings[id].on_onednn && survey->findings[id].host == index) {
            json_string(json, NULL, survey->model->nodes[id]->name);
        }
    }
    json_end_array(json);
}

void write_fault(const Survey *survey, int index, Text *json) {
    const Finding *finding = &survey->findings[index];
    json_begin_object(json, NULL);
    write_kernel(survey, index, json);
    json_string(json, "fault", FAULT_NAMES[finding->verdict.outcome]);
    if (finding->verdict.outcome == OUTCOME_WRONG) {
        json_double(json, "error", finding->verdict.error);
        json_double(json, "tolerance", finding->verdict.tolerance);
        write_fused(survey, index, json);
    } else {
        json_null(json, "error");
        json_string(json, "detail", finding->accident.text);
    }
    json_string(json, "shapes", input_shapes_text(&finding->shapes).text);
    json_int(json, "threads", finding->threads);
    json_optional_string(json, "bench", *finding->bench ? finding->bench : NULL);
    json_end_object(json);
}

void write_accident(const Accident *accident, const char *key, Text *json) {
    json_begin_object(json, key);
    json_string(json, "name", accident->node);
    json_string(json, "op", accident->op);
    json_string(json, "backend", accident->onednn ? "onednn" : "native");
    json_string(json, "impl", *accident->impl ? accident->impl : NULL);
    json_string(json, "fault", FAULT_NAMES[accident->outcome]);
    json_string(json, "detail", accident_text(accident).text);
    json_string(json, "shapes", input_shapes_text(&accident->shapes).text);
    json_end_object(json);
}
