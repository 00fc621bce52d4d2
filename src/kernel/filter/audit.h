/* The audit on data, which finds the methods that a model admits. It takes one traced particle
 * through the time series, and beside it an alternative with other values of the unknowns. For a
 * team of one. */
#ifndef NK_FILTER_AUDIT_H
#define NK_FILTER_AUDIT_H

#include "kernel/filter/field_use.h"
#include "kernel/filter/linearity_checks.h"
#include "kernel/model/audit.h"

NESTOR_INLINE void nk_require_normal(NkFault *fault, const NkCall *call, const NkTrace *trace) {
    nk_check_density(fault, call, trace);
    nk_check_no_flaw(fault, NESTOR_USES_FACTOR, call, trace);
    for (int i = 0; i < nk_field_count(call->block); i++)
        if (trace->site[i].line && !nestor_is_normal(trace->site[i].distribution) &&
            nk_record_fault(fault, NK_FAULT_FLAW, call, trace, i))
            fault->flaw = NESTOR_NOT_NORMAL;
}

/* Whether OBSERVE is fully described by its distributions, and those are normal or lognormal. */
NESTOR_INLINE bool nk_is_all_normal(const NkTrace *trace) {
    bool normal = true;
    for (int flaw = NESTOR_USES_FACTOR; flaw < NESTOR_FLAW_COUNT; flaw++)
        normal &= !trace->report.flaw_line[flaw];
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
        normal &= !trace->site[i].line || (nestor_is_normal(trace->site[i].distribution) &&
                                           nk_same(trace->site[i].value, trace->fields[i]));
    return normal;
}

typedef struct {
    const NkFilterBatchArgs *args;
    NkParameters parameters[2];
    NkBlockInputs inputs[2];
    NestorStream stream;
    int traits;
} NkAudit;

/* Checks a simulated call for what the ensemble filters need: no `factor`, and no distribution that
 * becomes invalid when the state is not a whole number. */
NK_COLD void nk_audit_simulation(const NkAudit *audit, const NkCall *call, const NkTrace *trace) {
    NkFault *fault = audit->args->fault;
    NestorStream stream = audit->stream;
    NkBlockInputs inputs = *call->inputs;
    NkCall fractional = {call->block, call->step, &inputs, call->parameters};
    NkTrace other;
    nk_check_no_flaw(fault + NK_CANNOT_SIMULATE, NESTOR_USES_FACTOR, call, trace);
    /* A loop up to a count might never end at a fractional state. */
    bool may_loop = call->block == NK_OBSERVE
                        ? NK_LOOPS_OBSERVE
                        : NK_LOOPS_TRANSITION | NK_LOOPS_IMPULSE | NK_LOOPS_RATE;
    if (call->block == NK_INITIAL || may_loop || !nk_call_is_valid(call, trace))
        return;
    for (int i = 0; i < NK_N; i++)
        inputs.state[i] += inputs.state[i] == floor(inputs.state[i]) ? 1e-6 : 0;
    nk_trace(&fractional, &stream, NULL, &other);
    int line = other.report.flaw_line[NESTOR_INVALID_DISTRIBUTION];
    if (line &&
        nk_record_fault(fault + NK_CANNOT_SHIFT_STATES, NK_FAULT_NEEDS_COUNTS, call, trace, -1))
        fault[NK_CANNOT_SHIFT_STATES].line = line;
}

/* A second move from the same state reveals fields that are random but have no noise of their
 * own. */
NK_COLD void nk_audit_derived_fields(const NkAudit *audit, const NkCall *call,
                                     const NkTrace *trace) {
    NestorStream stream = audit->stream;
    NkTrace other;
    nk_trace(call, &stream, NULL, &other);
    for (int i = 0; nk_call_is_valid(call, trace) && nk_call_is_valid(call, &other) && i < NK_N;
         i++)
        if (nk_is_noiseless(&trace->site[i]) && trace->fields[i] != other.fields[i])
            nk_record_fault(audit->args->fault + NK_CANNOT_DIVIDE_CONQUER, NK_FAULT_SHARED_NOISE,
                            call, trace, i);
}

/* Simulates a move, checks it, and scores it under the alternative parameters. */
NK_COLD void nk_audit_density(NkAudit *audit, const NkCall *call, const double *observation) {
    NkFault *fault = audit->args->fault;
    NkCall other = {call->block, call->step, call->inputs, &audit->parameters[1]};
    NkTrace trace;
    NkTrace alternative;
    nk_trace(call, &audit->stream, NULL, &trace);
    nk_check_no_flaw(fault + NK_CANNOT_FILTER, NESTOR_USES_FACTOR, call, &trace);
    nk_check_density(fault + NK_CANNOT_SCORE_MOVES, call, &trace);
    nk_require_normal(fault + NK_CANNOT_LINEARISE, call, &trace);
    nk_require_normal(fault + NK_CANNOT_REPARAMETERISE, call, &trace);
    for (int i = 0; i < NK_N; i++) {
        if (!trace.site[i].line || trace.site[i].distribution.family != NESTOR_CATEGORY)
            continue;
        nk_record_fault(fault + NK_CANNOT_DRAW_FIELDS, NK_FAULT_CATEGORICAL, call, &trace, i);
        nk_record_fault(fault + NK_CANNOT_SHIFT_STATES, NK_FAULT_CATEGORICAL, call, &trace, i);
    }
    nk_audit_simulation(audit, call, &trace);
    nk_audit_derived_fields(audit, call, &trace);
    if (NK_LINEAR_SIZE > 0)
        nk_require_conditionally_linear(fault + NK_CANNOT_RAO_BLACKWELLISE, call, trace.fields);
    nk_trace(&other, NULL, trace.fields, &alternative);
    nk_check_same_exact(fault + NK_CANNOT_VARY_PARAMETERS, NK_FAULT_FIXED_BY_PARAMETER, call,
                        &trace, &alternative, trace.fields);
    audit->traits |= nk_audit_noise(call, &trace, observation);
}

/* Compares two calls of TRANSITION that used the same random numbers. */
NESTOR_INLINE bool nk_same_result(const NkTrace *first, const NkTrace *second) {
    bool same = nk_same(first->log_density, second->log_density);
    for (int i = 0; i < NK_STATE_SIZE; i++)
        same &= nk_same(first->fields[i], second->fields[i]) &&
                first->site[i].line == second->site[i].line &&
                (!first->site[i].line ||
                 nk_same_distribution(first->site[i].distribution, second->site[i].distribution));
    return same;
}

/* An action that a later row with the same time replaces never reaches TRANSITION. That is harmless
 * if it is 0, if TRANSITION does not read it, or if it is a level that the later row also holds.
 * Two equal doses are not such a level. */
NK_COLD void nk_audit_replaced_actions(const NkAudit *audit, const NkCall *move) {
    const NkTimeSeries *series = &audit->args->series;
    NkBlockInputs applied = *move->inputs;
    nk_call_impulse(applied.state, move->inputs, move->parameters);
    applied.impulse = 0; /* every row's action reaches IMPULSE */
    NkBlockInputs inputs = applied;
    NkCall call = {move->block, move->step, &applied, move->parameters};
    NkCall other = {move->block, move->step - 1, &inputs, move->parameters};
    NkTrace trace[2];
    for (; nk_is_tied(series, other.step); other.step--) {
        for (int i = 0; i < NK_ACTION_SIZE; i++) {
            double replaced = NK_ROW(series->action, other.step, NK_ACTION_SIZE)[i];
            bool repeated = replaced == inputs.action[i];
            if (replaced == 0 || (repeated && !nk_probe_step(&call, audit->stream)))
                continue;
            NestorStream streams[2] = {audit->stream, audit->stream};
            inputs.action[i] = repeated ? 0 : replaced;
            nk_trace(&call, &streams[0], NULL, &trace[0]);
            nk_trace(&other, &streams[1], NULL, &trace[1]);
            inputs.action[i] = applied.action[i];
            NkFault *fault = audit->args->fault + NK_CANNOT_ORDER_ACTIONS;
            if (!nk_same_result(&trace[0], &trace[1]) &&
                nk_record_fault(fault, NK_FAULT_ACTION_REPLACED, &other, NULL, -1))
                fault->field = i;
        }
    }
}

/* Checks the first transition towards a time. A jump in the state matters only if steps are cut or
 * there are actions, and may then come at any one time. Otherwise it only changes the wording of a
 * warning, and the first times are enough. */
NK_COLD void nk_audit_step(NkAudit *audit, const NkCall *call) {
    enum { NK_PROBED_TIMES = 256 };
    if (audit->args->model.problem.cuts_steps || NK_ACTION_SIZE > 0 || call->step < NK_PROBED_TIMES)
        audit->traits |= nk_probe_step(call, audit->stream);
    if (NK_TIED_TIMES && NK_ACTION_SIZE > 0)
        nk_audit_replaced_actions(audit, call);
}

NK_COLD void nk_audit_move(NkAudit *audit, int time_index, int substep, const double *observation) {
    NkBlockInputs common = nk_move_inputs(audit->args, time_index, substep);
    NkTrace trace[2];
    NkCall call = {nk_move_block(&audit->args->series, time_index), time_index, NULL, NULL};
    for (int which = 1; which >= 0; which--) {
        NkBlockInputs *inputs = &audit->inputs[which];
        *inputs = nk_with_state(&common, inputs->state, 1, 0);
        for (int i = 0; substep == 0 && i < NK_STATE_SIZE; i++)
            inputs->state[i] *= nk_keeps_field(audit->args, time_index, i);
        call.inputs = inputs;
        call.parameters = &audit->parameters[which];
        if (observation)
            nk_trace_data(&call, &audit->stream, observation, &trace[which]);
        else
            nk_trace(&call, &audit->stream, NULL, &trace[which]);
    }
    nk_audit_density(audit, &call, observation);
    if (call.block == NK_TRANSITION && substep == 0 &&
        !nk_is_tied(&audit->args->series, time_index))
        nk_audit_step(audit, &call);
    if (NK_HAS_RATE && call.block == NK_TRANSITION)
        audit->traits |= nk_probe_rate(&call);
    if (NK_WITH_KALMAN + NK_WITH_GUIDED + NK_WITH_NESTED > 0 && NK_HAS_OBSERVE &&
        !audit->args->series.point[time_index].unobserved &&
        substep + 1 == nk_move_count(&audit->args->series, time_index))
        nk_require_adapted(audit->args, &call);
    if (observation)
        nk_audit_likelihood(audit->args->fault + NK_CANNOT_FILTER, &call, &trace[0], &trace[1],
                            observation);
    else
        nk_check_same_censoring(audit->args->fault + NK_CANNOT_SCORE_MOVES, &call, &trace[0],
                                &trace[1]);
    for (int which = 0; which < 2; which++)
        for (int i = 0; nk_call_is_valid(&call, &trace[which]) && i < NK_STATE_SIZE; i++)
            audit->inputs[which].state[i] = observation && nestor_finite(observation[i])
                                                ? observation[i]
                                                : trace[which].fields[i];
}

/* The alternative has a state of its own here, since a limit must not follow that either. */
NESTOR_INLINE void nk_audit_censoring(const NkAudit *audit, const NkCall *call,
                                      const NkTrace *trace, const double *observation) {
    bool any_limits = false;
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
        any_limits |= trace->site[i].line && nestor_has_limits(trace->site[i].distribution);
    if (!any_limits)
        return;
    NkBlockInputs inputs = nk_with_state(call->inputs, audit->inputs[1].state, 1, 0);
    NkCall other = {NK_OBSERVE, call->step, &inputs, &audit->parameters[1]};
    NkTrace alternative;
    nk_trace_data(&other, NULL, observation, &alternative);
    nk_check_same_censoring(audit->args->fault + NK_CANNOT_FILTER, call, trace, &alternative);
    /* An ensemble update would take such a datum at face value. */
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++) {
        NestorDistribution distribution = trace->site[i].distribution;
        if (trace->site[i].line && distribution.family == NESTOR_CENSORED &&
            (observation[i] < distribution.low || observation[i] > distribution.high))
            nk_record_fault(audit->args->fault + NK_CANNOT_SHIFT_STATES, NK_FAULT_BEYOND_LIMIT,
                            call, trace, i);
    }
}

NK_COLD void nk_audit_observation(NkAudit *audit, int time_index) {
    NkFault *fault = audit->args->fault;
    NkBlockInputs common = nk_observe_inputs(audit->args, time_index);
    NkBlockInputs inputs = nk_with_state(&common, audit->inputs[0].state, 1, 0);
    NkCall call = {NK_OBSERVE, time_index, &inputs, &audit->parameters[0]};
    NkCall other = {NK_OBSERVE, time_index, &inputs, &audit->parameters[1]};
    const double *observation = nk_data(&audit->args->series, time_index);
    NkTrace trace;
    NkTrace alternative;
    nk_trace_data(&call, NULL, observation, &trace);
    nk_trace_data(&other, NULL, observation, &alternative);
    nk_audit_likelihood(fault + NK_CANNOT_FILTER, &call, &trace, &alternative, observation);
    nk_audit_censoring(audit, &call, &trace, observation);
    nk_require_normal(fault + NK_CANNOT_LINEARISE, &call, &trace);
    audit->traits |= nk_is_all_normal(&trace) ? 0 : NK_NON_NORMAL_OBSERVATION;
    if (NK_LINEAR_SIZE > 0)
        nk_require_conditionally_linear(fault + NK_CANNOT_RAO_BLACKWELLISE, &call, observation);
    bool all_set = nk_note_field_use(&call, observation, &trace, audit->args->options.audit.use);
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
        if (observation[i] == observation[i] && !trace.site[i].line &&
            !nk_is_assigned(audit->args->options.audit.use + i))
            nk_record_fault(fault + NK_CANNOT_LINEARISE, NK_FAULT_UNSAMPLED, &call, &trace, i);
    /* A field that OBSERVE leaves untouched may be read as an index, so it must hold its datum. */
    if (!nk_can_simulate(fault + NK_CANNOT_SIMULATE, &call))
        return;
    if (NK_CONTROL_FIELD >= 0)
        nk_record_fault(fault + NK_CANNOT_SIMULATE, NK_FAULT_NEEDS_DATUM, &call, &trace,
                        NK_CONTROL_FIELD);
    if (!all_set || NK_OBSERVE_NEEDS_DATA)
        return;
    audit->traits |= NK_TRIED_UNSET |
                     (nk_reads_data_first(&call, observation, &trace) ? NK_READS_DATA_FIRST : 0);
    NestorStream stream = audit->stream;
    nk_trace(&call, &stream, NULL, &trace);
    nk_audit_simulation(audit, &call, &trace);
}

NESTOR_INLINE void nk_filter_audit(const NkFilterBatchArgs *args, int task) {
    NkAudit audit = {args,
                     {nk_parameter_set(args, task, 0), nk_parameter_set(args, task, 1)},
                     {nk_empty_inputs(), nk_empty_inputs()},
                     nk_keyed_stream(args->model.batch.seed, args->key[task], NK_FOR_TRUTH, 0, 0),
                     0};
    for (int time_index = 0; time_index < args->end; time_index++) {
        int moves = nk_move_count(&args->series, time_index);
        bool unobserved = args->series.point[time_index].unobserved;
        for (int substep = 0; substep < moves; substep++)
            nk_audit_move(&audit, time_index, substep,
                          !NK_HAS_OBSERVE && !unobserved && substep + 1 == moves
                              ? nk_data(&args->series, time_index)
                              : NULL);
        if (NK_HAS_OBSERVE && !unobserved)
            nk_audit_observation(&audit, time_index);
    }
    nk_set_flags(args->options.audit.traits, audit.traits);
}

#endif
