/* Simulates outcomes whose fields are normal. The model runs once for each particle, to give the
 * means and sds, so that each pair of an outcome and a particle costs only a few operations. */
#ifndef NK_LOOKAHEAD_NORMAL_OUTCOMES_H
#define NK_LOOKAHEAD_NORMAL_OUTCOMES_H

#include "kernel/lookahead/predictive.h"

/* The spacing of a grid of outcomes, and its margin past the means, in sds. The trapezoidal
 * rule is then good to about 0.01 nats. */
#define NK_GRID_SPACING 1.5F
#define NK_GRID_MARGIN 2.4F

/* Sets the means and sds. Returns whether every particle has a valid distribution, with the family
 * and the limits of `kind`, for the same fields. */
NK_HOT bool nk_locate_outcomes(const NkPredictive *predictive, const NkOutcomeKind *kind) {
    const NkInnerUpdate *update = &predictive->update;
    const NkParticleSet set = update->set;
    const int lanes = set.size & -NK_VECTOR;
    const NkParameters known = nk_known_parameters(&update->model->problem);
    const NkBlockInputs shared = nk_observation_inputs(update->model, update->row, update->last);
    const NkOutcomeKind expected = *kind;
    double *mean = predictive->mean;
    double *sd = predictive->sd;
    double *misfit = update->scratch->log_increment;
    NK_MODEL_LANES (lane, lanes) {
        NkParameters parameters = nk_with_unknowns(&known, set.value, lanes, lane);
        NkBlockInputs inputs = nk_particle_inputs(&shared, set, lane);
        NkObservation out;
        double located[NESTOR_LOCATED_ROWS][NK_OBSERVED_SIZE] = {{0}};
        NestorContext context = nestor_context(NESTOR_LOCATE, NK_OBSERVED_SIZE, out.field,
                                               expected.example.field, located[0], NULL, NULL, 0);
        nk_call_block(nk_observation_block(1), &context, &inputs, &parameters);
        double misfits = 0;
#pragma GCC unroll 64
        for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
            NK_CELL(mean, i, lanes, lane) = located[NESTOR_MEAN][i];
            NK_CELL(sd, i, lanes, lane) = located[NESTOR_SD][i];
            misfits += located[NESTOR_SD][i] > 0 ? 1 - expected.is_sampled.field[i]
                                                 : expected.is_sampled.field[i];
            misfits += located[NESTOR_SD][i] == located[NESTOR_SD][i] ? 0 : 1;
            misfits += located[NESTOR_BASE][i] == expected.base.field[i] ? 0 : 1;
            misfits += located[NESTOR_LOW][i] == expected.low.field[i] ? 0 : 1;
            misfits += located[NESTOR_HIGH][i] == expected.high.field[i] ? 0 : 1;
        }
        misfit[lane] = misfits;
    }
    double total = 0;
    NK_LANES_SUM (lane, lanes, total) {
        total += misfit[lane];
    }
    return total == 0;
}

/* Sets limit[2] to the censoring limits of a field, on the scale on which it is normal. */
NESTOR_INLINE void nk_normal_limits(const NkOutcomeKind *kind, int field, double *limit) {
    double low = kind->low.field[field];
    double high = kind->high.field[field];
    bool logs = kind->base.field[field] == NESTOR_LOGNORMAL;
    limit[0] = low == high ? -INFINITY : logs ? log(nestor_max(low, 0)) : low;
    limit[1] = low == high ? INFINITY : logs ? log(high) : high;
}

/* Sets the log-likelihoods of one field's outcomes on a grid, if they fit on one. The grid spans
 * few sds, so single precision is enough. */
NESTOR_INLINE bool nk_try_grid(NkPredictive *predictive, const double *mean, const double *sd) {
    const int lanes = nk_sample_lanes(predictive);
    float *centre = predictive->row;
    float *precision = centre + lanes;
    float *log_precision = precision + lanes;
    const double origin = mean[0];
    const double per_unit = 1 / sd[0];
    NK_LANES (lane, lanes) {
        centre[lane] = (float)((mean[lane] - origin) * per_unit);
        precision[lane] = (float)(sd[lane] * per_unit);
    }
    float highest = 0;
    float lowest = 0;
    float sharpest = 0;
    NK_LANES_MAX (lane, lanes, highest) {
        float end = centre[lane] + NK_GRID_MARGIN * precision[lane];
        highest = end > highest ? end : highest;
    }
    NK_LANES_MAX (lane, lanes, lowest) {
        float end = NK_GRID_MARGIN * precision[lane] - centre[lane];
        lowest = end > lowest ? end : lowest;
    }
    NK_LANES_MAX (lane, lanes, sharpest) {
        precision[lane] = 1 / precision[lane];
        sharpest = precision[lane] > sharpest ? precision[lane] : sharpest;
    }
    float points = (float)ceil((double)((highest + lowest) * sharpest / NK_GRID_SPACING)) + 1;
    if (!(points <= (float)predictive->outcomes && points > 1))
        return false;
    predictive->on_grid = true;
    predictive->outcomes = (int)points;
    NK_LANES (lane, lanes) {
        log_precision[lane] = logf(precision[lane]);
    }
    for (int k = 0; k < predictive->outcomes; k++) {
        float value = (highest + lowest) * (float)k / (points - 1) - lowest;
        float *row = nk_outcome_row(predictive, k);
        NK_LANES (lane, lanes) {
            float z = (value - centre[lane]) * precision[lane];
            row[lane] = log_precision[lane] - 0.5F * z * z;
        }
    }
    return true;
}

NESTOR_INLINE void nk_draw_normal_field(const NkPredictive *predictive, int field,
                                        const double *mean, const double *sd) {
    uint64_t seed =
        nk_splitmix_at(~predictive->seed, predictive->update.last * NK_OBSERVED_SIZE + field);
    double *value = predictive->drawn_value;
    NK_MODEL_LANES (k, predictive->args->outcomes & -4) {
        value[k] = mean[k] + sd[k] * nestor_normal_from_bits(nk_splitmix_at(seed, k));
    }
}

/* Sets tail[lanes] to the log probability of passing a limit on one side. */
NESTOR_NOINLINE void nk_log_tails(const double *mean, const double *precision, double limit,
                                  double side, float *tail, int lanes) {
    NK_LANES (lane, lanes & -NK_VECTOR) {
        float z = (float)(side * (limit - mean[lane]) * precision[lane]);
        float far = -0.5F * z * z - 3;
        /* nestor_log_normal_tail explains the form of the cap. */
        float near = logf(0.5F * erfcf(0.70710678F * (z < 9 ? z : copysignf(9, z))));
        tail[lane] = precision[lane] > 0 ? (z < 9 ? near : far) : -INFINITY;
    }
}

/* Adds the log densities of one field's outcomes. If that field is `alone` in the plan, outcomes at
 * the same limit become one. */
NESTOR_INLINE void nk_add_normal_field(NkPredictive *predictive, const NkOutcomeKind *kind,
                                       int field, bool alone, bool is_first) {
    const int lanes = nk_sample_lanes(predictive);
    double *mean = NK_ROW(predictive->mean, field, lanes);
    double *precision = NK_ROW(predictive->sd, field, lanes);
    float *log_precision = predictive->row;
    double limit[2];
    nk_normal_limits(kind, field, limit);
    nk_sync();
    if (alone && limit[0] == -INFINITY && limit[1] == INFINITY &&
        nk_try_grid(predictive, mean, precision))
        return;
    nk_sync();
    nk_draw_normal_field(predictive, field, mean, precision);
    NK_LANES (lane, lanes) {
        double sd = precision[lane] + 0 * mean[lane];
        bool valid = sd >= DBL_MIN && sd < INFINITY;
        mean[lane] = valid ? mean[lane] : 0;
        precision[lane] = valid ? 1 / sd : 0;
        log_precision[lane] = valid ? (float)-nestor_fast_log(sd) : -INFINITY;
    }
    nk_sync();
    int first_at_limit[2] = {-1, -1};
    for (int k = 0; k < predictive->outcomes; k++) {
        double value = predictive->drawn_value[k];
        float *row = nk_outcome_row(predictive, k);
        if (!(value <= limit[0] || value >= limit[1])) {
            NK_LANES (lane, lanes) {
                float z = (float)((value - mean[lane]) * precision[lane]);
                row[lane] = (is_first ? 0 : row[lane]) + (log_precision[lane] - 0.5F * z * z);
            }
            continue;
        }
        int side = value >= limit[1];
        float *tail = NK_ROW(predictive->row, 1 + side, lanes);
        if (first_at_limit[side] < 0) {
            first_at_limit[side] = k;
            nk_log_tails(mean, precision, limit[side], 2 * side - 1, tail, lanes);
        } else if (alone) {
            if (nk_is_leader()) {
                predictive->weight[first_at_limit[side]] += 1;
                predictive->weight[k] = 0;
            }
            continue;
        }
        NK_LANES (lane, lanes) {
            row[lane] = (is_first ? 0 : row[lane]) + tail[lane];
        }
    }
}

/* `is_first` if the log-likelihoods hold nothing yet. Returns false, and adds nothing, unless the
 * outcome is of that kind for every particle. */
NESTOR_NOINLINE bool nk_add_normal_outcomes(NkPredictive *predictive, const NkOutcomeKind *kind,
                                            int depth, bool is_first) {
    if (!nk_locate_outcomes(predictive, kind))
        return false;
    for (int field = 0; field < NK_OBSERVED_SIZE; field++) {
        if (kind->is_sampled.field[field] == 0)
            continue;
        nk_add_normal_field(predictive, kind, field, depth == 1 && kind->sampled == 1, is_first);
        is_first = false;
    }
    return true;
}

#endif
