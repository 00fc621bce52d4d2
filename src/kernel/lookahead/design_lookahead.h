/* The kernel that chooses one trajectory's next design. */
#ifndef NK_LOOKAHEAD_DESIGN_LOOKAHEAD_H
#define NK_LOOKAHEAD_DESIGN_LOOKAHEAD_H

#include "kernel/lookahead/search.h"

NESTOR_INLINE void nk_take_sample(NkImagining *imagining, int particles, NestorStream *stream) {
    nk_draw_sample(imagining, particles, stream);
    if (imagining->criterion != NK_SEEK_INFORMATION)
        nk_find_features(imagining);
}

/* Whether the outcomes of a plan can be enumerated, as judged at the middle of the ranges. */
NESTOR_INLINE bool nk_has_few_outcomes(NkImagining *imagining, NestorStream *stream) {
    const NkLookahead *lookahead = &imagining->args->lookahead;
    if (nk_plan_depth(lookahead) > 1)
        return false;
    nk_draw_sample(imagining, imagining->args->outcomes, stream);
    nk_fill(imagining->population, 0, NK_ACTION_SIZE);
    nk_write_plan(lookahead, imagining->update.row, imagining->population, 1);
    return nk_outcome_kind(imagining).values > 0;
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
    /* A fresh sample is not flattered by the search, and is the same with or without one. */
    NestorStream fresh = nk_splitmix_stream(nestor_random_seed(&stream), 0);
    NkImagining imagining = NK_ZEROED;
    imagining.args = args;
    imagining.criterion = args->criterion;
    imagining.update.model = model;
    imagining.update.scratch = &scratch;
    imagining.update.row = row;
    imagining.update.last = model->step + 1;
    nk_lay_out_workspace(&imagining);
    if (args->candidates > 0) {
        bool few = nk_has_few_outcomes(&imagining, &stream);
        nk_take_sample(&imagining, few ? args->sample_if_few : args->sample, &stream);
        nk_search(&imagining, nestor_random_seed(&stream));
    }
    if (!args->information)
        return;
    if (imagining.criterion == NK_SEEK_VARIANCE)
        imagining.criterion = NK_SEEK_INFORMATION;
    nk_take_sample(&imagining, scratch.particles / args->sample_replicas, &fresh);
    double information = nk_plan_utility(&imagining, 1, false);
    if (nk_is_leader())
        args->information[row] = information;
}

#endif
