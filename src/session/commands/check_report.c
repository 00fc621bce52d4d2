#include "session/commands/check_report.h"

#include "comm/comm.h"
#include "model/scalar_cause.h"
#include "model/symbolic_blocks.h"
#include "session/modules.h"

#include <stdlib.h>
#include <string.h>

static Status build_for_gpu(const Run *run, Build *build) {
    const char *digits = run->options->target + strlen("sm_");
    size_t length = strspn(digits, "0123456789");
    if (length < 2 || length > 3 || digits[length])
        return BAD_INPUT(NOWHERE, "there is no GPU architecture '%s'; write it as sm_80 or sm_90",
                         run->options->target);
    const GpuModule *module = NULL;
    Problem problem = run->problem;
    problem.kernels &= KERNELS_ON_GPU;
    TRY(gpu_module_load(run->arena, &module));
    return module->compile(run->arena, &problem, (int)strtol(digits, NULL, 10), build);
}

/* Builds the kernels for other hardware, only to leave them in the cache. */
static Status fill_cache(Summary *summary, const Run *run) {
    CpuTarget target = TARGET_BASELINE;
    Build build;
    if (!cache_folder(run->arena))
        return BAD_INPUT(NOWHERE,
                         "there is no cache to fill; set NESTOR_CACHE to a folder that only "
                         "you can write to");
    /* Ignore a failure, since a model that does not compile for symbolic execution is fitted
     * without it. */
    Recipe symbolic = symbolic_blocks_recipe(run->arena, &run->model);
    if (run->problem.series || model_has_bounded_support(&run->model))
        (void)cache_build(run->arena, &symbolic, &build);
    if (starts_with(run->options->target, "sm_")) {
        TRY(build_for_gpu(run, &build));
        summary_number(summary, "spilled_bytes",
                       build.spill_bytes < 0 ? NAN : (double)build.spill_bytes);
        return STATUS_OK;
    }
    TRY(kernels_target_of(run->arena, run->options->target, &target));
    Recipe recipe = kernels_recipe(run->arena, &run->problem, target);
    return cache_build(run->arena, &recipe, &build);
}

Status compile_for_target(Summary *summary, const Run *run) {
    return comm_agree(run->options->target && comm_is_root() ? fill_cache(summary, run)
                                                             : STATUS_OK);
}

void record_support(Summary *summary, const char *method, const char *refusal) {
    Arena *arena = summary->arena;
    summary_flag(summary, arena_printf(arena, "methods.%s.admitted", method), !refusal);
    if (refusal)
        summary_text(summary, arena_printf(arena, "methods.%s.reason", method),
                     arena_printf(arena, "%s", refusal));
}

Status report_support(Summary *summary, const char *method, Status status) {
    if (status != STATUS_OK && status != STATUS_BAD_INPUT)
        return status;
    record_support(summary, method, status == STATUS_OK ? NULL : error_message());
    summary_line(summary, "%-12s %s%s", method,
                 status == STATUS_OK ? "yes" : "no: ", status == STATUS_OK ? "" : error_message());
    return STATUS_OK;
}

void report_vectorised(Summary *summary, const Run *run) {
    summary_flag(summary, "vectorised", run->vectorised);
    const char *cause = run->vectorised || !comm_is_root()
                            ? NULL
                            : scalar_cause_find(summary->arena, &run->problem, run->target);
    if (cause)
        summary_text(summary, "vectorised_reason", cause);
    summary_line(summary, "%-12s %s, for %s%s%s%s", "vectorised", run->vectorised ? "yes" : "no",
                 kernels_target_name(run->target), cause ? ": " : "", cause ? cause : "",
                 run->vectorised ? "" : " (see \"Speed\" in docs/models.md)");
}
