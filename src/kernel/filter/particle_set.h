/* One filter's particle set inside a kernel: its arrays, its random numbers, and the inputs of the
 * model's blocks. */
#ifndef NK_FILTER_PARTICLE_SET_H
#define NK_FILTER_PARTICLE_SET_H

#include "kernel/filter/batch_args.h"
#include "kernel/model/trace.h"

/* NK_N is short for the state's size. NK_MAX_DIM sizes an array for the fields of any block. */
enum {
    NK_N = NK_STATE_SIZE,
    NK_WIDEST = NK_AT_MIN_ONE(NK_MAX_FIELDS),
    NK_COLUMNS = NK_STATE_SIZE + NK_OBSERVATION_SIZE,
    NK_STOCKED = NK_STATE_SIZE < NK_MAX_STOCKED ? NK_STATE_SIZE : (int)NK_MAX_STOCKED
};

typedef struct {
    const NkFilterBatchArgs *args;
    int index, size;
    double *weight; /* [size] */
    double *state; /* [state fields][size], then any extra rows that are resampled with the state */
    NkFilterStatus standing;
    NkFault *fault;
    NkParameters parameters;
    /* The team's scratch. Each array is [size] unless it says otherwise. */
    double *fresh; /* of each particle's weight */
    /* `cdf` follows `spare` in memory. It holds the weights' running sums, or serves as more
     * scratch. */
    double *spare, *reach;
    int *ancestor;    /* [2][size] */
    double *gathered; /* [state fields][size] */
    double *value;    /* [unknowns][size] constrained values, if they differ by particle */
    float *stock;     /* [NK_BUFFERED_NORMALS][size] */
} NkParticleSet;

NESTOR_INLINE NkParameters nk_probe(const NkFilterBatchArgs *args, int swarm, int probe) {
    const double *own = NK_ROW(
        args->parameters, (size_t)swarm * (size_t)args->probes + (size_t)probe, NK_PARAMS_SIZE);
    NkParameters parameters = {{0}};
    for (int i = 0; i < NK_PARAMS_SIZE; i++)
        parameters.value[i] = own[i];
    return parameters;
}

NESTOR_INLINE NkParticleSet nk_swarm(const NkFilterBatchArgs *args, int index) {
    int size = args->size;
    double *memory = NK_ROW(args->memory, index, args->length);
    double *scratch = NK_ROW(args->scratch, nk_team_index(), args->scratch_length);
    double *gathered = NK_ROW(scratch, 4, size) + NK_VECTOR;
    double *value = NK_ROW(gathered, NK_STATE_SIZE, size);
    NkParticleSet swarm = {args,
                           index,
                           size,
                           memory,
                           memory + size,
                           args->standing[index],
                           args->fault + index,
                           nk_probe(args, index, 0),
                           scratch,
                           scratch + size,
                           NK_ROW(scratch, 2, size),
                           (int *)NK_ROW(scratch, 3, size),
                           gathered,
                           value,
                           (float *)NK_ROW(value, NK_UNKNOWNS, size)};
    nk_sync();
    return swarm;
}

/* For a kernel that goes forward in time. At time index 0 it resets the status and the fault. */
NESTOR_INLINE NkParticleSet nk_open_swarm(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_swarm(args, index);
    if (args->first == 0) {
        NkFilterStatus start = {0, 1, 1, 0, 0};
        swarm.standing = start;
        if (nk_leads())
            swarm.fault->kind = NK_NO_FAULT;
    }
    return swarm;
}

NESTOR_INLINE void nk_close_swarm(const NkParticleSet *swarm) {
    if (nk_leads())
        swarm->args->standing[swarm->index] = swarm->standing;
}

NESTOR_INLINE bool nk_is_alive(const NkParticleSet *swarm) {
    return swarm->standing.log_likelihood > -INFINITY;
}

NESTOR_INLINE NestorStream nk_cued_stream(uint32_t seed, NkRandomKey cue, NkPurpose purpose,
                                          int row, int substep) {
    NestorRandomBlock counter = {0, (uint32_t)cue.particle, (uint32_t)row,
                                 (uint32_t)NK_INFERRING << 29 | (uint32_t)purpose << 24 |
                                     (uint32_t)substep};
    return nestor_stream(seed, cue.round, counter);
}

NESTOR_INLINE NestorStream nk_swarm_stream(const NkParticleSet *swarm, NkPurpose purpose, int row,
                                           int substep) {
    return nk_cued_stream(swarm->args->model.batch.seed, swarm->args->cue[swarm->index], purpose,
                          row, substep);
}

NESTOR_INLINE uint64_t nk_swarm_seed(const NkParticleSet *swarm, NkPurpose purpose, int row,
                                     int substep) {
    NestorStream stream = nk_swarm_stream(swarm, purpose, row, substep);
    return nestor_random_seed(&stream);
}

/* The lanes take segments of one SplitMix64 sequence, 2^32 apart. */
NESTOR_INLINE NestorStream nk_quick_stream(uint64_t seed, int lane) {
    NestorRandomBlock none = {0, 0, 0, 0};
    NestorStream stream = nestor_stream(0, 0, none);
    stream.single = stream.quick = true;
    stream.sequence = seed + ((uint64_t)((uint32_t)lane * (uint32_t)NESTOR_SPLITMIX_STEP) << 32);
    return stream;
}

/* Draws `count` standard normals, where count is a multiple of NK_VECTOR. Syncs before and
 * after. */
NESTOR_OUTLINE void nk_stock_normals(uint64_t seed, float *stock, int count) {
    int half = (count & -NK_VECTOR) / 2;
    uint32_t *bits = (uint32_t *)stock;
    nk_sync();
    NK_MODEL_LANES (i, half) {
        ((uint64_t *)stock)[i] = nk_word(seed, i);
    }
    nk_sync();
    NK_MODEL_LANES (i, half) {
        NestorNormalPair pair = nestor_normal_pair(bits[i], bits[half + i]);
        stock[i] = pair.first;
        stock[half + i] = pair.second;
    }
    nk_sync();
}

NESTOR_INLINE const double *nk_data(const NkTimeSeries *record, int row) {
    return NK_ROW(record->seen, row, NK_SEEN_SIZE);
}

NESTOR_INLINE NkBlock nk_moving_block(const NkTimeSeries *record, int row) {
    return record->row[row].substeps == 0 ? NK_INITIAL : NK_TRANSITION;
}

NESTOR_INLINE bool nk_ends_series(const NkTimeSeries *record, int row) {
    return row + 1 == record->rows || record->row[row + 1].substeps == 0;
}

/* Whether a time equals the previous time of its series. */
NESTOR_INLINE bool nk_is_tied(const NkTimeSeries *record, int row) {
    return NK_TIED_TIMES && record->row[row].substeps > 0 && record->row[row].dt == 0;
}

/* How many calls of INITIAL or TRANSITION lead to a time. */
NESTOR_INLINE int nk_calls(const NkTimeSeries *record, int row) {
    return NK_STATE_SIZE == 0 ? 0 : record->row[row].substeps == 0 ? 1 : record->row[row].substeps;
}

/* The inputs of one sub-step's move, apart from the state. If `substep` is the number of sub-steps,
 * they are the inputs at the observation time itself. */
NESTOR_INLINE NkBlockInputs nk_row_scene(const NkFilterBatchArgs *args, int row, int substep) {
    NkTimePoint own = args->record.row[row];
    NkBlockInputs scene = nk_empty_scene();
    scene.dt = own.dt;
    scene.tied = nk_is_tied(&args->record, row);
    scene.rule = args->record.rule;
    NkCovariates covariates = args->model.problem.covariates;
    covariates.count = own.knots;
    covariates.time += own.first_knot;
    covariates.value = NK_ROW(covariates.value, own.first_knot, NK_INPUT_SIZE);
    double steps = substep;
    if (own.split[0] > 0) {
        int whole = substep / 3;
        int piece = substep % 3;
        double start = piece == 0 ? 0 : piece == 1 ? own.split[0] : own.split[1];
        double end = piece == 0 ? own.split[0] : piece == 1 ? own.split[1] : 1;
        steps = whole + start;
        scene.dt *= end - start;
    }
    nk_set_time(&scene, &covariates,
                substep == own.substeps ? own.time
                                        : args->record.row[row - 1].time + steps * own.dt);
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        scene.action[i] = NK_ROW(args->record.action, row, NK_ACTION_SIZE)[i];
    return scene;
}

NESTOR_INLINE NkBlockInputs nk_observing_scene(const NkFilterBatchArgs *args, int row) {
    return nk_row_scene(args, row, args->record.row[row].substeps);
}

/* 0 for a field that is zeroed before the first move to this time, and otherwise 1. */
NESTOR_INLINE double nk_kept(const NkFilterBatchArgs *args, int row, int field) {
    NkTimePoint own = args->record.row[row];
    return own.substeps == 0 ? 0 : own.restarts ? args->model.problem.kept[field] : 1;
}

NESTOR_INLINE NkBlockInputs nk_with_state(const NkBlockInputs *shared, const double *state,
                                          int stride, int lane) {
    NkBlockInputs scene = *shared;
#pragma GCC unroll 64
    for (int i = 0; i < NK_STATE_SIZE; i++)
        scene.state[i] = NK_ROW(state, i, stride)[lane];
    return scene;
}

NESTOR_INLINE NkOutcome nk_given(const NkTimeSeries *record, int row) {
    NkOutcome given = {{0}};
    for (int i = 0; i < NK_SEEN_SIZE; i++)
        given.field[i] = nk_data(record, row)[i];
    return given;
}

/* The log density of a field without noise: -inf if it differs from `given`, and otherwise 0. A NaN
 * matches anything. */
NESTOR_INLINE double nk_mismatch(double own, double given) {
    return fabs(own - given) > 1e-9 * fabs(given) ? -INFINITY : 0;
}

/* One time of the history: normalised weights, each particle's parent, and the state. */
typedef struct {
    double *weight, *parent, *state;
} NkFrame;

NESTOR_INLINE double *nk_history(const NkFilterBatchArgs *args, int swarm, int row) {
    return NK_ROW(args->history, (size_t)swarm * (size_t)args->depth + (size_t)(row % args->depth),
                  args->frame);
}

NESTOR_INLINE NkFrame nk_frame(const NkFilterBatchArgs *args, int swarm, int row) {
    double *start = nk_history(args, swarm, row);
    NkFrame frame = {start, start + args->size, NK_ROW(start, 2, args->size)};
    return frame;
}

NESTOR_INLINE double *nk_path(const NkFilterBatchArgs *args, int swarm, int row) {
    return NK_ROW(args->path, (size_t)swarm * (size_t)args->record.rows + (size_t)row, NK_COLUMNS);
}

NESTOR_INLINE double *nk_memo(const NkFilterBatchArgs *args, int swarm) {
    return NK_ROW(args->memo, swarm, args->memo_length);
}

/* One of the rows that follow the state. */
NESTOR_INLINE double *nk_more(const NkParticleSet *swarm, int row) {
    return NK_ROW(swarm->state, NK_N + row, swarm->size);
}

NESTOR_INLINE double *nk_sketch_of(const NkFilterBatchArgs *args, int swarm, int row) {
    return NK_ROW(args->sketch, (size_t)swarm * (size_t)args->stretch + (size_t)(row - args->first),
                  nk_sketch_length(NK_COLUMNS, args->sample));
}

#endif
