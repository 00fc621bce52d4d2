/* Traced calls: runs a block for one particle, and records each `sample`. They simulate
 * observations, check that a model has a density, and find the line behind a NaN from a vector
 * loop. Only one member of a team calls these functions. */
#ifndef NK_MODEL_TRACE_H
#define NK_MODEL_TRACE_H

#include "kernel/model/blocks.h"

/* One call of a block. */
typedef struct {
    NkBlock block;
    int step;
    const NkBlockInputs *inputs;
    const NkParameters *parameters;
} NkCall;

typedef struct {
    double fields[NK_AT_LEAST_ONE(NK_MAX_FIELDS)];
    NestorSite site[NK_AT_LEAST_ONE(NK_MAX_FIELDS)];
    NestorReport report;
    double log_density;
    uint64_t called_factors, nonzero_factors; /* as in NestorContext */
} NkTrace;

/* In a trace the family is known only at run time, so this one function contains every density. */
NK_COLD double nk_traced_log_density(NestorDistribution distribution, double value) {
    return nestor_log_density(distribution, value);
}

NESTOR_INLINE void nk_trace_in_mode(NestorMode mode, const NkCall *call, NestorStream *stream,
                                    const double *given, NkTrace *trace) {
    for (int i = 0; i < NK_MAX_FIELDS; i++)
        trace->site[i].line = 0;
    for (int flaw = 0; flaw < NESTOR_FLAW_COUNT; flaw++)
        trace->report.flaw_line[flaw] = 0;
    trace->report.site = trace->site;
    trace->report.factors = trace->report.unsampled = 0;
    NestorContext context = nestor_context(mode, nk_field_count(call->block), trace->fields, given,
                                           NULL, stream, &trace->report, 0);
    nk_call_block(call->block, &context, call->inputs, call->parameters);
    trace->log_density = context.log_density;
    trace->called_factors = context.called_factors;
    trace->nonzero_factors = context.nonzero_factors;
}

/* Simulates if there is a stream, and otherwise scores `given`. */
NESTOR_NOINLINE void nk_trace(const NkCall *call, NestorStream *stream, const double *given,
                              NkTrace *trace) {
    nk_trace_in_mode(stream ? NESTOR_SIMULATE : NESTOR_SCORE, call, stream, given, trace);
}

/* Scores the data in `given`. With a stream, it also draws the missing values. */
NESTOR_NOINLINE void nk_trace_data(const NkCall *call, NestorStream *stream, const double *given,
                                   NkTrace *trace) {
    nk_trace_in_mode(NESTOR_CONDITION, call, stream, given, trace);
}

/* Runs the block with its normal draws given by the standard normals noise[fields]. */
NESTOR_NOINLINE void nk_trace_noise(const NkCall *call, const double *noise, NkTrace *trace) {
    nk_trace_in_mode(NESTOR_FROM_NOISE, call, NULL, noise, trace);
}

/* Attributes a transition's NaN to IMPULSE or RATE, if the state that TRANSITION got was already
 * bad. */
NESTOR_INLINE void nk_blame_first_parts(NkFault *fault, const NkCall *call) {
    NkBlockInputs after = *call->inputs;
    nk_call_impulse(after.state, call->inputs, call->parameters);
    for (int i = 0; i < NK_STATE_SIZE; i++)
        if (nestor_finite(call->inputs->state[i]) && !nestor_finite(after.state[i])) {
            fault->kind = NK_FAULT_NOT_FINITE;
            fault->block = NK_IMPULSE;
            fault->line = 0;
            fault->field = i;
            fault->value = after.state[i];
            return;
        }
    if (!NK_HAS_RATE)
        return;
    NkFlow flow;
    nk_flow_alone(&flow, call->inputs, call->parameters);
    if (flow.status[0] == NK_INTEGRATED)
        return;
    fault->kind = NK_FAULT_NOT_INTEGRATED;
    fault->block = NK_RATE;
    fault->line = 0;
    fault->field = (int)flow.status[0];
    fault->value = flow.reached[0];
}

/* Records a fault. Returns false, having done nothing, if `fault` is NULL or the batch already has
 * one. */
NK_COLD bool nk_record_fault(NkFault *fault, NkFaultKind kind, const NkCall *call,
                             const NkTrace *trace, int field) {
    if (!fault || !nk_claim(&fault->kind, kind))
        return false;
    fault->block = call->block;
    fault->step = call->step;
    fault->particle = 0;
    fault->time = call->inputs->time;
    fault->field = field;
    fault->line = field >= 0 ? trace->site[field].line : 0;
    fault->value = field >= 0 ? trace->fields[field] : NAN;
    if (fault->line)
        fault->distribution = trace->site[field].distribution;
    for (int i = 0; i < NK_PARAMS_SIZE && i < NK_FAULT_PARAMETERS; i++)
        fault->parameters[i] = call->parameters->value[i];
    if (NK_HAS_IMPULSE + NK_HAS_RATE > 0 && call->block == NK_TRANSITION &&
        (kind == NK_FAULT_NOT_FINITE || kind == NK_FAULT_NO_DENSITY))
        nk_blame_first_parts(fault, call);
    return true;
}

/* Records a fault, and returns false for the caller to pass on. */
NESTOR_INLINE bool nk_raise(NkFault *fault, NkFaultKind kind, const NkCall *call,
                            const NkTrace *trace, int field) {
    nk_record_fault(fault, kind, call, trace, field);
    return false;
}

/* Returns false, and records a fault, if the trace shows this flaw. */
NESTOR_INLINE bool nk_check_no_flaw(NkFault *fault, NestorFlaw flaw, const NkCall *call,
                                    const NkTrace *trace) {
    int line = trace->report.flaw_line[flaw];
    if (line && fault && nk_record_fault(fault, NK_FAULT_FLAW, call, trace, -1)) {
        fault->flaw = flaw;
        fault->line = line;
        if (flaw == NESTOR_INVALID_DISTRIBUTION)
            fault->distribution = trace->report.invalid;
    }
    return !line;
}

NESTOR_INLINE bool nk_check_sampled_once(NkFault *fault, const NkCall *call, const NkTrace *trace) {
    return nk_check_no_flaw(fault, NESTOR_USES_DRAW, call, trace) &&
           nk_check_no_flaw(fault, NESTOR_NOT_A_FIELD, call, trace) &&
           nk_check_no_flaw(fault, NESTOR_SAMPLED_TWICE, call, trace);
}

/* A field that is assigned after its `sample` no longer has that distribution. */
NESTOR_INLINE bool nk_check_samples_kept(NkFault *fault, const NkCall *call, const NkTrace *trace) {
    for (int i = 0; i < nk_field_count(call->block); i++)
        if (trace->site[i].line && nestor_finite(trace->site[i].value) &&
            trace->site[i].value != trace->fields[i])
            return nk_raise(fault, NK_FAULT_WRITTEN_AFTER, call, trace, i);
    return true;
}

NESTOR_INLINE bool nk_check_density(NkFault *fault, const NkCall *call, const NkTrace *trace) {
    return nk_check_sampled_once(fault, call, trace) && nk_check_samples_kept(fault, call, trace);
}

/* Whether OBSERVE cannot run without data, and so gives no predictions: it has a `factor`, or it
 * may loop or index by the field NK_CONTROL_FIELD. */
#define NK_OBSERVE_NEEDS_DATA (NK_FACTOR_LINE > 0 || NK_CONTROL_FIELD >= 0)

/* An OBSERVE with a `factor` may index by the data, so it is never called without them. */
NESTOR_INLINE bool nk_can_simulate(NkFault *fault, const NkCall *call) {
    if (NK_FACTOR_LINE == 0 || call->block != NK_OBSERVE)
        return true;
    if (nk_record_fault(fault, NK_FAULT_FLAW, call, NULL, -1)) {
        fault->flaw = NESTOR_USES_FACTOR;
        fault->line = NK_FACTOR_LINE;
    }
    return false;
}

/* Whether a call of OBSERVE has accounted for all of its data. */
NESTOR_INLINE bool nk_check_data_sampled(NkFault *fault, const NkCall *call, const NkTrace *trace) {
    return !trace->report.unsampled ||
           nk_raise(fault, NK_FAULT_UNSAMPLED, call, trace, trace->report.unsampled - 1);
}

/* Simulates a block into `out`. Returns false after a fault. */
NESTOR_NOINLINE bool nk_simulate(const NkCall *call, NestorStream *stream, bool needs_density,
                                 double *out, NkFault *fault) {
    NkTrace trace;
    if (!nk_can_simulate(fault, call))
        return false;
    nk_trace(call, stream, NULL, &trace);
    if (!nk_check_no_flaw(fault, NESTOR_USES_FACTOR, call, &trace) ||
        (needs_density && !nk_check_sampled_once(fault, call, &trace)) ||
        !nk_check_no_flaw(fault, NESTOR_INVALID_DISTRIBUTION, call, &trace))
        return false;
    for (int i = 0; i < nk_field_count(call->block); i++) {
        double value = trace.fields[i];
        if (!nestor_finite(value) && nestor_bits(value) != NK_UNSET_BITS)
            return nk_raise(fault, NK_FAULT_NOT_FINITE, call, &trace, i);
        out[i] = value;
    }
    return !needs_density || nk_check_samples_kept(fault, call, &trace);
}

/* Equality under which two NaNs are equal. */
NESTOR_INLINE bool nk_same(double a, double b) {
    return a == b || (a != a && b != b);
}

/* For two distributions of one family. */
NESTOR_INLINE bool nk_same_limits(NestorDistribution a, NestorDistribution b) {
    return !nestor_has_limits(a) || (nk_same(a.low, b.low) && nk_same(a.high, b.high));
}

NESTOR_INLINE bool nk_same_distribution(NestorDistribution a, NestorDistribution b) {
    return a.family == b.family && nestor_base(a).family == nestor_base(b).family &&
           nk_same(a.a, b.a) && nk_same(a.b, b.b) && nk_same(a.c, b.c) && nk_same_limits(a, b);
}

/* Records a fault at the first of the steps [first, last] where the log density under `parameters`
 * is NaN or +inf, or also -inf if `must_be_possible`. Always returns false. */
NK_COLD bool nk_diagnose_score(const NkModelArgs *args, int row, int first, int last,
                               const NkParameters *parameters, bool must_be_possible) {
    for (int step = first; step <= last; step++) {
        NkBlockInputs inputs = nk_observation_inputs(args, row, step);
        NkCall call = {nk_observation_block(step), step, &inputs, parameters};
        NkTrace trace;
        nk_trace(&call, NULL, nk_observation(&args->paths, row, step), &trace);
        if (!nk_check_sampled_once(args->fault, &call, &trace) ||
            !nk_check_no_flaw(args->fault, NESTOR_INVALID_DISTRIBUTION, &call, &trace))
            return false;
        for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
            const NestorSite *site = &trace.site[i];
            double log_density =
                site->line ? nk_traced_log_density(site->distribution, site->value) : 0;
            if (!(log_density < INFINITY) || (must_be_possible && log_density == -INFINITY))
                return nk_raise(args->fault, NK_FAULT_NO_DENSITY, &call, &trace, i);
        }
        if (step == last || trace.log_density != trace.log_density)
            return nk_raise(args->fault, NK_FAULT_NO_DENSITY, &call, &trace, -1);
    }
    return false;
}

#endif
