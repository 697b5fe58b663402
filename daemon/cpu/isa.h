// Which vector instructions the native kernels may use. Safe from any thread.
#ifndef OPGATE_CPU_ISA_H
#define OPGATE_CPU_ISA_H

typedef enum { ISA_PORTABLE, ISA_AVX2, ISA_AVX512, ISA_COUNT } Isa;

// The best that this CPU has, capped by OPGATE_NATIVE_ISA ("portable", "avx2" or "avx512").
// ISA_AVX2 includes FMA and F16C; ISA_AVX512 means F, BW, DQ and VL.
Isa cpu_isa(void);

const char *isa_name(Isa isa);

#if defined(__x86_64__)
#define TARGET_AVX2 __attribute__((target("avx2,fma,f16c")))
#define TARGET_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c")))
#else
#define TARGET_AVX2
#define TARGET_AVX512
#endif

#endif
