// Writes a request to disk, as files that `opgate verify --input` reads.
#ifndef OPGATE_DIAGNOSE_DUMP_H
#define OPGATE_DIAGNOSE_DUMP_H

#include "base/text.h"
#include "graph/graph.h"

// Makes a new folder under `parent`, private to this user, with a .npy file for each input that is
// present. Appends " --input NAME=FILE" for each to `arguments`.
MUST_USE Status dump_inputs(const char *parent, const char *model_name, const Model *model,
                            const Tensor *inputs, Text *arguments, Error *err);

#endif
