/* The kernels of the ensemble Kalman filter (Evensen, 1994) and the transport filter. Each task is
 * one island of an ensemble, whose members are shifted by the data and never weighted. */
#ifndef NK_FILTER_ENSEMBLE_H
#define NK_FILTER_ENSEMBLE_H

#include "kernel/filter/bootstrap.h"
#include "kernel/filter/ensemble_args.h"
#include "kernel/filter/listing.h"

/* Sets the members' innovations and noise sds. log_increment gets the log Jacobian of any
 * logarithms taken of the data, or NaN if something is not finite. */
NESTOR_INLINE void nk_innovation_lanes(const NkFilter *filter, int time_index,
                                       bool by_distributions) {
    const int size = filter->set.size & -NK_VECTOR;
    const NkParameters parameters = filter->parameters;
    const NkBlockInputs common = nk_observe_inputs(filter->args, time_index);
    const NkObservation data = nk_copy_data(&filter->args->series, time_index);
    const uint64_t seed = nk_filter_seed(filter, NK_FOR_REWARD, time_index, 0);
    const double *state = filter->set.state;
    double *innovations = nk_extra_row(filter, 0);
    double *log_increment = filter->log_increment;
    NK_MODEL_LANES (lane, size) {
        NkBlockInputs inputs = nk_with_state(&common, state, size, lane);
        NestorStream stream = nk_splitmix_stream(seed, lane);
        NkListing listing;
        NestorContext context = nestor_context(NESTOR_SIMULATE, NK_OBSERVED_SIZE, listing.field,
                                               NULL, NULL, &stream, NULL, 0);
        if (by_distributions)
            nk_list(NK_OBSERVE, &inputs, &parameters, data.field, NULL, &listing);
        else
            nk_call_block(NK_OBSERVE, &context, &inputs, &parameters);
        double log_jacobian = by_distributions ? listing.log_factor : 0;
        NK_UNROLLED (i, NK_OBSERVATION_SIZE) {
            NkResidual residual = {data.field[i] - listing.field[i], 0, 0};
            residual = by_distributions
                           ? nk_residual(nk_listed_distribution(&listing, i), data.field[i])
                           : residual;
            bool observed = data.field[i] == data.field[i];
            double *innovation = NK_ROW(innovations, i, size) + lane;
            *innovation = observed ? residual.value : 0;
            *NK_ROW(innovation, NK_OBSERVED_SIZE, size) = observed ? residual.sd : 0;
            log_jacobian += observed ? residual.log_rest + 0 * (residual.value + residual.sd) : 0;
        }
        log_increment[lane] = log_jacobian;
    }
}

NK_HOT void nk_compute_innovations(const NkFilter *filter, int time_index) {
    if (filter->args->options.ensemble.by_distributions)
        nk_innovation_lanes(filter, time_index, true);
    else
        nk_innovation_lanes(filter, time_index, false);
}

/* Returns false, and records the fault, if some member's prediction is not finite. */
NK_STAGE bool nk_screen_members(NkFilter *filter, int time_index) {
    double bad = 0;
    NK_LANES_SUM (lane, filter->set.size, bad) {
        bad += nestor_finite(filter->log_increment[lane]) ? 0 : 1;
    }
    nk_sync();
    if (bad > 0 && nk_is_leader()) {
        int lane = 0;
        while (nestor_finite(filter->log_increment[lane]))
            lane++;
        NkBlockInputs inputs = nk_observe_inputs(filter->args, time_index);
        inputs = nk_with_state(&inputs, filter->set.state, filter->set.size, lane);
        NkCall call = {NK_OBSERVE, time_index, &inputs, &filter->parameters};
        NestorStream stream =
            nk_splitmix_stream(nk_filter_seed(filter, NK_FOR_REWARD, time_index, 0), lane);
        NkObservation out;
        NkTrace trace;
        nk_trace_data(&call, NULL, nk_data(&filter->args->series, time_index), &trace);
        if (nk_simulate(&call, &stream, false, out.field, filter->fault) &&
            nk_check_data_sampled(filter->fault, &call, &trace))
            nk_record_fault(filter->fault, NK_FAULT_UNEXPLAINED, &call, NULL, -1);
    }
    filter->invalid = bad > 0;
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
NK_STAGE void nk_compute_moments(const NkFilter *filter) {
    const int size = filter->set.size & -NK_VECTOR;
    NkEnsembleMoments moments = nk_ensemble_moments(
        nk_filter_workspace(filter->args, filter->index), NK_N, NK_OBSERVED_SIZE);
    if (nk_is_leader())
        *moments.log_jacobian = filter->log_increment[0];
    NK_SCALAR_LANES (i, NK_COLUMNS + NK_OBSERVED_SIZE) {
        const double *values = NK_ROW(filter->set.state, i, size);
        moments.mean[i] =
            nk_sum_of_products(values, 0, i < NK_COLUMNS ? filter->set.weight : values, 0, size) /
            size;
    }
    nk_sync();
    NK_SCALAR_LANES (i, NK_N) {
        const double *values = NK_ROW(filter->set.state, i, size);
        moments.squares[i] =
            nk_sum_of_products(values, moments.mean[i], values, moments.mean[i], size);
    }
    NK_SCALAR_LANES (entry, NK_COLUMNS * NK_OBSERVED_SIZE) {
        int i = entry / NK_AT_LEAST_ONE(NK_OBSERVED_SIZE);
        int j = NK_N + entry % NK_AT_LEAST_ONE(NK_OBSERVED_SIZE);
        moments.cross[entry] =
            nk_sum_of_products(NK_ROW(filter->set.state, i, size), moments.mean[i],
                               NK_ROW(filter->set.state, j, size), moments.mean[j], size);
    }
}

/* If there is a workspace, leaves the island's NkEnsembleMoments in it. */
NESTOR_INLINE void nk_ensemble_forecast(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_open_filter(args, index);
    int time_index = args->first;
    bool observed = !args->series.point[time_index].unobserved;
    nk_reset_weights(&filter);
    bool valid = nk_propagate_set(&filter, time_index, false) > -INFINITY;
    if (valid && observed)
        nk_compute_innovations(&filter, time_index);
    valid = valid && (!observed || nk_screen_members(&filter, time_index));
    if (valid && observed && args->workspace)
        nk_compute_moments(&filter);
    filter.log_likelihood = valid ? filter.log_likelihood : -INFINITY;
    nk_close_filter(&filter);
}

/* Each innovation first gets the noise that its prediction left out: the perturbed observations of
 * Burgers, van Leeuwen and Evensen (1998). */
NK_STAGE void nk_apply_gain(const NkFilter *filter, int time_index, NkEnsembleUpdate update) {
    const int size = filter->set.size & -NK_VECTOR;
    const float *noise = filter->normals;
    for (int j = 0; filter->args->options.ensemble.by_distributions && j < NK_OBSERVED_SIZE; j++) {
        double *innovation = nk_extra_row(filter, j);
        const double *sd = nk_extra_row(filter, NK_OBSERVED_SIZE + j);
        nk_fill_normals(nk_filter_seed(filter, NK_FOR_PROPOSAL, time_index, j), filter->normals,
                        size);
        NK_LANES (lane, size) {
            innovation[lane] += sd[lane] * noise[lane];
        }
    }
    for (int i = 0; i < NK_N; i++) {
        double *values = NK_ROW(filter->set.state, i, size);
        for (int j = 0; j < NK_OBSERVED_SIZE; j++) {
            const double *innovation = nk_extra_row(filter, j);
            double coefficient = update.gain[i * NK_OBSERVED_SIZE + j];
            NK_LANES (lane, coefficient != 0 ? size : 0) {
                values[lane] += coefficient * innovation[lane];
            }
        }
        double centre = update.centre[i];
        double inflation = update.inflation[i];
        NK_LANES (lane, size) {
            values[lane] = centre + inflation * (values[lane] - centre);
        }
    }
}

/* If there is a workspace, applies the NkEnsembleUpdate in it. Then writes the step summary. */
NESTOR_INLINE void nk_ensemble_analysis(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_load_filter(args, index);
    if (args->workspace && !args->series.point[args->first].unobserved) {
        NkEnsembleUpdate update = nk_ensemble_update(nk_filter_workspace(args, index), NK_N);
        nk_apply_gain(&filter, args->first, update);
        filter.log_likelihood += *update.log_density;
    }
    nk_report_step(&filter, args->first, filter.set.state);
    nk_close_filter(&filter);
}

enum { NK_PROBE_TRIALS = NK_VECTOR / 2 };

/* Sets columns[NK_COLUMNS] to what TRANSITION and OBSERVE each simulate from `state`. */
NESTOR_NOINLINE void nk_simulate_step(const NkFilter *filter, int time_index, const double *state,
                                      int trial, double *columns) {
    NkBlockInputs move_inputs = nk_move_inputs(filter->args, time_index, 0);
    NkBlockInputs observe_inputs = nk_observe_inputs(filter->args, time_index);
    NkTrace trace;
    for (int observing = 0; observing < 2; observing++) {
        NkBlockInputs inputs =
            nk_with_state(observing ? &observe_inputs : &move_inputs, state, 1, 0);
        NkCall call = {observing ? NK_OBSERVE : NK_TRANSITION, time_index, &inputs,
                       &filter->parameters};
        NestorStream stream = nk_filter_stream(filter, NK_FOR_MOVES, time_index, trial);
        nk_trace(&call, &stream, NULL, &trace);
        for (int i = 0; i < nk_field_count(call.block); i++)
            columns[observing * NK_N + i] = trace.fields[i];
    }
}

/* Adds the effect of one field's noise on every field, for a block whose noise is all normal. */
NESTOR_NOINLINE void nk_probe_noise(const NkFilter *filter, NkBlock block, const double *state,
                                    int field, double *sensitivity) {
    NkBlockInputs inputs = nk_move_inputs(filter->args, filter->args->first, 0);
    inputs = block == NK_INITIAL ? inputs : nk_with_state(&inputs, state, 1, 0);
    NkCall call = {block, 0, &inputs, &filter->parameters};
    double noise[NK_MAX_DIM] = {0};
    NkTrace baseline;
    NkTrace changed;
    nk_trace_noise(&call, noise, &baseline);
    noise[field] = 1;
    nk_trace_noise(&call, noise, &changed);
    for (int i = 0; i < NK_N; i++) {
        double change = fabs(changed.fields[i] - baseline.fields[i]);
        sensitivity[i] += nestor_finite(change) ? NK_PROBE_TRIALS * change : 0;
    }
}

/* Measures the sensitivities for localisation. Each field in turn takes another member's value, and
 * a step is simulated again with the same random numbers. */
NESTOR_INLINE void nk_ensemble_sensitivity(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_load_filter(args, index);
    for (int trial = 0; trial < NK_PROBE_TRIALS; trial++) {
        double state[NK_MAX_DIM];
        double baseline[NK_AT_LEAST_ONE(NK_COLUMNS)];
        double changed[NK_AT_LEAST_ONE(NK_COLUMNS)];
        for (int i = 0; i < NK_N; i++)
            state[i] = NK_ROW(filter.set.state, i, filter.set.size)[trial];
        nk_simulate_step(&filter, args->first, state, trial, baseline);
        NK_SCALAR_LANES (field, NK_N) {
            double *sensitivity = NK_ROW(nk_filter_workspace(args, index), field, NK_COLUMNS);
            double original = state[field];
            double other =
                NK_ROW(filter.set.state, field, filter.set.size)[trial + NK_PROBE_TRIALS];
            state[field] = other != original ? other : original + 1e-3 * (1 + fabs(original));
            nk_simulate_step(&filter, args->first, state, trial, changed);
            state[field] = original;
            for (int i = 0; i < NK_COLUMNS; i++) {
                double change = fabs(changed[i] - baseline[i]);
                sensitivity[i] =
                    (trial > 0 ? sensitivity[i] : 0) + (nestor_finite(change) ? change : 0);
            }
            if (trial < 2)
                nk_probe_noise(&filter, trial == 0 ? NK_INITIAL : NK_TRANSITION, state, field,
                               sensitivity);
        }
    }
}

#endif
