// Gets whole lines to standard error without waiting for its reader. A line is written at once if
// the stream can take it; otherwise it waits, in order, in a bounded backlog that a thread drains.
// Private to the log.
#ifndef OPGATE_BASE_LOG_OUTPUT_H
#define OPGATE_BASE_LOG_OUTPUT_H

#include "base/text.h"

#include <limits.h>
#include <stdint.h>

// A pipe takes this much whole or not at all, so no other writer's bytes can land inside a line.
enum { LOG_LINE_CAPACITY = PIPE_BUF };

// Appends the line that stands for those that were dropped.
typedef void DescribeLoss(int64_t lines, Text *notice);

// `line` ends in its newline.
void log_output_write(const char *line, size_t length, DescribeLoss *describe_loss);

// For a process about to die. Async-signal-safe; it passes the backlog, and waits a second at most.
void log_output_write_last(const char *line, size_t length);

#endif
