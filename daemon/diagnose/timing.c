#include "diagnose/timing.h"

#include "base/clock.h"
#include "base/json_writer.h"

#include <math.h>
#include <stdlib.h>

// Eight pairs are the fewest whose extremes bound a median at 99%.
enum { FEWEST_PAIRS = 8, USUAL_PAIRS = 21, MOST_PAIRS = 1001 };
static const int64_t BRIEF_NS = 300000000;
static const int64_t LONG_NS = 5000000000;
// Two plans with the same kernels differ by up to this much, through where their memory lies.
static const double LEAST_CHANGE = 0.02;

static int ascending(const void *a, const void *b) {
    double difference = *(const double *)a - *(const double *)b;
    return (difference > 0) - (difference < 0);
}

double median_of(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static bool is_enough(int pairs, int64_t spent_ns) {
    return pairs == MOST_PAIRS || (pairs >= USUAL_PAIRS && spent_ns > BRIEF_NS) ||
           (pairs >= FEWEST_PAIRS && spent_ns > LONG_NS);
}

static Status run_pair(Rig *before, Rig *after, int threads, int turn, Error *err) {
    TRY(rig_run(turn % 2 ? before : after, threads, NULL, err));
    return rig_run(turn % 2 ? after : before, threads, NULL, err);
}

Status timing_compare(Rig *before, Rig *after, int threads, Timing *timing, Error *err) {
    double before_us[MOST_PAIRS];
    double after_us[MOST_PAIRS];
    double ratios[MOST_PAIRS];
    int pairs = 0;
    TRY(run_pair(before, after, threads, 1, err)); // plans, and touches the memory
    for (int64_t start = clock_monotonic_ns(); !is_enough(pairs, clock_monotonic_ns() - start);
         pairs++) {
        TRY(run_pair(before, after, threads, pairs, err));
        before_us[pairs] = (double)before->ns / 1000;
        after_us[pairs] = (double)after->ns / 1000;
        ratios[pairs] = (double)(after->ns + 1) / (double)(before->ns + 1);
    }
    *timing = (Timing){median_of(before_us, pairs), median_of(after_us, pairs),
                       median_of(ratios, pairs), .pairs = pairs};
    // The sign test's interval, which assumes nothing of how the noise is spread.
    int outside = (int)fmax(0, (pairs - 2.58 * sqrt(pairs)) / 2 - 0.5);
    timing->low = ratios[outside];
    timing->high = ratios[pairs - 1 - outside];
    return STATUS_OK;
}

bool timing_is_gain(const Timing *timing) {
    return timing->high < 1 - LEAST_CHANGE;
}

bool timing_is_loss(const Timing *timing) {
    return timing->low > 1 + LEAST_CHANGE;
}

void timing_write(const Timing *timing, const char *key, Text *json) {
    json_begin_object(json, key);
    json_double(json, "before_us", timing->before_us);
    json_double(json, "after_us", timing->after_us);
    json_double(json, "ratio", timing->ratio);
    json_double(json, "ratio_low", timing->low);
    json_double(json, "ratio_high", timing->high);
    json_int(json, "pairs", timing->pairs);
    json_bool(json, "within_noise", !timing_is_gain(timing) && !timing_is_loss(timing));
    json_end_object(json);
}
