#include "smc/filter/collapse.h"

#include "comm/comm.h"

/* If this fraction of a field's variance lies between filters, each has about three effective draws
 * of it (Gelman and Rubin, 1992). */
static const double MAX_BETWEEN_FRACTION = 0.3;

/* Filters disagree at a few times after an outlier, and then recover. */
static const double MAX_TRANSIENT_FRACTION = 0.05;
enum { MAX_TRANSIENT_TIMES = 32 };

/* Up to this sd of one filter's log likelihood, Cox's standard error covers the mean's error. */
static const double MAX_LOG_LIKELIHOOD_SD = 4;

enum { PILOTS = 4, PILOT_GROWTH = 4, FIRST_PILOT_PARTICLES = 2048, CHEAP_PILOT_PARTICLES = 65536 };

/* The pilots use rounds of random numbers that no method reaches. */
static const uint32_t FIRST_PILOT_ROUND = 0xE0000000U;

/* With many effective replicates the jackknife is reliable, however low the worst of them are. */
static bool has_many_effective(Sample logs) {
    enum { MANY = 16 };
    return 1.0 / (double)logs.count + pow(sample_log_mean_exp(logs).standard_error, 2) < 1.0 / MANY;
}

bool collapse_of_likelihood(Sample logs, double *sd) {
    SCOPED_ARENA(arena);
    double *finite = ARENA_NEW(&arena, double, logs.count);
    size_t count = 0;
    for (size_t i = 0; i < logs.count; i++) {
        finite[count] = logs.value[i * logs.stride];
        count += isfinite(finite[count]) != 0;
    }
    *sd = count > 1 ? sample_mean_sd((Sample){finite, count, 1}).sd : INFINITY;
    return logs.count > 1 && *sd > MAX_LOG_LIKELIHOOD_SD && !has_many_effective(logs);
}

static Sample replicates_of(const FilterRun *filter_run) {
    return (Sample){filter_run->log_likelihoods, (size_t)filter_run->plan.replicates, 1};
}

static Collapse compare_replicates(const FilterRun *filter_run) {
    Collapse collapse = {.kind = COLLAPSE_NONE};
    if (collapse_of_likelihood(replicates_of(filter_run), &collapse.log_likelihood_sd))
        collapse.kind = COLLAPSE_OF_LIKELIHOOD;
    for (int time_index = 0; time_index < filter_run->bands.times; time_index++) {
        Disagreement disagreement = filter_run->disagreement[time_index];
        if (disagreement.between_fraction > MAX_BETWEEN_FRACTION && collapse.times++ == 0) {
            collapse.first_time_index = time_index;
            collapse.field = (int)disagreement.field;
        }
    }
    int data_rows = time_series_data_rows(filter_run->filters->inference->series);
    if (collapse.times > fmin(MAX_TRANSIENT_TIMES, MAX_TRANSIENT_FRACTION * data_rows))
        collapse.kind = COLLAPSE_OF_STATE;
    comm_broadcast(&collapse, sizeof collapse);
    return collapse;
}

/* The jackknife's standard error is too small when a few replicates are skewed, as likelihoods are.
 * So it is raised to Cox's for the log of a lognormal's mean (Land, 1972). */
static void check_by_replicates(FilterRun *filter_run, Collapse *collapse) {
    *collapse = compare_replicates(filter_run);
    double count = filter_run->plan.replicates;
    double variance = pow(collapse->log_likelihood_sd, 2);
    double *error = &filter_run->log_likelihood.standard_error;
    if (!has_many_effective(replicates_of(filter_run)))
        *error = fmax(*error, sqrt(variance / count + variance * variance / (2 * (count - 1))));
}

static Status run_pilots(const FilterRun *filter_run, int particles, uint32_t round,
                         Collapse *collapse) {
    SCOPED_ARENA(arena);
    Inference inference = *filter_run->filters->inference;
    FilterRunPlan plan = filter_run->plan;
    if (inference.method->pilot)
        inference.method = inference.method->pilot;
    inference.base_args.strict = false;
    plan.replicates = PILOTS;
    plan.islands = (particles - 1) / plan.size + 1;
    plan.size = round_up_to_vector((double)particles / plan.islands);
    plan.levels.count = 0;
    plan.keeps_sample = false;
    FilterRun *pilots = filter_run_create(&(Memory){.arena = &arena, .backend = inference.backend},
                                          &inference, plan);
    filter_run_prepare(pilots->filters, round);
    while (pilots->resumable.progress(pilots) < 1)
        TRY(pilots->resumable.step(pilots));
    TRY(filter_run_finish(pilots));
    *collapse = compare_replicates(pilots);
    collapse->pilot_particles = plan.islands * plan.size;
    return STATUS_OK;
}

/* A filter has not collapsed if smaller ones do not. So the pilots start small, and grow only while
 * they collapse. The variance of a log likelihood is about inversely proportional to the
 * particles. */
static Status check_by_pilots(FilterRun *filter_run, Collapse *collapse) {
    double particles = (double)filter_run->plan.islands * filter_run->plan.size;
    double max_size = fmax(fmin(particles / PILOTS, CHEAP_PILOT_PARTICLES),
                           fmax(particles / 16, fmin(particles, FIRST_PILOT_PARTICLES)));
    double size = fmin(particles / 64, FIRST_PILOT_PARTICLES);
    uint32_t round = FIRST_PILOT_ROUND;
    for (bool last = false; !last;) {
        TRY(run_pilots(filter_run, (int)ceil(fmin(size, max_size)), round++, collapse));
        collapse->log_likelihood_sd *= sqrt(collapse->pilot_particles / particles);
        if (collapse->kind == COLLAPSE_OF_LIKELIHOOD &&
            collapse->log_likelihood_sd <= MAX_LOG_LIKELIHOOD_SD)
            collapse->kind = COLLAPSE_NONE;
        last = collapse->kind == COLLAPSE_NONE || size >= max_size;
        size *= PILOT_GROWTH;
    }
    /* A pilot's transient disagreement says nothing about a larger filter. */
    collapse->times *= collapse->kind == COLLAPSE_OF_STATE;
    /* Islands that share their few ancestors differ too little to show the error. The log of one
     * filter's likelihood is also biased low by half of its variance. */
    double sd = collapse->log_likelihood_sd;
    double *error = &filter_run->log_likelihood.standard_error;
    if ((collapse->pilot_particles > filter_run->plan.size || sd > 1) && !isnan(*error))
        *error = fmax(*error, hypot(sd, sd * sd / 2));
    return STATUS_OK;
}

Status collapse_check(FilterRun *filter_run, Collapse *collapse) {
    const Inference *inference = filter_run->filters->inference;
    *collapse = (Collapse){.kind = COLLAPSE_NONE};
    if (inference->method->kind != FILTER_PARTICLE ||
        filter_run->plan.smoothing == SMOOTHING_UNBIASED ||
        filter_run->log_likelihood.value == -INFINITY)
        return STATUS_OK;
    if (filter_run->plan.replicates == 1)
        return check_by_pilots(filter_run, collapse);
    check_by_replicates(filter_run, collapse);
    return STATUS_OK;
}
