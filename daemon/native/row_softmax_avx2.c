#include "native/row_softmax.h"

#if defined(__x86_64__)
#include "native/simd_avx2.h"

#define ROW_SOFTMAX row_softmax_avx2
#include "native/row_softmax_template.h"
#endif
