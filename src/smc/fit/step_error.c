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
    /* The two estimates have one distribution if the step does not matter. */
    bool same_distribution;
    bool confirming; /* this is the second pair of pilots, which tests only the suspects */
    Shift suspect[SHIFT_KINDS];
    bool found[SHIFT_KINDS];
    /* The largest magnitude of any field so far in a pilot, and the number of fine steps taken. */
    double max_magnitude, transitions;
} Comparison;

static double lower_bound(Shift shift) {
    return fabs(shift.change) - 3 * shift.standard_error;
}

/* Records a shift that is both significant and above its tolerance. `bias` is how much the two
 * pilots' own biases may differ. */
static void record_shift(Comparison *comparison, Shift shift, double bias) {
    Shift *suspect = &comparison->suspect[shift.kind];
    double size = fabs(shift.change) - bias;
    if (!(size > tolerance[shift.kind] &&
          size > (comparison->confirming ? 4 : 2.5) * shift.standard_error))
        return;
    if (comparison->confirming
            ? suspect->kind == shift.kind && suspect->index == shift.index &&
                  (suspect->time_index == shift.time_index || shift.kind == SHIFT_OF_NOISELESS) &&
                  suspect->change * shift.change > 0
            : !comparison->found[shift.kind] || lower_bound(shift) > lower_bound(*suspect)) {
        *suspect = shift;
        comparison->found[shift.kind] = true;
    }
}

/* The bootstrap filter depends only on the distribution of the state at each time, so its noise is
 * the same at both steps. That fails for an observed state, whose midpoints are hidden at half the
 * step. */
static const FilterMethod *pilot_filter_method(const Inference *inference,
                                               const Capabilities *capabilities) {
    const Problem *problem = inference->problem;
    if (inference->method->kind == FILTER_KALMAN)
        return &filter_ekf;
    if (inference->method->kind == FILTER_ENSEMBLE)
        return &filter_enkf;
    if (model_has_hidden_state(problem->model))
        return inference_is_noisy(inference) ? &filter_bootstrap : inference->method;
    return (problem->kernels & KERNELS_KALMAN) &&
                   capabilities->fault[NK_CANNOT_LINEARISE].kind == NK_NO_FAULT
               ? &filter_ekf
               : &filter_bootstrap;
}

static Comparison compare_steps(Arena *arena, const Inference *inference,
                                const Capabilities *capabilities) {
    Problem *problem = (Problem *)arena_copy(arena, inference->problem, sizeof *problem);
    TimeSeries *halved = ARENA_NEW(arena, TimeSeries, 1);
    *halved = problem->model->transition_uses_time
                  ? time_series_split_unevenly(arena, inference->series)
                  : time_series_halve_steps(arena, inference->series);
    problem->series = halved;
    Comparison comparison = {.inference = {*inference, *inference}};
    comparison.inference[1].problem = problem;
    comparison.inference[1].series = halved;
    comparison.inference[1].base_args.series.point =
        memory_upload(&(Memory){.arena = arena, .backend = inference->backend}, halved->point,
                      (size_t)halved->length, sizeof(NkTimePoint));
    const FilterMethod *method = pilot_filter_method(inference, capabilities);
    comparison.same_distribution =
        method->kind != FILTER_PARTICLE || model_has_hidden_state(problem->model);
    double *round = ARENA_NEW(arena, double, 1);
    *round = FIRST_ROUND;
    for (Inference *copy = comparison.inference; copy < comparison.inference + 2; copy++) {
        copy->method = method;
        copy->base_args.strict = copy->base_args.options.kalman.tests_linearity = false;
        copy->round = round;
    }
    return comparison;
}

typedef Status (*Pilot)(Arena *arena, Comparison *comparison, const void *context, int effort);

static Status run_pilots(const Inference *inference, const Capabilities *capabilities, Pilot pilot,
                         const void *context, Shift *shift) {
    SCOPED_ARENA(arena);
    Comparison comparison = compare_steps(&arena, inference, capabilities);
    TRY(pilot(&arena, &comparison, context, 1));
    bool has_suspects = false;
    for (ShiftKind kind = 0; kind < SHIFT_KINDS; kind++) {
        has_suspects |= comparison.found[kind];
        comparison.suspect[kind].kind = comparison.found[kind] ? kind : SHIFT_KINDS;
        comparison.found[kind] = false;
    }
    comparison.confirming = true;
    if (comm_any(comm_is_root() && has_suspects))
        TRY(pilot(&arena, &comparison, context, CONFIRMING_EFFORT));
    *shift = (Shift){.kind = SHIFT_KINDS};
    for (int kind = SHIFT_KINDS - 1; kind >= 0; kind--)
        *shift = comparison.found[kind] ? comparison.suspect[kind] : *shift;
    comm_broadcast(shift, sizeof *shift);
    return STATUS_OK;
}

/* The second mean less the first. A sample of one value is exact, and has no standard error. */
static Shift difference_of_means(ShiftKind kind, const Sample *pair) {
    MeanSd whole = sample_mean_sd(pair[0]);
    MeanSd half = sample_mean_sd(pair[1]);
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
    if (abs(whole - half) == (int)pair->count && (comparison->same_distribution || half > 0))
        record_shift(
            comparison,
            (Shift){.kind = SHIFT_OF_LOG_LIKELIHOOD, .change = half > 0 ? INFINITY : -INFINITY}, 0);
    return whole + half == 2 * (int)pair->count;
}

/* A field with no sd is measured against its largest magnitude, which is known only at the end. */
typedef struct {
    double magnitude;
    Shift max_shift;
    double rounding; /* the part of its change that may be rounding error of the other fields */
} NoiselessField;

/* The smallest meaningful changes. A field such as a mass balance is 0 except for the rounding
 * error of the others, and a finite-difference Jacobian gives it an sd that is also only rounding
 * error. */
typedef struct {
    double mean, sd;
} Resolution;

static void compare_field(Comparison *comparison, const Sample *means, int time_index, int field,
                          Resolution resolution, NoiselessField *noiseless) {
    Sample variances[2] = {means[0], means[1]};
    double variance = 0;
    double magnitude = 0;
    for (int i = 0; i < 2; i++) {
        MeanSd between = sample_mean_sd(means[i]);
        variances[i].value += NK_VARIANCE - NK_MEAN;
        variance +=
            (sample_mean_sd(variances[i]).mean + (means->count > 1 ? between.sd * between.sd : 0)) /
            2;
        magnitude = fmax(magnitude, fabs(between.mean));
    }
    Shift shift[2] = {difference_of_means(SHIFT_OF_MEAN, means),
                      difference_of_means(SHIFT_OF_SD, variances)};
    double scale[2] = {sqrt(variance), 2 * variance};
    double min_change[2] = {resolution.mean, resolution.sd};
    noiseless->magnitude = fmax(noiseless->magnitude, magnitude);
    if (scale[0] > 1e-9 * magnitude) {
        for (int i = 0; i < 2; i++)
            record_shift(comparison,
                         (Shift){shift[i].kind, field, time_index, shift[i].change / scale[i],
                                 shift[i].standard_error / scale[i]},
                         min_change[i] / scale[0]);
    } else if (fabs(shift->change) > fabs(noiseless->max_shift.change)) {
        noiseless->max_shift = (Shift){SHIFT_OF_NOISELESS, field, time_index, shift->change, 0};
        noiseless->rounding = resolution.mean;
    }
}

/* Advances by one time. Each transition may add a rounding error of the largest field so far. */
static Resolution update_resolution(Comparison *comparison, const double *summary, int time_index,
                                    int fields) {
    for (int field = 0; field < fields; field++) {
        const double *moments = NK_ROW(summary + NK_SUMMARY_HEADER, field, NK_MOMENTS);
        comparison->max_magnitude =
            fmax(comparison->max_magnitude, fabs(moments[NK_MEAN]) + sqrt(moments[NK_VARIANCE]));
    }
    comparison->transitions += comparison->inference[1].series->point[time_index].substeps;
    return (Resolution){.mean = DBL_EPSILON * (64 + comparison->transitions) *
                                comparison->max_magnitude,
                        .sd = 1e-9 * comparison->max_magnitude};
}

/* Called on the root, which has the step summaries of the block of times that has just been run. */
static void compare_times(Comparison *comparison, FilterRun *const *pair, NkRange block,
                          NoiselessField *noiseless) {
    const FilterRun *filter_run = pair[0];
    size_t length = nk_summary_length(filter_run->bands.columns, 0);
    size_t count = (size_t)filter_run->plan.replicates;
    size_t stride = (size_t)filter_run->filters->args.block_length * length;
    for (int time_index = block.first; time_index < block.first + block.count; time_index++) {
        const double *summary[2] = {NK_ROW(pair[0]->summary, time_index - block.first, length),
                                    NK_ROW(pair[1]->summary, time_index - block.first, length)};
        Resolution resolution =
            update_resolution(comparison, summary[1], time_index, filter_run->bands.state_fields);
        bool alive = true;
        for (int i = 0; i < 2; i++)
            alive &= count_finite((Sample){summary[i] + NK_SUMMARY_LOG_LIKELIHOOD, count,
                                           stride}) == (int)count;
        if (!alive || comparison->inference->series->origin[time_index].kind == TIME_POINT_HIDDEN)
            continue;
        for (int field = 0; field < filter_run->bands.state_fields; field++) {
            size_t offset = NK_SUMMARY_HEADER + (size_t)field * NK_MOMENTS + NK_MEAN;
            Sample means[2] = {{summary[0] + offset, count, stride},
                               {summary[1] + offset, count, stride}};
            compare_field(comparison, means, time_index, field, resolution, noiseless + field);
        }
    }
}

/* A pilot is neither checkpointed nor spread over many ranks, so it takes only the start of a long
 * time series. */
static int affordable_times(const TimeSeries *series, int particles) {
    int times = 0;
    for (double steps = 0; times < series->length && steps < MAX_PARTICLE_STEPS; times++)
        steps += (double)particles * series->point[times].substeps;
    return times;
}

static Status pilot_states(Arena *arena, Comparison *comparison, const void *context, int effort) {
    const FilterRunPlan *requested = context;
    const Inference *first = comparison->inference;
    double particles = (double)requested->replicates * requested->islands * requested->size;
    bool noisy = inference_is_noisy(first);
    FilterRunPlan plan = {SMOOTHING_NONE, .replicates = noisy ? REPLICATES : 1, .islands = 1,
                          .inflation = fmax(requested->inflation, 1),
                          .localisation_radius = requested->localisation_radius};
    /* An ensemble keeps its requested size, up to a limit, since its inflation and localisation
     * suit that size. */
    plan.size =
        !noisy ? NK_VECTOR
        : first->method->kind == FILTER_ENSEMBLE
            ? round_up_to_vector(fmin(requested->islands * requested->size, MAX_PARTICLES))
            : effort * round_up_to_vector(
                           fmin(fmax(particles / (8 * REPLICATES), MIN_PARTICLES), MAX_PARTICLES));
    comparison->max_magnitude = comparison->transitions = 0;
    FilterRun *pair[2];
    for (int i = 0; i < 2; i++) {
        pair[i] = filter_run_create(&(Memory){.arena = arena, .backend = first->backend},
                                    comparison->inference + i, plan);
        filter_run_prepare(pair[i]->filters, inference_next_round(first));
    }
    NoiselessField *noiseless = ARENA_NEW(arena, NoiselessField, pair[0]->bands.state_fields);
    int times =
        affordable_times(first->series, noisy ? REPLICATES * plan.size / effort : MAX_PARTICLES);
    while (pair[0]->state.forward < times) {
        int start = (int)pair[0]->state.forward;
        for (int i = 0; i < 2; i++)
            TRY(pair[i]->resumable.step(pair[i]));
        if (comm_is_root())
            compare_times(comparison, pair, (NkRange){start, (int)pair[0]->state.forward - start},
                          noiseless);
    }
    for (const NoiselessField *field = noiseless; field < noiseless + pair[0]->bands.state_fields;
         field++)
        record_shift(comparison,
                     (Shift){SHIFT_OF_NOISELESS, field->max_shift.index,
                             field->max_shift.time_index,
                             field->max_shift.change / field->magnitude, 0},
                     field->rounding / field->magnitude);
    Sample values[2] = {filter_batch_log_likelihoods(pair[0]->filters),
                        filter_batch_log_likelihoods(pair[1]->filters)};
    if (are_finite(comparison, values))
        record_shift(comparison, difference_of_means(SHIFT_OF_LOG_LIKELIHOOD, values),
                     comparison->same_distribution ? 0 : pow(sample_mean_sd(values[1]).sd, 2));
    return STATUS_OK;
}

Status step_error_of_states(const Inference *inference, const Capabilities *capabilities,
                            FilterRunPlan plan, Shift *shift) {
    return run_pilots(inference, capabilities, pilot_states, &plan, shift);
}

typedef struct {
    ParameterDistribution distribution;
    int particles;
} ParameterPilot;

/* The mean change in the log likelihood, taken on an asinh scale. A few huge changes, as from a
 * mode that only one of the steps has, then do not hide the rest in their standard error. */
static Shift typical_change(Arena *arena, Sample change) {
    double *scaled = ARENA_NEW(arena, double, change.count);
    for (size_t i = 0; i < change.count; i++)
        scaled[i] = asinh(change.value[i]);
    MeanSd mean_sd = sample_mean_sd((Sample){scaled, change.count, 1});
    double secant = mean_sd.mean == 0 ? 1 : sinh(mean_sd.mean) / mean_sd.mean;
    return (Shift){.kind = SHIFT_OF_LOG_LIKELIHOOD,
                   .change = secant * mean_sd.mean,
                   .standard_error = secant * mean_sd.sd / sqrt((double)change.count)};
}

/* Centres the changes on their median, and shrinks those that are far from it. Otherwise one huge
 * change would make the standard error of a covariance as large as the covariance itself. */
static void shrink_outliers(Arena *arena, double *change, size_t count) {
    double *sorted = (double *)arena_copy(arena, change, count * sizeof *change);
    sort_doubles(sorted, count);
    double scale = fmax(1, 2 * (sorted[3 * count / 4] - sorted[count / 4]));
    for (size_t i = 0; i < count; i++)
        change[i] = scale * asinh((change[i] - sorted[count / 2]) / scale);
}

/* To first order, adding `change` to the log likelihood moves each unknown's mean by its covariance
 * with that change. Overwrites `unconstrained`. */
static void compare_parameters(Comparison *comparison, double *unconstrained, Sample change,
                               double bias) {
    size_t unknowns = (size_t)comparison->inference->problem->unknowns;
    MeanSd of_change = sample_mean_sd(change);
    double sqrt_count = sqrt((double)change.count);
    for (size_t j = 0; j < unknowns; j++) {
        Sample column = {unconstrained + j, change.count, unknowns};
        MeanSd unknown = sample_mean_sd(column);
        for (size_t i = 0; i < change.count; i++)
            unconstrained[i * unknowns + j] = (unconstrained[i * unknowns + j] - unknown.mean) /
                                              unknown.sd * (change.value[i] - of_change.mean);
        MeanSd product = sample_mean_sd(column);
        record_shift(comparison,
                     (Shift){SHIFT_OF_PARAMETER, (int)j, 0, product.mean, product.sd / sqrt_count},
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
    int replicates = comparison->same_distribution ? 1 : 2;
    int count = DRAWS * effort / replicates;
    double *unconstrained = ARENA_NEW(arena, double, (size_t)count *(size_t)unknowns);
    double *value[2];
    parameter_distribution_draw(first, pilot->distribution, count, unconstrained);
    for (int i = 0; i < 2; i++) {
        value[i] = ARENA_NEW(arena, double, (size_t)count *(size_t)replicates);
        TRY(likelihood_replicates(
            comparison->inference + i,
            (LikelihoodRequest){unconstrained, count, pilot->particles, replicates, 0}, value[i]));
    }
    Sample pair[2] = {{value[0], (size_t)count, (size_t)replicates},
                      {value[1], (size_t)count, (size_t)replicates}};
    are_finite(comparison, pair);
    double *change = ARENA_NEW(arena, double, count);
    double noise = 0;
    int kept = 0;
    for (int i = 0; i < count; i++) {
        const double *half = NK_ROW(value[1], i, replicates);
        change[kept] = *half - *NK_ROW(value[0], i, replicates);
        if (!isfinite(change[kept] + half[replicates - 1]))
            continue;
        noise += pow(half[replicates - 1] - *half, 2) / 2;
        memmove(NK_ROW(unconstrained, kept++, unknowns), NK_ROW(unconstrained, i, unknowns),
                (size_t)unknowns * sizeof *unconstrained);
    }
    if (kept < count / 4)
        return STATUS_OK;
    Sample changes = {change, (size_t)kept, 1};
    record_shift(comparison, typical_change(arena, changes), noise / kept);
    shrink_outliers(arena, change, changes.count);
    compare_parameters(comparison, unconstrained, changes, noise / kept);
    return STATUS_OK;
}

Status step_error_of_parameters(const Inference *inference, const Capabilities *capabilities,
                                ParameterDistribution distribution, int particles, Shift *shift) {
    ParameterPilot pilot = {
        distribution, round_up_to_vector(fmin(fmax(particles, MAX_PARTICLES), 4 * MAX_PARTICLES))};
    return run_pilots(inference, capabilities, pilot_parameters, &pilot, shift);
}
