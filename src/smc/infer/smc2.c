/* SMC^2 (Chopin, Jacob and Papaspiliopoulos, 2013), which with an exact likelihood is IBIS, and
 * with one stretch for all rows is the tempered sampler of Del Moral, Doucet and Jasra (2006).
 *
 * Rows are taken in by stretches that grow, and each stretch's likelihood is tempered. A filter is
 * a function of its parameters and of the names of its random numbers, so none is ever copied or
 * sent: after a resampling they are all run again. That costs one more pass beside the moves'. */
#include "smc/infer/smc2.h"

#include "kernel/algebra.h"
#include "kernel/population.h"
#include "smc/infer/convergence.h"
#include "smc/infer/ellipsoid.h"
#include "smc/infer/evidence.h"

#include <string.h>

enum { FIRST_INNER = 64 };

/* The filters' variance at which they are enlarged, and what they may take in all. */
static const double MOST_NOISE = 2.5;
static const double FILTERS_BYTES = 2e9;

/* Redrawing takes weight from where the filter is noisiest, so it must stay rare. */
static const double MOST_REDRAWN = 0.15;

static void begin(Sampler *sampler, int inner) {
    const Inference *inference = sampler->fit->inference;
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    memset(&sampler->tally, 0, sizeof sampler->tally);
    memset(&sampler->effort, 0, sizeof sampler->effort);
    memset(sampler->particle, 0, (size_t)sampler->count * sampler->length * sizeof(double));
    sampler->tally.inner = inner;
    sampler->tally.power = sampler->tally.reach = 1;
    sampler->current = false;
    for (int i = 0; i < sampler->count; i++) {
        position_draw(inference->problem, &stream, particle_of(sampler, i));
        sampler->log_weight[i] = 0;
    }
}

static void fit_filters(Sampler *sampler) {
    Inference *inference = sampler->fit->inference;
    if (sampler->likelihood.particles == (int)sampler->tally.inner)
        return;
    arena_release(sampler->filters);
    sampler->likelihood =
        likelihood_create(&(Memory){.arena = sampler->filters, .backend = inference->backend},
                          inference, sampler->count, (int)sampler->tally.inner);
}

/* Brings the filters to the end of the present stretch, with no trace on later random numbers. */
static Status replay(Sampler *sampler) {
    const Inference *inference = sampler->fit->inference;
    double round = *inference->round;
    for (int i = 0; i < sampler->count; i++)
        copy_doubles(NK_ROW(sampler->trial, i, sampler->unknowns), particle_of(sampler, i),
                     (size_t)sampler->unknowns);
    likelihood_place(&sampler->likelihood, sampler->trial);
    *inference->round = round;
    for (int stretch = 0; stretch < sampler->tally.stretch; stretch++) {
        for (int i = 0; i < sampler->count; i++) {
            uint64_t name = (uint64_t)notes_of(sampler, i)[NAMES + stretch];
            sampler->likelihood.cue[i] =
                (NkCue){(uint32_t)(name / NAMES_IN_A_ROUND), (int)(name % NAMES_IN_A_ROUND)};
        }
        TRY(likelihood_run(&sampler->likelihood, stretch_end(sampler->fit, stretch),
                           stretch_end(sampler->fit, stretch + 1)));
    }
    sampler->current = true;
    return STATUS_OK;
}

static Status take_stretch(Sampler *sampler) {
    const Inference *inference = sampler->fit->inference;
    const Likelihood *likelihood = &sampler->likelihood;
    int stretch = (int)sampler->tally.stretch;
    TRY(sampler->current ? STATUS_OK : replay(sampler));
    sampler->effort.rows_before = sampler->effort.rows;
    sampler->effort.redrawn = 0;
    sampler->effort.rows += stretch_end(sampler->fit, stretch + 1);
    uint32_t round = inference_next_round(inference);
    for (int i = 0; i < sampler->count; i++) {
        likelihood->cue[i] = (NkCue){round, i};
        notes_of(sampler, i)[NAMES + stretch] = name_of(likelihood->cue[i]);
        notes_of(sampler, i)[SETTLED] = stretch > 0 ? likelihood->value[i] : 0;
    }
    TRY(likelihood_run(likelihood, stretch_end(sampler->fit, stretch),
                       stretch_end(sampler->fit, stretch + 1)));
    for (int i = 0; i < sampler->count; i++)
        notes_of(sampler, i)[FRESH] = rise(notes_of(sampler, i)[SETTLED], likelihood->value[i]);
    sampler->tally.stretch++;
    sampler->tally.power = 0;
    return STATUS_OK;
}

/* Leaves the log weights after a further power in scratch, and those normalised in weight. */
static NkSurvey tilt(const Sampler *sampler, double power) {
    for (int i = 0; i < sampler->count; i++)
        sampler->scratch[i] = sampler->log_weight[i] + power * notes_of(sampler, i)[FRESH];
    return nk_normalise(sampler->scratch, sampler->weight, sampler->count);
}

/* The most that keeps half of the particles that are still possible. */
static double next_power(const Sampler *sampler) {
    double possible = 0;
    for (int i = 0; i < sampler->count; i++)
        possible += sampler->log_weight[i] + notes_of(sampler, i)[FRESH] > -INFINITY;
    double wanted = fmin(0.5 * possible / sampler->count, 0.99 * tilt(sampler, DBL_MIN).ess);
    double high = 1 - sampler->tally.power;
    double low = DBL_MIN;
    if (tilt(sampler, high).ess >= wanted)
        return high;
    while (high > 1.001 * low) {
        double middle = sqrt(low) * sqrt(high);
        *(tilt(sampler, middle).ess >= wanted ? &low : &high) = middle;
    }
    return low;
}

/* Into the origins, by sampler->weight. */
static void draw_origins(const Sampler *sampler, int draws) {
    const Inference *inference = sampler->fit->inference;
    nk_count_strata((NkDraw){sampler->weight, sampler->count, draws, sampler->offspring},
                    inference_stream(inference, inference_next_round(inference), 0), true);
    for (int parent = 0, child = 0; parent < sampler->count; parent++)
        for (int i = 0; i < sampler->offspring[parent]; i++)
            copy_doubles(NK_ROW(sampler->origin, child++, sampler->length),
                         particle_of(sampler, parent), sampler->length);
}

static void resample(Sampler *sampler, double ess) {
    int size = sampler->unknowns;
    draw_origins(sampler, sampler->count);
    copy_doubles(sampler->particle, sampler->origin, (size_t)sampler->count * sampler->length);
    nk_fill(sampler->log_weight, 0, sampler->count);
    nk_fill(sampler->shape, 0, size * (size + 1));
    ellipsoid_add(size, sampler->origin, sampler->length, sampler->count, 1.0 / sampler->count,
                  sampler->shape, sampler->shape + size);
    nk_cholesky(sampler->shape + size, size);
    sampler->tally.variance += (1 / ess - 1) / sampler->count;
    sampler->tally.sweeps = 1;
    sampler->current = false;
}

/* Starts again with filters of `factor` times the size, if they may grow. Nothing is carried over,
 * which keeps the evidence free of the noise that exchanging the filters would add. */
static bool enlarge(Sampler *sampler, double factor, const char *reason) {
    Fit *fit = sampler->fit;
    double particle_bytes = (fit->inference->problem->model->state.elements.count + 1.0) *
                            sizeof(double) * sampler->count;
    double most = fmin(fmax(FILTERS_BYTES / particle_bytes, 1024), MOST_TUNED_PARTICLES);
    if (fit->plan.inner_particles > 0 || !inference_is_noisy(fit->inference) ||
        1.5 * sampler->tally.inner > most)
        return false;
    int inner = whole_vectors(fmin(sampler->tally.inner * factor, most));
    fit->course.restarted = arena_print(
        fit->arena,
        "filters of %.0f particles %s by %.0f%% of the data, so the fit starts again with %d",
        sampler->tally.inner, reason,
        100.0 * stretch_end(fit, (int)sampler->tally.stretch) / fit->inference->record->rows,
        inner);
    begin(sampler, inner);
    return true;
}

/* The variance of a typical particle's log likelihood, from the median difference of two filters.
 */
static Status measure_noise(const Sampler *sampler, int rows, double *variance) {
    enum { PAIRS = 64 };
    int pairs = sampler->count < PAIRS ? sampler->count : PAIRS;
    double value[2 * PAIRS];
    draw_origins(sampler, pairs);
    for (int i = 0; i < pairs; i++)
        copy_doubles(NK_ROW(sampler->trial, i, sampler->unknowns),
                     NK_ROW(sampler->origin, i, sampler->length), (size_t)sampler->unknowns);
    TRY(likelihood_each(sampler->fit->inference,
                        (Trials){sampler->trial, pairs, (int)sampler->tally.inner, 2, rows},
                        value));
    for (int i = 0; i < pairs; i++)
        value[i] = fmin(fabs(NK_ROW(value, i, 2)[0] - NK_ROW(value, i, 2)[1]), DBL_MAX);
    sort_doubles(value, (size_t)pairs);
    *variance = value[pairs / 2] * value[pairs / 2] / (2 * 0.455);
    return STATUS_OK;
}

static Status temper(Sampler *sampler) {
    const Inference *inference = sampler->fit->inference;
    double power = next_power(sampler);
    NkSurvey survey = tilt(sampler, power);
    /* Filters that are too small lose even good parameters. */
    if (survey.log_mean == -INFINITY)
        return sampler->tally.inner < 4096 && enlarge(sampler, 8, "have all failed")
                   ? STATUS_OK
                   : inference_hopeless(inference, "for every parameter particle");
    sampler->tally.log_evidence += survey.log_mean;
    for (int i = 0; i < sampler->count; i++)
        sampler->log_weight[i] = sampler->scratch[i] - survey.log_mean;
    sampler->tally.power = power == 1 - sampler->tally.power ? 1 : sampler->tally.power + power;
    int rows = stretch_end(sampler->fit, (int)sampler->tally.stretch);
    bool last = sampler->tally.stretch == sampler->stretches;
    double noise = 0;
    if (sampler->tally.power == 1 && inference_is_noisy(inference) &&
        sampler->fit->plan.inner_particles == 0 && (rows >= 8 || last))
        TRY(measure_noise(sampler, rows, &noise));
    if (noise > MOST_NOISE &&
        enlarge(sampler, fmin(noise * fmin((double)inference->record->rows / rows, 3), 8),
                "are too noisy"))
        return STATUS_OK;
    if (sampler->tally.power < 1 || survey.ess < 0.5 || last)
        resample(sampler, survey.ess);
    return STATUS_OK;
}

static Status step(void *self) {
    Sampler *sampler = self;
    sampler->fit->course.restarted = NULL;
    if (sampler->tally.inner == 0)
        begin(sampler, sampler->fit->plan.inner_particles ? sampler->fit->plan.inner_particles
                                                          : FIRST_INNER);
    fit_filters(sampler);
    if (sampler->tally.sweeps > 0)
        return smc2_sweep(sampler);
    TRY(sampler->tally.power == 1 ? take_stretch(sampler) : STATUS_OK);
    return temper(sampler);
}

/* Each stretch takes about as many passes over the rows so far as the earlier ones did. */
static double share_of_effort(const Sampler *sampler) {
    enum { USUAL_PASSES = 10 };
    int stretch = (int)sampler->tally.stretch;
    double rows = stretch_end(sampler->fit, stretch);
    double earlier = 0;
    double later = 0;
    for (int i = 1; i <= sampler->stretches; i++)
        *(i < stretch ? &earlier : &later) += i == stretch ? 0 : stretch_end(sampler->fit, i);
    double passes = fmax(fmax(sampler->effort.rows_before / fmax(earlier, 1),
                              sampler->effort.rows / (earlier + rows)),
                         USUAL_PASSES);
    double here = (sampler->effort.rows - sampler->effort.rows_before) / rows;
    double spent = fmax(sampler->effort.rows, earlier);
    return spent / (spent + passes * (later + rows * exp(-here / passes)));
}

static double progress(const void *self) {
    const Sampler *sampler = self;
    if (sampler->tally.finished > 0 || sampler->tally.stretch == 0)
        return sampler->tally.finished;
    /* The powers grow about geometrically. */
    return sampler->stretches == 1 ? 0.7 / (1 - log10(sampler->tally.power))
                                   : fmin(share_of_effort(sampler), 0.99);
}

/* Why some particles could not be freed, or NULL. */
static const char *doubt_about_clumps(const Sampler *sampler) {
    const Fit *fit = sampler->fit;
    int largest = smc2_largest_clump(sampler);
    if (sampler->effort.redrawn > MOST_REDRAWN)
        return "the filter is so noisy in part of the posterior that particles kept sticking "
               "there; "
               "raise fit.inner_particles, or set fit.filter to guided or ekf if `nestor check` "
               "admits them";
    if (largest <= 2 * most_copies(sampler))
        return NULL;
    return arena_print(
        fit->arena, "%d of the draws are stuck at one point; raise fit.iterations%s", largest,
        inference_is_noisy(fit->inference) ? " or fit.inner_particles, or set fit.filter to guided "
                                             "or ekf if `nestor check` admits them"
                                           : "");
}

static Status conclude(void *self) {
    const Sampler *sampler = self;
    Fit *fit = sampler->fit;
    /* Resampling left relatives side by side. */
    NestorStream stream = inference_stream(fit->inference, 0, -1);
    for (int i = 0; i < sampler->count; i++) {
        double *place = fit_draw(fit, (int)(nestor_random_unit(&stream) * (i + 1)), 0);
        copy_doubles(fit_draw(fit, i, 0), place, (size_t)sampler->unknowns + 1);
        copy_doubles(place, particle_of(sampler, i), (size_t)sampler->unknowns);
        place[sampler->unknowns] = notes_of(sampler, i)[SETTLED] + notes_of(sampler, i)[FRESH];
    }
    arena_release(sampler->filters);
    LogMean running = {sampler->tally.log_evidence, sqrt(sampler->tally.variance)};
    LogMean bridged;
    TRY(evidence_by_bridge(fit, sampler->shape, (int)sampler->tally.inner,
                           sampler->tally.moved * sampler->tally.moved, &bridged));
    double gap = fabs(bridged.value - running.value);
    bool agree = gap < 4 * hypot(bridged.standard_error, running.standard_error);
    fit->log_evidence =
        bridged.standard_error < (agree ? running.standard_error : 0.3) ? bridged : running;
    fit->acceptance = sampler->tally.acceptance;
    fit->state_particles = inference_is_noisy(fit->inference) ? (int)sampler->tally.inner : 0;
    if (sampler->tally.moved < 0.5)
        fit->doubt = "most particles were stuck in the last move; raise fit.iterations, or "
                     "fit.inner_particles if it is used";
    else if (sampler->tally.moved * sampler->count < FEWEST_EFFECTIVE ||
             sampler->tally.variance > 1)
        fit->doubt = "there are too few parameter particles; raise fit.particles";
    else if (!agree && !(bridged.standard_error < 0.3))
        fit->doubt = "two estimates of the evidence disagree, so a mode may have been found late, "
                     "or missed; raise fit.particles, or narrow the priors";
    else
        fit->doubt = doubt_about_clumps(sampler);
    return STATUS_OK;
}

void smc2_create(Memory *memory, Fit *fit) {
    Sampler *sampler = ARENA_NEW(memory->arena, Sampler, 1);
    int size = fit->inference->problem->unknowns;
    int count = fit->draws = fit->plan.particles;
    *sampler = (Sampler){fit, count, size, .filters = arena_within(memory->arena)};
    while (stretch_end(fit, sampler->stretches) < fit->inference->record->rows)
        sampler->stretches++;
    sampler->length = (size_t)size + NAMES + (size_t)sampler->stretches;
    Course *course = &fit->course;
    *course = (Course){.self = sampler, .step = step, .progress = progress};
    fit->conclude = conclude;
    COURSE_TALLY(course, &sampler->tally);
    course_keep(course, (Kept){"effort", &sampler->effort.rows,
                               .count = sizeof sampler->effort / sizeof(double), .optional = true});
    sampler->particle = course_array(course, memory, "particles", (size_t)count * sampler->length);
    sampler->origin = course_array(course, memory, "origins", (size_t)count * sampler->length);
    sampler->log_weight = course_array(course, memory, "log_weight", (size_t)count);
    sampler->shape = course_array(course, memory, "shape", (size_t)size * (size_t)(size + 1));
    sampler->trial = HOST_ARRAY(memory, double, count, size);
    sampler->weight = HOST_ARRAY(memory, double, 1, count);
    sampler->scratch = HOST_ARRAY(memory, double, 1, count);
    sampler->offspring = HOST_ARRAY(memory, int, 1, count);
    sampler->ranked = HOST_ARRAY(memory, Weighted, 1, count);
    fit->trace = HOST_ARRAY(memory, double, count, size + 1);
    if (memory->counting)
        likelihood_create(memory, fit->inference, count,
                          fit->plan.inner_particles ? fit->plan.inner_particles : FIRST_INNER);
}
