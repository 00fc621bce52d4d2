/* One filter on data, inside a kernel: its particle set and scratch, its random numbers, and the
 * inputs of the model's blocks. */
#ifndef NK_FILTER_FILTER_H
#define NK_FILTER_FILTER_H

#include "kernel/filter/batch_args.h"
#include "kernel/particles/stages.h"

/* NK_N is short for the state's size. NK_MAX_DIM sizes an array for the fields of any block. */
enum {
    NK_N = NK_STATE_SIZE,
    NK_MAX_DIM = NK_AT_LEAST_ONE(NK_MAX_FIELDS),
    NK_COLUMNS = NK_STATE_SIZE + NK_OBSERVATION_SIZE,
    NK_BUFFERED_NORMALS =
        NK_STATE_SIZE < NK_MAX_BUFFERED_NORMALS ? NK_STATE_SIZE : (int)NK_MAX_BUFFERED_NORMALS
};

typedef struct {
    const NkFilterBatchArgs *args;
    int index;
    /* A method may keep extra rows after the state, and they are resampled too. */
    NkParticleSet set;
    double log_likelihood, ess, lost_at, invalid; /* as in NkFilterStatus */
    NkFault *fault;
    NkParameters parameters;
    /* The team's scratch. Each array is [size] unless it says otherwise. */
    double *log_increment; /* of each particle's weight */
    /* `cdf` follows `spare` in memory. It holds the weights' running sums, or serves as more
     * scratch. */
    double *spare, *cdf;
    int *ancestor;    /* [2][size] */
    double *gathered; /* [state fields][size] */
    float *normals;   /* [NK_BUFFERED_NORMALS][size] */
} NkFilter;

NESTOR_INLINE NkParameters nk_parameter_set(const NkFilterBatchArgs *args, int filter, int index) {
    const double *values =
        NK_ROW(args->parameters, (size_t)filter * (size_t)args->parameter_sets + (size_t)index,
               NK_PARAMS_SIZE);
    NkParameters parameters = {{0}};
    for (int i = 0; i < NK_PARAMS_SIZE; i++)
        parameters.value[i] = values[i];
    return parameters;
}

NESTOR_INLINE NkFilter nk_filter_with_status(const NkFilterBatchArgs *args, int index,
                                             NkFilterStatus status) {
    int size = args->size;
    double *memory = NK_ROW(args->memory, index, args->memory_length);
    double *scratch = NK_ROW(args->scratch, nk_team_index(), args->scratch_length);
    double *gathered = NK_ROW(scratch, 4, size) + NK_VECTOR;
    double *value = NK_ROW(gathered, NK_STATE_SIZE, size);
    NkFilter filter = {args,
                       index,
                       {size, memory + size, NK_ROW(memory, 1 + NK_STATE_SIZE, size), value, NULL,
                        memory, status.weight_scale},
                       status.log_likelihood,
                       status.ess,
                       status.lost_at,
                       status.invalid,
                       args->fault + index,
                       nk_parameter_set(args, index, 0),
                       scratch,
                       scratch + size,
                       NK_ROW(scratch, 2, size),
                       (int *)NK_ROW(scratch, 3, size),
                       gathered,
                       (float *)NK_ROW(value, NK_UNKNOWNS, size)};
    nk_sync();
    return filter;
}

/* The filter as the last kernel left it. */
NESTOR_INLINE NkFilter nk_load_filter(const NkFilterBatchArgs *args, int index) {
    return nk_filter_with_status(args, index, args->status[index]);
}

/* For a kernel that goes forward in time. At time index 0 it resets the status and the fault. */
NESTOR_INLINE NkFilter nk_open_filter(const NkFilterBatchArgs *args, int index) {
    NkFilterStatus start = {0, 1, {1}, 0, 0};
    NkFilter filter =
        nk_filter_with_status(args, index, args->first == 0 ? start : args->status[index]);
    filter.invalid = filter.invalid > 0 ? NK_INVALID_EARLIER : 0;
    if (args->first == 0 && nk_is_leader())
        filter.fault->kind = NK_NO_FAULT;
    return filter;
}

NESTOR_INLINE void nk_close_filter(const NkFilter *filter) {
    NkFilterStatus status = {filter->log_likelihood,
                             filter->ess,
                             {filter->set.weight_scale},
                             filter->lost_at,
                             filter->invalid};
    if (nk_is_leader())
        filter->args->status[filter->index] = status;
}

NESTOR_INLINE NkOperands nk_operands(const NkFilter *filter, bool per_particle) {
    NkOperands operands = {filter->set,         &filter->parameters, per_particle,
                           NK_BUFFERED_NORMALS, filter->normals,     filter->log_increment};
    return operands;
}

NESTOR_INLINE bool nk_is_alive(const NkFilter *filter) {
    return filter->log_likelihood > -INFINITY;
}

NESTOR_INLINE NestorStream nk_keyed_stream(uint32_t seed, NkRandomKey key, NkPurpose purpose,
                                           int time_index, int substep) {
    NestorRandomBlock counter = {0, (uint32_t)key.particle, (uint32_t)time_index,
                                 (uint32_t)NK_INFERRING << 29 | (uint32_t)purpose << 24 |
                                     (uint32_t)substep};
    return nestor_stream(seed, key.round, counter);
}

NESTOR_INLINE NestorStream nk_filter_stream(const NkFilter *filter, NkPurpose purpose,
                                            int time_index, int substep) {
    return nk_keyed_stream(filter->args->model.batch.seed, filter->args->key[filter->index],
                           purpose, time_index, substep);
}

NESTOR_INLINE uint64_t nk_filter_seed(const NkFilter *filter, NkPurpose purpose, int time_index,
                                      int substep) {
    NestorStream stream = nk_filter_stream(filter, purpose, time_index, substep);
    return nestor_random_seed(&stream);
}

/* Draws `count` standard normals, where count is a multiple of NK_VECTOR. Syncs before and
 * after. */
NESTOR_NOINLINE void nk_fill_normals(uint64_t seed, float *normals, int count) {
    int half = (count & -NK_VECTOR) / 2;
    uint32_t *bits = (uint32_t *)normals;
    nk_sync();
    NK_MODEL_LANES (i, half) {
        ((uint64_t *)normals)[i] = nk_splitmix_at(seed, i);
    }
    nk_sync();
    NK_MODEL_LANES (i, half) {
        NestorNormalPair pair = nestor_normal_pair(bits[i], bits[half + i]);
        normals[i] = pair.first;
        normals[half + i] = pair.second;
    }
    nk_sync();
}

NESTOR_INLINE const double *nk_data(const NkTimeSeries *series, int time_index) {
    return NK_ROW(series->observation, time_index, NK_OBSERVED_SIZE);
}

NESTOR_INLINE NkBlock nk_move_block(const NkTimeSeries *series, int time_index) {
    return series->point[time_index].substeps == 0 ? NK_INITIAL : NK_TRANSITION;
}

NESTOR_INLINE bool nk_ends_series(const NkTimeSeries *series, int time_index) {
    return time_index + 1 == series->length || series->point[time_index + 1].substeps == 0;
}

/* Whether a time equals the previous time of its series. */
NESTOR_INLINE bool nk_is_tied(const NkTimeSeries *series, int time_index) {
    return NK_TIED_TIMES && series->point[time_index].substeps > 0 &&
           series->point[time_index].dt == 0;
}

/* How many calls of INITIAL or TRANSITION lead to a time. */
NESTOR_INLINE int nk_move_count(const NkTimeSeries *series, int time_index) {
    return NK_STATE_SIZE == 0                        ? 0
           : series->point[time_index].substeps == 0 ? 1
                                                     : series->point[time_index].substeps;
}

/* The inputs of one sub-step's move, apart from the state. If `substep` is the number of sub-steps,
 * they are the inputs at the observation time itself. */
NESTOR_INLINE NkBlockInputs nk_move_inputs(const NkFilterBatchArgs *args, int time_index,
                                           int substep) {
    NkTimePoint point = args->series.point[time_index];
    NkBlockInputs inputs = nk_empty_inputs();
    inputs.integration = args->model.problem.integration;
    inputs.dt = point.dt;
    inputs.tied = nk_is_tied(&args->series, time_index);
    inputs.impulse = NK_HAS_IMPULSE && point.impulse && substep == 0;
    inputs.rule = args->series.rule;
    NkCovariates covariates = args->model.problem.covariates;
    /* At a tied time, IMPULSE belongs to the earlier row, and must see the inputs of that row. */
    covariates.count =
        inputs.impulse && inputs.tied ? args->series.point[time_index - 1].knots : point.knots;
    covariates.time += point.first_knot;
    covariates.value = NK_ROW(covariates.value, point.first_knot, NK_INPUT_SIZE);
    double steps = substep;
    if (point.split[0] > 0) {
        int whole = substep / 3;
        int piece = substep % 3;
        double start = piece == 0 ? 0 : piece == 1 ? point.split[0] : point.split[1];
        double end = piece == 0 ? point.split[0] : piece == 1 ? point.split[1] : 1;
        steps = whole + start;
        inputs.dt *= end - start;
    }
    nk_set_time(&inputs, &covariates,
                substep == point.substeps
                    ? point.time
                    : args->series.point[time_index - 1].time + steps * point.dt);
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        inputs.action[i] = NK_ROW(args->series.action, time_index, NK_ACTION_SIZE)[i];
    return inputs;
}

NESTOR_INLINE NkBlockInputs nk_observe_inputs(const NkFilterBatchArgs *args, int time_index) {
    return nk_move_inputs(args, time_index, args->series.point[time_index].substeps);
}

/* 0 for a field that is zeroed before the first move to this time, and otherwise 1. */
NESTOR_INLINE double nk_keeps_field(const NkFilterBatchArgs *args, int time_index, int field) {
    NkTimePoint point = args->series.point[time_index];
    return point.substeps == 0     ? 0
           : point.resets_counters ? args->model.problem.carry_over[field]
                                   : 1;
}

NESTOR_INLINE NkObservation nk_copy_data(const NkTimeSeries *series, int time_index) {
    NkObservation data = {{0}};
    for (int i = 0; i < NK_OBSERVED_SIZE; i++)
        data.field[i] = nk_data(series, time_index)[i];
    return data;
}

/* One time of the history: normalised weights, each particle's parent, and the state. */
typedef struct {
    double *weight, *parent, *state;
} NkFrame;

NESTOR_INLINE double *nk_history(const NkFilterBatchArgs *args, int filter, int time_index) {
    return NK_ROW(args->history,
                  (size_t)filter * (size_t)args->depth + (size_t)(time_index % args->depth),
                  args->frame_length);
}

NESTOR_INLINE NkFrame nk_frame(const NkFilterBatchArgs *args, int filter, int time_index) {
    double *start = nk_history(args, filter, time_index);
    NkFrame frame = {start, start + args->size, NK_ROW(start, 2, args->size)};
    return frame;
}

NESTOR_INLINE double *nk_path(const NkFilterBatchArgs *args, int filter, int time_index) {
    return NK_ROW(args->path, (size_t)filter * (size_t)args->series.length + (size_t)time_index,
                  NK_COLUMNS);
}

NESTOR_INLINE double *nk_filter_workspace(const NkFilterBatchArgs *args, int filter) {
    return NK_ROW(args->workspace, filter, args->workspace_length);
}

/* One of the rows that follow the state. */
NESTOR_INLINE double *nk_extra_row(const NkFilter *filter, int row) {
    return NK_ROW(filter->set.state, NK_N + row, filter->set.size);
}

NESTOR_INLINE double *nk_summary_at(const NkFilterBatchArgs *args, int filter, int time_index) {
    return NK_ROW(args->summary,
                  (size_t)filter * (size_t)args->block_length + (size_t)(time_index - args->first),
                  nk_summary_length(NK_COLUMNS, args->sample_size));
}

#endif
