// Times two rigs against each other, in turns, so that other load on the machine slows both alike.
#ifndef OPGATE_DIAGNOSE_TIMING_H
#define OPGATE_DIAGNOSE_TIMING_H

#include "base/text.h"
#include "diagnose/rig.h"

typedef struct {
    double before_us; // medians
    double after_us;
    double ratio; // the median of after over before, and the ends of its 99% confidence interval
    double low;
    double high;
    int pairs;
} Timing;

MUST_USE Status timing_compare(Rig *before, Rig *after, int threads, Timing *timing, Error *err);

// Whether all of the interval lies more than 2% below 1, or above.
bool timing_is_gain(const Timing *timing);
bool timing_is_loss(const Timing *timing);

void timing_write(const Timing *timing, const char *key, Text *json);

// Sorts the values.
double median_of(double *values, int count);

#endif
