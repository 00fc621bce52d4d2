/* The Metropolis moves that follow a resampling in the SMC sampler. A move is a run of sweeps over
 * all particles. There are three proposals: independent draws from a fitted mixture, differential
 * evolution (ter Braak, 2006), and for a likelihood without noise, Hamiltonian trajectories. They
 * are chosen by how well they have lately mixed the slowest statistic for their cost. In the final
 * move, every other sweep is along a funnel, if any has been found. */
#include "smc/fit/smc2.h"

#include "base/sorting.h"
#include "comm/comm.h"

/* A move ends when 1 less the autocorrelation of every statistic has reached its threshold. */
static const double DECORRELATION = 0.85, NOISY_DECORRELATION = 0.7, FINAL_DECORRELATION = 0.9;

/* For Hamiltonian moves. Longer steps would suit the bulk better, but be rejected in narrow
 * tails. */
static const double TARGET_ACCEPTANCE = 0.85;

/* Each move first multiplies the local proposals' efficiencies by this, so that one that has fallen
 * out of use is tried again. */
static const double EFFICIENCY_RECOVERY = 1.25;

/* In standard errors, as if the resampled particles were independent. */
static const double MAX_DRIFT = 4.5;

enum {
    MAX_DRIFT_REPEATS = 4,
    MAX_LEAPFROG_STEPS = 128,
    MEDIAN_SAMPLE = 127,
    MIN_FIT_SAMPLE = 512,
    FIT_SAMPLE_PER_UNKNOWN = 12
};

/* The cost of a gradient, in evaluations of the likelihood. */
static double gradient_cost(const Smc2 *sampler) {
    return sampler->fit->inference->tape ? 2 : sampler->unknowns + 1;
}

/* The efficiency of a local proposal on a normal posterior. */
static double best_efficiency(const Smc2 *sampler, MoveKind kind) {
    if (kind == MOVE_DIFFERENTIAL)
        return 0.4 / (sampler->unknowns + 1);
    return inference_is_noisy(sampler->fit->inference) ? 0 : 0.4 / gradient_cost(sampler);
}

void smc2_reset_moves(Smc2 *sampler) {
    sampler->extra.log_difference_scale = 0;
    sampler->extra.log_step = -0.25 * log(sampler->unknowns + 1);
    for (MoveKind kind = MOVE_DIFFERENTIAL; kind < MOVE_FUNNEL; kind++)
        sampler->state.efficiency[kind] = best_efficiency(sampler, kind);
}

static NkRange other_half(const Smc2 *sampler, int half) {
    int split = lanes_groups(sampler->count) / 2 * NK_VECTOR;
    return half == 0 || split == 0 ? (NkRange){split, sampler->count - split} : (NkRange){0, split};
}

static int half_of(const Smc2 *sampler, int group) {
    return group >= lanes_groups(sampler->count) / 2;
}

/* Thins a range of the resampled particles to a number that is enough to fit a proposal to. */
static Draws thinned(const Smc2 *sampler, NkRange range) {
    int stride = (int)fmax(
        range.count / fmax(MIN_FIT_SAMPLE, FIT_SAMPLE_PER_UNKNOWN * sampler->unknowns), 1);
    return (Draws){NK_ROW(sampler->resampled, range.first, sampler->length),
                   (size_t)stride * sampler->length, range.count / stride};
}

/* Copies of one parent are adjacent, and count as one point of greater weight. */
void smc2_fit_mixture(const Smc2 *sampler, NkRange range, StudentMixture mixture) {
    int size = sampler->unknowns;
    Draws draws = thinned(sampler, range);
    SCOPED_ARENA(arena);
    Lanes *point = ARENA_NEW(&arena, Lanes, (size_t)lanes_groups(draws.count) * (size_t)size);
    Lanes *weight = ARENA_NEW(&arena, Lanes, lanes_groups(draws.count));
    int last = -1;
    for (int i = 0; comm_is_root() && i < draws.count; i++) {
        const double *draw = NK_ROW(draws.unconstrained, i, draws.stride);
        last += i == 0 || draw[0] != *(draw - draws.stride);
        weight[last / NK_VECTOR].at[last % NK_VECTOR]++;
        for (int j = 0; j < size; j++)
            NK_CELL(point, last / NK_VECTOR, size, j).at[last % NK_VECTOR] = draw[j];
    }
    student_mixture_clear(mixture);
    mixture.capacity = student_mixture_max_fitted(size);
    if (comm_is_root())
        student_mixture_fit(mixture, (LaneSample){size, lanes_groups(last + 1), point, weight});
    comm_broadcast(mixture.values, student_mixture_length(mixture) * sizeof(double));
}

/* The statistics are each bounded_statistic, and its absolute value, which tracks the spread. */
CPU_DISPATCH static void measure_variances(const Smc2 *sampler) {
    const Proposals *proposals = &sampler->proposals;
    const int columns = sampler->unknowns + KEYS;
    const double inverse_count = 1.0 / sampler->count;
    double mean[2][PROBLEM_MAX_UNKNOWNS + KEYS] = {{0}};
    double square[PROBLEM_MAX_UNKNOWNS + KEYS] = {0};
    for (int i = 0; i < sampler->count; i++) {
        const double *particle = NK_ROW(sampler->resampled, i, sampler->length);
        NK_SIMD (j, columns) {
            double statistic = bounded_statistic(proposals, particle, j);
            mean[0][j] += inverse_count * statistic;
            mean[1][j] += inverse_count * fabs(statistic);
            square[j] += inverse_count * statistic * statistic;
        }
    }
    for (int kind = 0; kind < 2; kind++)
        for (int j = 0; j < columns; j++)
            NK_CELL(proposals->variance, kind, columns, j) =
                square[j] - mean[kind][j] * mean[kind][j];
}

void smc2_fit_proposals(Smc2 *sampler) {
    Proposals *proposals = &sampler->proposals;
    if (proposals->up_to_date)
        return;
    /* The known modes may have too few particles for a fitted mixture to single them out. */
    bool knows_modes = sampler->extra.mode_restarts > 0 && at_posterior(sampler);
    for (int half = 0; half < 2; half++) {
        smc2_fit_mixture(sampler, other_half(sampler, half), proposals->mixture[half]);
        for (int i = 0; knows_modes && i < student_mixture_count(sampler->reference); i++)
            student_mixture_add_from(proposals->mixture[half], sampler->reference, i);
    }
    for (int j = 0; j < sampler->unknowns + KEYS; j++) {
        double value[MEDIAN_SAMPLE];
        for (int i = 0; i < MEDIAN_SAMPLE; i++)
            value[i] = NK_CELL(sampler->resampled, (i + 0.5) / MEDIAN_SAMPLE * sampler->count,
                               sampler->length, j);
        sort_doubles(value, MEDIAN_SAMPLE);
        proposals->median[j] = value[MEDIAN_SAMPLE / 2];
        /* The floor keeps rounding error from counting as variation in a log likelihood that takes
         * only a few values. */
        proposals->iqr[j] = value[3 * MEDIAN_SAMPLE / 4] - value[MEDIAN_SAMPLE / 4] +
                            (j < sampler->unknowns ? DBL_MIN : 1e-3);
    }
    measure_variances(sampler);
    proposals->up_to_date = true;
    proposals->has_metrics = proposals->has_funnels = false;
    proposals->funnels[0].count = proposals->funnels[1].count = 0;
}

/* The round of random numbers is restored, so a resumed run can fit the metrics again. */
static Status fit_metrics(Smc2 *sampler) {
    Proposals *proposals = &sampler->proposals;
    double round = *sampler->fit->inference->round;
    for (int half = 0; half < 2 && !proposals->has_metrics; half++) {
        clear_doubles(proposals->metric[half], metric_length(sampler->unknowns));
        TRY(metric_fit(&sampler->posterior, sampler->points,
                       thinned(sampler, other_half(sampler, half)), proposals->metric[half]));
    }
    proposals->has_metrics = true;
    *sampler->fit->inference->round = round;
    return STATUS_OK;
}

/* Funnels are sought only at the final posterior. A neck gains its mass only as the exponent nears
 * 1, so the particles reach it late or never. */
static Status fit_funnels(Smc2 *sampler) {
    Proposals *proposals = &sampler->proposals;
    Inference *inference = sampler->fit->inference;
    if (proposals->has_funnels || !at_posterior(sampler) || inference_is_noisy(inference) ||
        sampler->unknowns < 2)
        return STATUS_OK;
    double round = *inference->round;
    for (int half = 0; half < 2; half++) {
        NkRange range = other_half(sampler, half);
        TRY(funnels_fit(&sampler->posterior, sampler->points,
                        (Draws){NK_ROW(sampler->resampled, range.first, sampler->length),
                                sampler->length, range.count},
                        &proposals->funnels[half]));
    }
    proposals->has_funnels = true;
    *inference->round = round;
    return STATUS_OK;
}

static bool in_funnel(const Smc2 *sampler) {
    return sampler->proposals.funnels[0].count + sampler->proposals.funnels[1].count > 0;
}

/* Whether the move has increased the number of particles deep in some neck. The first moves are
 * fitted to few such particles and bring few more, so at first a small increase counts. */
static bool went_deeper(const Smc2 *sampler) {
    for (int half = 0; half < 2; half++) {
        const Funnels *funnels = &sampler->proposals.funnels[half];
        for (int i = 0; i < funnels->count; i++) {
            int before = funnel_count_beyond(
                funnels->funnel[i], (Draws){sampler->resampled, sampler->length, sampler->count});
            int now = funnel_count_beyond(
                funnels->funnel[i], (Draws){sampler->particle, sampler->length, sampler->count});
            if (now - before > (sampler->extra.funnel_repeats < 2 ? 0.5 : 2) * sqrt(now + before))
                return true;
        }
    }
    return false;
}

/* Whether the move has shifted the mean of some statistic. A move leaves about a tenth of any error
 * in the particles, which matters only if that error was large, as when a mode was found late. */
static bool has_drifted(const Smc2 *sampler) {
    for (int j = 0; j < sampler->unknowns + KEYS; j++) {
        double sum = 0;
        double squares = 0;
        for (int i = 0; i < sampler->count; i++) {
            double change = bounded_statistic(&sampler->proposals, particle_of(sampler, i), j) -
                            bounded_statistic(&sampler->proposals,
                                              NK_ROW(sampler->resampled, i, sampler->length), j);
            sum += change;
            squares += change * change;
        }
        if (fabs(sum) > MAX_DRIFT * sqrt(squares + 1e-6))
            return true;
    }
    return false;
}

static bool repeats_final_move(Smc2 *sampler) {
    if (went_deeper(sampler))
        return ++sampler->extra.funnel_repeats < MAX_FUNNEL_REPEATS;
    return has_drifted(sampler) && ++sampler->extra.drift_repeats <= MAX_DRIFT_REPEATS;
}

/* 1 less the largest correlation of any statistic between earlier[count][length] and the current
 * particles. */
CPU_DISPATCH static double decorrelation_since(const Smc2 *sampler, const double *earlier) {
    const Proposals *proposals = &sampler->proposals;
    const int columns = sampler->unknowns + KEYS;
    double jump[2][PROBLEM_MAX_UNKNOWNS + KEYS] = {{0}};
    for (int i = 0; i < sampler->count; i++) {
        NK_SIMD (j, columns) {
            double from = bounded_statistic(proposals, NK_ROW(earlier, i, sampler->length), j);
            double to = bounded_statistic(proposals, particle_of(sampler, i), j);
            jump[0][j] += (to - from) * (to - from);
            jump[1][j] += (fabs(to) - fabs(from)) * (fabs(to) - fabs(from));
        }
    }
    double min = 1;
    for (int kind = 0; kind < 2; kind++)
        for (int j = 0; j < columns; j++) {
            double variance = NK_CELL(proposals->variance, kind, columns, j);
            if (variance > 1e-6)
                min = fmin(min, jump[kind][j] / (2 * sampler->count * variance));
        }
    return min;
}

typedef struct {
    Smc2 *sampler;
    MoveKind kind;
    int leapfrog_steps;
    uint32_t round;
    Lanes *threshold; /* [workspaces] a proposal is accepted if its log weight exceeds this */
} Sweep;

/* Differential evolution. The difference of two other particles suits the size of their mode. One
 * in ten is added unscaled, which jumps between modes. */
static void propose_difference(const Smc2 *sampler, int half, NestorStream *stream,
                               Lanes *unconstrained) {
    NkRange source = other_half(sampler, half);
    double base_scale = exp(sampler->extra.log_difference_scale) * 1.7 / sqrt(sampler->unknowns);
    Lanes uniform[4];
    Lanes noise[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < 4; i++)
        uniform[i] = lanes_uniform(stream);
    lanes_normal(sampler->unknowns, stream, noise);
    for (int lane = 0; lane < NK_VECTOR; lane++) {
        const double *first =
            NK_ROW(sampler->resampled, source.first + (int)(uniform[0].at[lane] * source.count),
                   sampler->length);
        const double *second =
            NK_ROW(sampler->resampled, source.first + (int)(uniform[1].at[lane] * source.count),
                   sampler->length);
        double scale =
            uniform[2].at[lane] < 0.1 ? 1 : base_scale * exp2(2 * uniform[3].at[lane] - 1);
        /* Copies of one particle have no difference, so they get a normal step instead. */
        double jitter = first[0] == second[0] ? base_scale : 0;
        for (int i = 0; i < sampler->unknowns; i++)
            unconstrained[i].at[lane] += scale * (first[i] - second[i]) +
                                         jitter * noise[i].at[lane] *
                                             fmax(sampler->proposals.iqr[i],
                                                  1e-3 * sampler->fit->inference->typical_scale[i]);
    }
}

/* Loads a group's particles, proposes new parameters or momenta, and sets the acceptance
 * threshold. */
static void propose(const Sweep *sweep, int workspace, int group) {
    Smc2 *sampler = sweep->sampler;
    PointGroup *points = sampler->points + workspace;
    Trajectory *trajectory = sampler->trajectories + workspace;
    Lanes *threshold = sweep->threshold + workspace;
    int half = half_of(sampler, group);
    NkRange range = nk_subrange(group, NK_VECTOR, sampler->count);
    NestorStream stream = inference_stream(sampler->fit->inference, sweep->round, group);
    lanes_load(sampler->unknowns, particle_of(sampler, range.first), sampler->length, range.count,
               points->unconstrained);
    lanes_load(KEYS, likelihood_of(sampler, range.first), sampler->length, range.count,
               &points->log_likelihood.untempered);
    log_posterior_evaluate_prior(&sampler->posterior, sampler->points, workspace);
    points->active = lanes_of(1);
    Lanes scratch[2 * PROBLEM_MAX_UNKNOWNS];
    Lanes correction = lanes_of(0);
    if (sweep->kind == MOVE_HAMILTONIAN) {
        trajectory->metric = sampler->proposals.metric[half];
        trajectory->step = lanes_uniform(&stream);
        for (int lane = 0; lane < NK_VECTOR; lane++)
            trajectory->step.at[lane] =
                exp(sampler->extra.log_step) * (0.5 + trajectory->step.at[lane]);
        lanes_normal(sampler->unknowns, &stream, trajectory->momentum);
        *threshold = hamiltonian_log_weight(&sampler->posterior, points, trajectory);
    } else {
        *threshold = log_posterior_density(&sampler->posterior, points);
    }
    if (sweep->kind == MOVE_DIFFERENTIAL)
        propose_difference(sampler, half, &stream, points->unconstrained);
    if (sweep->kind == MOVE_FUNNEL) {
        Lanes log_jacobian =
            funnels_propose(&sampler->proposals.funnels[half], &stream, points->unconstrained);
        lanes_axpy(1, (Lanes[]){lanes_of(-1)}, &log_jacobian, &correction);
    }
    if (sweep->kind == MOVE_INDEPENDENT) {
        StudentMixture mixture = sampler->proposals.mixture[half];
        Lanes log_reverse = student_mixture_log_density(mixture, points->unconstrained, scratch);
        student_mixture_draw(mixture, &stream, points->unconstrained, scratch);
        correction = student_mixture_log_density(mixture, points->unconstrained, scratch);
        lanes_axpy(1, (Lanes[]){lanes_of(-1)}, &log_reverse, &correction);
    }
    Lanes uniform = lanes_uniform(&stream);
    for (int lane = 0; lane < NK_VECTOR; lane++)
        threshold->at[lane] += correction.at[lane] + log(uniform.at[lane]);
}

/* A trajectory that meets an impossible point is rejected, as its reverse would be. */
static Status integrate(const Sweep *sweep, int workspace, int count) {
    Smc2 *sampler = sweep->sampler;
    TRY(hamiltonian_evaluate(&sampler->posterior, sampler->points, sampler->trajectories, workspace,
                             count));
    for (int step = 0; step < sweep->leapfrog_steps; step++) {
        TRY(hamiltonian_leapfrog(&sampler->posterior, sampler->points, sampler->trajectories,
                                 workspace, count));
        for (PointGroup *group = sampler->points + workspace;
             group < sampler->points + workspace + count; group++) {
            Lanes density = log_posterior_density(&sampler->posterior, group);
            EACH_LANE(lane) {
                group->active.at[lane] = density.at[lane] > -INFINITY ? group->active.at[lane] : 0;
            }
        }
    }
    return STATUS_OK;
}

static void accept(const Sweep *sweep, int workspace, int group) {
    const Smc2 *sampler = sweep->sampler;
    PointGroup *points = sampler->points + workspace;
    NkRange range = nk_subrange(group, NK_VECTOR, sampler->count);
    if (sampler->extra.from_reference > 0)
        smc2_apply_reference(sampler, points);
    Lanes log_weight =
        sweep->kind == MOVE_HAMILTONIAN
            ? hamiltonian_log_weight(&sampler->posterior, points, sampler->trajectories + workspace)
            : log_posterior_density(&sampler->posterior, points);
    for (int lane = 0; lane < range.count; lane++) {
        if (!(points->active.at[lane] > 0 &&
              log_weight.at[lane] > sweep->threshold[workspace].at[lane]))
            continue;
        double *particle = particle_of(sampler, range.first + lane);
        for (int i = 0; i < sampler->unknowns; i++)
            particle[i] = points->unconstrained[i].at[lane];
        particle[sampler->unknowns + UNTEMPERED] = points->log_likelihood.untempered.at[lane];
        particle[sampler->unknowns + TEMPERED] = points->log_likelihood.tempered.at[lane];
        smc2_record_keys(sampler, range.first + lane);
    }
}

static Status move_groups(void *context, int workspace, NkRange groups) {
    const Sweep *sweep = context;
    Smc2 *sampler = sweep->sampler;
    for (int i = 0; i < groups.count; i++)
        propose(sweep, workspace + i, groups.first + i);
    TRY(sweep->kind == MOVE_HAMILTONIAN
            ? integrate(sweep, workspace, groups.count)
            : log_posterior_evaluate(&sampler->posterior, sampler->points, workspace, groups.count,
                                     false));
    for (int i = 0; i < groups.count; i++)
        accept(sweep, workspace + i, groups.first + i);
    return STATUS_OK;
}

/* A quarter of the slowest period takes a normal posterior to an independent draw. */
static int leapfrog_steps(const Smc2 *sampler) {
    double max_sd = fmax(metric_max_sd(sampler->unknowns, sampler->proposals.metric[0]),
                         metric_max_sd(sampler->unknowns, sampler->proposals.metric[1]));
    return (int)fmin(fmax(round(M_PI_2 * max_sd / exp(sampler->extra.log_step)), 1),
                     MAX_LEAPFROG_STEPS);
}

/* Independent draws mix the bulk quickly, and jump between modes. But they seldom reach a tail that
 * the mixture misses, which no statistic of the particles would show. So they alternate with the
 * better local proposal, or with a noisy likelihood take two sweeps in three. After the first sweep
 * they are skipped while they are less efficient than it. */
static MoveKind choose_kind(Smc2 *sampler) {
    double *efficiency = sampler->state.efficiency;
    int sweep = (int)sampler->state.sweeps;
    if (in_funnel(sampler) && sweep % 2 == 0)
        return MOVE_FUNNEL;
    sweep = in_funnel(sampler) ? (sweep + 1) / 2 : sweep;
    for (MoveKind kind = MOVE_DIFFERENTIAL; sweep == 1 && kind < MOVE_FUNNEL; kind++)
        efficiency[kind] =
            fmin(EFFICIENCY_RECOVERY * efficiency[kind], best_efficiency(sampler, kind));
    MoveKind local = efficiency[MOVE_HAMILTONIAN] > efficiency[MOVE_DIFFERENTIAL]
                         ? MOVE_HAMILTONIAN
                         : MOVE_DIFFERENTIAL;
    bool local_turn = sweep % (inference_is_noisy(sampler->fit->inference) ? 3 : 2) == 0;
    return sweep > 1 && (local_turn || efficiency[MOVE_INDEPENDENT] < efficiency[local])
               ? local
               : MOVE_INDEPENDENT;
}

static void adapt(const Sweep *sweep) {
    Smc2 *sampler = sweep->sampler;
    double moved = 0;
    for (int i = 0; i < sampler->count; i++)
        moved += *NK_ROW(sampler->previous, i, sampler->length) != *particle_of(sampler, i);
    double acceptance = sampler->state.acceptance = moved / sampler->count;
    double rate = -log1p(-fmin(decorrelation_since(sampler, sampler->previous), 0.9));
    double cost = 1;
    if (sweep->kind == MOVE_DIFFERENTIAL) {
        double target = inference_is_noisy(sampler->fit->inference) ? 0.12 : 0.25;
        sampler->extra.log_difference_scale =
            fmin(fmax(sampler->extra.log_difference_scale + 0.5 * log((acceptance + 0.01) / target),
                      -14),
                 0);
    }
    if (sweep->kind == MOVE_HAMILTONIAN) {
        sampler->extra.log_step =
            fmin(fmax(sampler->extra.log_step + 2 * (acceptance - TARGET_ACCEPTANCE), -14), 0.2);
        cost = gradient_cost(sampler) * (leapfrog_steps(sampler) + 1);
        /* A step that was far too long says nothing of what a shorter one will do. */
        rate = acceptance < 0.3 ? fmax(rate, 0.3) : rate;
    }
    sampler->state.efficiency[sweep->kind] = fmax(rate, 1e-6) / cost;
}

/* Only local moves fill a tail that the particles have not yet reached. So the final move takes
 * more sweeps if the mixture fits badly. */
static bool has_mixed(const Smc2 *sampler) {
    bool noisy = inference_is_noisy(sampler->fit->inference);
    if (!at_posterior(sampler))
        return sampler->state.decorrelation >= (noisy ? NOISY_DECORRELATION : DECORRELATION) &&
               sampler->state.sweeps >= 2;
    bool mixture_fits = noisy || sampler->state.efficiency[MOVE_INDEPENDENT] > 1;
    return sampler->state.decorrelation >= FINAL_DECORRELATION &&
           sampler->state.sweeps >= (mixture_fits ? 4 : 12) * (in_funnel(sampler) ? 2 : 1);
}

Status smc2_sweep(Smc2 *sampler) {
    smc2_fit_proposals(sampler);
    TRY(fit_funnels(sampler));
    Sweep sweep = {.sampler = sampler, .kind = choose_kind(sampler)};
    if (sweep.kind == MOVE_HAMILTONIAN) {
        TRY(fit_metrics(sampler));
        sweep.leapfrog_steps = leapfrog_steps(sampler);
    }
    SCOPED_ARENA(arena);
    sweep.threshold = ARENA_NEW(&arena, Lanes, sampler->posterior.workspaces);
    sweep.round = inference_next_round(sampler->fit->inference);
    copy_doubles(sampler->previous, sampler->particle, (size_t)sampler->count * sampler->length);
    TRY(log_posterior_for_groups(&sampler->posterior, lanes_groups(sampler->count), move_groups,
                                 &sweep, sampler->particle,
                                 NK_VECTOR * sampler->length * sizeof(double)));
    if (sweep.kind != MOVE_FUNNEL)
        adapt(&sweep);
    /* Even independent draws show some correlation by chance, in the worst of many statistics. */
    double noise_allowance = sqrt(2 * log(2 * (sampler->unknowns + KEYS)) / sampler->count);
    sampler->state.decorrelation =
        decorrelation_since(sampler, sampler->resampled) + noise_allowance;
    bool is_final = at_posterior(sampler);
    bool done = has_mixed(sampler) ||
                sampler->state.sweeps >=
                    sampler->fit->plan.iterations * (is_final ? effort_of(sampler) : 1);
    if (done && is_final && repeats_final_move(sampler)) {
        copy_doubles(sampler->resampled, sampler->particle,
                     (size_t)sampler->count * sampler->length);
        sampler->proposals.up_to_date = false;
        sampler->state.sweeps = 1;
        return STATUS_OK;
    }
    sampler->state.sweeps = done ? 0 : sampler->state.sweeps + 1;
    sampler->state.final_move_done = done && is_final;
    if (done)
        smc2_reform_islands(sampler);
    return STATUS_OK;
}
