/* Function multiversioning: compiles a hot loop for several x86-64 instruction sets. */
#ifndef BASE_CPU_DISPATCH_H
#define BASE_CPU_DISPATCH_H

#ifdef NESTOR_WITHOUT_AVX512
#define USES_AVX512 0
#define WIDE_TARGETS "arch=x86-64-v3"
#else
#define USES_AVX512 1
#define WIDE_TARGETS "arch=x86-64-v4", "arch=x86-64-v3"
#endif

/* One binary serves every node: the loader picks the widest version that the CPU can run. */
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12
#define CPU_DISPATCH __attribute__((target_clones(WIDE_TARGETS, "default")))
#else
#define CPU_DISPATCH
#endif

#endif
