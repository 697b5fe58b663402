// Ranks the kernels that compute in bf16 or int8 by the accuracy that they cost.
#ifndef OPGATE_DIAGNOSE_ACCURACY_H
#define OPGATE_DIAGNOSE_ACCURACY_H

#include "diagnose/survey.h"

// Appends the member "accuracy", and "precision_error" if it has any item. `survey` is that of the
// order's subject.
MUST_USE Status accuracy_write(const SurveyOptions *options, const Survey *survey, Text *json,
                               Error *err);

#endif
