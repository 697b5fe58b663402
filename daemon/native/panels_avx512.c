#include "native/panels.h"

#if defined(__x86_64__)
#include "native/simd_avx512.h"

#define PANELS_MULTIPLY panels_multiply_avx512
#include "native/panels_template.h"
#endif
