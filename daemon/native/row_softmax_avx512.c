#include "native/row_softmax.h"

#if defined(__x86_64__)
#include "native/simd_avx512.h"

#define ROW_SOFTMAX row_softmax_avx512
#include "native/row_softmax_template.h"
#endif
