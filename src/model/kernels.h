/* Compiles a problem's kernels for the CPU. */
#ifndef MODEL_KERNELS_H
#define MODEL_KERNELS_H

#include "model/library.h"
#include "model/problem.h"

/* Vector instruction sets, each of which includes those before it. */
typedef enum { TARGET_BASELINE, TARGET_SSE4, TARGET_AVX2, TARGET_AVX512 } CpuTarget;

/* Collective. The widest instruction set that every rank can run. */
CpuTarget kernels_common_target(void);

/* The target for a CPU that is named as for -march. */
Status kernels_target_of(Arena *arena, const char *cpu, CpuTarget *target);

const char *kernels_target_name(CpuTarget target);

Recipe kernels_recipe(Arena *arena, const Problem *problem, CpuTarget target);

/* The part of model_shape.h that gives a PDE's fields and blocks. */
const char *kernels_pde_shape(Arena *arena, const Model *model);

#endif
