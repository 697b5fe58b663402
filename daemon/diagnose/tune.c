// Moves are tried on the whole model, the most promising first, and kept only if it gains beyond
// the noise. Trying many could keep one by luck, so the result is then measured afresh.
#include "diagnose/tune.h"

#include "base/json_writer.h"
#include "cpu/running.h"
#include "diagnose/findings.h"
#include "diagnose/inputs.h"
#include "diagnose/tensors.h"
#include "diagnose/timing.h"
#include "diagnose/tuner.h"

#include <stdlib.h>

static const double LEAST_PROMISE = 0.01; // of the model's time

static int most_promising_first(const void *a, const void *b) {
    const Move *first = a;
    const Move *second = b;
    if (first->gain_us != second->gain_us) {
        return first->gain_us > second->gain_us ? -1 : 1;
    }
    return (int)first->direction - (int)second->direction;
}

// Under load requests run on one thread. A loss there must be smaller than the gain on all.
static Status judge(const Tuner *tuner, Rig *before, Rig *after, Timing timings[2], bool *gains) {
    TRY(timing_compare(before, after, tuner->order->threads, &timings[0], tuner->err));
    *gains = timing_is_gain(&timings[0]);
    if (*gains && tuner->order->also_one_thread) {
        TRY(timing_compare(before, after, 1, &timings[1], tuner->err));
        *gains = !timing_is_loss(&timings[1]) || timings[0].ratio * timings[1].ratio < 1;
    }
    return STATUS_OK;
}

static Status try_move(Tuner *tuner, const Move *move, Rig **best) {
    Arena *arena = arena_create();
    Amendment amendment;
    Rig *rig = NULL;
    Timing timings[2];
    bool gains = false;
    TRY(arena ? tuner_open_move(tuner, &tuner->kept, move, arena, &amendment, &rig)
              : FAIL_NO_MEMORY(tuner->err));
    TRY(judge(tuner, *best, rig, timings, &gains));
    if (gains) {
        tuner->kept = amendment;
        *best = rig;
    } else {
        arena_destroy(arena);
    }
    return STATUS_OK;
}

static void write_rows(const Tuner *tuner, Text *json) {
    const Model *model = tuner->present->model;
    json_begin_array(json, "kernels");
    for (int id = 0; id < tuner->count; id++) {
        const Row *row = &tuner->rows[id];
        if (!row->is_timed) {
            continue;
        }
        json_begin_object(json, NULL);
        json_string(json, "name",
                    id < model->node_count ? model->nodes[id]->name : RUNNING_REORDER_NODE);
        json_string(json, "op", row->op);
        json_string(json, "backend", row->on_onednn ? "onednn" : "native");
        json_string(json, "impl", row->impl);
        json_double(json, "onednn_us", row->onednn_us);
        json_double(json, "native_us", row->native_us);
        if (row->native_fused_us > 0) {
            json_double(json, "native_fused_us", row->native_fused_us);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

static Status write_suggestion(Tuner *tuner, Rig *best, Text *json) {
    Timing timings[2];
    bool gains = false;
    TRY(best == tuner->present ? STATUS_OK : judge(tuner, tuner->present, best, timings, &gains));
    if (!gains) {
        write_onednn_block(json, "suggested", NULL);
        return STATUS_OK;
    }
    Subject amended;
    TRY(amendment_apply(&tuner->kept, &tuner->order->subject, tuner->arena, &amended, tuner->err));
    write_onednn_block(json, "suggested", &amended);
    timing_write(&timings[0], "time", json);
    if (tuner->order->also_one_thread) {
        timing_write(&timings[1], "time_on_one_thread", json);
    }
    Gap gap = gap_between_outputs(best->outputs, tuner->present->outputs, best->output_count);
    json_double(json, "output_change", gap.overall);
    return STATUS_OK;
}

static Status time_model(Tuner *tuner, double *model_us) {
    double runs_us[6];
    for (size_t i = 0; i < COUNT_OF(runs_us); i++) {
        TRY(rig_run(tuner->present, tuner->order->threads, NULL, tuner->err));
        runs_us[i] = (double)tuner->present->ns / 1000;
    }
    *model_us = median_of(runs_us + 1, COUNT_OF(runs_us) - 1); // the first run plans
    return STATUS_OK;
}

static Status tune(void *context, Text *json, Error *err) {
    Tuner *tuner = context;
    const Subject *subject = &tuner->order->subject;
    double model_us = 0;
    tuner->err = err;
    tuner->rows = ARENA_ARRAY(tuner->arena, Row, tuner->count);
    TRY(tuner->rows ? amendment_create(subject->model, tuner->arena, &tuner->unchanged, err)
                    : FAIL_NO_MEMORY(err));
    TRY(rig_open(tuner->order, subject, tuner->inputs, tuner->arena, &tuner->present, err));
    TRY(time_model(tuner, &model_us));
    TRY(tuner_find_moves(tuner));
    tuner->kept = tuner->unchanged;
    Rig *best = tuner->present;
    if (tuner->move_count) {
        qsort(tuner->moves, (size_t)tuner->move_count, sizeof(Move), most_promising_first);
    }
    for (int i = 0; i < tuner->move_count && tuner->moves[i].gain_us > LEAST_PROMISE * model_us;
         i++) {
        TRY(try_move(tuner, &tuner->moves[i], &best));
    }
    json_double(json, "model_us", model_us);
    write_rows(tuner, json);
    return write_suggestion(tuner, best, json);
}

Status tune_perform(const Order *order, Arena *arena, Text *json, Error *err) {
    Tensor *inputs = NULL;
    TRY(inputs_choose(order, arena, &inputs, err));
    Tuner tuner = {order, inputs, arena, .count = order->subject.model->node_count + 1};
    Accident accident;
    Status status = experiment_run(tune, &tuner, order->hang_seconds, json, &accident, err);
    if (accident.outcome) {
        write_accident(&accident, "fault", json);
        write_onednn_block(json, "suggested", NULL);
    }
    json_bool(json, "ok", status == STATUS_OK);
    json_int(json, "threads", order->threads);
    inputs_write(order->subject.model, inputs, json);
    return accident.outcome ? STATUS_OK : status;
}
