#include "diagnose/kernel_times.h"

#include "base/clock.h"
#include "diagnose/timing.h"

enum { FEWEST_ROUNDS = 5, MOST_ROUNDS = 31 };
static const int64_t ENOUGH_NS = 200000000;

typedef double Samples[MOST_ROUNDS];

static const Node *host_of(const Rig *present, int id) {
    return id >= 0 && id < present->model->node_count ? rig_host_of(present, id) : NULL;
}

// Adds the last run of `timed` to that round, by the kernels of `present`.
static void add_run(const Rig *present, const Rig *timed, int round, Samples *samples) {
    const Model *model = present->model;
    for (int id = 0; id < model->node_count; id++) {
        const Node *host = host_of(present, id);
        samples[host ? host->id : id][round] += (double)timed->trace->nodes[id].ns / 1000;
    }
    for (int i = 0; i < timed->trace->conversion_count; i++) {
        const ConversionTrace *conversion = &timed->trace->conversions[i];
        const Node *producer = model->values[conversion->value].producer;
        const Node *writer = producer ? host_of(present, producer->id) : NULL;
        const Node *reader = host_of(present, conversion->before_node);
        double us = (double)conversion->ran.ns / 1000;
        samples[model->node_count][round] += us;
        if (writer) {
            samples[writer->id][round] += us;
        }
        if (reader && reader != writer) {
            samples[reader->id][round] += us;
        }
    }
}

Status kernel_times(Rig *present, Rig *other, int threads, Arena *arena, KernelTime **times,
                    Error *err) {
    int count = present->model->node_count + 1;
    Samples *present_us = ARENA_ARRAY(arena, Samples, count);
    Samples *other_us = ARENA_ARRAY(arena, Samples, count);
    *times = ARENA_ARRAY(arena, KernelTime, count);
    if (!present_us || !other_us || !*times) {
        return FAIL_NO_MEMORY(err);
    }
    TRY(rig_run(other, threads, NULL, err));
    int64_t end_ns = clock_monotonic_ns() + ENOUGH_NS;
    int rounds = 0;
    for (; rounds < MOST_ROUNDS && (rounds < FEWEST_ROUNDS || clock_monotonic_ns() < end_ns);
         rounds++) {
        TRY(rig_run(present, threads, NULL, err));
        TRY(rig_run(other, threads, NULL, err));
        add_run(present, present, rounds, present_us);
        add_run(present, other, rounds, other_us);
    }
    for (int id = 0; id < count; id++) {
        (*times)[id] =
            (KernelTime){median_of(present_us[id], rounds), median_of(other_us[id], rounds)};
    }
    return STATUS_OK;
}
