#include "model/kernels.h"

#include "base/cpu_dispatch.h"
#include "comm/comm.h"
#include "model/compiler.h"
#include "model/rewrite.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#ifdef __x86_64__
static const char *const target_names[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};

static CpuTarget local_target(void) {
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

static CpuTarget local_target(void) {
    return TARGET_BASELINE;
}
#endif

CpuTarget kernels_common_target(void) {
    return (CpuTarget)comm_allreduce_min((int)local_target());
}

Status kernels_target_of(Arena *arena, const char *cpu, CpuTarget *target) {
    static const char *const feature_macro[] = {"", "__SSE4_2__", "__AVX2__", "__AVX512VL__"};
    Bytes macros;
    TRY(compiler_macros(arena, cpu, &macros));
    *target = TARGET_AVX512;
    while (!strstr(macros.data, feature_macro[*target]))
        (*target)--;
    return STATUS_OK;
}

const char *kernels_target_name(CpuTarget target) {
    return target_names[target];
}

static bool has_filter_kernels(const Recipe *recipe) {
    return strstr(recipe->shape, "NK_WITH_BOOTSTRAP 1");
}

static bool has_rate(const Recipe *recipe) {
    return strstr(recipe->shape, "NK_HAS_RATE 1") && strstr(recipe->shape, "NK_STATE_SIZE");
}

/* Counts the lines of the vectoriser's report that name `file` and contain `note`. */
static int count_notes(Bytes notes, const char *file, const char *note) {
    int count = 0;
    for (const char *at = strstr(notes.data, file); at; at = strstr(at + 1, file))
        count += memmem(at, strcspn(at, "\n"), note, strlen(note)) != NULL;
    return count;
}

/* A note in column 5 is about one of the outermost loops of a function. */
static const char MISSED[] = ":5: missed: couldn't vectorize loop";
static const char VECTORISED[] = ":5: optimized: loop vectorized";

/* The hot loops are in known files, and their number does not depend on the model. */
static bool blocks_are_vectorised(const Recipe *recipe, Bytes notes) {
    const char *moves = "kernel/particles/move_lanes.h:";
    const char *scores = "kernel/particles/score_lanes.h:";
    if (has_filter_kernels(recipe))
        return !count_notes(notes, moves, MISSED) && !count_notes(notes, scores, MISSED);
    if (strstr(recipe->shape, "NK_WITH_DESIGN 1"))
        return count_notes(notes, "kernel/design/score.h:", VECTORISED) >= 2;
    return count_notes(notes, moves, VECTORISED) >= 2 &&
           count_notes(notes, scores, VECTORISED) >= 1;
}

/* One way to compile the kernels. Either flag may be NULL. */
typedef struct {
    const char *blocks_flag, *rate_flag;
    bool rate_is_vectorised; /* output; true if there is no RATE */
} Variant;

/* As compiler_build, but with the recipe's rewrite between the preprocessor and the compiler. */
static Status build_rewritten(Arena *arena, const Recipe *recipe, BuildFolders folders,
                              const char *const *flags, Build *build, Bytes *notes) {
    Recipe rewritten = *recipe;
    rewritten.unit = "rewritten.c";
    const char *path = arena_printf(arena, "%s/%s", folders.sources, rewritten.unit);
    const char *unit = arena_printf(arena, "%s/%s", folders.sources, recipe->unit);
    Bytes text;
    TRY(compiler_run(arena, folders, recipe->flags,
                     (const char *const[]){"-E", "-o", path, unit, flags[1], flags[2], NULL},
                     &text));
    if (!file_read(arena, path, INT_MAX, &text) ||
        !file_write(path, recipe->rewrite(arena, tokens_read(arena, text, folders.sources),
                                          recipe->rewrite_context)))
        return FAILED(NOWHERE, "cannot preprocess the model in %s: %s; set TMPDIR", folders.sources,
                      strerror(errno));
    TRY(compiler_build(arena, &rewritten, folders, flags, build, notes));
    build->headers = recipe->headers;
    return STATUS_OK;
}

static Status compile_with(Arena *arena, const Recipe *recipe, BuildFolders folders,
                           Variant *variant, Build *build) {
    const char *flags[4] = {"-fopt-info-vec-optimized-missed", variant->blocks_flag};
    flags[variant->blocks_flag ? 2 : 1] = variant->rate_flag;
    Bytes notes;
    TRY((recipe->rewrite ? build_rewritten : compiler_build)(arena, recipe, folders, flags, build,
                                                             &notes));
    variant->rate_is_vectorised =
        !has_rate(recipe) || count_notes(notes, "kernel/ode/rate_lanes.h:", VECTORISED) > 0;
    build->vectorised = variant->rate_is_vectorised && blocks_are_vectorised(recipe, notes);
    return STATUS_OK;
}

/* Whether model_shape.h sets `flag` (see kernel/model/watched_blocks.h) for any block that a filter
 * calls in its own loops. */
static bool any_filter_block_has(Arena *arena, const Recipe *recipe, const char *flag) {
    bool found = false;
    for (NkBlock block = 0; block < NK_BLOCK_COUNT; block++)
        found |=
            block != NK_REWARD && block != NK_DONE && block != NK_RATE &&
            strstr(recipe->shape, arena_printf(arena, "%s_%s 1", flag, model_block_name(block)));
    return found;
}

/* The integrator runs particles side by side only if RATE vectorises. For that, the model's loops
 * are unrolled by force, unless some have no known end. A pragma in the model or its headers
 * clashes with that, so the attempt may fail. */
static Status compile_for_rate(Arena *arena, const Recipe *recipe, BuildFolders folders,
                               Variant *variant, Build *build) {
    if (!strstr(recipe->shape, "NK_LOOPS_RATE 1") && !strstr(recipe->shape, "NK_TOO_WIDE")) {
        bool unrolls = !any_filter_block_has(arena, recipe, "NK_LOOPS") &&
                       !strstr(recipe->source->text.data, "pragma");
        variant->rate_flag = unrolls ? "-DNK_UNROLLS_MODEL" : NULL;
        if (compile_with(arena, recipe, folders, variant, build) == STATUS_OK &&
            variant->rate_is_vectorised)
            return STATUS_OK;
    }
    variant->rate_flag = "-DNK_SCALAR_RATE";
    return compile_with(arena, recipe, folders, variant, build);
}

/* A filter whose blocks may loop is compiled as scalar code. Any other that fails to vectorise is
 * compiled again. If it computes an index, that is taken to be the cause, and it becomes scalar
 * code, whose calls can be bounds-checked. Otherwise the workaround in
 * kernel/particles/move_lanes.h is tried. */
static Status compile(Arena *arena, const Recipe *recipe, BuildFolders folders, Build *build) {
    bool loops = has_filter_kernels(recipe) && any_filter_block_has(arena, recipe, "NK_LOOPS");
    Variant variant = {.blocks_flag = loops ? "-DNK_SCALAR" : NULL};
    TRY((has_rate(recipe) ? compile_for_rate : compile_with)(arena, recipe, folders, &variant,
                                                             build));
    if (build->vectorised || loops || !has_filter_kernels(recipe) ||
        strstr(recipe->shape, "NK_TOO_WIDE"))
        return STATUS_OK;
    bool indexes = any_filter_block_has(arena, recipe, "NK_INDEXES");
    if (!indexes && !variant.rate_is_vectorised)
        return STATUS_OK;
    variant.blocks_flag = indexes ? "-DNK_SCALAR" : "-DNK_DISGUISED";
    Build retry = *build;
    TRY(compile_with(arena, recipe, folders, &variant, &retry));
    *build = indexes || retry.vectorised ? retry : *build;
    return STATUS_OK;
}

static Recipe unit_recipe(Arena *arena, const Model *model, const char *unit, const char *shape,
                          CpuTarget target) {
    /* Never -ffast-math: a missing value is NaN, and an impossible one has log density -inf. */
    const char *flags[] = {
        "-O3", "-fopenmp-simd", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math",
        /* Otherwise sin and cos merge into sincos, which does not vectorise. */
        "-fno-builtin-sin", "-fno-builtin-cos",
        /* These passes would turn selects back into branches. */
        "-fno-thread-jumps", "-fno-tree-sink", "-fno-split-paths",
        /* A model's own loops over its arrays must unroll for the loop around them to vectorise. */
        "--param=max-completely-peel-times=32", "--param=max-completely-peeled-insns=4000",
        "--param=max-peel-branches=512", "--param=sra-max-scalarization-size-Ospeed=1024",
        "--param=vect-epilogues-nomask=0",
        /* These passes take a third of the compiler's time, for no gain. */
        "-fno-ipa-cp-clone", "-fno-tree-slp-vectorize", "-fno-schedule-insns2",
        COMPILER_WATCH_FLAGS,
        /* Line tables add 5% to the compiler's time. */
        model->may_crash ? "-g1" : "-g0",
#ifdef __x86_64__
        "-mprefer-vector-width=512", arena_printf(arena, "-march=%s", target_names[target]),
#endif
        NULL};
    (void)target;
    shape = arena_printf(arena, "%s%s", shape, model->watch_shape);
    Recipe recipe = compiler_recipe(arena, &model->source, unit, shape, flags);
    recipe.compile = compile;
    recipe.headers = model->headers;
    recipe.checked_library = model->checked_library;
    return recipe;
}

static Bytes mark_assignments(Arena *arena, Tokens tokens, void *context) {
    (void)context;
    return rewrite_mark_assignments(arena, tokens);
}

const char *kernels_pde_shape(Arena *arena, const Model *model) {
    const char *shape = arena_printf(arena, "#define NK_FIELDS %d\n", model->state.elements.count);
    for (PdeBlock block = 0; block < PDE_BLOCKS; block++)
        shape = arena_printf(arena, "%s#define NK_HAS_%s %d\n", shape, pde_block_names[block],
                             model->pde_line[block] != 0);
    return shape;
}

Recipe kernels_recipe(Arena *arena, const Problem *problem, CpuTarget target) {
    const Model *model = problem->model;
    if (!model->is_pde)
        return unit_recipe(arena, model, "src/cpu/model_unit.c",
                           problem_shape_header(arena, problem), target);
    const char *shape = arena_printf(arena, "#define NK_DIMENSIONS %d\n%s", problem->dimensions,
                                     kernels_pde_shape(arena, model));
    Recipe recipe = unit_recipe(arena, model, "src/cpu/equation_unit.c", shape, target);
    if (model->reads_fields[PDE_INITIAL] || model->reads_fields[PDE_BOUNDARY])
        recipe.rewrite = mark_assignments;
    return recipe;
}
