// Softmax in f32. Uses the calling thread's team.
#ifndef OPGATE_NATIVE_SOFTMAX_H
#define OPGATE_NATIVE_SOFTMAX_H

#include "native/walk.h"

// Along the middle axis of `lines`, none of which is empty. `target` may be `source`. A line that
// holds NaN or +inf, or nothing but -inf, becomes NaN.
void softmax_f32(Lines lines, bool logarithm, const float *source, float *target);

#endif
