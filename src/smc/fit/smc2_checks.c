/* The standard errors of the SMC sampler, and its convergence checks. */
#include "smc/fit/smc2.h"

#include "smc/fit/missed_modes.h"

/* A run that fails its checks is followed by one of twice the effort, up to this many times. */
enum { MAX_RERUNS = 3 };

enum { MAX_MODE_RESTARTS = 4 };

/* The fractions of stuck particles (see FilterNoise) above which the filters are enlarged, and
 * above which a fit whose filters cannot grow has failed. */
static const double STUCK_TO_ENLARGE = 0.005, STUCK_TO_FAIL = 0.05;

/* Beyond the stuck particles lies a region where the filters are too noisy for any particle to
 * survive. Where an observation's sd nears 0, it holds about this many times their mass. */
static const double MISSED_PER_STUCK = 3;

static const double MIN_DECORRELATION = 0.7, MAX_LATE_LOG_MASS = 2;

/* The smaller of the ESSs of one coordinate's location and of its spread. */
static double coordinate_ess(const Smc2 *sampler, int coordinate) {
    double min_ess = sampler->count;
    for (int kind = 0; kind < 2; kind++) {
        for (int i = 0; i < sampler->count; i++) {
            double statistic =
                bounded_statistic(&sampler->proposals, particle_of(sampler, i), coordinate);
            sampler->scratch[i] = kind == 0 ? statistic : fabs(statistic);
        }
        double ess = clusters_ess(islands_of(sampler), sampler->scratch);
        min_ess = ess < min_ess ? ess : min_ess;
    }
    return min_ess;
}

/* Sets the ESS of the mean of each derived quantity. */
static void measure_derived_ess(const Smc2 *sampler) {
    SCOPED_ARENA(arena);
    const Problem *problem = sampler->fit->inference->problem;
    int estimands = problem_estimands(problem);
    double *value = ARENA_NEW(&arena, double, (size_t)sampler->count *(size_t)estimands);
    for (int i = 0; i < sampler->count; i++)
        transform_estimands(problem, particle_of(sampler, i), NK_ROW(value, i, estimands));
    for (int k = sampler->unknowns; k < estimands; k++) {
        for (int i = 0; i < sampler->count; i++)
            sampler->scratch[i] = NK_CELL(value, i, estimands, k);
        double ess = clusters_ess(islands_of(sampler), sampler->scratch);
        sampler->fit->ess[k] = ess > sampler->count ? sampler->count : ess;
    }
}

static double min_coordinate_ess(const Smc2 *sampler) {
    double min_ess = sampler->count;
    for (int i = 0; i < sampler->unknowns; i++)
        min_ess = fmin(min_ess, coordinate_ess(sampler, i));
    return min_ess;
}

/* The log likelihoods are in the sampler's scratch. */
static BridgeSample bridge_sample(const Smc2 *sampler) {
    for (int i = 0; i < sampler->count; i++)
        sampler->scratch[i] =
            likelihood_of(sampler, i)[UNTEMPERED] + likelihood_of(sampler, i)[TEMPERED];
    return (BridgeSample){{sampler->particle, sampler->length, sampler->count},
                          sampler->scratch,
                          sampler->island,
                          sampler->proposals.mixture,
                          lanes_groups(sampler->count) / 2 * NK_VECTOR};
}

static bool agree(LogMean first, LogMean second) {
    return fabs(first.value - second.value) <=
           1e-9 + 4 * hypot(first.standard_error, second.standard_error);
}

/* Chooses between two estimates of the evidence, and returns whether the choice can be trusted. The
 * SMC product of mean weights misses mass that the particles reached late. Bridge sampling from the
 * final particles does not, but fails if no mixture resembles the posterior. If the two disagree,
 * some mass was found by chance, so a rerun must confirm it. */
static bool choose_evidence(Smc2 *sampler, LogMean bridged, bool may_rerun) {
    LogMean product = {sampler->state.log_evidence, sqrt(sampler->state.evidence_variance +
                                                         smc2_variance_between_islands(sampler))};
    bool bridge_usable = bridged.standard_error < MAX_EVIDENCE_ERROR;
    /* The product is known to have missed mass if the final move had to reach a neck or a mode. */
    if (sampler->extra.funnel_repeats + sampler->extra.mode_restarts > 0 && bridge_usable &&
        bridged.value > product.value) {
        sampler->extra.evidence = bridged;
        return true;
    }
    bool consistent = agree(bridged, product) && product.standard_error < 1;
    bool prefers_bridge =
        bridge_usable && (!consistent || bridged.standard_error < product.standard_error);
    sampler->extra.evidence = prefers_bridge ? bridged : product;
    if (!bridge_usable)
        return product.standard_error < MAX_EVIDENCE_ERROR;
    if (sampler->extra.reruns > 0)
        return consistent || agree(bridged, sampler->extra.previous_evidence);
    return consistent || (!may_rerun && product.standard_error < 1);
}

static const char *describe(const Smc2 *sampler, Smc2Verdict verdict) {
    const Fit *fit = sampler->fit;
    switch (verdict) {
    case SMC_NOISY_FILTERS:
        return "the filter is so noisy in part of the posterior that particles stick there";
    case SMC_UNMIXED:
        return "the particles descend from a few, and the moves did not spread them out";
    case SMC_DEEP_FUNNEL:
        return "the posterior is a funnel, and the particles have not reached the end of its neck";
    case SMC_LOW_ESS:
        return arena_printf(fit->arena,
                            "the islands differ as if there were only %.0f independent draws",
                            min_coordinate_ess(sampler));
    case SMC_MISSED_MODE:
        return "a search found part of the posterior that the particles have missed";
    default:
        return "the estimates of the evidence disagree, so a mode may have been found late, or "
               "missed";
    }
}

static Status find_verdict(Smc2 *sampler, FilterNoise noise, bool may_rerun, Smc2Verdict *verdict) {
    LogMean bridged;
    sampler->posterior.tempering = (Tempering){0, sampler->posterior.tempering.times, 1};
    TRY(evidence_by_bridge(&sampler->posterior, sampler->points, bridge_sample(sampler), &bridged));
    bool evidence_confirmed = choose_evidence(sampler, bridged, may_rerun);
    sampler->extra.evidence.standard_error =
        hypot(sampler->extra.evidence.standard_error, MISSED_PER_STUCK * noise.stuck_fraction);
    *verdict =
        noise.stuck_fraction > STUCK_TO_FAIL ? SMC_NOISY_FILTERS
        : sampler->extra.islands_reformed > 0 && sampler->state.decorrelation < MIN_DECORRELATION
            ? SMC_UNMIXED
        : sampler->extra.funnel_repeats == MAX_FUNNEL_REPEATS ? SMC_DEEP_FUNNEL
        : min_coordinate_ess(sampler) < MIN_ESS               ? SMC_LOW_ESS
        : !evidence_confirmed                                 ? SMC_UNCERTAIN_EVIDENCE
                                                              : SMC_CONVERGED;
    return STATUS_OK;
}

/* The first restart for a missed mode tempers from the prior, which also finds modes that the
 * search did not. Later ones temper from the known modes. */
static bool starts_from_modes(const Smc2 *sampler) {
    return sampler->extra.mode_restarts > 1;
}

/* The factor by which the known modes are widened in the reference distribution, to take in their
 * tails and near neighbours. */
static double widening(const Smc2 *sampler) {
    return starts_from_modes(sampler) ? 1 + 4.0 / fmax(sampler->unknowns, 2) : 1;
}

static Status restart_for_modes(Smc2 *sampler, StudentMixture modes) {
    smc2_fit_mixture(sampler, (NkRange){0, sampler->count}, sampler->reference);
    for (int i = 0; i < student_mixture_count(modes); i++)
        student_mixture_add_from(sampler->reference, modes, i);
    /* A sampler with one block has made the first kind of run already. */
    sampler->extra.mode_restarts = fmax(sampler->extra.mode_restarts + 1, 1 + sampler->one_block);
    student_mixture_inflate(sampler->reference, widening(sampler));
    bool from_reference = starts_from_modes(sampler);
    sampler->fit->resumable.restart_reason = arena_printf(
        sampler->fit->arena, "%s; the fit runs again, %s", describe(sampler, SMC_MISSED_MODE),
        from_reference ? "from the modes that are known" : "tempering all of the rows at once");
    return smc2_restart_tempering(sampler, from_reference);
}

/* After a restart for modes, the reference distribution holds those that are known. */
static Status check_modes(Smc2 *sampler, StudentMixture modes, bool *missed) {
    int known = sampler->extra.mode_restarts > 0 ? student_mixture_count(sampler->reference) : 0;
    for (int i = 0; i < known; i++)
        student_mixture_add_from(modes, sampler->reference, i);
    student_mixture_inflate(modes, 1 / widening(sampler));
    CheckedDraws draws = {.ess = min_coordinate_ess(sampler),
                          .log_evidence = sampler->extra.evidence,
                          .state_particles = (int)sampler->state.inner_particles};
    draws.sample = bridge_sample(sampler);
    return missed_modes_find(sampler->fit->inference, draws, modes, missed);
}

/* If the evidence is far above the SMC product, most of the mass was found by the moves and not by
 * the weights, and the particles that have not moved there yet are too many. */
static bool found_mass_late(const Smc2 *sampler) {
    return sampler->extra.funnel_repeats == 0 && !starts_from_modes(sampler) &&
           sampler->extra.evidence.value > sampler->state.log_evidence + MAX_LATE_LOG_MASS;
}

Status smc2_diagnose(Smc2 *sampler) {
    Fit *fit = sampler->fit;
    FilterNoise noise = {0, 0};
    bool enlarged = false;
    if (inference_is_noisy(fit->inference))
        TRY(smc2_measure_noise(sampler, sampler->count, &noise));
    smc2_fit_proposals(sampler);
    if (noise.stuck_fraction > STUCK_TO_ENLARGE)
        TRY(smc2_enlarge_filters(sampler, fmin(2 * noise.stuck_fraction / STUCK_TO_ENLARGE, 4),
                                 "are too noisy in part of the posterior", &enlarged));
    if (enlarged)
        return STATUS_OK;
    bool may_rerun = fit->plan.until_converged && sampler->extra.reruns < MAX_RERUNS;
    Smc2Verdict verdict = SMC_RUNNING;
    TRY(find_verdict(sampler, noise, may_rerun, &verdict));
    bool missed = false;
    SCOPED_ARENA(arena);
    StudentMixture modes =
        student_mixture_create(&(Memory){.arena = &arena, .backend = fit->inference->backend},
                               sampler->unknowns, sampler->reference.capacity);
    TRY(verdict == SMC_NOISY_FILTERS ? STATUS_OK : check_modes(sampler, modes, &missed));
    missed |= verdict == SMC_CONVERGED && found_mass_late(sampler);
    if (missed && sampler->extra.mode_restarts < MAX_MODE_RESTARTS)
        return restart_for_modes(sampler, modes);
    if (missed || verdict == SMC_CONVERGED || verdict == SMC_NOISY_FILTERS || !may_rerun) {
        sampler->extra.verdict = missed ? SMC_MISSED_MODE : verdict;
        return STATUS_OK;
    }
    fit->resumable.restart_reason = arena_printf(
        fit->arena, "%s; the fit runs again, with twice the effort", describe(sampler, verdict));
    sampler->extra.previous_evidence = sampler->extra.evidence;
    sampler->extra.reruns++;
    /* The first run's route would lose the same modes again. */
    if (sampler->extra.mode_restarts > 0)
        return smc2_restart_tempering(sampler, starts_from_modes(sampler));
    smc2_start(sampler);
    return STATUS_OK;
}

void smc2_report(Smc2 *sampler) {
    Fit *fit = sampler->fit;
    Smc2Verdict verdict = (Smc2Verdict)sampler->extra.verdict;
    smc2_fit_proposals(sampler);
    fit->log_evidence = sampler->extra.evidence;
    for (int i = 0; i < sampler->unknowns; i++)
        fit->ess[i] = coordinate_ess(sampler, i);
    if (fit->inference->problem->model->derive)
        measure_derived_ess(sampler);
    static const char *const remedy[] = {
        [SMC_NOISY_FILTERS] =
            "raise fit.inner_particles, or set fit.filter to guided if `nestor check` admits it",
        [SMC_UNMIXED] = "raise fit.iterations",
        [SMC_DEEP_FUNNEL] = "write the model in non-centred form",
        [SMC_LOW_ESS] = "raise fit.particles",
        [SMC_UNCERTAIN_EVIDENCE] = "raise fit.particles",
        [SMC_MISSED_MODE] = "raise fit.particles, or choose priors that exclude some modes"};
    if (verdict != SMC_CONVERGED)
        fit->warning =
            arena_printf(fit->arena, "%s; %s", describe(sampler, verdict), remedy[verdict]);
}
