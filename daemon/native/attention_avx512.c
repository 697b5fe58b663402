#include "native/attention_kernels.h"

#if defined(__x86_64__)
#include "native/simd_avx512.h"

#define ATTENTION_KERNELS attention_avx512
#include "native/attention_template.h"
#endif
