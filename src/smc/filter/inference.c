#include "smc/filter/inference.h"

#include "comm/comm.h"
#include "smc/filter/methods.h"

#include <stdio.h>

Inference *inference_create(Memory *memory, const Problem *problem, uint32_t seed) {
    const TimeSeries *series = problem->series;
    size_t times = (size_t)series->length;
    Inference *inference = ARENA_NEW(memory->arena, Inference, 1);
    *inference = (Inference){
        .backend = memory->backend,
        .problem = problem,
        .series = series,
        .method = &filter_bootstrap,
        .base_args = {.model = problem_kernel_args(problem, memory, 0),
                      .series = {series->length,
                                 memory_upload(memory, series->point, times, sizeof(NkTimePoint)),
                                 memory_upload(memory, series->observation,
                                               times * (size_t)series->observation_size,
                                               sizeof(double)),
                                 memory_upload(memory, series->action,
                                               times * (size_t)series->action_size, sizeof(double)),
                                 memory_upload(memory, series->rule,
                                               (size_t)series->observation_size,
                                               sizeof(NkFieldRule))}},
        .typical_scale = transform_scales(memory->arena, problem),
        .round = ARENA_NEW(memory->arena, double, 1)};
    inference->base_args.model.batch.seed = seed;
    return inference;
}

uint32_t inference_next_round(const Inference *inference) {
    return (uint32_t)(*inference->round += 1);
}

NestorStream inference_stream(const Inference *inference, uint32_t round, int index) {
    NestorRandomBlock counter = {0, (uint32_t)index, 0,
                                 (uint32_t)NK_INFERRING << 29 | (uint32_t)NK_FOR_PRIOR << 24};
    return nestor_stream(inference->base_args.model.batch.seed, round, counter);
}

bool inference_is_noisy(const Inference *inference) {
    return inference->method->kind == FILTER_PARTICLE || inference->method->kind == FILTER_ENSEMBLE;
}

size_t inference_path_length(const Inference *inference) {
    return (size_t)inference->series->length * (size_t)problem_output_columns(inference->problem);
}

int inference_concurrency(const Inference *inference) {
    enum { GPU_CONCURRENCY = 32 };
    const Backend *backend = inference->backend;
    return comm_size() *
           comm_allreduce_min(backend->rows_per_batch > 0 ? GPU_CONCURRENCY : backend->workers);
}

Status inference_fail_zero_likelihood(const Inference *inference, const char *where) {
    const FilterFailures *failures = &inference->failures;
    char message[ERROR_CAPACITY];
    snprintf(message, sizeof message, "%s. The likelihood is 0 %s",
             failures->latest_lost ? failures->lost_reason : failures->first_invalid, where);
    error_replace(message);
    return failures->is_bad_input && !failures->latest_lost ? STATUS_BAD_INPUT : STATUS_FAILED;
}
