// The child's side of `opgate verify`.
#ifndef OPGATE_DIAGNOSE_VERIFY_H
#define OPGATE_DIAGNOSE_VERIFY_H

#include "base/text.h"
#include "diagnose/order.h"

// Appends the report's members to an open object. A fault that it finds is no failure.
MUST_USE Status verify_perform(const Order *order, Arena *arena, Text *json, Error *err);

#endif
