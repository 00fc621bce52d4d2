/* The hot loop of experiment design: the likelihood of a trajectory's observations under many
 * parameter values. `nestor check` reports a model as vectorised if the loops over lanes in this
 * file are. */
#ifndef NK_DESIGN_SCORE_H
#define NK_DESIGN_SCORE_H

#include "kernel/design/ending.h"

/* Returns `log_density` plus the log density of one observation. `noise`, if given, receives the
 * standardised residual of each normal field. */
NESTOR_INLINE double nk_score_particle(NkBlock block, const NkObservedStep *observed,
                                       const NkParameters *parameters, double log_density,
                                       double *noise) {
    NkObservation out;
    NestorContext context =
        nestor_context(NESTOR_SCORE, NK_OBSERVED_SIZE, out.field, observed->observation.field,
                       noise, NULL, NULL, log_density);
    nk_call_block(block, &context, &observed->inputs, parameters);
    return context.log_density;
}

/* Adds each particle's log density of one observation to log_density[particles.count]. If
 * `residual` is given, it receives [observed fields][stride] the standardised residual of each
 * normal field, or 0 for any other field. `flow`, unless it is NULL, has integrated RATE for the
 * particles. */
NESTOR_INLINE void nk_score_range(NkBlock block, NkParameters known, NkObservedStep observed,
                                  NkParameterParticles particles, const NkFlow *flow,
                                  double *log_density, double *residual) {
    NK_MODEL_LANES (lane, particles.count & -NK_VECTOR) {
        NkParameters parameters = nk_with_unknowns(&known, particles.value, particles.stride, lane);
        NkObservation noise = {{0}};
        if (NK_FLOWS_IN_LANES && flow)
            nk_flow_take(flow, lane, &observed.inputs);
        log_density[lane] = nk_score_particle(block, &observed, &parameters, log_density[lane],
                                              residual ? noise.field : NULL);
#pragma GCC unroll 64
        for (int i = 0; i < (residual ? NK_OBSERVED_SIZE : 0); i++)
            NK_CELL(residual, i, particles.stride, lane) = noise.field[i];
    }
}

/* As nk_score_range, with any RATE integrated first. */
NESTOR_INLINE void nk_score_step(NkBlock block, NkParameters known, NkObservedStep observed,
                                 NkParameterParticles particles, double *log_density,
                                 double *residual) {
    if (!NK_FLOWS_IN_LANES || block != NK_TRANSITION) {
        nk_score_range(block, known, observed, particles, NULL, log_density, residual);
        return;
    }
    NkFlow flow;
    for (int first = 0; first < (particles.count & -NK_VECTOR); first += NK_ODE_WIDTH) {
        NkParameterParticles range = {particles.value + first, particles.stride, NK_ODE_WIDTH};
        NK_MODEL_LANES (lane, NK_ODE_WIDTH) {
            NkParameters parameters = nk_with_unknowns(&known, range.value, range.stride, lane);
            nk_flow_put(&flow, lane, &observed.inputs, &parameters, 1);
        }
        nk_flow_run(&flow, &observed.inputs);
        if (residual)
            nk_score_range(block, known, observed, range, &flow, log_density + first,
                           residual + first);
        else
            nk_score_range(block, known, observed, range, &flow, log_density + first, NULL);
    }
}

/* Adds the log-likelihood of observation[last - first + 1][observed fields], taken as the
 * observations at steps [first, last]. Step 0 is skipped. */
NK_HOT void nk_score_observations(const NkModelArgs *shared, int row, int first, int last,
                                  const double *observation, NkParameterParticles particles,
                                  double *log_density) {
    /* Local copies let the compiler hoist whatever is the same at every step. */
    const NkModelArgs args = *shared;
    const NkParameters known = nk_known_parameters(&args.problem);
    NkBlock block = nk_observation_block(1);
    /* GCC hoists a call only from a loop that is sure to run. */
    if ((particles.count & -NK_VECTOR) <= 0)
        return;
    for (int step = first > 1 ? first : 1; step <= last; step++)
        nk_score_step(block, known,
                      nk_observed_step(&args, row, step, block,
                                       NK_ROW(observation, step - first, NK_OBSERVED_SIZE)),
                      particles, log_density, NULL);
}

/* Sets log_density[count] and the residuals for one step. */
NK_HOT void nk_score_with_residuals(const NkModelArgs *args, int row, int step,
                                    NkParameterParticles particles, double *log_density,
                                    double *residual) {
    /* Starting each sum from a constant 0 makes GCC fold tests into a form it cannot vectorise. */
    nk_fill(log_density, 0, particles.count & -NK_VECTOR);
    const NkParameters known = nk_known_parameters(&args->problem);
    NkBlock block = nk_observation_block(1);
    const NkObservedStep observed =
        nk_observed_step(args, row, step, block, nk_observation(&args->paths, row, step));
    nk_score_step(block, known, observed, particles, log_density, residual);
    if (NK_HAS_DONE)
        nk_score_ending(args, row, step, NULL, particles, log_density);
}

/* The first step that has an observation, in a model with no hidden state. */
enum { NK_FIRST_OBSERVED = NK_HAS_OBSERVE ? 1 : 0 };

/* Adds the log-likelihood of the trajectory's steps [first, last] to
 * log_density[particles.count]. */
NK_HOT void nk_score_steps(const NkModelArgs *args, int row, int first, int last,
                           NkParameterParticles particles, double *log_density) {
    if (NK_HAS_INITIAL && first == 0 && last >= 0) {
        const NkObservedStep start =
            nk_observed_step(args, row, 0, NK_INITIAL, nk_observation(&args->paths, row, 0));
        nk_score_step(NK_INITIAL, nk_known_parameters(&args->problem), start, particles,
                      log_density, NULL);
    }
    nk_score_observations(args, row, first, last, nk_observation(&args->paths, row, first),
                          particles, log_density);
    for (int step = first > 1 ? first : 1; NK_HAS_DONE && step <= last; step++)
        nk_score_ending(args, row, step, NULL, particles, log_density);
}

#endif
