// The profile report (docs/admin.md), laid out for people.
#ifndef OPGATE_CLI_PROFILE_H
#define OPGATE_CLI_PROFILE_H

#include "base/arena.h"
#include "cli/json.h"

// Both list at most `top` nodes: the slowest, or those whose time changed most.
void print_profile(Arena *arena, const cJSON *report, size_t top);
void print_profile_comparison(Arena *arena, const cJSON *report, size_t top);

#endif
