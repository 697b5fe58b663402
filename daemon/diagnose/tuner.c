#include "diagnose/tuner.h"

#include "cpu/running.h"
#include "diagnose/kernel_times.h"

#include <string.h>

static const double LEAST_KERNEL_GAIN = 0.1; // of its own time

static void note_kernels(Tuner *tuner) {
    const Rig *present = tuner->present;
    for (int id = 0; id < tuner->count - 1; id++) {
        const KernelChoice *choice = &present->trace->nodes[id].choice;
        const Node *host = rig_host_of(present, id);
        bool on_onednn = choice->backend == BACKEND_ONEDNN;
        if (!host || !(on_onednn || choice->reason == REASON_NATIVE_FASTER)) {
            continue;
        }
        tuner->unchanged.nodes[id].op = on_onednn ? present->model->nodes[id]->op_type : NULL;
        Row *row = &tuner->rows[host->id];
        row->has_followers |= host->id != id;
        if (host->id == id) {
            *row =
                (Row){host->op_type, choice->impl, on_onednn, .has_followers = row->has_followers};
        }
    }
    for (int i = 0; i < present->trace->conversion_count; i++) {
        const KernelChoice *choice = &present->trace->conversions[i].ran.choice;
        if (choice->backend == BACKEND_ONEDNN) {
            tuner->rows[tuner->count - 1] =
                (Row){RUNNING_REORDER_OP, choice->impl, .on_onednn = true};
        }
    }
}

Status tuner_open_move(const Tuner *tuner, const Amendment *base, const Move *move, Arena *arena,
                       Amendment *amendment, Rig **rig) {
    const Subject *subject = &tuner->order->subject;
    TRY(amendment_copy(base, subject->model, tuner->arena, amendment, tuner->err));
    for (int id = 0; id < tuner->count; id++) {
        const Node *host = id < tuner->count - 1 ? rig_host_of(tuner->present, id) : NULL;
        NodeChange *change = &amendment->nodes[id];
        bool is_moved = move->kernels[id];
        change->off |= move->direction == TO_NATIVE_FUSED
                           ? host && move->kernels[host->id]
                           : is_moved && move->direction == TO_NATIVE;
        change->preferred |= is_moved && move->direction == TO_ONEDNN;
        if (is_moved && move->direction == TO_OTHER_IMPL) {
            change->impl_off = tuner->rows[id].impl;
        }
    }
    Subject amended;
    TRY(amendment_apply(amendment, subject, arena, &amended, tuner->err));
    return rig_open(tuner->order, &amended, tuner->inputs, arena, rig, tuner->err);
}

// A move of no kernel yet.
static Status add_move(Tuner *tuner, Direction direction, Move **move) {
    tuner->moves = arena_grow(tuner->arena, tuner->moves, (size_t)tuner->move_count, sizeof(Move));
    bool *kernels = ARENA_ARRAY(tuner->arena, bool, tuner->count);
    if (!tuner->moves || !kernels) {
        return FAIL_NO_MEMORY(tuner->err);
    }
    *move = &tuner->moves[tuner->move_count++];
    **move = (Move){direction, kernels, 0};
    return STATUS_OK;
}

static void note_time(Row *row, Direction direction, KernelTime time) {
    row->is_timed = true;
    if (direction == TO_NATIVE_FUSED) {
        row->native_fused_us = time.other_us;
    } else {
        row->onednn_us = row->on_onednn ? time.present_us : time.other_us;
        row->native_us = row->on_onednn ? time.other_us : time.present_us;
    }
}

// Times all the move's kernels, and leaves in it those that gain.
static Status sift(Tuner *tuner, Move *move, Arena *arena) {
    Amendment amendment;
    Rig *other = NULL;
    KernelTime *times = NULL;
    TRY(tuner_open_move(tuner, &tuner->unchanged, move, arena, &amendment, &other));
    TRY(kernel_times(tuner->present, other, tuner->order->threads, arena, &times, tuner->err));
    for (int id = 0; id < tuner->count; id++) {
        if (move->kernels[id]) {
            double gain_us = times[id].present_us - times[id].other_us;
            note_time(&tuner->rows[id], move->direction, times[id]);
            move->kernels[id] = gain_us > LEAST_KERNEL_GAIN * times[id].present_us;
            move->gain_us += move->kernels[id] ? gain_us : 0;
        }
    }
    return STATUS_OK;
}

// The move for the kernels that are like that row.
static Status time_move(Tuner *tuner, const Row *like, Direction direction) {
    Move *move = NULL;
    bool any = false;
    TRY(add_move(tuner, direction, &move));
    for (int id = 0; id < tuner->count; id++) {
        const Row *row = &tuner->rows[id];
        move->kernels[id] = row->op && strcmp(row->op, like->op) == 0 &&
                            row->on_onednn == like->on_onednn &&
                            (direction != TO_NATIVE_FUSED || row->has_followers);
        any |= move->kernels[id];
    }
    Arena *arena = arena_create();
    Status status = arena ? STATUS_OK : FAIL_NO_MEMORY(tuner->err);
    status = arena && any ? sift(tuner, move, arena) : status;
    arena_destroy(arena);
    return status;
}

// Where all that use an implementation lose to native kernels, the next one may beat both.
static Status add_impl_move(Tuner *tuner, Move native) {
    Move *move = NULL;
    TRY(add_move(tuner, TO_OTHER_IMPL, &move));
    for (int id = 0; id < tuner->count; id++) {
        bool all_lose = native.kernels[id];
        for (int other = 0; all_lose && other < tuner->count; other++) {
            all_lose = native.kernels[other] || !tuner->rows[other].on_onednn ||
                       strcmp(tuner->rows[other].impl, tuner->rows[id].impl) != 0;
        }
        move->kernels[id] = all_lose;
        move->gain_us = all_lose ? native.gain_us : move->gain_us;
    }
    return STATUS_OK;
}

Status tuner_find_moves(Tuner *tuner) {
    note_kernels(tuner);
    for (const Row *row = tuner->rows; row < tuner->rows + tuner->count; row++) {
        if (!row->op || row->is_timed) {
            continue;
        }
        TRY(time_move(tuner, row, row->on_onednn ? TO_NATIVE : TO_ONEDNN));
        if (row->on_onednn) {
            TRY(add_impl_move(tuner, tuner->moves[tuner->move_count - 1]));
            TRY(time_move(tuner, row, TO_NATIVE_FUSED));
        }
    }
    return STATUS_OK;
}
