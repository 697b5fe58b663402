// Clocks, in nanoseconds. Safe from any thread.
#ifndef OPGATE_BASE_CLOCK_H
#define OPGATE_BASE_CLOCK_H

#include <stdint.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

enum { CLOCK_TEXT_CAPACITY = 40 };

// Never steps back; for durations and deadlines.
int64_t clock_monotonic_ns(void);

// Since the Unix epoch; for people.
int64_t clock_wall_ns(void);

// Writes a wall time as "2026-01-05T09:30:00.123Z".
void clock_format(int64_t wall_ns, char text[CLOCK_TEXT_CAPACITY]);

#endif
