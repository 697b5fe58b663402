#include "diagnose/verify.h"

#include "base/json_writer.h"
#include "diagnose/accuracy.h"
#include "diagnose/amendment.h"
#include "diagnose/cure.h"
#include "diagnose/findings.h"
#include "diagnose/inputs.h"

static int count_outcome(const Survey *survey, Outcome outcome) {
    int count = 0;
    for (int i = 0; i < survey->count; i++) {
        count += survey->findings[i].verdict.outcome == outcome;
    }
    return count;
}

static const char *summary_of(const Survey *survey) {
    if (survey_count_faults(survey)) {
        return "diverged";
    }
    if (!survey->is_complete) {
        return "incomplete";
    }
    return count_outcome(survey, OUTCOME_PASSED) ? "passed" : "untested";
}

static void write_summary(const Order *order, const Survey *survey, Text *json) {
    json_begin_array(json, "threads");
    json_int(json, NULL, order->threads);
    if (order->also_one_thread) {
        json_int(json, NULL, 1);
    }
    json_end_array(json);
    json_bool(json, "ok", survey->is_complete && !survey_count_faults(survey));
    json_string(json, "verdict", summary_of(survey));
    json_optional_string(json, "error", survey->is_complete ? NULL : survey->error.message);
    json_int(json, "passed", count_outcome(survey, OUTCOME_PASSED));
    if (survey->has_output_error) {
        json_double(json, "output_error", survey->output_error);
    }
}

static void write_findings(const Survey *survey, Text *json) {
    json_begin_array(json, "diverging");
    for (int i = 0; i < survey->count; i++) {
        if (outcome_is_fault(survey->findings[i].verdict.outcome)) {
            write_fault(survey, i, json);
        }
    }
    json_end_array(json);
    json_begin_array(json, "untested");
    for (int i = 0; i < survey->count; i++) {
        if (survey->findings[i].verdict.outcome == OUTCOME_UNTESTED) {
            json_begin_object(json, NULL);
            write_kernel(survey, i, json);
            json_string(json, "why", survey->findings[i].verdict.why_untested);
            json_end_object(json);
        }
    }
    json_end_array(json);
}

Status verify_perform(const Order *order, Arena *arena, Text *json, Error *err) {
    Tensor *inputs = NULL;
    Survey *survey = NULL;
    Cure cure = {0};
    TRY(inputs_choose(order, arena, &inputs, err));
    SurveyOptions options = {.order = order, .inputs = inputs, .arena = arena};
    TRY(survey_run(&options, &order->subject, &survey, err));
    if (survey_count_faults(survey)) {
        TRY(cure_find(&options, survey, &cure, err));
    }
    inputs_write(order->subject.model, inputs, json);
    write_summary(order, survey, json);
    write_findings(survey, json);
    write_onednn_block(json, "suggested", cure.proof ? &cure.subject : NULL);
    if (cure.proof && cure.proof->has_output_error) {
        json_double(json, "suggested_output_error", cure.proof->output_error);
    }
    return accuracy_write(&options, survey, json, err);
}
