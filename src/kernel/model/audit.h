/* The audit of a model, call by call. Each traced call is set beside an alternative with other
 * values of the unknowns. filter/audit.h leads it through data, and design/episode.h through
 * simulated episodes. It can find a fault, but never rule one out. For a team of one. */
#ifndef NK_MODEL_AUDIT_H
#define NK_MODEL_AUDIT_H

#include "kernel/linalg/small_dense.h"
#include "kernel/model/trace.h"

/* An extreme draw from the prior may cause NaNs and invalid distributions, which say nothing about
 * the model. */
NESTOR_INLINE bool nk_call_is_valid(const NkCall *call, const NkTrace *trace) {
    bool valid = !trace->report.flaw_line[NESTOR_INVALID_DISTRIBUTION];
    for (int i = 0; call->block != NK_OBSERVE && i < NK_STATE_SIZE; i++)
        valid &= nestor_finite(trace->fields[i]);
    return valid;
}

NESTOR_INLINE bool nk_is_noiseless(const NestorSite *site) {
    return !site->line || nestor_distribution_is_point(site->distribution);
}

NESTOR_INLINE double nk_noiseless_value(const NkTrace *trace, int field) {
    const NestorSite *site = &trace->site[field];
    return site->line ? nestor_traits(site->distribution).point : trace->fields[field];
}

/* It is a fault of this kind if a field without noise, whose value is `given`, differs between the
 * two traces. */
NESTOR_INLINE bool nk_check_same_exact(NkFault *fault, NkFaultKind kind, const NkCall *call,
                                       const NkTrace *trace, const NkTrace *alternative,
                                       const double *given) {
    if (!nk_call_is_valid(call, trace) || !nk_call_is_valid(call, alternative))
        return true;
    for (int i = 0; i < nk_field_count(call->block); i++)
        if (nestor_finite(given[i]) && nk_is_noiseless(&trace->site[i]) &&
            nk_is_noiseless(&alternative->site[i]) &&
            !nk_same(nk_noiseless_value(trace, i), nk_noiseless_value(alternative, i)))
            return nk_raise(fault, kind, call, trace, i);
    return true;
}

/* A value at a censoring limit has a probability, and one just inside has a density. The two cannot
 * be compared, so the limits of a continuous field must be the same for every particle. */
NESTOR_INLINE bool nk_check_same_censoring(NkFault *fault, const NkCall *call, const NkTrace *trace,
                                           const NkTrace *alternative) {
    for (int i = 0; i < nk_field_count(call->block); i++) {
        NestorDistribution distribution = trace->site[i].distribution;
        if (trace->site[i].line && alternative->site[i].line && nestor_has_limits(distribution) &&
            distribution.family == NESTOR_CENSORED &&
            !nestor_traits(distribution).support.discrete &&
            alternative->site[i].distribution.family == NESTOR_CENSORED &&
            !nk_same_limits(distribution, alternative->site[i].distribution))
            return nk_raise(fault, NK_FAULT_MOVING_LIMITS, call, trace, i);
    }
    return true;
}

/* Whether the call that generates an observation gives it a likelihood, by which the two traces can
 * be weighed against each other. */
NK_COLD bool nk_audit_likelihood(NkFault *fault, const NkCall *call, const NkTrace *trace,
                                 const NkTrace *alternative, const double *observation) {
    return nk_check_density(fault, call, trace) && nk_check_density(fault, call, alternative) &&
           nk_check_same_censoring(fault, call, trace, alternative) &&
           nk_check_same_exact(fault, NK_FAULT_REVEALS_PARAMETER, call, trace, alternative,
                               observation);
}

/* The audit of an observation whose information is rewarded, which must be finite as well. Adds to
 * `traits` what the noisy fields show. */
NESTOR_NOINLINE bool nk_audit_information(const NkCall *call, const NkCall *alternative_call,
                                          const double *observation, int *traits, NkFault *fault) {
    NkTrace actual;
    NkTrace alternative;
    nk_trace(call, NULL, observation, &actual);
    nk_trace(alternative_call, NULL, observation, &alternative);
    if (!nk_audit_likelihood(fault, call, &actual, &alternative, observation))
        return false;
    for (int i = 0; i < nk_field_count(call->block); i++) {
        NestorDistribution distribution = actual.site[i].distribution;
        bool noiseless = nk_is_noiseless(&actual.site[i]);
        if (noiseless != nk_is_noiseless(&alternative.site[i]))
            return nk_raise(fault, NK_FAULT_SAMPLED_SOMETIMES, call,
                            noiseless ? &alternative : &actual, i);
        if (!noiseless && !nk_same_distribution(distribution, alternative.site[i].distribution)) {
            bool gaussian = nestor_is_normal(distribution) &&
                            distribution.family == alternative.site[i].distribution.family &&
                            distribution.b == alternative.site[i].distribution.b;
            *traits |= NK_INFORMATIVE | (gaussian || call->step == 0 ? 0 : NK_NOT_GAUSSIAN);
        }
    }
    return true;
}

/* Returns NK_HAS_LATENT_NOISE if a call of INITIAL or TRANSITION drew anything, apart from the
 * fields that `observation` gives, if it is not NULL; otherwise 0. An sd of 0 does not count. */
NESTOR_INLINE int nk_audit_noise(const NkCall *call, const NkTrace *trace,
                                 const double *observation) {
    bool random = !nk_check_sampled_once(NULL, call, trace);
    for (int i = 0; i < NK_STATE_SIZE; i++)
        random |=
            !nk_is_noiseless(&trace->site[i]) && !(observation && nestor_finite(observation[i]));
    return random ? NK_HAS_LATENT_NOISE : 0;
}

/* Returns NK_JUMPS if the state keeps changing over steps of almost zero length, as when each step
 * adds a dose; otherwise 0. The first tiny step is not judged, since it may set fields that are
 * functions of the others. */
NK_COLD int nk_probe_step(const NkCall *call, NestorStream stream) {
    NkBlockInputs inputs = *call->inputs;
    NkCall probe = {call->block, call->step, &inputs, call->parameters};
    NkTrace full_step;
    NkTrace tiny_step;
    int traits = 0;
    nk_trace(call, &stream, NULL, &full_step);
    inputs.dt *= 1e-24;
    nk_trace(&probe, &stream, NULL, &tiny_step);
    for (int i = 0; i < NK_STATE_SIZE; i++) {
        if (!nestor_finite(tiny_step.fields[i]))
            return traits;
        inputs.state[i] = tiny_step.fields[i];
    }
    inputs.impulse = 0;
    nk_trace(&probe, &stream, NULL, &tiny_step);
    for (int i = 0; i < NK_STATE_SIZE; i++) {
        double start = call->inputs->state[i];
        double scale = fabs(full_step.fields[i] - start) + fabs(inputs.state[i] - start);
        if (scale > 0 && fabs(tiny_step.fields[i] - inputs.state[i]) >
                             1e-5 * scale + 1e-9 * fabs(inputs.state[i]))
            traits |= NK_JUMPS;
    }
    return traits;
}

/* Returns NK_HAS_PULSES if the integrator ends elsewhere when its steps are kept short, as when a
 * rate acts only within a window of the state; otherwise 0. */
NK_COLD int nk_probe_rate(const NkCall *call) {
    NkBlockInputs inputs = *call->inputs;
    NkIntegration *integration = &inputs.integration;
    if (!(integration->short_step < nestor_min(integration->longest_step, inputs.dt)))
        return 0;
    double end[2][NK_AT_LEAST_ONE(NK_STATE_SIZE)] = {{0}};
    double failure = 0;
    for (int i = 0; i < 2; i++) {
        NkFlow flow;
        nk_flow_alone(&flow, &inputs, call->parameters);
        failure += nk_flow_result(&flow, 0, end[i]);
        integration->longest_step = integration->short_step;
    }
    double tolerance = 30 * integration->tolerance + 1e-4;
    double norm = sqrt(nk_dot(end[1], end[1], NK_STATE_SIZE));
    for (int i = 0; i < NK_STATE_SIZE; i++)
        if (fabs(end[0][i] - end[1][i]) + failure >
            tolerance * (fabs(inputs.state[i]) + fabs(end[1][i])) + 1e-12 * norm)
            return NK_HAS_PULSES;
    return 0;
}

#endif
