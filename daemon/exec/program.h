// A model under one policy, with its cache of plans. Reference counted and safe from any thread.
#ifndef OPGATE_EXEC_PROGRAM_H
#define OPGATE_EXEC_PROGRAM_H

#include "graph/graph.h"
#include "policy/policy.h"

typedef struct Program Program;

// `model` has been through model_prepare. The program retains it, and copies `name` (for the log)
// and `policy`. All programs of one model share its packed weights.
MUST_USE Status program_create(Model *model, const char *name, const Policy *policy,
                               Program **program, Error *err);
Program *program_retain(Program *program);
void program_release(Program *program); // accepts NULL

// Whether a reload may keep the program, plans and all: same model, equal policy, no fallback.
bool program_can_serve(const Program *program, const Model *model, const Policy *policy);

// Whether oneDNN has failed on this node, which therefore stays native in this program.
bool program_fell_back(const Program *program, const Node *node);

#endif
