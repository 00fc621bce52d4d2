/* The kernel that chooses one trajectory's next design. */
#ifndef NK_LOOKAHEAD_DESIGN_LOOKAHEAD_H
#define NK_LOOKAHEAD_DESIGN_LOOKAHEAD_H

#include "kernel/lookahead/search.h"

/* Whether the outcomes of a plan can be enumerated, as judged at the middle of the ranges. */
NESTOR_INLINE bool nk_has_few_outcomes(NkPredictive *predictive, NestorStream *stream) {
    const NkLookahead *lookahead = &predictive->args->lookahead;
    if (nk_plan_depth(lookahead) > 1)
        return false;
    nk_draw_sample(predictive, predictive->args->outcomes, stream);
    nk_fill(predictive->population, 0, NK_ACTION_SIZE);
    nk_write_plan(lookahead, predictive->update.row, predictive->population, 1);
    return nk_outcome_kind(predictive).values > 0;
}

/* The sum of the targets' entropies, which bounds the information about them. It is infinite unless
 * all are categories. */
NESTOR_INLINE double nk_entropy_of_categories(const NkPredictive *predictive) {
    const NkDesignLookaheadArgs *args = predictive->args;
    double entropy = 0;
    double rest = 1; /* the probability of a target's last category, which has no feature */
    for (int f = 0; f < args->features; f++) {
        NkFeature feature = args->feature[f];
        if (feature.kind != NK_INDICATOR)
            return INFINITY;
        /* The features have been centred on their probabilities. */
        double probability =
            nk_feature_value(feature, &args->lookahead.model.problem, predictive->drawn, 0) -
            NK_CELL(predictive->feature, f, predictive->particles, 0);
        entropy -= probability > 0 ? probability * log(probability) : 0;
        rest -= probability;
        if (f + 1 == args->features || args->feature[f + 1].source != feature.source) {
            entropy -= rest > 0 ? rest * log(rest) : 0;
            rest = 1;
        }
    }
    return entropy;
}

NESTOR_INLINE void nk_design_lookahead(const NkDesignLookaheadArgs *args, int row) {
    const NkLookahead *lookahead = &args->lookahead;
    const NkModelArgs *model = &lookahead->model;
    bool needed = nk_needs_action(lookahead, row);
    nk_sync();
    if (!needed)
        return;
    NkScratch scratch = nk_team_scratch(&args->scratch);
    NestorStream stream = nk_stream(&model->batch, NK_FOR_ACTION, model->step, row);
    /* The search is biased towards its own sample, so the report draws another. */
    NestorStream report_stream = nk_splitmix_stream(nestor_random_seed(&stream), 0);
    NkPredictive predictive = NK_ZEROED;
    predictive.args = args;
    predictive.criterion = args->criterion;
    predictive.update.model = model;
    predictive.update.scratch = &scratch;
    predictive.update.row = row;
    predictive.update.last = model->step + 1;
    nk_lay_out_workspace(&predictive);
    if (args->candidates > 0) {
        bool few = nk_has_few_outcomes(&predictive, &stream);
        nk_search(&predictive, few ? args->sample_if_few : args->sample, &stream);
    }
    if (!args->information)
        return;
    predictive.criterion = args->reported;
    nk_take_sample(&predictive, scratch.particles / args->sample_replicas, &report_stream);
    double information = nk_plan_utility(&predictive, 1, false);
    if (args->reported == NK_SEEK_DETERMINANT)
        information = nestor_min(information, nk_entropy_of_categories(&predictive));
    if (nk_is_leader())
        args->information[row] = information;
}

#endif
