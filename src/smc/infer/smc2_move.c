/* The Metropolis moves that renew the particles of SMC^2 after a resampling. */
#include "smc/infer/ellipsoid.h"
#include "smc/infer/smc2.h"

/* Returns log q(now | trial) - log q(trial | now). Differences of the origins suit each mode's own
 * size, where one ellipsoid fits badly. */
static double propose(const Sampler *sampler, Proposal kind, NestorStream *stream,
                      const double *now, double *trial) {
    int size = sampler->unknowns;
    if (kind == INDEPENDENT) {
        student_draw(size, sampler->shape, stream, trial);
        return student_log_density(size, sampler->shape, now) -
               student_log_density(size, sampler->shape, trial);
    }
    double noise[PROBLEM_MOST_UNKNOWNS];
    for (int i = 0; i < size; i++)
        noise[i] = 1e-3 * sampler->tally.reach * nestor_random_normal(stream);
    copy_doubles(trial, now, (size_t)size);
    ellipsoid_shift(size, sampler->shape + size, noise, trial);
    const double *first =
        NK_ROW(sampler->origin, nestor_random_unit(stream) * sampler->count, sampler->length);
    const double *second =
        NK_ROW(sampler->origin, nestor_random_unit(stream) * sampler->count, sampler->length);
    double scale =
        sampler->tally.reach * pow(4, nestor_random_unit(stream) - 0.5) * 1.7 / sqrt(size);
    for (int i = 0; i < size; i++)
        trial[i] += scale * (first[i] - second[i]);
    return 0;
}

/* The move ends when nearly all particles have left their origins, and have on average gone about
 * as far as independent draws would lie. */
static void judge_move(Sampler *sampler) {
    int size = sampler->unknowns;
    double travel = 0;
    double moved = 0;
    for (int i = 0; i < sampler->count; i++) {
        const double *origin = NK_ROW(sampler->origin, i, sampler->length);
        travel += ellipsoid_distance(size, sampler->shape + size, origin, particle_of(sampler, i)) /
                  sampler->count;
        moved += origin[size + NAMES] != notes_of(sampler, i)[NAMES];
    }
    sampler->tally.moved = moved / sampler->count;
    bool done = (sampler->tally.moved >= 0.85 && travel >= 1.5 * size) ||
                sampler->tally.sweeps >= sampler->fit->plan.iterations;
    sampler->tally.sweeps = done ? 0 : sampler->tally.sweeps + 1;
    sampler->tally.finished =
        done && sampler->tally.stretch == sampler->stretches && sampler->tally.power == 1;
}

Status smc2_sweep(Sampler *sampler) {
    const Inference *inference = sampler->fit->inference;
    const Likelihood *likelihood = &sampler->likelihood;
    int size = sampler->unknowns;
    double *jump = sampler->tally.jump;
    Proposal kind =
        sampler->tally.sweeps == 1 || jump[INDEPENDENT] > fmax(jump[DIFFERENCE], 0.2 * size)
            ? INDEPENDENT
            : DIFFERENCE;
    uint32_t round = inference_next_round(inference);
    NestorStream stream = inference_stream(inference, round, 0);
    for (int i = 0; i < sampler->count; i++)
        sampler->weight[i] = propose(sampler, kind, &stream, particle_of(sampler, i),
                                     NK_ROW(sampler->trial, i, size));
    likelihood_place(likelihood, sampler->trial);
    int begun = stretch_end(sampler->fit, (int)sampler->tally.stretch - 1);
    TRY(likelihood_run(likelihood, 0, begun));
    copy_doubles(sampler->scratch, likelihood->value, (size_t)sampler->count);
    TRY(likelihood_run(likelihood, begun, stretch_end(sampler->fit, (int)sampler->tally.stretch)));
    jump[kind] = sampler->tally.acceptance = 0;
    for (int i = 0; i < sampler->count; i++) {
        const double *trial = NK_ROW(sampler->trial, i, size);
        double *notes = notes_of(sampler, i);
        double fresh = rise(sampler->scratch[i], likelihood->value[i]);
        double ratio = sampler->weight[i] + sampler->scratch[i] - notes[SETTLED] +
                       sampler->tally.power * (fresh - notes[FRESH]) +
                       position_log_prior(inference->problem, trial) -
                       position_log_prior(inference->problem, particle_of(sampler, i));
        if (!(log(nestor_random_unit(&stream)) < ratio))
            continue;
        jump[kind] +=
            ellipsoid_distance(size, sampler->shape + size, particle_of(sampler, i), trial) /
            sampler->count;
        sampler->tally.acceptance += 1.0 / sampler->count;
        copy_doubles(particle_of(sampler, i), trial, (size_t)size);
        notes[SETTLED] = sampler->scratch[i];
        notes[FRESH] = fresh;
        nk_fill(notes + NAMES, name_of((NkCue){(uint32_t)*inference->round, i}),
                sampler->stretches);
    }
    double aim = inference_is_noisy(inference) ? 0.12 : 0.25;
    if (kind == DIFFERENCE)
        sampler->tally.reach = fmin(
            fmax(sampler->tally.reach * sqrt((sampler->tally.acceptance + 0.01) / aim), 1e-6), 1);
    judge_move(sampler);
    return STATUS_OK;
}
