/* The host processor: which instruction sets it has, and its floating-point mode. */
#ifndef PK_PROCESSOR_H
#define PK_PROCESSOR_H

#include <pointkern/context.h>

#include "config.h"

/* pk_enter_default_float_mode() selects rounding to nearest, subnormals kept and no traps on this
 * thread, and returns the mode to restore. */

#if defined(__x86_64__)
#include <xmmintrin.h>

typedef unsigned pk_float_mode;

static inline pk_float_mode pk_enter_default_float_mode(void) {
    const unsigned flags = 0x3f, standard = 0x1f80;
    pk_float_mode mode = _mm_getcsr();
    if ((mode & ~flags) != standard)
        _mm_setcsr(standard);
    return mode;
}

static inline void pk_restore_float_mode(const pk_float_mode *mode) {
    if (_mm_getcsr() != *mode)
        _mm_setcsr(*mode);
}

/* The builtin also checks that the operating system saves the wide registers. Every processor
 * with AVX2 and BMI2 has F16C, which older compilers cannot ask about. */
static inline bool pk_processor_runs(pk_backend backend) {
    __builtin_cpu_init();
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
                __builtin_cpu_supports("bmi2");
#ifdef PK_EMULATED_AVX512
    bool avx512 = avx2;
#else
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
    return backend == PK_BACKEND_AVX512 ? avx512 : backend != PK_BACKEND_AVX2 || avx2;
}

#else
#include <fenv.h>

typedef fenv_t pk_float_mode;

static inline pk_float_mode pk_enter_default_float_mode(void) {
    pk_float_mode mode;
    fegetenv(&mode);
    fesetenv(FE_DFL_ENV);
    return mode;
}

static inline void pk_restore_float_mode(const pk_float_mode *mode) { fesetenv(mode); }

/* NEON is part of every AArch64 processor. */
static inline bool pk_processor_runs(pk_backend backend) {
    (void)backend;
    return true;
}

#endif
#endif
