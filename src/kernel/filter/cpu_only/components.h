/* What the two inner samplers of nested.h share: drawing many components at once. One call of a
 * block lists the distributions of all components, so draws that read different fields share
 * calls. */
#ifndef NK_FILTER_CPU_ONLY_COMPONENTS_H
#define NK_FILTER_CPU_ONLY_COMPONENTS_H

#include "kernel/filter/bootstrap.h"
#include "kernel/filter/cpu_only/lattice.h"

/* The component at one stage, to be drawn for all the inner particles of one sampler. */
typedef struct {
    int stage;
    double *value; /* [NK_N][inner] those inner particles */
} NkJob;

/* The working state of the inner samplers at one time. */
typedef struct {
    NkLattice lattice;
    int inner;
    uint64_t sequence;
    bool faulty;
    int due_from[NK_N + 1]; /* where each stage's part of `due` starts */
    int due[NK_WIDEST];     /* the observed fields, by the stage at which they are scored */
    int jobs;
    NkJob job[NK_N];
    /* These arrays are each [draws][inner]. */
    NestorDistribution *distribution;
    double *precision, *noise; /* see nk_linearise_components; `noise` then holds the draw */
    double *log_weight;
    double *log_target; /* the log density of the component and of the data that are due */
    double *room;       /* for the inner sampler */
} NkComponents;

NESTOR_INLINE void nk_open_components(NkComponents *all, double *scratch) {
    int inner = all->inner = all->lattice.swarm->args->inner;
    all->sequence = nk_swarm_seed(all->lattice.swarm, NK_FOR_PROPOSAL, all->lattice.row, 0);
    all->faulty = false;
    all->distribution = (NestorDistribution *)scratch;
    all->precision = NK_ROW(scratch, 4 * NK_N, inner);
    all->noise = NK_ROW(all->precision, NK_N, inner);
    all->log_weight = NK_ROW(all->noise, NK_N, inner);
    all->log_target = NK_ROW(all->log_weight, NK_N, inner);
    all->room = NK_ROW(all->log_target, NK_N, inner);
}

/* An observed field is due at the last stage that it reads. With `single_stage`, one that reads
 * several stages is left out. */
NESTOR_INLINE void nk_list_dues(NkComponents *all, bool alone) {
    int when[NK_WIDEST];
    for (int i = 0; i < NK_SEEN_SIZE; i++) {
        NkRange span = nk_span(&all->lattice, &all->lattice.reads[i], -1);
        bool wanted = nestor_finite(all->lattice.data[i]) && (!alone || span.count == 1);
        when[i] = wanted ? span.first + span.count - 1 : -1;
    }
    for (int stage = 0, count = 0; stage <= NK_N; stage++) {
        all->due_from[stage] = count;
        for (int i = 0; i < NK_SEEN_SIZE; i++)
            if (when[i] == stage)
                all->due[count++] = i;
    }
}

NESTOR_INLINE double nk_next_unit(NkComponents *all) {
    return nestor_long_unit(nestor_splitmix(&all->sequence));
}

NESTOR_INLINE void nk_take_links(double *to, const NkLinks *links, const double *from, int stride,
                                 int lane) {
    for (int k = 0; k < links->count; k++)
        to[links->field[k]] = NK_ROW(from, links->field[k], stride)[lane];
}

NESTOR_OUTLINE double nk_any_density(NestorDistribution distribution, double value) {
    return nestor_log_density(distribution, value);
}

NESTOR_INLINE double nk_quick_density(NestorDistribution distribution, double value) {
    return distribution.family == NESTOR_NORMAL && distribution.b >= DBL_MIN
               ? nestor_hasty_normal(value - distribution.a, distribution.b) -
                     NESTOR_LOG_ROOT_TWO_PI
               : nk_any_density(distribution, value);
}

NK_COLD void nk_blame_distribution(NkComponents *all, bool seeing, int field) {
    const NkLattice *lattice = &all->lattice;
    NkFault *fault = lattice->swarm->fault;
    NkCall call = {seeing ? NK_OBSERVE : lattice->block, lattice->row,
                   seeing ? &lattice->seeing : &lattice->moving, &lattice->swarm->parameters};
    NestorDistribution distribution = nk_listed_distribution(&lattice->listing, field);
    int line = lattice->listing.site[field].line;
    all->faulty = true;
    if (!nk_record(fault,
                   !line                                     ? NK_FAULT_NOT_FINITE
                   : nestor_distribution_valid(distribution) ? NK_FAULT_NO_DENSITY
                                                             : NK_FAULT_FLAW,
                   &call, NULL, -1))
        return;
    fault->flaw = NESTOR_INVALID_DISTRIBUTION;
    fault->field = field;
    fault->line = line;
    fault->distribution = distribution;
    fault->value = lattice->listing.field[field];
}

/* The log density of a value under a field's distribution in the latest listing. */
NESTOR_INLINE double nk_listed_density(NkComponents *all, bool seeing, int field, double value) {
    double density = nk_quick_density(nk_listed_distribution(&all->lattice.listing, field), value);
    if (!(density < INFINITY))
        nk_blame_distribution(all, seeing, field);
    return density;
}

NESTOR_INLINE double *nk_job_value(const NkComponents *all, int job, int lane) {
    return NK_ROW(all->job[job].value, all->lattice.order[all->job[job].stage], all->inner) + lane;
}

/* Lists OBSERVE for one inner particle of every draw. Normal components are driven by `noise`, or
 * if that is NaN by their drawn noise. */
NESTOR_INLINE void nk_see_jobs(NkComponents *all, int lane, double noise) {
    NkLattice *lattice = &all->lattice;
    for (int job = 0; job < all->jobs; job++) {
        NkJob own = all->job[job];
        NestorDistribution distribution = all->distribution[job * all->inner + lane];
        if (nestor_is_normal(distribution))
            *nk_job_value(all, job, lane) = nestor_from_noise(
                distribution, noise == noise ? noise : all->noise[job * all->inner + lane]);
        for (int k = all->due_from[own.stage]; k < all->due_from[own.stage + 1]; k++)
            nk_take_links(lattice->seeing.state, &lattice->reads[all->due[k]], own.value,
                          all->inner, lane);
    }
    nk_list_seen(lattice);
}

/* Linearises each draw's due data in its component's noise, where both are normal. Sets `precision`
 * to what the data add to the noise's, and `noise` to the right-hand side for its mean. */
NESTOR_INLINE void nk_aim_components(NkComponents *all, int lane) {
    const double step = 1e-2;
    const NkLattice *lattice = &all->lattice;
    NestorDistribution centre[NK_WIDEST];
    nk_see_jobs(all, lane, 0);
    for (int job = 0; job < all->jobs; job++)
        for (int k = all->due_from[all->job[job].stage]; k < all->due_from[all->job[job].stage + 1];
             k++)
            centre[k] = nk_listed_distribution(&lattice->listing, all->due[k]);
    nk_see_jobs(all, lane, step);
    for (int job = 0; job < all->jobs; job++) {
        double precision = 0;
        double pull = 0;
        for (int k = all->due_from[all->job[job].stage]; k < all->due_from[all->job[job].stage + 1];
             k++) {
            if (!nestor_is_normal(centre[k]))
                continue;
            double seen = lattice->data[all->due[k]];
            double scale = 1 / centre[k].b;
            double slope =
                (nk_listed_distribution(&lattice->listing, all->due[k]).a - centre[k].a) * scale *
                (1 / step);
            precision += slope * slope;
            pull += slope * scale *
                    ((centre[k].family == NESTOR_NORMAL ? seen : log(seen)) - centre[k].a);
        }
        bool sound = nestor_finite(precision + pull);
        all->precision[job * all->inner + lane] = sound ? precision : 0;
        all->noise[job * all->inner + lane] = sound ? pull : 0;
    }
}

/* The one-dimensional form of nk_draw_guided. */
NESTOR_INLINE void nk_draw_noises(NkComponents *all) {
    const double defence = all->lattice.swarm->args->guidance.defence;
    const uint64_t seed = nestor_splitmix(&all->sequence);
    const int count = (all->jobs * all->inner) & -NK_VECTOR;
    const double *precision = all->precision;
    double *noise = all->noise;
    double *log_weight = all->log_weight;
    NK_MODEL_LANES (i, count) {
        uint64_t sequence = seed + 2 * (uint64_t)i * NESTOR_SPLITMIX_STEP;
        double plain = nestor_normal_from(nestor_splitmix(&sequence));
        bool heeds = nestor_long_unit(nestor_splitmix(&sequence)) > defence;
        double sd = 1 / sqrt(1 + precision[i]);
        double mean = noise[i] * sd * sd;
        double own = heeds ? mean + sd * plain : plain;
        double miss = (own - mean) * (own - mean) * (1 + precision[i]);
        noise[i] = own;
        log_weight[i] = -nk_log_mixture(defence, 0.5 * (own * own - miss) - nestor_rough_log(sd));
    }
}

/* Draws from work->distribution, and sets the values, log weights and log targets. */
NK_STAGE void nk_draw_components(NkComponents *all) {
    const int inner = all->inner;
    uint64_t seed = nestor_splitmix(&all->sequence);
    bool guided = false;
    for (int job = 0; job < all->jobs; job++) {
        for (int lane = 0; lane < inner; lane++) {
            NestorDistribution distribution = all->distribution[job * inner + lane];
            guided |= nestor_is_normal(distribution);
            if (nestor_is_normal(distribution))
                continue;
            NestorStream stream = nk_quick_stream(seed, job * inner + lane);
            *nk_job_value(all, job, lane) = nestor_random(&stream, distribution);
        }
    }
    nk_fill(all->log_weight, 0, all->jobs * inner);
    for (int lane = 0; guided && lane < inner; lane++)
        nk_aim_components(all, lane);
    if (guided)
        nk_draw_noises(all);
    for (int lane = 0; lane < inner; lane++) {
        nk_see_jobs(all, lane, NAN);
        for (int job = 0; job < all->jobs; job++) {
            double seen = 0;
            for (int k = all->due_from[all->job[job].stage];
                 k < all->due_from[all->job[job].stage + 1]; k++)
                seen += nk_listed_density(all, true, all->due[k], all->lattice.data[all->due[k]]);
            all->log_weight[job * inner + lane] += seen;
            all->log_target[job * inner + lane] =
                seen + nk_quick_density(all->distribution[job * inner + lane],
                                        *nk_job_value(all, job, lane));
        }
    }
}

/* Resamples by log_weight[inner], which it overwrites, and returns the log of the mean weight.
 * `picked` must have space for inner + 1. */
NK_STAGE double nk_resample_inner(NkComponents *all, double *log_weight, int *picked) {
    const int inner = all->inner & -NK_VECTOR;
    double peak = -INFINITY;
    double total = 0;
    NK_LANES_MAX (lane, inner, peak) {
        peak = log_weight[lane] > peak ? log_weight[lane] : peak;
    }
    NK_LANES_SUM (lane, inner, total) {
        log_weight[lane] = nestor_exp_weight(log_weight[lane] < peak ? log_weight[lane] - peak : 0);
        total += log_weight[lane];
    }
    nk_scale_into(log_weight, log_weight, 1 / total, inner);
    nk_resample(log_weight, inner, nk_next_unit(all), picked, inner);
    return peak + nestor_rough_log(total / inner);
}

NESTOR_INLINE void nk_inherit_inner(const NkComponents *all, double *values, const int *picked) {
    nk_gather_row(all->noise, values, picked, all->inner);
    nk_copy(values, all->noise, all->inner);
}

/* Gives a particle the state in graph.next, and sets its log increment. The inner sampler drew that
 * state, and supplies its likelihood estimate and what it took for the log density of the state and
 * the data. The whole blocks correct the latter. */
NK_STAGE void nk_adopt_state(NkComponents *all, int particle, double log_likelihood,
                             double log_target) {
    NkLattice *lattice = &all->lattice;
    const NkParticleSet *swarm = lattice->swarm;
    double whole = 0;
    swarm->fresh[particle] = -INFINITY;
    if (log_likelihood == -INFINITY)
        return;
    nk_start_from(lattice, particle);
    nk_list_move(lattice);
    for (int i = 0; i < NK_N; i++) {
        double *own = NK_ROW(swarm->state, i, swarm->size) + particle;
        whole += nk_listed_density(all, false, i, lattice->next[i]);
        *own = lattice->seeing.state[i] = lattice->next[i];
    }
    nk_list_seen(lattice);
    for (int i = 0; i < NK_SEEN_SIZE; i++)
        whole +=
            nestor_finite(lattice->data[i]) ? nk_listed_density(all, true, i, lattice->data[i]) : 0;
    NkCall look = {NK_OBSERVE, lattice->row, &lattice->seeing, &swarm->parameters};
    if (!(lattice->listing.log_factor < INFINITY))
        all->faulty = !nk_raise(swarm->fault, NK_FAULT_NO_DENSITY, &look, NULL, -1);
    swarm->fresh[particle] = log_likelihood + whole + lattice->listing.log_factor - log_target;
}

#endif
