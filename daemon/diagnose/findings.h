// Findings as JSON. docs/diagnosis.md lists the fields.
#ifndef OPGATE_DIAGNOSE_FINDINGS_H
#define OPGATE_DIAGNOSE_FINDINGS_H

#include "diagnose/survey.h"

// Appends the members that name a survey's kernel.
void write_kernel(const Survey *survey, int index, Text *json);

// Each appends one object.
void write_fault(const Survey *survey, int index, Text *json);
void write_accident(const Accident *accident, const char *key, Text *json);

#endif
