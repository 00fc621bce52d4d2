/* The kernels of the ensemble Kalman filter (Evensen, 1994) and the transport filter. Each task is
 * one island of an ensemble, whose members are shifted by the data and never weighted. */
#ifndef NK_FILTER_ENSEMBLE_H
#define NK_FILTER_ENSEMBLE_H

#include "kernel/filter/bootstrap.h"
#include "kernel/filter/ensemble_args.h"
#include "kernel/filter/listing.h"

/* Sets the members' innovations and noise sds. log_increment gets the log Jacobian of any
 * logarithms taken of the data, or NaN if something is not finite. */
NESTOR_INLINE void nk_predict_lanes(const NkParticleSet *swarm, int row, bool by_distributions) {
    const int size = swarm->size & -NK_VECTOR;
    const NkParameters parameters = swarm->parameters;
    const NkBlockInputs common = nk_observing_scene(swarm->args, row);
    const NkOutcome data = nk_given(&swarm->args->record, row);
    const uint64_t seed = nk_swarm_seed(swarm, NK_FOR_REWARD, row, 0);
    const double *state = swarm->state;
    double *gaps = nk_more(swarm, 0);
    double *fresh = swarm->fresh;
    NK_MODEL_LANES (lane, size) {
        NkBlockInputs scene = nk_with_state(&common, state, size, lane);
        NestorStream stream = nk_quick_stream(seed, lane);
        NkListing listing;
        NestorContext context = nestor_context(NESTOR_SIMULATE, NK_SEEN_SIZE, listing.field, NULL,
                                               NULL, &stream, NULL, 0);
        if (by_distributions)
            nk_list(NK_OBSERVE, &scene, &parameters, data.field, NULL, &listing);
        else
            nk_call_block(NK_OBSERVE, &context, &scene, &parameters);
        double log_jacobian = by_distributions ? listing.log_factor : 0;
        NK_UNROLLED (i, NK_OBSERVATION_SIZE) {
            NkGap own = {data.field[i] - listing.field[i], 0, 0};
            own =
                by_distributions ? nk_gap(nk_listed_distribution(&listing, i), data.field[i]) : own;
            bool seen = data.field[i] == data.field[i];
            double *gap = NK_ROW(gaps, i, size) + lane;
            *gap = seen ? own.gap : 0;
            *NK_ROW(gap, NK_SEEN_SIZE, size) = seen ? own.sd : 0;
            log_jacobian += seen ? own.log_rest + 0 * (own.gap + own.sd) : 0;
        }
        fresh[lane] = log_jacobian;
    }
}

NK_HOT void nk_predict_data(const NkParticleSet *swarm, int row) {
    if (swarm->args->by_distributions)
        nk_predict_lanes(swarm, row, true);
    else
        nk_predict_lanes(swarm, row, false);
}

/* Returns false, and records the fault, if some member's prediction is not finite. */
NK_STAGE bool nk_screen_members(NkParticleSet *swarm, int row) {
    double bad = 0;
    NK_LANES_SUM (lane, swarm->size, bad) {
        bad += nestor_finite(swarm->fresh[lane]) ? 0 : 1;
    }
    nk_sync();
    if (bad > 0 && nk_leads()) {
        int lane = 0;
        while (nestor_finite(swarm->fresh[lane]))
            lane++;
        NkBlockInputs scene = nk_observing_scene(swarm->args, row);
        scene = nk_with_state(&scene, swarm->state, swarm->size, lane);
        NkCall call = {NK_OBSERVE, row, &scene, &swarm->parameters};
        NestorStream stream = nk_quick_stream(nk_swarm_seed(swarm, NK_FOR_REWARD, row, 0), lane);
        NkOutcome out;
        NkTrace trace;
        nk_trace_data(&call, NULL, nk_data(&swarm->args->record, row), &trace);
        if (nk_simulate(&call, &stream, false, out.field, swarm->fault) &&
            nk_samples_data(swarm->fault, &call, &trace))
            nk_record(swarm->fault, NK_FAULT_UNEXPLAINED, &call, NULL, -1);
    }
    swarm->standing.invalid = bad > 0;
    return bad == 0;
}

NESTOR_INLINE double nk_sum_of_products(const double *first, double first_mean,
                                        const double *second, double second_mean, int size) {
    double sum = 0;
    NK_SIMD_SUM (lane, size, sum) {
        sum += (first[lane] - first_mean) * (second[lane] - second_mean);
    }
    return sum;
}

/* Each thread of the team computes whole sums, so no reduction is needed. */
NK_STAGE void nk_digest_members(const NkParticleSet *swarm) {
    const int size = swarm->size & -NK_VECTOR;
    NkDigest digest = nk_digest(nk_memo(swarm->args, swarm->index), NK_N, NK_SEEN_SIZE);
    if (nk_leads())
        *digest.log_jacobian = swarm->fresh[0];
    NK_SHARE (i, NK_COLUMNS + NK_SEEN_SIZE) {
        const double *own = NK_ROW(swarm->state, i, size);
        digest.mean[i] =
            nk_sum_of_products(own, 0, i < NK_COLUMNS ? swarm->weight : own, 0, size) / size;
    }
    nk_sync();
    NK_SHARE (i, NK_N) {
        const double *own = NK_ROW(swarm->state, i, size);
        digest.squares[i] = nk_sum_of_products(own, digest.mean[i], own, digest.mean[i], size);
    }
    NK_SHARE (entry, NK_COLUMNS * NK_SEEN_SIZE) {
        int i = entry / NK_AT_MIN_ONE(NK_SEEN_SIZE);
        int j = NK_N + entry % NK_AT_MIN_ONE(NK_SEEN_SIZE);
        digest.cross[entry] =
            nk_sum_of_products(NK_ROW(swarm->state, i, size), digest.mean[i],
                               NK_ROW(swarm->state, j, size), digest.mean[j], size);
    }
}

/* If there is a workspace, leaves the island's NkEnsembleMoments in it. */
NESTOR_INLINE void nk_ensemble_forecast(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_open_swarm(args, index);
    int row = args->first;
    bool seen = !args->record.row[row].blank;
    nk_even_weights(&swarm);
    bool sound = nk_move_swarm(&swarm, row, false) > -INFINITY;
    if (sound && seen)
        nk_predict_data(&swarm, row);
    sound = sound && (!seen || nk_screen_members(&swarm, row));
    if (sound && seen && args->memo)
        nk_digest_members(&swarm);
    swarm.standing.log_likelihood = sound ? swarm.standing.log_likelihood : -INFINITY;
    nk_close_swarm(&swarm);
}

/* Each innovation first gets the noise that its prediction left out: the perturbed observations of
 * Burgers, van Leeuwen and Evensen (1998). */
NK_STAGE void nk_apply_gain(const NkParticleSet *swarm, int row, NkGain gain) {
    const int size = swarm->size & -NK_VECTOR;
    const float *noise = swarm->stock;
    for (int j = 0; swarm->args->by_distributions && j < NK_SEEN_SIZE; j++) {
        double *gap = nk_more(swarm, j);
        const double *sd = nk_more(swarm, NK_SEEN_SIZE + j);
        nk_stock_normals(nk_swarm_seed(swarm, NK_FOR_PROPOSAL, row, j), swarm->stock, size);
        NK_LANES (lane, size) {
            gap[lane] += sd[lane] * noise[lane];
        }
    }
    for (int i = 0; i < NK_N; i++) {
        double *own = NK_ROW(swarm->state, i, size);
        for (int j = 0; j < NK_SEEN_SIZE; j++) {
            const double *gap = nk_more(swarm, j);
            double share = gain.gain[i * NK_SEEN_SIZE + j];
            NK_LANES (lane, share != 0 ? size : 0) {
                own[lane] += share * gap[lane];
            }
        }
        double centre = gain.centre[i];
        double inflation = gain.inflation[i];
        NK_LANES (lane, size) {
            own[lane] = centre + inflation * (own[lane] - centre);
        }
    }
}

/* If there is a workspace, applies the NkEnsembleUpdate in it. Then writes the step summary. */
NESTOR_INLINE void nk_ensemble_shift(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_swarm(args, index);
    if (args->memo && !args->record.row[args->first].blank) {
        NkGain gain = nk_gain(nk_memo(args, index), NK_N);
        nk_apply_gain(&swarm, args->first, gain);
        swarm.standing.log_likelihood += *gain.log_density;
    }
    nk_report_row(&swarm, args->first, swarm.state);
    nk_close_swarm(&swarm);
}

enum { NK_TRIALS = NK_VECTOR / 2 };

/* Sets columns[NK_COLUMNS] to what TRANSITION and OBSERVE each simulate from `state`. */
NESTOR_OUTLINE void nk_simulate_step(const NkParticleSet *swarm, int row, const double *state,
                                     int trial, double *columns) {
    NkBlockInputs moving = nk_row_scene(swarm->args, row, 0);
    NkBlockInputs seeing = nk_observing_scene(swarm->args, row);
    NkTrace trace;
    for (int seen = 0; seen < 2; seen++) {
        NkBlockInputs scene = nk_with_state(seen ? &seeing : &moving, state, 1, 0);
        NkCall call = {seen ? NK_OBSERVE : NK_TRANSITION, row, &scene, &swarm->parameters};
        NestorStream stream = nk_swarm_stream(swarm, NK_FOR_MOVES, row, trial);
        nk_trace(&call, &stream, NULL, &trace);
        for (int i = 0; i < nk_field_count(call.block); i++)
            columns[seen * NK_N + i] = trace.fields[i];
    }
}

/* Adds the effect of one field's noise on every field, for a block whose noise is all normal. */
NESTOR_OUTLINE void nk_probe_noise(const NkParticleSet *swarm, NkBlock block, const double *state,
                                   int field, double *response) {
    NkBlockInputs scene = nk_row_scene(swarm->args, swarm->args->first, 0);
    scene = block == NK_INITIAL ? scene : nk_with_state(&scene, state, 1, 0);
    NkCall call = {block, 0, &scene, &swarm->parameters};
    double noise[NK_WIDEST] = {0};
    NkTrace usual;
    NkTrace changed;
    nk_trace_noise(&call, noise, &usual);
    noise[field] = 1;
    nk_trace_noise(&call, noise, &changed);
    for (int i = 0; i < NK_N; i++) {
        double change = fabs(changed.fields[i] - usual.fields[i]);
        response[i] += nestor_finite(change) ? NK_TRIALS * change : 0;
    }
}

/* Measures the sensitivities for localisation. Each field in turn takes another member's value, and
 * a step is simulated again with the same random numbers. */
NESTOR_INLINE void nk_ensemble_probe(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_swarm(args, index);
    for (int trial = 0; trial < NK_TRIALS; trial++) {
        double state[NK_WIDEST];
        double usual[NK_AT_MIN_ONE(NK_COLUMNS)];
        double changed[NK_AT_MIN_ONE(NK_COLUMNS)];
        for (int i = 0; i < NK_N; i++)
            state[i] = NK_ROW(swarm.state, i, swarm.size)[trial];
        nk_simulate_step(&swarm, args->first, state, trial, usual);
        NK_SHARE (field, NK_N) {
            double *response = NK_ROW(nk_memo(args, index), field, NK_COLUMNS);
            double own = state[field];
            double other = NK_ROW(swarm.state, field, swarm.size)[trial + NK_TRIALS];
            state[field] = other != own ? other : own + 1e-3 * (1 + fabs(own));
            nk_simulate_step(&swarm, args->first, state, trial, changed);
            state[field] = own;
            for (int i = 0; i < NK_COLUMNS; i++) {
                double change = fabs(changed[i] - usual[i]);
                response[i] = (trial > 0 ? response[i] : 0) + (nestor_finite(change) ? change : 0);
            }
            if (trial < 2)
                nk_probe_noise(&swarm, trial == 0 ? NK_INITIAL : NK_TRANSITION, state, field,
                               response);
        }
    }
}

#endif
