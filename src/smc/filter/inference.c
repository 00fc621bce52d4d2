#include "smc/filter/inference.h"

#include "comm/comm.h"

#include <stdio.h>

Inference *inference_create(Memory *memory, const Problem *problem, uint32_t seed) {
    const TimeSeries *record = problem->record;
    size_t rows = (size_t)record->rows;
    Inference *inference = ARENA_NEW(memory->arena, Inference, 1);
    *inference = (Inference){
        .backend = memory->backend,
        .problem = problem,
        .record = record,
        .common = {.model = problem_kernel_args(problem, memory, 0),
                   .record = {record->rows,
                              memory_upload(memory, record->row, rows, sizeof(NkTimePoint)),
                              memory_upload(memory, record->seen, rows * (size_t)record->seen_size,
                                            sizeof(double)),
                              memory_upload(memory, record->action,
                                            rows * (size_t)record->action_size, sizeof(double)),
                              memory_upload(memory, record->rule, (size_t)record->seen_size,
                                            sizeof(NkFieldRule))}},
        .unit = position_units(memory->arena, problem),
        .round = ARENA_NEW(memory->arena, double, 1)};
    inference->common.model.batch.seed = seed;
    return inference;
}

uint32_t inference_next_round(const Inference *inference) {
    return (uint32_t)(*inference->round += 1);
}

NestorStream inference_stream(const Inference *inference, uint32_t round, int index) {
    NestorRandomBlock counter = {0, (uint32_t)index, 0,
                                 (uint32_t)NK_INFERRING << 29 | (uint32_t)NK_FOR_PRIOR << 24};
    return nestor_stream(inference->common.model.batch.seed, round, counter);
}

bool inference_is_noisy(const Inference *inference) {
    return inference->method == FILTER_BOOTSTRAP || inference->method > FILTER_EXACT;
}

size_t inference_path_length(const Inference *inference) {
    return (size_t)inference->record->rows * (size_t)problem_columns(inference->problem);
}

int inference_width(const Inference *inference) {
    enum { ON_A_GPU = 32 };
    const Backend *backend = inference->backend;
    return comm_size() *
           comm_allreduce_min(backend->rows_per_batch > 0 ? ON_A_GPU : backend->workers);
}

Status inference_hopeless(const Inference *inference, const char *what) {
    const Setbacks *setbacks = &inference->setbacks;
    char message[ERROR_CAPACITY];
    snprintf(message, sizeof message, "%s. The likelihood is 0 %s",
             setbacks->furthest_lost ? setbacks->why_lost : setbacks->first_invalid, what);
    error_replace(message);
    return STATUS_FAILED;
}
