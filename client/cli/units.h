// Figures as people read them. The strings live in the arena.
#ifndef OPGATE_CLI_UNITS_H
#define OPGATE_CLI_UNITS_H

#include "base/arena.h"

// "3.1 us", "812 us", "8.12 ms", "1.50 s"
const char *time_text(Arena *arena, double microseconds);

// "88.6%"
const char *share_text(Arena *arena, double share);

#endif
