/* The particles' likelihoods in SMC^2.
 *
 * A filter is a function of its parameters and its random keys, so none is ever copied or sent:
 * after a resampling they are all run again.
 *
 * When the filters must grow, the sampler fits a reference distribution to its particles, draws new
 * ones from it, and tempers from there to the posterior given the data so far (Duan and Fulop,
 * 2015). Exchanging the filters by importance sampling would give weights of unbounded variance
 * just where the old filters were too noisy. */
#include "smc/fit/smc2.h"

#include "base/sorting.h"

enum { KEYS_IN_A_ROUND = 1 << 24 };

/* The memory of all of the filters together. */
static const double FILTERS_BYTES = 2e9;

/* The reference distribution is mixed with this much of the prior, so that no region is left
 * out. */
static const double PRIOR_SHARE = 0.05;

/* A particle is stuck if its log likelihood exceeds a new filter's by this much, since its
 * proposals are then nearly all rejected. With a variance of 2, one particle in 700 is stuck. */
static const double LUCK = 8;

static void note_key(const Sampler *sampler, int index, int first_block, uint32_t round) {
    nk_fill(tail_of(sampler, index) + KEYS + first_block, (double)round * KEYS_IN_A_ROUND + index,
            sampler->blocks - first_block);
}

void smc2_note_keys(const Sampler *sampler, int index) {
    note_key(sampler, index, 0, (uint32_t)*sampler->fit->inference->round);
}

/* Reruns the filters from their keys to the end of `blocks` blocks. It uses up no random
 * numbers. */
static Status replay(Sampler *sampler, const Likelihood *filters, int blocks) {
    const Inference *inference = sampler->fit->inference;
    double round = *inference->round;
    for (int i = 0; i < filters->count; i++)
        copy_doubles(NK_ROW(sampler->before, i, sampler->unknowns),
                     particle_of(sampler, i % sampler->count), (size_t)sampler->unknowns);
    likelihood_place(filters, sampler->before);
    *inference->round = round;
    for (int block = 0; block < blocks; block++) {
        for (int i = 0; i < filters->count; i++) {
            uint64_t key = (uint64_t)tail_of(sampler, i % sampler->count)[KEYS + block];
            filters->cue[i] =
                (NkRandomKey){(uint32_t)(key / KEYS_IN_A_ROUND), (int)(key % KEYS_IN_A_ROUND)};
        }
        TRY(likelihood_run(filters, block_end(sampler->fit, block),
                           block_end(sampler->fit, block + 1)));
    }
    return STATUS_OK;
}

static Status advance_filters(Sampler *sampler) {
    Tempering tempering = sampler->posterior.tempering;
    int settled_blocks = (int)(sampler->state.block - 1 - sampler->more.earlier_blocks);
    const Likelihood *filters =
        log_posterior_filters(&sampler->posterior, lanes_groups(sampler->count));
    TRY(sampler->filters_current ? STATUS_OK : replay(sampler, filters, settled_blocks));
    sampler->filters_current = true;
    uint32_t round = inference_next_round(sampler->fit->inference);
    for (int i = 0; i < filters->count; i++)
        filters->cue[i] = (NkRandomKey){round, i % sampler->count};
    for (int i = 0; i < sampler->count; i++) {
        note_key(sampler, i, settled_blocks, round);
        tail_of(sampler, i)[SETTLED] = settled_blocks > 0 ? filters->value[i] : 0;
    }
    TRY(likelihood_run(filters, tempering.settled_rows, tempering.rows));
    for (int i = 0; i < sampler->count; i++) {
        double *tail = tail_of(sampler, i);
        tail[LATEST] =
            filters->value[i] > -INFINITY ? filters->value[i] - tail[SETTLED] : -INFINITY;
    }
    return STATUS_OK;
}

Status smc2_score_block(Sampler *sampler) {
    if (!sampler->fit->inference->tape)
        return advance_filters(sampler);
    TRY(log_posterior_each(&sampler->posterior, sampler->points,
                           (Positions){sampler->particle, sampler->length, sampler->count}, false,
                           sampler->results));
    for (int group = 0; group < lanes_groups(sampler->count); group++)
        lanes_store(KEYS, NK_ROW(sampler->results, group, LOG_PARTS) + LOG_SETTLED,
                    tail_of(sampler, group * NK_VECTOR), sampler->length, NK_VECTOR);
    return STATUS_OK;
}

void smc2_apply_anchor(const Sampler *sampler, Points *points) {
    Lanes scratch[2 * PROBLEM_MAX_UNKNOWNS];
    Lanes anchor = student_mixture_log_density(sampler->anchor, points->position, scratch);
    for (int lane = 0; lane < NK_VECTOR; lane++) {
        double ratio = anchor.at[lane] - points->log_prior.at[lane];
        double peak = fmax(ratio, 0);
        double settled =
            peak + log((1 - PRIOR_SHARE) * exp(ratio - peak) + PRIOR_SHARE * exp(-peak));
        points->log_likelihood.settled.at[lane] = isfinite(settled) ? settled : 0;
        points->log_likelihood.latest.at[lane] -= isfinite(settled) ? settled : INFINITY;
    }
}

static void draw_from_anchor(const Sampler *sampler) {
    const Inference *inference = sampler->fit->inference;
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    Lanes scratch[2 * PROBLEM_MAX_UNKNOWNS];
    for (int group = 0; group < lanes_groups(sampler->count); group++) {
        student_mixture_draw(sampler->anchor, &stream, sampler->points->position, scratch);
        lanes_store(sampler->unknowns, sampler->points->position,
                    particle_of(sampler, group * NK_VECTOR), sampler->length, NK_VECTOR);
    }
    for (int i = 0; i < sampler->count; i++)
        if (nestor_random_unit(&stream) < PRIOR_SHARE)
            position_draw(inference->problem, &stream, particle_of(sampler, i));
}

static Status start_from_anchor(Sampler *sampler) {
    double block = sampler->state.block;
    smc2_draw_origins(sampler, sampler->count);
    smc2_fit_mixture(sampler, (NkRange){0, sampler->count}, sampler->anchor);
    smc2_start(sampler);
    draw_from_anchor(sampler);
    sampler->state.block = block;
    sampler->state.exponent = 0;
    sampler->more.earlier_blocks = block - 1;
    sampler->more.anchored = 1;
    sampler->posterior.particles = (int)sampler->state.inner;
    sampler->posterior.tempering.settled_rows = 0;
    TRY(advance_filters(sampler));
    Points *points = sampler->points;
    for (int first = 0; first < sampler->count; first += NK_VECTOR) {
        int count = (int)fmin(sampler->count - first, NK_VECTOR);
        Lanes *parts = &points->log_likelihood.settled;
        lanes_load(sampler->unknowns, particle_of(sampler, first), sampler->length, count,
                   points->position);
        lanes_load(KEYS, tail_of(sampler, first), sampler->length, count, parts);
        log_posterior_evaluate_prior(&sampler->posterior, points, 0);
        smc2_apply_anchor(sampler, points);
        lanes_store(KEYS, parts, tail_of(sampler, first), sampler->length, count);
    }
    return STATUS_OK;
}

Status smc2_enlarge_filters(Sampler *sampler, double factor, const char *reason, bool *enlarged) {
    Fit *fit = sampler->fit;
    double particle_bytes = (fit->inference->problem->model->state.elements.count + 1.0) *
                            sizeof(double) * sampler->count;
    double most = fmin(fmax(FILTERS_BYTES / particle_bytes, 1024), MAX_TUNED_PARTICLES);
    *enlarged = fit->plan.inner_particles == 0 && inference_is_noisy(fit->inference) &&
                1.5 * sampler->state.inner <= most;
    if (!*enlarged)
        return STATUS_OK;
    int inner = whole_vectors(fmin(sampler->state.inner * factor, most));
    fit->resumable.restarted = arena_print(
        fit->arena, "filters of %.0f particles %s after %d of %d rows, so the fit goes on with %d",
        sampler->state.inner, reason, sampler->posterior.tempering.rows,
        fit->inference->record->rows, inner);
    sampler->state.inner = inner;
    return start_from_anchor(sampler);
}

/* The sampler's filters are size-biased, so on average their log likelihood exceeds a new filter's
 * by its variance. That variance is estimated by the median excess. */
Status smc2_measure_noise(Sampler *sampler, int draws, FilterNoise *noise) {
    int size = sampler->unknowns;
    draws = draws < sampler->count ? draws : sampler->count;
    smc2_draw_origins(sampler, draws);
    for (int i = 0; i < draws; i++)
        copy_doubles(NK_ROW(sampler->before, i, size), NK_ROW(sampler->origin, i, sampler->length),
                     (size_t)size);
    Arena arena = {0};
    double *value = ARENA_NEW(&arena, double, 2 * draws);
    Status status = likelihood_each(sampler->fit->inference,
                                    (Trials){sampler->before, draws, (int)sampler->state.inner, 2,
                                             sampler->posterior.tempering.rows},
                                    value);
    *noise = (FilterNoise){0, 0};
    for (int i = 0; i < draws; i++) {
        const double *tail = NK_ROW(sampler->origin, i, sampler->length) + size;
        double *gap = NK_ROW(value, i, 2);
        for (int j = 0; j < 2; j++)
            gap[j] = fmin(tail[SETTLED] + tail[LATEST] - gap[j], DBL_MAX);
        /* A new filter that fails outright counts only if the other also falls far short, since
         * occasional failures do no harm. */
        for (int j = 0; j < 2; j++)
            noise->lucky +=
                (gap[j] > LUCK && (gap[j] < DBL_MAX || gap[1 - j] > LUCK)) / (2.0 * draws);
    }
    sort_doubles(value, 2 * (size_t)draws);
    noise->variance = value[draws];
    arena_release(&arena);
    return status;
}
