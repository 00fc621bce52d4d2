#include "smc/fit/taping.h"

#include "autodiff/recording.h"
#include "smc/fit/log_posterior.h"

/* The tape and the compiled model round differently, which unstable dynamics magnify at a few
 * draws. Draws within NEAR_BEST of the best log likelihood must still agree to ROUGH_TOLERANCE. */
static const double TOLERANCE = 1e-6, MAX_DISAGREEING_FRACTION = 0.05, NEAR_BEST = 30,
                    ROUGH_TOLERANCE = 0.1;

Status taping_check(Inference *inference, const double *unconstrained, int count, bool *agrees) {
    SCOPED_ARENA(arena);
    Memory memory = {.arena = &arena, .backend = inference->backend};
    LogPosterior posterior = log_posterior_create(&memory, inference, lanes_groups(count));
    Lanes *taped = ARENA_NEW(&arena, Lanes, lanes_groups(count) * LOG_PARTS);
    double *compiled = ARENA_NEW(&arena, double, count);
    double round = *inference->round;
    TRY(likelihood_replicates(inference, (LikelihoodRequest){unconstrained, count, 0, 1, 0},
                              compiled));
    *inference->round = round;
    TRY(log_posterior_each(&posterior, log_posterior_points(&memory, &posterior),
                           (Draws){unconstrained, (size_t)inference->problem->unknowns, count},
                           false, taped));
    double best = -INFINITY;
    for (int i = 0; i < count; i++)
        best = fmax(best, compiled[i]);
    int disagreeing = 0;
    bool disagrees_near_best = false;
    for (int i = 0; i < count; i++) {
        double value = NK_CELL(taped, i / NK_VECTOR, LOG_PARTS, LOG_TEMPERED).at[i % NK_VECTOR];
        disagreeing +=
            value != compiled[i] &&
            !(fabs(value - compiled[i]) <= TOLERANCE * (1 + fmin(fabs(value), fabs(compiled[i]))));
        disagrees_near_best |=
            fabs(value - compiled[i]) > ROUGH_TOLERANCE + TOLERANCE * fabs(best) &&
            fmax(value, compiled[i]) > best - NEAR_BEST;
    }
    *agrees = !disagrees_near_best && disagreeing <= MAX_DISAGREEING_FRACTION * count;
    return STATUS_OK;
}

Status taping_record(Arena *arena, Inference *inference, const char **obstacle) {
    const Problem *problem = inference->problem;
    *obstacle = NULL;
    if (inference->method->kind != FILTER_NOISELESS || inference->backend->hardware ||
        problem->unknowns == 0)
        return STATUS_OK;
    AdTape *tape = ARENA_NEW(arena, AdTape, 1);
    *obstacle = recording_make_tape(arena, problem, tape);
    if (*obstacle)
        return STATUS_OK;
    double *unconstrained = ARENA_NEW(arena, double, TAPING_CHECKED_DRAWS * problem->unknowns);
    NestorStream stream = inference_stream(inference, 0, -2);
    for (int i = 0; i < TAPING_CHECKED_DRAWS; i++)
        transform_draw_prior(problem, &stream, NK_ROW(unconstrained, i, problem->unknowns));
    bool agrees = false;
    inference->tape = tape;
    Status status = taping_check(inference, unconstrained, TAPING_CHECKED_DRAWS, &agrees);
    inference->tape = agrees ? tape : NULL;
    *obstacle = agrees ? NULL : "gives other values when it is run on symbols";
    return status;
}
