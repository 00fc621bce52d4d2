/* What the two inner samplers of nested.h share: drawing many components at once. One call of a
 * block lists the distributions of all components, so draws that read different fields share
 * calls. */
#ifndef NK_FILTER_CPU_ONLY_COMPONENTS_H
#define NK_FILTER_CPU_ONLY_COMPONENTS_H

#include "kernel/filter/bootstrap.h"
#include "kernel/filter/cpu_only/field_graph.h"

/* The component at one stage, to be drawn for all the inner particles of one sampler. */
typedef struct {
    int stage;
    double *value; /* [NK_N][inner] those inner particles */
} NkComponentDraw;

/* The working state of the inner samplers at one time. */
typedef struct {
    NkFieldGraph graph;
    int inner;
    uint64_t sequence;
    bool faulty;
    int due_start[NK_N + 1]; /* where each stage's part of `due` starts */
    int due[NK_MAX_DIM];     /* the observed fields, by the stage at which they are scored */
    int draws;
    NkComponentDraw draw[NK_N];
    /* These arrays are each [draws][inner]. */
    NestorDistribution *distribution;
    double *precision, *noise; /* see nk_linearise_components; `noise` then holds the draw */
    double *log_weight;
    double *log_target; /* the log density of the component and of the data that are due */
    double *scratch;    /* for the inner sampler */
} NkComponents;

NESTOR_INLINE void nk_open_components(NkComponents *work, double *scratch) {
    int inner = work->inner = work->graph.filter->args->options.nested.inner_particles;
    work->sequence = nk_filter_seed(work->graph.filter, NK_FOR_PROPOSAL, work->graph.time_index, 0);
    work->faulty = false;
    work->distribution = (NestorDistribution *)scratch;
    work->precision = (double *)NK_ROW(work->distribution, NK_N, inner);
    work->noise = NK_ROW(work->precision, NK_N, inner);
    work->log_weight = NK_ROW(work->noise, NK_N, inner);
    work->log_target = NK_ROW(work->log_weight, NK_N, inner);
    work->scratch = NK_ROW(work->log_target, NK_N, inner);
}

/* An observed field is due at the last stage that it reads. With `single_stage`, one that reads
 * several stages is left out. */
NESTOR_INLINE void nk_schedule_data(NkComponents *work, bool single_stage) {
    int due_stage[NK_MAX_DIM];
    for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
        NkRange span = nk_stage_range(&work->graph, &work->graph.reads[i], -1);
        bool wanted = nestor_finite(work->graph.data[i]) && (!single_stage || span.count == 1);
        due_stage[i] = wanted ? span.first + span.count - 1 : -1;
    }
    for (int stage = 0, count = 0; stage <= NK_N; stage++) {
        work->due_start[stage] = count;
        for (int i = 0; i < NK_OBSERVED_SIZE; i++)
            if (due_stage[i] == stage)
                work->due[count++] = i;
    }
}

NESTOR_INLINE double nk_next_uniform(NkComponents *work) {
    return nestor_uniform64(nestor_splitmix(&work->sequence));
}

NESTOR_INLINE void nk_copy_linked(double *to, const NkDependencies *links, const double *from,
                                  int stride, int lane) {
    for (int k = 0; k < links->count; k++)
        to[links->field[k]] = NK_ROW(from, links->field[k], stride)[lane];
}

NESTOR_NOINLINE double nk_general_density(NestorDistribution distribution, double value) {
    return nestor_log_density(distribution, value);
}

NESTOR_INLINE double nk_fast_density(NestorDistribution distribution, double value) {
    return distribution.family == NESTOR_NORMAL && distribution.b >= DBL_MIN
               ? nestor_fast_normal_log_density(value - distribution.a, distribution.b) -
                     NESTOR_LOG_ROOT_TWO_PI
               : nk_general_density(distribution, value);
}

NK_COLD void nk_record_listed_fault(NkComponents *work, bool observing, int field) {
    const NkFieldGraph *graph = &work->graph;
    NkFault *fault = graph->filter->fault;
    NkCall call = {observing ? NK_OBSERVE : graph->block, graph->time_index,
                   observing ? &graph->observe_inputs : &graph->move_inputs,
                   &graph->filter->parameters};
    NestorDistribution distribution = nk_listed_distribution(&graph->listing, field);
    int line = graph->listing.site[field].line;
    work->faulty = true;
    if (!nk_record_fault(fault,
                         !line                                     ? NK_FAULT_NOT_FINITE
                         : nestor_distribution_valid(distribution) ? NK_FAULT_NO_DENSITY
                                                                   : NK_FAULT_FLAW,
                         &call, NULL, -1))
        return;
    fault->flaw = NESTOR_INVALID_DISTRIBUTION;
    fault->field = field;
    fault->line = line;
    fault->distribution = distribution;
    fault->value = graph->listing.field[field];
}

/* The log density of a value under a field's distribution in the latest listing. */
NESTOR_INLINE double nk_listed_density(NkComponents *work, bool observing, int field,
                                       double value) {
    double density = nk_fast_density(nk_listed_distribution(&work->graph.listing, field), value);
    if (!(density < INFINITY))
        nk_record_listed_fault(work, observing, field);
    return density;
}

NESTOR_INLINE double *nk_draw_value(const NkComponents *work, int index, int lane) {
    return NK_ROW(work->draw[index].value, work->graph.order[work->draw[index].stage],
                  work->inner) +
           lane;
}

/* Lists OBSERVE for one inner particle of every draw. Normal components are driven by `noise`, or
 * if that is NaN by their drawn noise. */
NESTOR_INLINE void nk_observe_draws(NkComponents *work, int lane, double noise) {
    NkFieldGraph *graph = &work->graph;
    for (int index = 0; index < work->draws; index++) {
        NkComponentDraw draw = work->draw[index];
        NestorDistribution distribution = work->distribution[index * work->inner + lane];
        if (nestor_is_normal(distribution))
            *nk_draw_value(work, index, lane) = nestor_from_noise(
                distribution, noise == noise ? noise : work->noise[index * work->inner + lane]);
        for (int k = work->due_start[draw.stage]; k < work->due_start[draw.stage + 1]; k++)
            nk_copy_linked(graph->observe_inputs.state, &graph->reads[work->due[k]], draw.value,
                           work->inner, lane);
    }
    nk_list_observe(graph);
}

/* Linearises each draw's due data in its component's noise, where both are normal. Sets `precision`
 * to what the data add to the noise's, and `noise` to the right-hand side for its mean. */
NESTOR_INLINE void nk_linearise_components(NkComponents *work, int lane) {
    const double step = 1e-2;
    const NkFieldGraph *graph = &work->graph;
    NestorDistribution centre[NK_MAX_DIM];
    nk_observe_draws(work, lane, 0);
    for (int index = 0; index < work->draws; index++)
        for (int k = work->due_start[work->draw[index].stage];
             k < work->due_start[work->draw[index].stage + 1]; k++)
            centre[k] = nk_listed_distribution(&graph->listing, work->due[k]);
    nk_observe_draws(work, lane, step);
    for (int index = 0; index < work->draws; index++) {
        double precision = 0;
        double rhs = 0;
        for (int k = work->due_start[work->draw[index].stage];
             k < work->due_start[work->draw[index].stage + 1]; k++) {
            if (!nestor_is_normal(centre[k]))
                continue;
            double datum = graph->data[work->due[k]];
            double scale = 1 / centre[k].b;
            double gradient =
                (nk_listed_distribution(&graph->listing, work->due[k]).a - centre[k].a) * scale *
                (1 / step);
            precision += gradient * gradient;
            rhs += gradient * scale *
                   ((centre[k].family == NESTOR_NORMAL ? datum : log(datum)) - centre[k].a);
        }
        bool valid = nestor_finite(precision + rhs);
        work->precision[index * work->inner + lane] = valid ? precision : 0;
        work->noise[index * work->inner + lane] = valid ? rhs : 0;
    }
}

/* The one-dimensional form of nk_draw_guided. */
NESTOR_INLINE void nk_draw_guided_noise(NkComponents *work) {
    const double defensive_fraction = work->graph.filter->args->options.guidance.defensive_fraction;
    const uint64_t seed = nestor_splitmix(&work->sequence);
    const int count = (work->draws * work->inner) & -NK_VECTOR;
    const double *precision = work->precision;
    double *noise = work->noise;
    double *log_weight = work->log_weight;
    NK_MODEL_LANES (i, count) {
        uint64_t sequence = seed + 2 * (uint64_t)i * NESTOR_SPLITMIX_STEP;
        double normal = nestor_normal_from_bits(nestor_splitmix(&sequence));
        bool use_guide = nestor_uniform64(nestor_splitmix(&sequence)) > defensive_fraction;
        double sd = 1 / sqrt(1 + precision[i]);
        double mean = noise[i] * sd * sd;
        double drawn = use_guide ? mean + sd * normal : normal;
        double z_squared = (drawn - mean) * (drawn - mean) * (1 + precision[i]);
        noise[i] = drawn;
        log_weight[i] = -nk_log_mixture(defensive_fraction,
                                        0.5 * (drawn * drawn - z_squared) - nestor_fast_log(sd));
    }
}

/* Draws from work->distribution, and sets the values, log weights and log targets. */
NK_STAGE void nk_draw_components(NkComponents *work) {
    const int inner = work->inner;
    uint64_t seed = nestor_splitmix(&work->sequence);
    bool guided = false;
    for (int index = 0; index < work->draws; index++) {
        for (int lane = 0; lane < inner; lane++) {
            NestorDistribution distribution = work->distribution[index * inner + lane];
            guided |= nestor_is_normal(distribution);
            if (nestor_is_normal(distribution))
                continue;
            NestorStream stream = nk_splitmix_stream(seed, index * inner + lane);
            *nk_draw_value(work, index, lane) = nestor_random(&stream, distribution);
        }
    }
    nk_fill(work->log_weight, 0, work->draws * inner);
    for (int lane = 0; guided && lane < inner; lane++)
        nk_linearise_components(work, lane);
    if (guided)
        nk_draw_guided_noise(work);
    for (int lane = 0; lane < inner; lane++) {
        nk_observe_draws(work, lane, NAN);
        for (int index = 0; index < work->draws; index++) {
            double log_data = 0;
            for (int k = work->due_start[work->draw[index].stage];
                 k < work->due_start[work->draw[index].stage + 1]; k++)
                log_data +=
                    nk_listed_density(work, true, work->due[k], work->graph.data[work->due[k]]);
            work->log_weight[index * inner + lane] += log_data;
            work->log_target[index * inner + lane] =
                log_data + nk_fast_density(work->distribution[index * inner + lane],
                                           *nk_draw_value(work, index, lane));
        }
    }
}

/* Resamples by log_weight[inner], which it overwrites, and returns the log of the mean weight.
 * `picked` must have space for inner + 1. */
NK_STAGE double nk_resample_inner(NkComponents *work, double *log_weight, int *picked) {
    const int inner = work->inner & -NK_VECTOR;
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
    nk_systematic_resample(log_weight, inner, nk_next_uniform(work), picked, inner);
    return peak + nestor_fast_log(total / inner);
}

NESTOR_INLINE void nk_gather_inner(const NkComponents *work, double *values, const int *picked) {
    nk_gather_row(work->noise, values, picked, work->inner);
    nk_copy(values, work->noise, work->inner);
}

/* Gives a particle the state in graph.next, and sets its log increment. The inner sampler drew that
 * state, and supplies its likelihood estimate and what it took for the log density of the state and
 * the data. The whole blocks correct the latter. */
NK_STAGE void nk_adopt_state(NkComponents *work, int particle, double log_likelihood,
                             double log_target) {
    NkFieldGraph *graph = &work->graph;
    const NkFilter *filter = graph->filter;
    double log_joint = 0;
    filter->log_increment[particle] = -INFINITY;
    if (log_likelihood == -INFINITY)
        return;
    nk_load_particle(graph, particle);
    nk_list_move(graph);
    for (int i = 0; i < NK_N; i++) {
        double *out = NK_ROW(filter->set.state, i, filter->set.size) + particle;
        log_joint += nk_listed_density(work, false, i, graph->next[i]);
        *out = graph->observe_inputs.state[i] = graph->next[i];
    }
    nk_list_observe(graph);
    for (int i = 0; i < NK_OBSERVED_SIZE; i++)
        log_joint +=
            nestor_finite(graph->data[i]) ? nk_listed_density(work, true, i, graph->data[i]) : 0;
    NkCall observe = {NK_OBSERVE, graph->time_index, &graph->observe_inputs, &filter->parameters};
    if (!(graph->listing.log_factor < INFINITY))
        work->faulty = !nk_raise(filter->fault, NK_FAULT_NO_DENSITY, &observe, NULL, -1);
    filter->log_increment[particle] =
        log_likelihood + log_joint + graph->listing.log_factor - log_target;
}

#endif
