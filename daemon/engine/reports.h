// The engine's statistics as text. Each call is quick, is safe from any thread, works before the
// daemon is ready, and appends; the caller checks the Text's `failed`. docs/metrics.md lists the
// metrics and the fields.
#ifndef OPGATE_ENGINE_REPORTS_H
#define OPGATE_ENGINE_REPORTS_H

#include "engine/engine.h"

// Prometheus's text format 0.0.4.
void engine_write_metrics(Engine *engine, Text *text);

// Time by back end, op and node, as JSON; with `compare`, for the previous generation too.
// `version`, and the failures, are engine_acquire_model's.
MUST_USE Status engine_report_profile(Engine *engine, const char *model, const char *version,
                                      bool compare, Text *json, Error *err);

// Request rate and latency over time, and when each generation began, as JSON.
void engine_report_activity(Engine *engine, Text *json);

#endif
