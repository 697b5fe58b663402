// Finds the narrowest change to a model's `onednn` block under which a survey finds no fault.
#ifndef OPGATE_DIAGNOSE_CURE_H
#define OPGATE_DIAGNOSE_CURE_H

#include "diagnose/survey.h"

typedef struct {
    Subject subject;     // with the change
    const Survey *proof; // of that subject; NULL if no change helps
} Cure;

// `sick` is the survey of the order's subject.
MUST_USE Status cure_find(const SurveyOptions *options, const Survey *sick, Cure *cure, Error *err);

#endif
