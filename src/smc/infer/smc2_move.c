/* The Metropolis moves that renew the particles of SMC^2 after a resampling. */
#include "smc/infer/ellipsoid.h"
#include "smc/infer/smc2.h"

enum { SWEEPS_TO_A_REDRAW = 4 };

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

/* Copies share the name of their first random numbers, until they move. */
int smc2_largest_clump(const Sampler *sampler) {
    Weighted *ranked = sampler->ranked;
    for (int i = 0; i < sampler->count; i++)
        ranked[i] = (Weighted){notes_of(sampler, i)[NAMES], i};
    qsort(ranked, (size_t)sampler->count, sizeof *ranked, compare_doubles);
    int largest = 0;
    for (int i = 0, copies = 0; i < sampler->count; i++) {
        copies = i > 0 && ranked[i].value == ranked[i - 1].value ? copies + 1 : 1;
        sampler->offspring[(int)ranked[i].weight] = copies > most_copies(sampler);
        largest = copies > largest ? copies : largest;
    }
    return largest;
}

/* The move ends when nearly all particles have left their origins, have on average gone about as
 * far as independent draws would lie, and in the end have left no clump. */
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
    bool done =
        (sampler->tally.moved >= 0.85 && travel >= 1.5 * size &&
         (!in_last_move(sampler) || smc2_largest_clump(sampler) <= 3 * most_copies(sampler) / 2)) ||
        sampler->tally.sweeps >= sampler->fit->plan.iterations;
    sampler->tally.sweeps = done ? 0 : sampler->tally.sweeps + 1;
    sampler->tally.finished = done && in_last_move(sampler);
}

/* Where a filter is far noisier than is typical, a lucky one holds its particle still, and each
 * resampling multiplies it. So the surplus copies take a fresh filter at the same position,
 * whatever it gives. That frees them as many more sweeps would. They keep their first name, as they
 * have not moved. */
static void take_redrawn(Sampler *sampler, int index, double fresh) {
    double *notes = notes_of(sampler, index);
    if (!(fresh > -INFINITY))
        return;
    notes[SETTLED] = sampler->scratch[index];
    notes[FRESH] = fresh;
    nk_fill(notes + NAMES + 1, name_of(sampler->likelihood.cue[index]), sampler->stretches - 1);
    sampler->effort.redrawn += 1.0 / sampler->count;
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
    bool redraws = inference_is_noisy(inference) &&
                   (int)sampler->tally.sweeps % SWEEPS_TO_A_REDRAW == 0 &&
                   smc2_largest_clump(sampler) > most_copies(sampler);
    for (int i = 0; redraws && i < sampler->count; i++)
        if (sampler->offspring[i])
            copy_doubles(NK_ROW(sampler->trial, i, size), particle_of(sampler, i), (size_t)size);
    likelihood_place(likelihood, sampler->trial);
    int begun = stretch_end(sampler->fit, (int)sampler->tally.stretch - 1);
    TRY(likelihood_run(likelihood, 0, begun));
    copy_doubles(sampler->scratch, likelihood->value, (size_t)sampler->count);
    TRY(likelihood_run(likelihood, begun, stretch_end(sampler->fit, (int)sampler->tally.stretch)));
    sampler->effort.rows += stretch_end(sampler->fit, (int)sampler->tally.stretch);
    jump[kind] = sampler->tally.acceptance = 0;
    for (int i = 0; i < sampler->count; i++) {
        const double *trial = NK_ROW(sampler->trial, i, size);
        double *notes = notes_of(sampler, i);
        double fresh = rise(sampler->scratch[i], likelihood->value[i]);
        if (redraws && sampler->offspring[i]) {
            take_redrawn(sampler, i, fresh);
            continue;
        }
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
