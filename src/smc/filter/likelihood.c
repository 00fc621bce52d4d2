#include "smc/filter/likelihood.h"

#include "base/sorting.h"
#include "numerics/differences.h"
#include "smc/filter/methods.h"

Likelihood likelihood_create(Memory *memory, Inference *inference, int count, int particles) {
    FilterBatchShape shape =
        filter_method_shape(inference, (FilterBatchShape){.count = count, .size = particles});
    bool exact = inference->method == FILTER_EXACT;
    if (exact) {
        int size = count > 512 ? 4 * NK_VECTOR : NK_VECTOR;
        shape = (FilterBatchShape){.count = (count + size - 1) / size,
                                   .size = size,
                                   .more_rows = inference->problem->unknowns + 1};
    }
    FilterBatch *filters = filter_batch_create(memory, inference, shape);
    return (Likelihood){
        filters,
        count,
        particles,
        HOST_ARRAY(memory, double, 1, count),
        exact ? HOST_ARRAY(memory, NkRandomKey, 1, count) : filters->cue,
        exact ? HOST_ARRAY(memory, double, filters->islands.total, filters->args.length) : NULL};
}

/* For FILTER_EXACT: the entry of an extra row that belongs to one parameter vector. */
static double *lane_of(const Likelihood *likelihood, int index, int row) {
    const NkFilterBatchArgs *args = &likelihood->filters->args;
    int fields = likelihood->filters->inference->problem->model->state.elements.count;
    return NK_ROW(NK_ROW(likelihood->lanes, index / args->size, args->length), 1 + fields + row,
                  args->size) +
           index % args->size;
}

void likelihood_place(const Likelihood *likelihood, const double *position) {
    const FilterBatch *filters = likelihood->filters;
    int unknowns = filters->inference->problem->unknowns;
    filter_batch_name(filters, inference_next_round(filters->inference), 0);
    for (int i = 0; i < filters->islands.total; i++)
        filter_batch_place(filters, i, 0, NK_ROW(position, i, unknowns));
    if (!likelihood->lanes)
        return;
    /* Spare lanes repeat the last parameter vector. */
    for (int i = 0; i < filters->islands.total * filters->args.size; i++)
        for (int j = 0; j < unknowns; j++)
            *lane_of(likelihood, i, j) =
                NK_ROW(position, i < likelihood->count ? i : likelihood->count - 1, unknowns)[j];
    filter_batch_put(filters, filters->args.memory, filters->args.length, likelihood->lanes);
}

Status likelihood_run(const Likelihood *likelihood, int first, int end) {
    const FilterBatch *filters = likelihood->filters;
    filter_batch_upload(filters);
    filter_batch_run(filters,
                     likelihood->lanes ? KERNEL_exact_likelihood
                                       : filter_traits[filters->inference->method].kernel,
                     first, end);
    TRY(filter_batch_gather_status(filters));
    if (likelihood->lanes)
        filter_batch_fetch(filters, filters->args.memory, filters->args.length, likelihood->lanes);
    for (int i = 0; i < likelihood->count; i++)
        likelihood->value[i] = likelihood->lanes
                                   ? *lane_of(likelihood, i, filters->inference->problem->unknowns)
                                   : filters->standing[i].log_likelihood;
    return STATUS_OK;
}

static Status run_wave(Arena *arena, Inference *inference, Trials trials, NkRange wave,
                       double *value) {
    int unknowns = inference->problem->unknowns;
    Likelihood likelihood =
        likelihood_create(&(Memory){.arena = arena, .backend = inference->backend}, inference,
                          wave.count, trials.particles);
    double *position = ARENA_NEW(arena, double, (size_t)wave.count *(size_t)unknowns);
    for (int i = 0; i < wave.count; i++)
        copy_doubles(NK_ROW(position, i, unknowns),
                     NK_ROW(trials.position, (wave.first + i) / trials.replicates, unknowns),
                     (size_t)unknowns);
    likelihood_place(&likelihood, position);
    filter_batch_name(likelihood.filters, likelihood.filters->cue[0].round, wave.first);
    TRY(likelihood_run(&likelihood, 0, trials.rows ? trials.rows : inference->record->rows));
    copy_doubles(value + wave.first, likelihood.value, (size_t)wave.count);
    return STATUS_OK;
}

Status likelihood_each(Inference *inference, Trials trials, double *value) {
    int total = trials.count * trials.replicates;
    int width = inference_is_noisy(inference) ? 16 * inference_width(inference) : 1 << 16;
    double round = *inference->round;
    for (int wave = 0; wave * (double)width < total; wave++) {
        Arena arena = {0};
        *inference->round = round;
        Status status = run_wave(&arena, inference, trials, nk_piece(wave, width, total), value);
        arena_release(&arena);
        TRY(status);
    }
    return STATUS_OK;
}

Status likelihood_mean(Inference *inference, Trials trials, LogMean *mean) {
    Arena arena = {0};
    trials.replicates = inference_is_noisy(inference) ? trials.replicates : 1;
    double *value = ARENA_NEW(&arena, double, (size_t)trials.count *(size_t)trials.replicates);
    Status status = likelihood_each(inference, trials, value);
    for (int i = 0; i < trials.count; i++) {
        mean[i] = sample_log_mean(
            (Sample){NK_ROW(value, i, trials.replicates), (size_t)trials.replicates, 1});
        mean[i].standard_error = inference_is_noisy(inference) ? mean[i].standard_error : 0;
    }
    arena_release(&arena);
    return status;
}

Status likelihood_tune(Inference *inference, const double *position, double variance,
                       double most_growth, int *particles) {
    enum { REPLICATES = 32, FEWEST = 32 };
    double most = fmin(*particles * most_growth, MAX_TUNED_PARTICLES);
    /* While it is large, the variance falls more slowly than 1 / particles, so a large increase is
     * measured again. */
    for (double ratio = INFINITY;
         inference_is_noisy(inference) && ratio > 3 && (*particles < most || isinf(ratio));) {
        double value[REPLICATES];
        TRY(likelihood_each(inference, (Trials){position, 1, *particles, REPLICATES, 0}, value));
        double sd = sample_spread((Sample){value, REPLICATES, 1}).sd;
        ratio = fmin(sd * sd / variance, 8);
        *particles = whole_vectors(fmax(fmin(*particles * ratio, most), FEWEST));
    }
    return STATUS_OK;
}

/* Adjusts the step towards that at which the log likelihood drops by 2, averaged over both sides,
 * which is two sds. Returns whether it has converged. */
static bool adjust_reach(const LogMean *sides, double centre, double *reach, double *ceiling) {
    double fall = fabs(centre - 0.5 * (sides[0].value + sides[1].value));
    if (!isfinite(fall))
        *ceiling = *reach / 2;
    double wanted = fmin(*reach * fmin(fmax(sqrt(2 / fall), 0.1), 4), *ceiling);
    bool settled = isfinite(fall) && fabs(log(wanted / *reach)) < 0.3;
    *reach = wanted;
    return settled;
}

Status likelihood_widths(Inference *inference, const double *position, int particles,
                         double *width) {
    enum { MAX_ROUNDS = 16, REPLICATES = 8 };
    int unknowns = inference->problem->unknowns;
    Arena arena = {0};
    double *points = ARENA_NEW(&arena, double, (2 * unknowns + 1) * unknowns);
    LogMean *height = ARENA_NEW(&arena, LogMean, 2 * unknowns + 1);
    double ceiling[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < unknowns; i++) {
        width[i] = inference->unit[i] / 2;
        ceiling[i] =
            (nk_on_whole_line(inference->problem->prior[i]) ? 1e4 : 4) * inference->unit[i];
    }
    Setbacks setbacks = inference->setbacks;
    Status status = STATUS_OK;
    bool settled = false;
    for (int round = 0; round < MAX_ROUNDS && !settled && status == STATUS_OK; round++) {
        for (int i = 0; i <= 2 * unknowns; i++)
            stencil_point(unknowns, position, width, i, NK_ROW(points, i, unknowns));
        status = likelihood_mean(
            inference, (Trials){points, 2 * unknowns + 1, particles, REPLICATES, 0}, height);
        settled = true;
        for (int i = 0; i < unknowns; i++)
            settled &=
                adjust_reach(NK_ROW(height + 1, i, 2), height[0].value, &width[i], &ceiling[i]);
    }
    for (int i = 0; i < unknowns; i++)
        width[i] /= 2;
    inference->setbacks = setbacks; /* failures at these test points are expected */
    arena_release(&arena);
    return status;
}

/* An exact likelihood is cheap, and a narrow peak among many is found only by many draws. */
static int draws_to_screen(const Inference *inference, int count) {
    enum { DRAWS_FOR_EACH = 64, MIN_DRAWS = 256, MAX_VALUES = 1 << 16, MAX_MOVES = 1 << 23 };
    double affordable = inference->method != FILTER_EXACT
                            ? 0
                            : fmin((double)MAX_MOVES / time_series_moves(inference->record),
                                   (double)MAX_VALUES / inference->problem->unknowns);
    return (int)fmax(fmax(DRAWS_FOR_EACH * count, MIN_DRAWS), affordable);
}

/* Chooses the best `count` of some draws from the prior. A start with zero likelihood is replaced
 * by the best one. */
static Status screen(Arena *arena, Inference *inference, int particles, bool valued, int count,
                     double *position) {
    enum { MAX_PARTICLES = 4096 };
    const Problem *problem = inference->problem;
    size_t unknowns = (size_t)problem->unknowns;
    int draws = valued && position_take_values(problem, position) == problem->unknowns
                    ? count
                    : draws_to_screen(inference, count);
    double *drawn = ARENA_NEW(arena, double, (size_t)draws *unknowns);
    Ranked *ranked = ARENA_NEW(arena, Ranked, draws);
    double *value = ARENA_NEW(arena, double, draws);
    do {
        NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
        for (int i = 0; i < draws; i++) {
            position_draw(problem, &stream, NK_ROW(drawn, i, unknowns));
            if (valued)
                position_take_values(problem, NK_ROW(drawn, i, unknowns));
        }
        TRY(likelihood_each(inference, (Trials){drawn, draws, particles, 1, 0}, value));
        for (size_t i = 0; i < (size_t)draws; i++)
            ranked[i] =
                (Ranked){-value[i] - position_log_prior(problem, NK_ROW(drawn, i, unknowns)), i};
        sort_ranked(ranked, (size_t)draws);
        particles *= 4;
    } while (!isfinite(ranked[0].value) && inference_is_noisy(inference) &&
             particles <= MAX_PARTICLES);
    if (!isfinite(ranked[0].value))
        return inference_hopeless(
            inference,
            draws == count
                ? "at the values under `parameters`, where the fit starts"
                : "at every start that was drawn from the priors; give one under `parameters`");
    for (int i = 0; i < count; i++)
        copy_doubles(NK_ROW(position, i, unknowns),
                     NK_ROW(drawn, ranked[isfinite(ranked[i].value) ? i : 0].index, unknowns),
                     unknowns);
    return STATUS_OK;
}

Status likelihood_starts(Inference *inference, int particles, int given, int count,
                         double *position) {
    Arena arena = {0};
    given = position_take_values(inference->problem, position) > 0 ? given : 0;
    Status status =
        given > 0 ? screen(&arena, inference, particles, true, given, position) : STATUS_OK;
    size_t unknowns = (size_t)inference->problem->unknowns;
    if (status == STATUS_OK && given < count) {
        for (int i = given; i < count; i++)
            copy_doubles(NK_ROW(position, i, unknowns), position, unknowns);
        status = screen(&arena, inference, particles, false, count - given,
                        NK_ROW(position, given, unknowns));
        /* Priors may be too vague to give a start. That is no error if the given values did. */
        status = given > 0 && status == STATUS_FAILED ? STATUS_OK : status;
    }
    arena_release(&arena);
    return status;
}
