// Parts of the operator reports, as members of an open JSON object. docs/admin.md has the fields.
#ifndef OPGATE_ENGINE_REPORT_H
#define OPGATE_ENGINE_REPORT_H

#include "engine/probe.h"

// "failed". With no generation the array is empty.
void report_failed(const Generation *generation, Text *json);

// "changes" and "models". It plans both sides, so it is slow.
void report_differences(const Generation *previous, const Generation *next, const Prober *prober,
                        Text *json);

#endif
