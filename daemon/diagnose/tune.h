// The child's side of `opgate tune`.
#ifndef OPGATE_DIAGNOSE_TUNE_H
#define OPGATE_DIAGNOSE_TUNE_H

#include "base/text.h"
#include "diagnose/order.h"

// Appends the report's members to an open object. A crash or a hang is a finding, not a failure.
MUST_USE Status tune_perform(const Order *order, Arena *arena, Text *json, Error *err);

#endif
