#include "model/kernels.h"

#include "base/clones.h"
#include "comm/comm.h"
#include "model/compiler.h"

#include <string.h>

#ifdef __x86_64__
static const char *const target_names[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};

static Target own_target(void) {
    if (USES_AVX512 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd"))
        return TARGET_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2"))
        return TARGET_AVX2;
    return __builtin_cpu_supports("sse4.2") ? TARGET_SSE4 : TARGET_BASELINE;
}
#else
static const char *const target_names[] = {"generic"};

static Target own_target(void) {
    return TARGET_BASELINE;
}
#endif

Target kernels_common_target(void) {
    return (Target)comm_least((int)own_target());
}

Status kernels_target_of(Arena *arena, const char *cpu, Target *target) {
    static const char *const sign[] = {"", "__SSE4_2__", "__AVX2__", "__AVX512VL__"};
    Bytes macros;
    TRY(compiler_macros(arena, cpu, &macros));
    *target = TARGET_AVX512;
    while (!strstr(macros.data, sign[*target]))
        (*target)--;
    return STATUS_OK;
}

const char *kernels_target_name(Target target) {
    return target_names[target];
}

static Recipe unit_recipe(Arena *arena, const Model *model, const char *unit, const char *shape,
                          Target target) {
    /* Never -ffast-math: a missing value is NaN, and an impossible one has log density -inf. */
    const char *flags[] = {
        "-O3", "-fopenmp-simd", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math",
        /* Otherwise they merge into sincos, which does not vectorise. */
        "-fno-builtin-sin", "-fno-builtin-cos",
        /* These turn selections back into branches. */
        "-fno-thread-jumps", "-fno-tree-sink", "-fno-split-paths",
        /* A model's own loops over its arrays must unroll for the loop around them to vectorise. */
        "--param=max-completely-peel-times=32", "--param=max-completely-peeled-insns=4000",
        "--param=max-peel-branches=512", "--param=sra-max-scalarization-size-Ospeed=1024",
        "--param=vect-epilogues-nomask=0",
        /* These take a third of the compiler's time, for no gain. */
        "-fno-ipa-cp-clone", "-fno-tree-slp-vectorize", "-fno-schedule-insns2",
#ifdef __x86_64__
        "-mprefer-vector-width=512", arena_print(arena, "-march=%s", target_names[target]),
#endif
        NULL};
    (void)target;
    return compiler_recipe(arena, &model->source, unit, shape, flags);
}

Recipe kernels_recipe(Arena *arena, const Problem *problem, Target target) {
    const Model *model = problem->model;
    if (!model->is_pde)
        return unit_recipe(arena, model, "src/cpu/model_unit.c", problem_shape(arena, problem),
                           target);
    const char *shape = arena_print(arena, "#define NK_DIMENSIONS %d\n#define NK_FIELDS %d\n",
                                    problem->dimensions, model->state.elements.count);
    for (PdeBlock block = 0; block < PDE_BLOCKS; block++)
        shape = arena_print(arena, "%s#define NK_HAS_%s %d\n", shape, pde_block_names[block],
                            model->pde_line[block] != 0);
    return unit_recipe(arena, model, "src/cpu/equation_unit.c", shape, target);
}
