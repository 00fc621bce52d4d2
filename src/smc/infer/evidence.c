#include "smc/infer/evidence.h"

#include "smc/infer/ellipsoid.h"

/* Of the logistic of sign x (log_ratio - level). */
static Spread overlap(const double *log_ratio, int count, double level, double sign, double *room) {
    for (int i = 0; i < count; i++)
        room[i] = 1 / (1 + exp(sign * (level - log_ratio[i])));
    return sample_spread((Sample){room, (size_t)count, 1});
}

static Status bridge(Arena *arena, const Fit *fit, const double *shape, int particles, double fresh,
                     LogMean *evidence) {
    const Problem *problem = fit->inference->problem;
    int size = problem->unknowns;
    int count = fit->draws;
    double *position = ARENA_NEW(arena, double, (size_t)count *(size_t)size);
    double *of_draws = ARENA_NEW(arena, double, count);
    double *of_law = ARENA_NEW(arena, double, count);
    double *room = ARENA_NEW(arena, double, count);
    NestorStream stream = inference_stream(fit->inference, inference_next_round(fit->inference), 0);
    for (int i = 0; i < count; i++)
        student_draw(size, shape, &stream, NK_ROW(position, i, size));
    TRY(likelihood_each(fit->inference, (Trials){position, count, particles, 1, 0}, of_law));
    for (int i = 0; i < count; i++) {
        const double *draw = fit_draw(fit, i, 0);
        of_draws[i] =
            draw[size] + position_log_prior(problem, draw) - student_log_density(size, shape, draw);
        of_law[i] += position_log_prior(problem, NK_ROW(position, i, size)) -
                     student_log_density(size, shape, NK_ROW(position, i, size));
    }
    *evidence = (LogMean){sample_spread((Sample){of_draws, (size_t)count, 1}).mean, NAN};
    double change = INFINITY;
    for (int round = 0; round < 1000 && fabs(change) > 1e-6; round++) {
        Spread law = overlap(of_law, count, evidence->value, 1, room);
        Spread draws = overlap(of_draws, count, evidence->value, -1, room);
        change = log(law.mean / draws.mean);
        evidence->value += change;
        evidence->standard_error =
            sqrt((pow(law.sd / law.mean, 2) + pow(draws.sd / draws.mean, 2) / fresh) / count);
    }
    return STATUS_OK;
}

Status evidence_by_bridge(const Fit *fit, const double *shape, int particles, double fresh,
                          LogMean *evidence) {
    Arena arena = {0};
    Status status = bridge(&arena, fit, shape, particles, fresh, evidence);
    arena_release(&arena);
    return status;
}
