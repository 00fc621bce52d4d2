#include "smc/fit/step_error.h"

#include "base/sorting.h"
#include "comm/comm.h"
#include "smc/filter/likelihood.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

enum {
    REPLICATES = 16,
    DRAWS = 64,
    MIN_PARTICLES = 32,
    MAX_PARTICLES = 256,
    CONFIRMING_EFFORT = 4
};

static const double MAX_PARTICLE_STEPS = 1e8;

/* The pilots' random numbers start at a round that no method reaches. */
static const uint32_t FIRST_ROUND = 0xF0000000U;

/* A first-order scheme's whole error is twice the change on halving its step. */
static const double tolerance[SHIFT_KINDS] = {[SHIFT_OF_PARAMETER] = 0.2,
                                              [SHIFT_OF_MEAN] = 0.2,
                                              [SHIFT_OF_SD] = 0.15,
                                              [SHIFT_OF_NOISELESS] = 0.01,
                                              [SHIFT_OF_LOG_LIKELIHOOD] = 0.5};

/* The model at the whole step, and at half of it. */
typedef struct {
    Inference inference[2];
    bool alike;      /* the two estimates have one distribution if the step does not matter */
    bool confirming; /* this is the second pair of pilots, which tests only the suspects */
    Shift suspect[SHIFT_KINDS];
    bool found[SHIFT_KINDS];
    /* The largest magnitude of any field so far in a pilot, and the number of fine steps taken. */
    double largest, transitions;
} Comparison;

static double strength(Shift shift) {
    return fabs(shift.change) - 3 * shift.standard_error;
}

/* Records a shift that is both significant and above its tolerance. `bias` is how much the two
 * pilots' own biases may differ. */
static void consider(Comparison *comparison, Shift shift, double bias) {
    Shift *suspect = &comparison->suspect[shift.kind];
    double size = fabs(shift.change) - bias;
    if (!(size > tolerance[shift.kind] &&
          size > (comparison->confirming ? 4 : 2.5) * shift.standard_error))
        return;
    if (comparison->confirming
            ? suspect->kind == shift.kind && suspect->index == shift.index &&
                  (suspect->row == shift.row || shift.kind == SHIFT_OF_NOISELESS) &&
                  suspect->change * shift.change > 0
            : !comparison->found[shift.kind] || strength(shift) > strength(*suspect)) {
        *suspect = shift;
        comparison->found[shift.kind] = true;
    }
}

/* The bootstrap filter depends only on the distribution of the state at each time, so its noise is
 * the same at both steps. That fails for an observed state, whose midpoints are hidden at half the
 * step. */
static FilterMethod pilot_engine(const Inference *inference, const Capabilities *capabilities) {
    const Problem *problem = inference->problem;
    if (filter_method_is_kalman(inference->method))
        return FILTER_EKF;
    if (filter_method_is_ensemble(inference->method))
        return FILTER_ENKF;
    if (model_hides_state(problem->model))
        return inference->method == FILTER_EXACT ? FILTER_EXACT : FILTER_BOOTSTRAP;
    return (problem->kernels & KERNELS_KALMAN) &&
                   capabilities->fault[NK_CANNOT_LINEARISE].kind == NK_NO_FAULT
               ? FILTER_EKF
               : FILTER_BOOTSTRAP;
}

static Comparison compare_steps(Arena *arena, const Inference *inference,
                                const Capabilities *capabilities) {
    Problem *problem = (Problem *)arena_copy(arena, inference->problem, sizeof *problem);
    TimeSeries *halved = ARENA_NEW(arena, TimeSeries, 1);
    *halved = problem->model->transition_uses_time
                  ? time_series_split_unevenly(arena, inference->record)
                  : time_series_halved(arena, inference->record);
    problem->record = halved;
    Comparison comparison = {.inference = {*inference, *inference}};
    comparison.inference[1].problem = problem;
    comparison.inference[1].record = halved;
    comparison.inference[1].common.record.row =
        memory_upload(&(Memory){.arena = arena, .backend = inference->backend}, halved->row,
                      (size_t)halved->rows, sizeof(NkTimePoint));
    FilterMethod engine = pilot_engine(inference, capabilities);
    comparison.alike = engine != FILTER_BOOTSTRAP || model_hides_state(problem->model);
    double *round = ARENA_NEW(arena, double, 1);
    *round = FIRST_ROUND;
    for (Inference *own = comparison.inference; own < comparison.inference + 2; own++) {
        own->method = engine;
        own->common.strict = own->common.tests_linearity = false;
        own->round = round;
    }
    return comparison;
}

typedef Status (*Pilot)(Arena *arena, Comparison *comparison, const void *context, int effort);

static Status search(const Inference *inference, const Capabilities *capabilities, Pilot pilot,
                     const void *context, Shift *shift) {
    Arena arena = {0};
    Comparison comparison = compare_steps(&arena, inference, capabilities);
    Status status = pilot(&arena, &comparison, context, 1);
    bool suspects = false;
    for (ShiftKind kind = 0; kind < SHIFT_KINDS; kind++) {
        suspects |= comparison.found[kind];
        comparison.suspect[kind].kind = comparison.found[kind] ? kind : SHIFT_KINDS;
        comparison.found[kind] = false;
    }
    comparison.confirming = true;
    if (status == STATUS_OK && comm_any(comm_is_root() && suspects))
        status = pilot(&arena, &comparison, context, CONFIRMING_EFFORT);
    *shift = (Shift){.kind = SHIFT_KINDS};
    for (int kind = SHIFT_KINDS - 1; kind >= 0; kind--)
        *shift = comparison.found[kind] ? comparison.suspect[kind] : *shift;
    comm_broadcast(shift, sizeof *shift);
    arena_release(&arena);
    return status;
}

/* The second mean less the first. A sample of one value is exact, and has no standard error. */
static Shift difference_of_means(ShiftKind kind, const Sample *pair) {
    Spread whole = sample_spread(pair[0]);
    Spread half = sample_spread(pair[1]);
    return (Shift){.kind = kind,
                   .change = half.mean - whole.mean,
                   .standard_error =
                       pair->count > 1 ? hypot(whole.sd, half.sd) / sqrt((double)pair->count) : 0};
}

static int count_finite(Sample sample) {
    int count = 0;
    for (size_t i = 0; i < sample.count; i++)
        count += isfinite(sample.value[i * sample.stride]) != 0;
    return count;
}

/* Returns whether all of the log likelihoods are finite. If they always are at one step and never
 * at the other, it records an infinite shift. */
static bool are_finite(Comparison *comparison, const Sample *pair) {
    int whole = count_finite(pair[0]);
    int half = count_finite(pair[1]);
    if (abs(whole - half) == (int)pair->count && (comparison->alike || half > 0))
        consider(
            comparison,
            (Shift){.kind = SHIFT_OF_LOG_LIKELIHOOD, .change = half > 0 ? INFINITY : -INFINITY}, 0);
    return whole + half == 2 * (int)pair->count;
}

/* A field with no sd is measured against its largest magnitude, which is known only at the end. */
typedef struct {
    double size;
    Shift greatest;
    double rounding; /* the part of its change that may be rounding error of the other fields */
} Noiseless;

/* The smallest meaningful changes. A field such as a mass balance is 0 except for the rounding
 * error of the others, and a finite-difference Jacobian gives it an sd that is also only rounding
 * error. */
typedef struct {
    double mean, sd;
} Resolution;

static void compare_field(Comparison *comparison, const Sample *means, int row, int field,
                          Resolution resolution, Noiseless *noiseless) {
    Sample variances[2] = {means[0], means[1]};
    double variance = 0;
    double size = 0;
    for (int i = 0; i < 2; i++) {
        Spread between = sample_spread(means[i]);
        variances[i].value += NK_VARIANCE - NK_MEAN;
        variance +=
            (sample_spread(variances[i]).mean + (means->count > 1 ? between.sd * between.sd : 0)) /
            2;
        size = fmax(size, fabs(between.mean));
    }
    Shift shift[2] = {difference_of_means(SHIFT_OF_MEAN, means),
                      difference_of_means(SHIFT_OF_SD, variances)};
    double unit[2] = {sqrt(variance), 2 * variance};
    double least[2] = {resolution.mean, resolution.sd};
    noiseless->size = fmax(noiseless->size, size);
    if (unit[0] > 1e-9 * size) {
        for (int i = 0; i < 2; i++)
            consider(comparison,
                     (Shift){shift[i].kind, field, row, shift[i].change / unit[i],
                             shift[i].standard_error / unit[i]},
                     least[i] / unit[0]);
    } else if (fabs(shift->change) > fabs(noiseless->greatest.change)) {
        noiseless->greatest = (Shift){SHIFT_OF_NOISELESS, field, row, shift->change, 0};
        noiseless->rounding = resolution.mean;
    }
}

/* Advances by one time. Each transition may add a rounding error of the largest field so far. */
static Resolution resolve(Comparison *comparison, const double *sketch, int row, int fields) {
    for (int field = 0; field < fields; field++) {
        const double *moments = NK_ROW(sketch + NK_SKETCH_HEAD, field, NK_MOMENTS);
        comparison->largest =
            fmax(comparison->largest, fabs(moments[NK_MEAN]) + sqrt(moments[NK_VARIANCE]));
    }
    comparison->transitions += comparison->inference[1].record->row[row].substeps;
    return (Resolution){.mean = DBL_EPSILON * (64 + comparison->transitions) * comparison->largest,
                        .sd = 1e-9 * comparison->largest};
}

/* Called on the root, which has the step summaries of the block of times that has just been run. */
static void compare_rows(Comparison *comparison, FilterRun *const *pair, NkRange rows,
                         Noiseless *noiseless) {
    const FilterRun *filter_run = pair[0];
    size_t length = nk_sketch_length(filter_run->bands.columns, 0);
    size_t count = (size_t)filter_run->plan.replicates;
    size_t stride = (size_t)filter_run->filters->args.stretch * length;
    for (int row = rows.first; row < rows.first + rows.count; row++) {
        const double *sketch[2] = {NK_ROW(pair[0]->sketch, row - rows.first, length),
                                   NK_ROW(pair[1]->sketch, row - rows.first, length)};
        Resolution resolution = resolve(comparison, sketch[1], row, filter_run->bands.state_fields);
        bool alive = true;
        for (int i = 0; i < 2; i++)
            alive &= count_finite((Sample){sketch[i] + NK_SKETCH_LOG_LIKELIHOOD, count, stride}) ==
                     (int)count;
        if (!alive || comparison->inference->record->origin[row].kind == ROW_HIDDEN)
            continue;
        for (int field = 0; field < filter_run->bands.state_fields; field++) {
            size_t place = NK_SKETCH_HEAD + (size_t)field * NK_MOMENTS + NK_MEAN;
            Sample means[2] = {{sketch[0] + place, count, stride},
                               {sketch[1] + place, count, stride}};
            compare_field(comparison, means, row, field, resolution, noiseless + field);
        }
    }
}

/* A pilot is neither checkpointed nor spread over many ranks, so it takes only the start of a long
 * time series. */
static int affordable_rows(const TimeSeries *record, int particles) {
    int rows = 0;
    for (double steps = 0; rows < record->rows && steps < MAX_PARTICLE_STEPS; rows++)
        steps += (double)particles * record->row[rows].substeps;
    return rows;
}

static Status pilot_states(Arena *arena, Comparison *comparison, const void *context, int effort) {
    const FilterRunPlan *asked = context;
    const Inference *first = comparison->inference;
    double particles = (double)asked->replicates * asked->islands * asked->size;
    bool noisy = inference_is_noisy(first);
    FilterRunPlan plan = {SMOOTHING_NONE, .replicates = noisy ? REPLICATES : 1, .islands = 1,
                          .inflation = fmax(asked->inflation, 1), .radius = asked->radius};
    /* An ensemble keeps its requested size, up to a limit, since its inflation and localisation
     * suit that size. */
    plan.size = !noisy ? NK_VECTOR
                : filter_method_is_ensemble(first->method)
                    ? whole_vectors(fmin(asked->islands * asked->size, MAX_PARTICLES))
                    : effort * whole_vectors(fmin(fmax(particles / (8 * REPLICATES), MIN_PARTICLES),
                                                  MAX_PARTICLES));
    comparison->largest = comparison->transitions = 0;
    FilterRun *pair[2];
    for (int i = 0; i < 2; i++) {
        pair[i] = filter_run_create(&(Memory){.arena = arena, .backend = first->backend},
                                    comparison->inference + i, plan);
        filter_run_place(pair[i]->filters, inference_next_round(first));
    }
    Noiseless *noiseless = ARENA_NEW(arena, Noiseless, pair[0]->bands.state_fields);
    int rows =
        affordable_rows(first->record, noisy ? REPLICATES * plan.size / effort : MAX_PARTICLES);
    while (pair[0]->tally.forward < rows) {
        int start = (int)pair[0]->tally.forward;
        for (int i = 0; i < 2; i++)
            TRY(pair[i]->resumable.step(pair[i]));
        if (comm_is_root())
            compare_rows(comparison, pair, (NkRange){start, (int)pair[0]->tally.forward - start},
                         noiseless);
    }
    for (const Noiseless *own = noiseless; own < noiseless + pair[0]->bands.state_fields; own++)
        consider(comparison,
                 (Shift){SHIFT_OF_NOISELESS, own->greatest.index, own->greatest.row,
                         own->greatest.change / own->size, 0},
                 own->rounding / own->size);
    Sample values[2] = {filter_batch_log_likelihoods(pair[0]->filters),
                        filter_batch_log_likelihoods(pair[1]->filters)};
    if (are_finite(comparison, values))
        consider(comparison, difference_of_means(SHIFT_OF_LOG_LIKELIHOOD, values),
                 comparison->alike ? 0 : pow(sample_spread(values[1]).sd, 2));
    return STATUS_OK;
}

Status step_error_of_states(const Inference *inference, const Capabilities *capabilities,
                            FilterRunPlan plan, Shift *shift) {
    return search(inference, capabilities, pilot_states, &plan, shift);
}

typedef struct {
    ParameterSpread spread;
    int particles;
} ParameterPilot;

/* The mean change in the log likelihood, taken on an asinh scale. A few huge changes, as from a
 * mode that only one of the steps has, then do not hide the rest in their standard error. */
static Shift typical_gain(Arena *arena, Sample gain) {
    double *scaled = ARENA_NEW(arena, double, gain.count);
    for (size_t i = 0; i < gain.count; i++)
        scaled[i] = asinh(gain.value[i]);
    Spread spread = sample_spread((Sample){scaled, gain.count, 1});
    double slope = spread.mean == 0 ? 1 : sinh(spread.mean) / spread.mean;
    return (Shift){.kind = SHIFT_OF_LOG_LIKELIHOOD,
                   .change = slope * spread.mean,
                   .standard_error = slope * spread.sd / sqrt((double)gain.count)};
}

/* Centres the changes on their median, and shrinks those that are far from it. Otherwise one huge
 * change would make the standard error of a covariance as large as the covariance itself. */
static void shrink_outliers(Arena *arena, double *gain, size_t count) {
    double *sorted = (double *)arena_copy(arena, gain, count * sizeof *gain);
    sort_doubles(sorted, count);
    double scale = fmax(1, 2 * (sorted[3 * count / 4] - sorted[count / 4]));
    for (size_t i = 0; i < count; i++)
        gain[i] = scale * asinh((gain[i] - sorted[count / 2]) / scale);
}

/* To first order, adding `change` to the log likelihood moves each unknown's mean by its covariance
 * with that change. Overwrites `unconstrained`. */
static void compare_parameters(Comparison *comparison, double *position, Sample gain, double bias) {
    size_t unknowns = (size_t)comparison->inference->problem->unknowns;
    Spread total = sample_spread(gain);
    double root_count = sqrt((double)gain.count);
    for (size_t j = 0; j < unknowns; j++) {
        Sample column = {position + j, gain.count, unknowns};
        Spread own = sample_spread(column);
        for (size_t i = 0; i < gain.count; i++)
            position[i * unknowns + j] =
                (position[i * unknowns + j] - own.mean) / own.sd * (gain.value[i] - total.mean);
        Spread product = sample_spread(column);
        consider(comparison,
                 (Shift){SHIFT_OF_PARAMETER, (int)j, 0, product.mean, product.sd / root_count},
                 bias);
    }
}

static Status pilot_parameters(Arena *arena, Comparison *comparison, const void *context,
                               int effort) {
    const ParameterPilot *pilot = context;
    const Inference *first = comparison->inference;
    int unknowns = first->problem->unknowns;
    /* If the pilots' biases may differ, two filters at each draw measure the noise, from which the
     * bias is estimated. */
    int replicates = comparison->alike ? 1 : 2;
    int count = DRAWS * effort / replicates;
    double *position = ARENA_NEW(arena, double, (size_t)count *(size_t)unknowns);
    double *value[2];
    parameter_spread_draw(first, pilot->spread, count, position);
    for (int i = 0; i < 2; i++) {
        value[i] = ARENA_NEW(arena, double, (size_t)count *(size_t)replicates);
        TRY(likelihood_each(comparison->inference + i,
                            (Trials){position, count, pilot->particles, replicates, 0}, value[i]));
    }
    Sample pair[2] = {{value[0], (size_t)count, (size_t)replicates},
                      {value[1], (size_t)count, (size_t)replicates}};
    are_finite(comparison, pair);
    double *gain = ARENA_NEW(arena, double, count);
    double noise = 0;
    int kept = 0;
    for (int i = 0; i < count; i++) {
        const double *half = NK_ROW(value[1], i, replicates);
        gain[kept] = *half - *NK_ROW(value[0], i, replicates);
        if (!isfinite(gain[kept] + half[replicates - 1]))
            continue;
        noise += pow(half[replicates - 1] - *half, 2) / 2;
        memmove(NK_ROW(position, kept++, unknowns), NK_ROW(position, i, unknowns),
                (size_t)unknowns * sizeof *position);
    }
    if (kept < count / 4)
        return STATUS_OK;
    Sample gains = {gain, (size_t)kept, 1};
    consider(comparison, typical_gain(arena, gains), noise / kept);
    shrink_outliers(arena, gain, gains.count);
    compare_parameters(comparison, position, gains, noise / kept);
    return STATUS_OK;
}

Status step_error_of_parameters(const Inference *inference, const Capabilities *capabilities,
                                ParameterSpread spread, int particles, Shift *shift) {
    ParameterPilot pilot = {spread,
                            whole_vectors(fmin(fmax(particles, MAX_PARTICLES), 4 * MAX_PARTICLES))};
    return search(inference, capabilities, pilot_parameters, &pilot, shift);
}
