#include "smc/infer/inference.h"

#include "base/sorting.h"
#include "comm/comm.h"

#include <stdio.h>

/* The prior's spread, but no more than a factor of e on a log or logit scale. */
static double unit_of(NestorLaw prior) {
    enum { DRAWS = 101 };
    double draws[DRAWS];
    NestorStream stream = {0};
    for (int i = 0; i < DRAWS; i++)
        draws[i] = nk_draw_position(prior, &stream);
    sort_doubles(draws, DRAWS);
    double spread = (draws[3 * DRAWS / 4] - draws[DRAWS / 4]) / 1.35;
    return nk_on_whole_line(prior) ? spread : fmin(spread, 1);
}

double *position_units(Arena *arena, const Problem *problem) {
    double *unit = ARENA_NEW(arena, double, problem->unknowns);
    for (int i = 0; i < problem->unknowns; i++)
        unit[i] = unit_of(problem->prior[i]);
    return unit;
}

Inference *inference_create(Memory *memory, const Problem *problem, uint32_t seed) {
    const Record *record = problem->record;
    size_t rows = (size_t)record->rows;
    Inference *inference = ARENA_NEW(memory->arena, Inference, 1);
    *inference = (Inference){
        .backend = memory->backend,
        .problem = problem,
        .record = record,
        .common = {.model = problem_kernel_args(problem, memory, 0),
                   .record = {record->rows, memory_upload(memory, record->row, rows, sizeof(NkRow)),
                              memory_upload(memory, record->seen, rows * (size_t)record->seen_size,
                                            sizeof(double)),
                              memory_upload(memory, record->action,
                                            rows * (size_t)record->action_size, sizeof(double))}},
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
    return inference->engine == ENGINE_BOOTSTRAP || inference->engine > ENGINE_EXACT;
}

int inference_width(const Inference *inference) {
    enum { ON_A_GPU = 32 };
    const Backend *backend = inference->backend;
    return comm_size() * comm_least(backend->rows_per_batch > 0 ? ON_A_GPU : backend->workers);
}

Status inference_hopeless(const Inference *inference, const char *what) {
    const Setbacks *setbacks = &inference->setbacks;
    char message[ERROR_CAPACITY];
    snprintf(message, sizeof message, "%s. The likelihood is 0 %s",
             setbacks->furthest_lost ? setbacks->why_lost : setbacks->first_invalid, what);
    error_replace(message);
    return STATUS_FAILED;
}

double position_value(const Problem *problem, const double *position, int unknown) {
    for (int i = 0; i < problem->joint.count; i++)
        if (problem->joint.member[i] == unknown)
            return nk_joint_value(&problem->joint, i, position, 1);
    return nk_constrain(problem->prior[unknown], position[unknown]);
}

void position_parameters(const Problem *problem, const double *position, double *parameters) {
    copy_doubles(parameters, problem->parameters, (size_t)problem->model->params.elements.count);
    for (int i = 0; i < problem->unknowns; i++)
        parameters[problem->unknown_place[i]] = position_value(problem, position, i);
}

double position_log_prior(const Problem *problem, const double *position) {
    double sum = 0;
    for (int i = 0; i < problem->unknowns; i++)
        sum += nk_log_prior(problem->prior[i], position[i],
                            nk_constrain(problem->prior[i], position[i]));
    return isnan(sum) ? -INFINITY : sum;
}

void position_draw(const Problem *problem, NestorStream *stream, double *position) {
    for (int i = 0; i < problem->unknowns; i++)
        position[i] = nk_draw_position(problem->prior[i], stream);
}

int position_take_values(const Problem *problem, double *position) {
    int taken = 0;
    for (int i = 0; i < problem->unknowns; i++) {
        double value = problem->parameters[problem->unknown_place[i]];
        if (isnan(value) || problem_is_joint(problem, i))
            continue;
        position[i] = nk_unconstrain(problem->prior[i], value);
        taken++;
    }
    return taken;
}
