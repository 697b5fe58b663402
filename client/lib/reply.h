// An inference reply, decoded into one arena.
#ifndef OPGATE_LIB_REPLY_H
#define OPGATE_LIB_REPLY_H

#include "lib/tensor.h"

#include <inference.pb.h>

// A new, empty reply, and in `message` the callbacks that fill it. NULL if memory runs out.
OpgateReply *reply_new(inference_ModelInferResponse *message);

// After decoding: pairs each output with its contents, and checks them.
MUST_USE OpgateStatus reply_finish(OpgateReply *reply, Error *err);

#endif
