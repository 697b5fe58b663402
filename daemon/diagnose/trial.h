// The child's side of a dry run: one request on what serves now, and on what would.
#ifndef OPGATE_DIAGNOSE_TRIAL_H
#define OPGATE_DIAGNOSE_TRIAL_H

#include "base/text.h"
#include "diagnose/order.h"

// Appends the report's members to an open object. Whatever goes wrong is one of them.
void trial_perform(const Order *order, Arena *arena, Text *json);

#endif
