// An ONNX file to a Model. Safe from any thread.
#ifndef OPGATE_ONNX_IMPORT_H
#define OPGATE_ONNX_IMPORT_H

#include "graph/graph.h"

// On success the caller holds the model's one reference, and the model no longer depends on the
// file. Its nodes are not yet bound to operators: see model_prepare.
MUST_USE Status onnx_import(const char *path, Model **model, Error *err);

// The content_digest that importing the file now would give, at a fraction of the cost.
MUST_USE Status onnx_digest(const char *path, uint64_t *digest, Error *err);

#endif
