/* How well one episode pins down each unknown, from the importance samples of its bounds. They do
 * not depend on the truth, or on any belief that the policy kept. */
#ifndef NK_DESIGN_ESTIMATES_H
#define NK_DESIGN_ESTIMATES_H

#include "kernel/particles/inner_set.h"

enum { NK_ESTIMATED = NK_UNKNOWNS + (NK_DERIVED_TARGETS > 0 ? NK_DERIVED_SIZE : 0) };

/* Sets deviation[size] for estimand `index` of the proposals. */
NESTOR_INLINE void nk_find_deviations(const NkInnerUpdate *update, const NkParameters *truth,
                                      int index, double *deviation) {
    const double *value = update->scratch->proposed_value;
    int size = update->set.size;
    if (index < NK_UNKNOWNS) {
        double true_value = truth->value[nk_unknown_index[index]];
        NK_LANES (lane, size) {
            deviation[lane] = NK_CELL(value, index, size, lane) - true_value;
        }
        return;
    }
    double derived[2][NK_AT_LEAST_ONE(NK_DERIVED_SIZE)] = {{0}};
    nk_call_derive(derived[0], truth->value);
    NK_SCALAR_LANES (lane, size) {
        NkParameters parameters = nk_with_unknowns(truth, value, size, lane);
        nk_call_derive(derived[1], parameters.value);
        deviation[lane] = derived[1][index - NK_UNKNOWNS] - derived[0][index - NK_UNKNOWNS];
    }
}

/* Adds the first `used` proposals, whose log weights are in scratch->new_weight. The sums are
 * relative to the largest log weight, which was `earlier_max` and is now `max`. */
NESTOR_NOINLINE void nk_add_to_estimates(const NkBoundsArgs *args, const NkInnerUpdate *update,
                                         const NkParameters *truth, int used, double max,
                                         double earlier_max) {
    double *weight = update->scratch->new_weight;
    double *deviation = update->scratch->log_ratio;
    NK_LANES (lane, used) {
        weight[lane] = weight[lane] < INFINITY ? nestor_exp_weight(weight[lane] - max) : 0;
    }
    double rescale = nestor_exp_weight(earlier_max - max);
    for (int i = 0; i < NK_ESTIMATED; i++) {
        nk_find_deviations(update, truth, i, deviation);
        double first = 0;
        double second = 0;
        double below = 0;
        double above = 0;
        NK_LANES_SUM (lane, used, first, second, below, above) {
            double value = weight[lane] > 0 ? deviation[lane] : 0;
            first += weight[lane] * value;
            second += weight[lane] * value * value;
            below += value < 0 ? weight[lane] : 0;
            above += value > 0 ? weight[lane] : 0;
        }
        if (!nk_is_leader())
            continue;
        NkDeviations *sums = NK_ROW(args->deviations, nk_team_index(), NK_ESTIMATED) + i;
        NkDeviations none = {0, 0, 0, 0};
        NkDeviations old = rescale > 0 ? *sums : none;
        NkDeviations added = {rescale * old.first + first, rescale * old.second + second,
                              rescale * old.below + below, rescale * old.above + above};
        *sums = added;
    }
}

/* Called by one member. Among the samples and the truth, each is the truth with a probability equal
 * to its weight, of which the samples have `share`. Averaging the squared error over them all
 * has far less variance, for a bias of order 1 / ESS. */
NESTOR_INLINE void nk_finish_estimates(const NkBoundsArgs *args, int row, double total,
                                       double share) {
    for (int i = 0; i < NK_ESTIMATED; i++) {
        NkDeviations sums = NK_CELL(args->deviations, nk_team_index(), NK_ESTIMATED, i);
        double error = sums.first / total;
        double variance = nestor_max(sums.second / total - error * error, 0);
        NkEstimate estimate = {share * variance + (1 - share) * error * error, sqrt(variance),
                               nestor_max(sums.below, sums.above) < 0.975 * total ? 1.0 : 0.0};
        NK_ROW(args->estimates, row, NK_ESTIMATED)[i] = estimate;
    }
}

#endif
