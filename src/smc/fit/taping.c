#include "smc/fit/taping.h"

#include "autodiff/recording.h"
#include "smc/fit/log_posterior.h"

/* The tape and the compiled model round differently, which unstable dynamics magnify at a few
 * draws. Draws within NEAR_BEST of the best log likelihood must still agree to ROUGH_TOLERANCE. */
static const double TOLERANCE = 1e-6, MAX_DISAGREEING = 0.05, NEAR_BEST = 30, ROUGH_TOLERANCE = 0.1;

Status taping_check(Inference *inference, const double *position, int count, bool *agrees) {
    Arena arena = {0};
    Memory memory = {.arena = &arena, .backend = inference->backend};
    LogPosterior posterior = log_posterior_create(&memory, inference, lanes_groups(count));
    Lanes *taped = ARENA_NEW(&arena, Lanes, lanes_groups(count) * LOG_PARTS);
    double *compiled = ARENA_NEW(&arena, double, count);
    double round = *inference->round;
    Status status = likelihood_each(inference, (Trials){position, count, 0, 1, 0}, compiled);
    *inference->round = round;
    if (status == STATUS_OK)
        status = log_posterior_each(
            &posterior, log_posterior_points(&memory, &posterior),
            (Positions){position, (size_t)inference->problem->unknowns, count}, false, taped);
    double best = -INFINITY;
    for (int i = 0; i < count; i++)
        best = fmax(best, compiled[i]);
    int disagreeing = 0;
    bool matters = false;
    for (int i = 0; i < count; i++) {
        double own = NK_CELL(taped, i / NK_VECTOR, LOG_PARTS, LOG_LATEST).at[i % NK_VECTOR];
        disagreeing +=
            own != compiled[i] &&
            !(fabs(own - compiled[i]) <= TOLERANCE * (1 + fmin(fabs(own), fabs(compiled[i]))));
        matters |= fabs(own - compiled[i]) > ROUGH_TOLERANCE + TOLERANCE * fabs(best) &&
                   fmax(own, compiled[i]) > best - NEAR_BEST;
    }
    *agrees = !matters && disagreeing <= MAX_DISAGREEING * count;
    arena_release(&arena);
    return status;
}

Status taping_try(Arena *arena, Inference *inference, const char **obstacle) {
    const Problem *problem = inference->problem;
    *obstacle = NULL;
    if (inference->method != FILTER_EXACT || inference->backend->hardware || problem->unknowns == 0)
        return STATUS_OK;
    AdTape *tape = ARENA_NEW(arena, AdTape, 1);
    *obstacle = recording_make_tape(arena, problem, tape);
    if (*obstacle)
        return STATUS_OK;
    double *position = ARENA_NEW(arena, double, TAPING_CHECKED_DRAWS * problem->unknowns);
    NestorStream stream = inference_stream(inference, 0, -2);
    for (int i = 0; i < TAPING_CHECKED_DRAWS; i++)
        position_draw(problem, &stream, NK_ROW(position, i, problem->unknowns));
    bool agrees = false;
    inference->tape = tape;
    Status status = taping_check(inference, position, TAPING_CHECKED_DRAWS, &agrees);
    inference->tape = agrees ? tape : NULL;
    *obstacle = agrees ? NULL : "gives other values when it is run on symbols";
    return status;
}
