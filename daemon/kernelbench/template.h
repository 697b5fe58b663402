// The line that --mode=perf prints for a case. A template is "def", "csv", or text with fields.
#ifndef OPGATE_KERNELBENCH_TEMPLATE_H
#define OPGATE_KERNELBENCH_TEMPLATE_H

#include "kernelbench/job.h"

MUST_USE Status template_check(const char *template, Error *err);

// The job's template has been checked.
void template_write(const Job *job, const Result *result, Text *text);

#endif
