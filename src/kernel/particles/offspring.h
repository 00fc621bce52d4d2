/* Resampling schemes that give each particle's number of offspring. They resample the particles of
 * an island and, on the host, the islands of a block. Only one member of a team calls these
 * functions. */
#ifndef NK_PARTICLES_OFFSPRING_H
#define NK_PARTICLES_OFFSPRING_H

#include "kernel/lanes.h"

#include <nestor/detail/samplers.h>

typedef enum { NK_SYSTEMATIC, NK_STRATIFIED, NK_RESIDUAL, NK_MULTINOMIAL, NK_METROPOLIS } NkScheme;

typedef struct {
    NkScheme scheme;
    int metropolis_steps;
} NkResampling;

typedef struct {
    const double *weight; /* [count] sums to one */
    int count, draws;
    int *offspring; /* [count] out: sums to `draws` */
} NkDraw;

/* Stratified or systematic resampling. Point k is uniform on [k, k + 1), and a particle gets the
 * points that fall in its interval of the CDF, scaled by the number of draws. */
NESTOR_INLINE void nk_count_strata(NkDraw draw, NestorStream stream, bool one_offset) {
    double offset = nestor_random_unit(&stream);
    double reach = 0;
    int before = 0;
    int last = 0;
    for (int i = 0; i < draw.count; i++) {
        reach += draw.weight[i] * draw.draws;
        int whole = (int)reach;
        if (!one_offset) {
            stream.counter.w0 = (uint32_t)whole;
            offset = nestor_random_unit(&stream);
        }
        int covered = whole < draw.draws ? whole + (offset < reach - whole) : draw.draws;
        draw.offspring[i] = covered - before;
        before = covered;
        last = draw.weight[i] > 0 ? i : last;
    }
    draw.offspring[last] += draw.draws - before; /* any draws left over by rounding */
}

/* Multinomial resampling, by conditional binomials. With `residual`, each particle first gets the
 * integer part of its expected number, and only the remaining draws are random. */
NESTOR_INLINE void nk_count_multinomial(NkDraw draw, NestorStream stream, bool whole_parts) {
    double mass = 0;
    int left = draw.draws;
    int last = 0;
    for (int i = 0; i < draw.count; i++) {
        double due = draw.weight[i] * draw.draws;
        draw.offspring[i] = whole_parts ? (int)due : 0;
        left -= draw.offspring[i];
        mass += due - draw.offspring[i];
        last = due > draw.offspring[i] ? i : last;
    }
    for (int i = 0; i < last && left > 0; i++) {
        double own = draw.weight[i] * draw.draws - draw.offspring[i];
        int taken =
            own > 0 ? (int)nestor_random_binomial(&stream, left, own < mass ? own / mass : 1) : 0;
        draw.offspring[i] += taken;
        left -= taken;
        mass -= own;
    }
    draw.offspring[last] += left;
}

/* Metropolis resampling (Murray, Lee and Jacob, 2016): each draw is a short chain over the
 * particles. It is biased towards equal weights unless the chains are long. A chain never ends at a
 * particle of zero weight. */
NESTOR_INLINE void nk_count_metropolis(NkDraw draw, NestorStream stream, int steps) {
    for (int i = 0; i < draw.count; i++)
        draw.offspring[i] = 0;
    int start = (int)(nestor_random_unit(&stream) * draw.count);
    for (int chain = 0; chain < draw.draws; chain++) {
        int at = (start + chain) % draw.count;
        for (int step = 0; step < steps || draw.weight[at] == 0; step++) {
            NestorRandomBlock block = nestor_next_block(&stream);
            int trial = (int)(nestor_unit(block.w0, block.w1) * draw.count);
            at =
                nestor_unit(block.w2, block.w3) * draw.weight[at] < draw.weight[trial] ? trial : at;
        }
        draw.offspring[at]++;
    }
}

NESTOR_OUTLINE void nk_count_offspring(NkResampling resampling, NkDraw draw, NestorStream stream) {
    if (resampling.scheme <= NK_STRATIFIED)
        nk_count_strata(draw, stream, resampling.scheme == NK_SYSTEMATIC);
    else if (resampling.scheme == NK_METROPOLIS)
        nk_count_metropolis(draw, stream, resampling.metropolis_steps);
    else
        nk_count_multinomial(draw, stream, resampling.scheme == NK_RESIDUAL);
}

#endif
