/* The CPU back end: one OpenMP thread for each island, SIMD over particles, and BLAS. */
#ifndef CPU_CPU_H
#define CPU_CPU_H

#include "base/backend.h"

Backend *cpu_backend_create(Arena *arena, int threads);

/* Looks up the model's kernels in a loaded shared object (see model_unit.c). */
void cpu_backend_attach(Backend *backend, void *library);

/* The BLAS library's description of its version and target CPU. */
const char *cpu_blas_name(void);

/* cpu_backend_create makes BLAS single-threaded. This has the arena's release undo that. */
void cpu_keep_blas_threads(Arena *arena);

#endif
