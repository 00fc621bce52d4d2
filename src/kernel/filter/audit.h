/* The audit finds which methods a model admits. It takes one traced particle through the time
 * series, and beside it an alternative with other values of the unknowns. It ignores NaNs and
 * invalid distributions, which an extreme draw from the prior may cause. For a team of one. */
#ifndef NK_FILTER_AUDIT_H
#define NK_FILTER_AUDIT_H

#include "kernel/filter/affinity.h"
#include "kernel/filter/field_use.h"
#include "kernel/model/step_probe.h"

NESTOR_INLINE bool nk_is_sound(const NkCall *call, const NkTrace *trace) {
    bool sound = !trace->report.flaw_line[NESTOR_INVALID_DISTRIBUTION];
    for (int i = 0; call->block != NK_OBSERVE && i < NK_STATE_SIZE; i++)
        sound &= nestor_finite(trace->fields[i]);
    return sound;
}

NESTOR_INLINE void nk_require_density(NkFault *fault, const NkCall *call, const NkTrace *trace) {
    nk_samples_fields_once(fault, call, trace);
    for (int i = 0; i < nk_field_count(call->block); i++)
        if (trace->site[i].line && nestor_finite(trace->site[i].value) &&
            trace->site[i].value != trace->fields[i])
            nk_record(fault, NK_FAULT_WRITTEN_AFTER, call, trace, i);
}

NESTOR_INLINE void nk_require_normal(NkFault *fault, const NkCall *call, const NkTrace *trace) {
    nk_require_density(fault, call, trace);
    nk_lacks_flaw(fault, NESTOR_USES_FACTOR, call, trace);
    for (int i = 0; i < nk_field_count(call->block); i++)
        if (trace->site[i].line && !nestor_is_normal(trace->site[i].distribution) &&
            nk_record(fault, NK_FAULT_FLAW, call, trace, i))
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

/* Records a fault if a field without noise, whose value is `given`, differs between the two
 * traces. */
NESTOR_INLINE void nk_require_alike(NkFault *fault, NkFaultKind kind, const NkCall *call,
                                    const NkTrace *own, const NkTrace *rival, const double *given) {
    for (int i = 0;
         nk_is_sound(call, own) && nk_is_sound(call, rival) && i < nk_field_count(call->block); i++)
        if (nestor_finite(given[i]) && nk_is_exact(&own->site[i]) && nk_is_exact(&rival->site[i]) &&
            !nk_same(nk_exact_value(own, i), nk_exact_value(rival, i)))
            nk_record(fault, kind, call, own, i);
}

typedef struct {
    const NkFilterBatchArgs *args;
    NkParameters parameters[2];
    NkBlockInputs scene[2];
    NestorStream stream;
    int traits;
} NkAudit;

/* Checks a simulated call for what the ensemble filters need: no `factor`, and no distribution that
 * becomes invalid when the state is not a whole number. */
NK_COLD void nk_audit_simulation(const NkAudit *audit, const NkCall *call, const NkTrace *own) {
    NkFault *fault = audit->args->fault;
    NestorStream stream = audit->stream;
    NkBlockInputs scene = *call->scene;
    NkCall between = {call->block, call->step, &scene, call->parameters};
    NkTrace other;
    nk_lacks_flaw(fault + NK_CANNOT_SIMULATE, NESTOR_USES_FACTOR, call, own);
    /* A loop up to a count might never end at a fractional state. */
    bool may_loop = call->block == NK_OBSERVE ? NK_LOOPS_OBSERVE : NK_LOOPS_TRANSITION;
    if (call->block == NK_INITIAL || may_loop || !nk_is_sound(call, own))
        return;
    for (int i = 0; i < NK_N; i++)
        scene.state[i] += scene.state[i] == floor(scene.state[i]) ? 1e-6 : 0;
    nk_trace(&between, &stream, NULL, &other);
    int line = other.report.flaw_line[NESTOR_INVALID_DISTRIBUTION];
    if (line && nk_record(fault + NK_CANNOT_BLEND, NK_FAULT_NEEDS_COUNTS, call, own, -1))
        fault[NK_CANNOT_BLEND].line = line;
}

/* A second move from the same state reveals fields that are random but have no noise of their
 * own. */
NK_COLD void nk_audit_ties(const NkAudit *audit, const NkCall *call, const NkTrace *own) {
    NestorStream stream = audit->stream;
    NkTrace other;
    nk_trace(call, &stream, NULL, &other);
    for (int i = 0; nk_is_sound(call, own) && nk_is_sound(call, &other) && i < NK_N; i++)
        if (nk_is_exact(&own->site[i]) && own->fields[i] != other.fields[i])
            nk_record(audit->args->fault + NK_CANNOT_DIVIDE, NK_FAULT_TIED, call, own, i);
}

/* Simulates a move, checks it, and scores it under the alternative parameters. */
NK_COLD void nk_audit_density(NkAudit *audit, const NkCall *call, const double *seen) {
    NkFault *fault = audit->args->fault;
    NkCall other = {call->block, call->step, call->scene, &audit->parameters[1]};
    NkTrace own;
    NkTrace rival;
    nk_trace(call, &audit->stream, NULL, &own);
    nk_lacks_flaw(fault + NK_CANNOT_FILTER, NESTOR_USES_FACTOR, call, &own);
    nk_require_density(fault + NK_CANNOT_SCORE_MOVES, call, &own);
    nk_require_normal(fault + NK_CANNOT_LINEARISE, call, &own);
    nk_require_normal(fault + NK_CANNOT_DRIVE, call, &own);
    nk_audit_simulation(audit, call, &own);
    nk_audit_ties(audit, call, &own);
    if (NK_MARGINALS > 0)
        nk_require_marginal(fault + NK_CANNOT_MARGINALISE, call, own.fields);
    if (seen)
        nk_require_density(fault + NK_CANNOT_FILTER, call, &own);
    nk_trace(&other, NULL, own.fields, &rival);
    nk_require_alike(fault + NK_CANNOT_MOVE_PARAMETERS, NK_FAULT_FIXED_BY_PARAMETER, call, &own,
                     &rival, own.fields);
    const int *flaw_line = own.report.flaw_line;
    bool random = flaw_line[NESTOR_USES_DRAW] || flaw_line[NESTOR_NOT_A_FIELD] ||
                  flaw_line[NESTOR_SAMPLED_TWICE];
    for (int i = 0; i < NK_STATE_SIZE; i++)
        random |= !nk_is_exact(&own.site[i]) && !(seen && nestor_finite(seen[i]));
    audit->traits |= random ? NK_HIDES_NOISE : 0;
}

/* Compares two calls of TRANSITION that used the same random numbers. */
NESTOR_INLINE bool nk_same_outcome(const NkTrace *first, const NkTrace *second) {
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
NK_COLD void nk_audit_replaced_actions(const NkAudit *audit, const NkCall *call) {
    const NkTimeSeries *record = &audit->args->record;
    NkBlockInputs scene = *call->scene;
    NkCall other = {call->block, call->step - 1, &scene, call->parameters};
    NkTrace trace[2];
    for (; nk_is_tied(record, other.step); other.step--) {
        for (int i = 0; i < NK_ACTION_SIZE; i++) {
            double replaced = NK_ROW(record->action, other.step, NK_ACTION_SIZE)[i];
            bool repeated = replaced == scene.action[i];
            if (replaced == 0 || (repeated && !nk_probe_step(call, audit->stream)))
                continue;
            NestorStream streams[2] = {audit->stream, audit->stream};
            scene.action[i] = repeated ? 0 : replaced;
            nk_trace(call, &streams[0], NULL, &trace[0]);
            nk_trace(&other, &streams[1], NULL, &trace[1]);
            scene.action[i] = call->scene->action[i];
            NkFault *fault = audit->args->fault + NK_CANNOT_ORDER_ACTIONS;
            if (!nk_same_outcome(&trace[0], &trace[1]) &&
                nk_record(fault, NK_FAULT_ACTION_REPLACED, &other, NULL, -1))
                fault->field = i;
        }
    }
}

/* Checks the first transition towards a time. A jump in the state matters only if steps are cut or
 * there are actions, and may then come at any one time. Otherwise it only changes the wording of a
 * warning, and the first times are enough. */
NK_COLD void nk_audit_step(NkAudit *audit, const NkCall *call) {
    enum { NK_PROBED_ROWS = 256 };
    if (audit->args->model.problem.cuts_steps || NK_ACTION_SIZE > 0 || call->step < NK_PROBED_ROWS)
        audit->traits |= nk_probe_step(call, audit->stream);
    if (NK_TIED_TIMES && NK_ACTION_SIZE > 0)
        nk_audit_replaced_actions(audit, call);
}

NK_COLD void nk_audit_move(NkAudit *audit, int row, int substep, const double *seen) {
    NkBlockInputs common = nk_row_scene(audit->args, row, substep);
    NkTrace trace[2];
    NkCall call = {nk_moving_block(&audit->args->record, row), row, NULL, NULL};
    for (int which = 1; which >= 0; which--) {
        NkBlockInputs *scene = &audit->scene[which];
        *scene = nk_with_state(&common, scene->state, 1, 0);
        for (int i = 0; substep == 0 && i < NK_STATE_SIZE; i++)
            scene->state[i] *= nk_kept(audit->args, row, i);
        call.scene = scene;
        call.parameters = &audit->parameters[which];
        if (seen)
            nk_trace_data(&call, &audit->stream, seen, &trace[which]);
        else
            nk_trace(&call, &audit->stream, NULL, &trace[which]);
    }
    nk_audit_density(audit, &call, seen);
    if (call.block == NK_TRANSITION && substep == 0 && !nk_is_tied(&audit->args->record, row))
        nk_audit_step(audit, &call);
    if (NK_WITH_KALMAN + NK_WITH_GUIDED + NK_WITH_NESTED > 0 && NK_HAS_OBSERVE &&
        !audit->args->record.row[row].blank && substep + 1 == nk_calls(&audit->args->record, row))
        nk_require_adapted(audit->args, &call);
    if (seen)
        nk_require_alike(audit->args->fault + NK_CANNOT_FILTER, NK_FAULT_REVEALS_PARAMETER, &call,
                         &trace[0], &trace[1], seen);
    for (int which = 0; which < 2; which++)
        for (int i = 0; nk_is_sound(&call, &trace[which]) && i < NK_STATE_SIZE; i++)
            audit->scene[which].state[i] =
                seen && nestor_finite(seen[i]) ? seen[i] : trace[which].fields[i];
}

NK_COLD void nk_audit_observation(NkAudit *audit, int row) {
    NkFault *fault = audit->args->fault;
    NkBlockInputs common = nk_observing_scene(audit->args, row);
    NkBlockInputs scene = nk_with_state(&common, audit->scene[0].state, 1, 0);
    NkCall call = {NK_OBSERVE, row, &scene, &audit->parameters[0]};
    NkCall other = {NK_OBSERVE, row, &scene, &audit->parameters[1]};
    const double *seen = nk_data(&audit->args->record, row);
    NkTrace own;
    NkTrace rival;
    nk_trace_data(&call, NULL, seen, &own);
    nk_trace_data(&other, NULL, seen, &rival);
    nk_require_density(fault + NK_CANNOT_FILTER, &call, &own);
    nk_require_alike(fault + NK_CANNOT_FILTER, NK_FAULT_REVEALS_PARAMETER, &call, &own, &rival,
                     seen);
    nk_require_normal(fault + NK_CANNOT_LINEARISE, &call, &own);
    audit->traits |= nk_is_all_normal(&own) ? 0 : NK_SEES_ABNORMALLY;
    if (NK_MARGINALS > 0)
        nk_require_marginal(fault + NK_CANNOT_MARGINALISE, &call, seen);
    bool all_set = nk_note_field_use(&call, seen, &own, audit->args->use);
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
        if (seen[i] == seen[i] && !own.site[i].line && !nk_is_assigned(audit->args->use + i))
            nk_record(fault + NK_CANNOT_LINEARISE, NK_FAULT_UNSAMPLED, &call, &own, i);
    /* A field that OBSERVE leaves untouched may be read as an index, so it must hold its datum. */
    if (!nk_can_simulate(fault + NK_CANNOT_SIMULATE, &call))
        return;
    if (NK_STEERING_FIELD >= 0)
        nk_record(fault + NK_CANNOT_SIMULATE, NK_FAULT_NEEDS_DATUM, &call, &own, NK_STEERING_FIELD);
    if (!all_set || NK_OBSERVE_NEEDS_DATA)
        return;
    audit->traits |=
        NK_TRIED_UNSET | (nk_reads_data_first(&call, seen, &own) ? NK_READS_DATA_FIRST : 0);
    NestorStream stream = audit->stream;
    nk_trace(&call, &stream, NULL, &own);
    nk_audit_simulation(audit, &call, &own);
}

NESTOR_INLINE void nk_filter_audit(const NkFilterBatchArgs *args, int task) {
    NkAudit audit = {args,
                     {nk_probe(args, task, 0), nk_probe(args, task, 1)},
                     {nk_empty_scene(), nk_empty_scene()},
                     nk_cued_stream(args->model.batch.seed, args->cue[task], NK_FOR_TRUTH, 0, 0),
                     0};
    for (int row = 0; row < args->end; row++) {
        int calls = nk_calls(&args->record, row);
        bool blank = args->record.row[row].blank;
        for (int substep = 0; substep < calls; substep++)
            nk_audit_move(&audit, row, substep,
                          !NK_HAS_OBSERVE && !blank && substep + 1 == calls
                              ? nk_data(&args->record, row)
                              : NULL);
        if (NK_HAS_OBSERVE && !blank)
            nk_audit_observation(&audit, row);
    }
    nk_add_flags(args->traits, audit.traits);
}

#endif
