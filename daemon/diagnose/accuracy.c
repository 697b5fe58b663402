// A kernel's cost is how far the model's outputs move from those in f32 when it alone is lowered.
// That takes a plan and a run for each, so those with the largest errors of their own go first.
#include "diagnose/accuracy.h"

#include "base/clock.h"
#include "base/json_writer.h"
#include "diagnose/amendment.h"
#include "diagnose/findings.h"
#include "diagnose/rig.h"
#include "diagnose/tensors.h"

#include <stdlib.h>

// Of `hang_seconds`.
static const double TIME_SHARE = 0.25;
static const double NOT_MEASURED = -1;

typedef struct {
    int id;
    double own_error;
    double output_error;
} Cost;

typedef struct {
    const SurveyOptions *options;
    const Survey *survey;
    Cost *costs; // shared
    int count;
    double *total; // shared: with all of them lowered
    Rig *exact;
} Ranking;

static int costlier_first(const void *a, const void *b) {
    const Cost *first = a;
    const Cost *second = b;
    double lead = first->output_error != second->output_error
                      ? first->output_error - second->output_error
                      : first->own_error - second->own_error;
    return (lead < 0) - (lead > 0);
}

// A node that is not on oneDNN computes in f32; bf16 also has a list of its own.
static Status lower_only(const Ranking *ranking, int id, Arena *arena, Subject *subject,
                         Error *err) {
    const Finding *findings = ranking->survey->findings;
    bool is_bf16 = findings[id].verdict.dtype == DTYPE_BF16;
    *subject = ranking->options->order->subject;
    NameList *list = &own_level(subject)->lists[is_bf16 ? LIST_BF16_NODES_OFF : LIST_NODES_OFF];
    for (int i = 0; i < ranking->count; i++) {
        if (ranking->costs[i].id != id) {
            TRY(name_list_add(list, subject->model->nodes[ranking->costs[i].id]->name, arena, err));
        }
    }
    return STATUS_OK;
}

static Status output_error_of(const Ranking *ranking, const Subject *subject, Arena *arena,
                              Rig **rig, double *error, Error *err) {
    const SurveyOptions *options = ranking->options;
    TRY(rig_open(options->order, subject, options->inputs, arena, rig, err));
    TRY(rig_run(*rig, options->order->threads, NULL, err));
    *error =
        gap_between_outputs((*rig)->outputs, ranking->exact->outputs, (*rig)->output_count).overall;
    return STATUS_OK;
}

static Status measure_one(const Ranking *ranking, Cost *cost, Arena *arena, Error *err) {
    Subject subject;
    Rig *rig = NULL;
    double error = 0;
    TRY(lower_only(ranking, cost->id, arena, &subject, err));
    TRY(output_error_of(ranking, &subject, arena, &rig, &error, err));
    // Some are lowered only because their input is.
    if (rig->trace->nodes[cost->id].choice.dtype != DTYPE_F32) {
        cost->output_error = error;
    }
    return STATUS_OK;
}

static Status measure_all(void *context, Text *report, Error *err) {
    (void)report;
    Ranking *ranking = context;
    const SurveyOptions *options = ranking->options;
    const Order *order = options->order;
    int64_t end_ns = clock_monotonic_ns() + (int64_t)(order->hang_seconds * TIME_SHARE * 1e9);
    Subject exact = order->subject;
    exact.levels[0].disabled = true; // which also means f32
    Rig *lowered = NULL;
    TRY(rig_open(order, &exact, options->inputs, options->arena, &ranking->exact, err));
    TRY(rig_run(ranking->exact, order->threads, NULL, err));
    TRY(output_error_of(ranking, &order->subject, options->arena, &lowered, ranking->total, err));
    // Each rig outlives the making of the next, which shares most of its packed weights.
    Arena *previous = NULL;
    for (int i = 0; i < ranking->count && clock_monotonic_ns() < end_ns; i++) {
        Arena *arena = arena_create();
        TRY(arena ? measure_one(ranking, &ranking->costs[i], arena, err) : FAIL_NO_MEMORY(err));
        arena_destroy(previous);
        previous = arena;
    }
    return STATUS_OK;
}

static void write_costs(const Ranking *ranking, Text *json) {
    if (*ranking->total != NOT_MEASURED) {
        json_double(json, "precision_error", *ranking->total);
    }
    json_begin_array(json, "accuracy");
    for (const Cost *cost = ranking->costs; cost < ranking->costs + ranking->count; cost++) {
        json_begin_object(json, NULL);
        write_kernel(ranking->survey, cost->id, json);
        json_double(json, "error", cost->own_error);
        if (cost->output_error != NOT_MEASURED) {
            json_double(json, "output_error", cost->output_error);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

Status accuracy_write(const SurveyOptions *options, const Survey *survey, Text *json, Error *err) {
    int node_count = survey->model->node_count;
    Ranking ranking = {options, survey,
                       shared_alloc(options->arena, (size_t)node_count, sizeof(Cost)),
                       .total = shared_alloc(options->arena, 1, sizeof(double))};
    if (!ranking.costs || !ranking.total) {
        return FAIL_NO_MEMORY(err);
    }
    *ranking.total = NOT_MEASURED;
    for (int id = 0; id < node_count; id++) {
        const Verdict *verdict = &survey->findings[id].verdict;
        if (verdict->lowered) {
            ranking.costs[ranking.count++] = (Cost){id, verdict->overall, NOT_MEASURED};
        }
    }
    qsort(ranking.costs, (size_t)ranking.count, sizeof(Cost), costlier_first);
    // A fault would drown the costs. If measuring fails, the kernels' own errors still rank them.
    if (ranking.count && survey->is_complete && !survey_count_faults(survey)) {
        Accident accident;
        Error failure;
        if (experiment_run(measure_all, &ranking, options->order->hang_seconds, NULL, &accident,
                           &failure) != STATUS_OK) {
            json_string(json, "accuracy_error", failure.message);
        }
        qsort(ranking.costs, (size_t)ranking.count, sizeof(Cost), costlier_first);
    }
    write_costs(&ranking, json);
    return STATUS_OK;
}
