// The process that diagnosis runs in: a fresh start of the daemon's own program, which shares no
// memory, lock or thread with it. It ends with the thread that started it, and inherits that
// thread's priority.
#ifndef OPGATE_DIAGNOSE_CHILD_H
#define OPGATE_DIAGNOSE_CHILD_H

#include "base/text.h"
#include "diagnose/order.h"

// --- In the daemon

// Blocks until the child has answered, or `stopping` is set. On success `answer`, which starts out
// empty, holds the child's text. The order is only read.
MUST_USE Status child_ask(Order *order, const atomic_bool *stopping, Text *answer, Error *err);

// --- In the child

bool child_is_requested(int argc, char **argv);

typedef Status (*ChildWork)(const Order *order, Arena *arena, Text *answer, Error *err);

// Takes the order, does the work, answers and exits.
_Noreturn void child_serve(ChildWork work);

#endif
