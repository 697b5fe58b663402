// One request's trace record (docs/trace.md), laid out for people.
#ifndef OPGATE_CLI_RECORD_H
#define OPGATE_CLI_RECORD_H

#include "base/arena.h"
#include "cli/json.h"

// One line, and with `with_nodes` a table under it.
void print_record(const cJSON *record, bool with_nodes);

// A node's implementation, or "fused into NAME".
const char *node_kernel_text(Arena *arena, const cJSON *node);

#endif
