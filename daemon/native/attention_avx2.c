#include "native/attention_kernels.h"

#if defined(__x86_64__)
#include "native/simd_avx2.h"

#define ATTENTION_KERNELS attention_avx2
#include "native/attention_template.h"
#endif
