/* Searches for the plan of the highest utility, knowing nothing of the model. It starts from random
 * plans and from around the actions taken so far, and refines the best by differential evolution
 * and by random steps of many sizes. A small set of plans is tried in full. */
#ifndef NK_LOOKAHEAD_SEARCH_H
#define NK_LOOKAHEAD_SEARCH_H

#include "kernel/lookahead/utility.h"

typedef struct {
    NkPredictive *predictive;
    const NkLookahead *lookahead;
    int depth, length; /* of a plan, in steps and in levels */
    int size;          /* of the population so far */
    double *utility;   /* [population] in decreasing order */
    double *plans;     /* [population][length] */
    double *trial;     /* [length] */
    double *step;      /* [length] from its parent to the trial */
    uint64_t sequence; /* of random numbers, which every member of the team follows */
} NkSearch;

NESTOR_INLINE double nk_search_uniform(NkSearch *search) {
    return nestor_uniform64(nestor_splitmix(&search->sequence));
}

NESTOR_INLINE double nk_uniform_at(uint64_t seed, int index) {
    return nestor_uniform64(nk_splitmix_at(seed, index));
}

/* Puts the trial in its place in the population, instead of member `replaced`, if it is better.
 * Returns that place, or -1. */
NESTOR_NOINLINE int nk_consider_trial(NkSearch *search, int replaced) {
    nk_write_plan(search->lookahead, search->predictive->update.row, search->trial, search->depth);
    double utility = nk_plan_utility(search->predictive, search->depth, true);
    if (replaced < search->size && !(utility > search->utility[replaced]))
        return -1;
    search->size += replaced == search->size;
    int place = replaced;
    while (place > 0 && utility > search->utility[place - 1])
        place--;
    nk_sync();
    NK_SCALAR_LANES (i, search->length) {
        for (int member = replaced; member >= place; member--)
            NK_CELL(search->plans, member, search->length, i) =
                member > place ? NK_CELL(search->plans, member - 1, search->length, i)
                               : search->trial[i];
    }
    for (int member = replaced; nk_is_leader() && member >= place; member--)
        search->utility[member] = member > place ? search->utility[member - 1] : utility;
    nk_sync();
    return place;
}

NESTOR_INLINE void nk_consider_start(NkSearch *search) {
    int population = search->predictive->args->population;
    nk_consider_trial(search, search->size < population ? search->size : population - 1);
}

NESTOR_INLINE double nk_count_plans(const NkSearch *search) {
    double count = 1;
    for (int i = 0; i < search->length; i++)
        count *= nk_action_values(search->lookahead->space.range[i % NK_ACTION_SIZE]);
    return count;
}

NESTOR_INLINE void nk_try_all_plans(NkSearch *search, int count) {
    const NkActionSpace *space = &search->lookahead->space;
    for (int index = 0; index < count; index++) {
        for (int i = 0, rest = index; nk_is_leader() && i < search->length; i++) {
            NkActionRange range = space->range[i % NK_ACTION_SIZE];
            int values = (int)nk_action_values(range);
            double value = range.options > 0 ? space->option[range.first_option + rest % values]
                                             : range.low + rest % values;
            search->trial[i] = nk_level_of(space, i % NK_ACTION_SIZE, value);
            rest /= values;
        }
        nk_consider_start(search);
    }
}

/* A random plan, which holds each action for a random time. */
NESTOR_INLINE void nk_propose_random(NkSearch *search) {
    uint64_t seed = nestor_splitmix(&search->sequence);
    double change = nk_search_uniform(search);
    NK_SCALAR_LANES (i, NK_ACTION_SIZE) {
        double level = 0;
        for (int at = i; at < search->length; at += NK_ACTION_SIZE) {
            if (at == i || nk_uniform_at(~seed, at) < change)
                level =
                    nk_random_level(search->lookahead->space.range[i], nk_splitmix_at(seed, at));
            search->trial[at] = level;
        }
    }
}

/* The level of an action that was taken `back` steps before the latest. */
NESTOR_INLINE double nk_past_level(const NkSearch *search, int back, int action) {
    const NkModelArgs *model = &search->lookahead->model;
    const double *taken =
        nk_action(&model->paths, search->predictive->update.row, model->step - 1 - back);
    return nk_level_of(&search->lookahead->space, action, taken[action]);
}

/* Informative actions lie ever closer to the earlier ones as the posterior narrows, where random
 * ones would seldom fall. */
#define NK_SHARE_NEAR_PAST 0.7

/* An action that was taken `back` steps before the latest, with normal noise of sd `scale`. */
NESTOR_INLINE void nk_propose_past(NkSearch *search, int back, double scale) {
    uint64_t seed = nestor_splitmix(&search->sequence);
    NK_SCALAR_LANES (i, NK_ACTION_SIZE) {
        double noise = scale * nestor_normal_from_bits(nk_splitmix_at(seed, i));
        search->trial[i] = nk_clamp_level(search->lookahead->space.range[i],
                                          nk_past_level(search, back, i) + noise);
    }
}

NESTOR_INLINE void nk_try_starts(NkSearch *search, int starts) {
    const NkLookahead *lookahead = search->lookahead;
    int step = lookahead->model.step;
    int past = search->depth == 1 ? step : 0;
    for (int start = 0; start < starts; start++) {
        bool repeats = start < past && start < starts / 2;
        if (search->depth > 1 && step > 0 && start == 0) {
            nk_copy(search->trial, nk_kept_plan(lookahead, search->predictive->update.row),
                    search->length);
        } else if (repeats || (past > 0 && nk_search_uniform(search) < NK_SHARE_NEAR_PAST)) {
            int back = repeats ? start : (int)(nk_search_uniform(search) * past);
            nk_propose_past(search, back,
                            repeats ? 0 : exp(-0.5 - 4.5 * nk_search_uniform(search)));
        } else {
            nk_propose_random(search);
        }
        nk_consider_start(search);
    }
}

/* Differences between members follow a ridge, and shrink as the population converges. */
NESTOR_INLINE void nk_propose_difference(NkSearch *search, int parent, int among) {
    int length = search->length;
    int head = (int)(nk_search_uniform(search) * search->size);
    int tail = (head + 1 + (int)(nk_search_uniform(search) * (search->size - 1))) % search->size;
    int better = (int)(nk_search_uniform(search) * nk_search_uniform(search) * among);
    double factor = 0.3 + 0.7 * nk_search_uniform(search);
    NK_SCALAR_LANES (i, length) {
        NkActionRange range = search->lookahead->space.range[i % NK_ACTION_SIZE];
        const double *level = search->plans + i;
        double own = *NK_ROW(level, parent, length);
        double step = *NK_ROW(level, better, length) - own + *NK_ROW(level, head, length) -
                      *NK_ROW(level, tail, length);
        search->trial[i] =
            range.kind == NK_CHOICES ? own : nk_clamp_level(range, own + factor * step);
    }
}

/* A normal step in some of the levels. An unordered choice is drawn again instead. */
NESTOR_INLINE void nk_propose_step(NkSearch *search, int parent, double scale) {
    uint64_t seed = nestor_splitmix(&search->sequence);
    int surely = (int)(nk_search_uniform(search) * search->length);
    double share = nestor_min(1.5 * nk_search_uniform(search), 1);
    NK_SCALAR_LANES (i, search->length) {
        NkActionRange range = search->lookahead->space.range[i % NK_ACTION_SIZE];
        double level = NK_CELL(search->plans, parent, search->length, i);
        uint64_t word = nk_splitmix_at(seed, i);
        double min_scale = range.options > 0 ? 2.0 / range.options : 0;
        double moved = level + nestor_max(scale, min_scale) * nestor_normal_from_bits(word);
        if (range.kind == NK_CHOICES)
            moved = i == surely || nk_uniform_at(seed, -1 - i) < scale
                        ? nk_random_level(range, word)
                        : level;
        search->trial[i] =
            i == surely || nk_uniform_at(~seed, i) < share ? nk_clamp_level(range, moved) : level;
    }
}

/* The size of a random step, on a log scale. A design that homes in, as a bisection does, soon
 * needs finer ones than any fixed scale has, and the changes among its latest actions show how
 * fine. */
NESTOR_INLINE double nk_step_size(NkSearch *search, double progress) {
    enum { LATEST = 4 };
    double size = exp(-1.5 * progress - 5.5 * nk_search_uniform(search));
    if (search->lookahead->model.step < LATEST)
        return size;
    int back = 1 + (int)(nk_search_uniform(search) * (LATEST - 1));
    double change = 0;
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        change =
            nestor_max(change, fabs(nk_past_level(search, 0, i) - nk_past_level(search, back, i)));
    double factor = nestor_min(20 * change, 1);
    return change > 0 && nk_search_uniform(search) < 0.75 ? factor * size : size;
}

#define NK_SHARE_OF_DIFFERENCES 0.35

/* Considers the trial instead of member `parent`, and makes the next trial a longer step in the
 * same direction. Returns the place that the trial has taken, or -1. */
NESTOR_INLINE int nk_consider_step(NkSearch *search, int parent) {
    NK_SCALAR_LANES (i, search->length) {
        search->step[i] = search->trial[i] - NK_CELL(search->plans, parent, search->length, i);
    }
    int place = nk_consider_trial(search, parent);
    NK_SCALAR_LANES (i, place >= 0 ? search->length : 0) {
        NkActionRange range = search->lookahead->space.range[i % NK_ACTION_SIZE];
        if (range.kind != NK_CHOICES)
            search->trial[i] = nk_clamp_level(range, search->trial[i] + 1.5 * search->step[i]);
    }
    return place;
}

/* Takes trials `first` to `end` of `trials`. As the search goes on, it attends to fewer members and
 * takes shorter steps. A step that succeeds is followed up until it fails. */
NESTOR_NOINLINE void nk_refine(NkSearch *search, int first, int end, int trials) {
    for (int trial = first, parent = -1; trial < end; trial++) {
        if (parent < 0) {
            double progress = (double)trial / trials;
            int among = 1 + (int)((1 - progress) * (search->size - 1) + 0.5);
            parent = (int)(nk_search_uniform(search) * among);
            if (nk_search_uniform(search) < NK_SHARE_OF_DIFFERENCES)
                nk_propose_difference(search, parent, among);
            else
                nk_propose_step(search, parent, nk_step_size(search, progress));
        }
        parent = nk_consider_step(search, parent);
    }
}

/* Scores and sorts the population again, under a new sample. */
NESTOR_INLINE void nk_rescore(NkSearch *search) {
    int members = search->size;
    for (search->size = 0; search->size < members;) {
        nk_copy(search->trial, NK_ROW(search->plans, search->size, search->length), search->length);
        nk_consider_start(search);
    }
}

/* A small sample tells most single actions apart, and leaves the time to try more of them. The full
 * one is kept for the last fifth of the trials. A variance needs it throughout, for the distant
 * modes. */
NESTOR_INLINE void nk_evolve(NkSearch *search, int sample, NestorStream *stream) {
    const NkDesignLookaheadArgs *args = search->predictive->args;
    int small = args->lookahead.depth > 1 || args->criterion == NK_SEEK_VARIANCE
                    ? sample
                    : (sample / 8 + args->outcomes - 1) / args->outcomes * args->outcomes;
    int starts = args->candidates / 4;
    int trials = args->candidates - starts;
    int early = trials - trials / 5;
    nk_take_sample(search->predictive, small, stream);
    nk_try_starts(search, starts);
    nk_refine(search, 0, early, trials);
    if (small < sample) {
        nk_take_sample(search->predictive, sample, stream);
        nk_rescore(search);
    }
    nk_refine(search, early, trials, trials);
}

/* Leaves the best plan, as a sample of `sample` particles judges it, in the paths and in the kept
 * plan. */
NESTOR_INLINE void nk_search(NkPredictive *predictive, int sample, NestorStream *stream) {
    const NkDesignLookaheadArgs *args = predictive->args;
    const NkLookahead *lookahead = &args->lookahead;
    int row = predictive->update.row;
    int depth = nk_plan_depth(lookahead);
    int length = depth * NK_ACTION_SIZE;
    NkSearch search = {predictive, lookahead, depth, length, 0,
                       NULL,       NULL,      NULL,  NULL,   nestor_random_seed(stream)};
    double *next = predictive->population;
    search.utility = nk_carve(&next, (size_t)args->population);
    search.trial = nk_carve(&next, (size_t)length);
    search.step = nk_carve(&next, (size_t)length);
    search.plans = next;
    nk_shift_plan(lookahead, row);
    double plans = nk_count_plans(&search);
    if (plans <= args->candidates) {
        nk_take_sample(predictive, sample, stream);
        nk_try_all_plans(&search, (int)plans);
    } else {
        nk_evolve(&search, sample, stream);
    }
    nk_copy(nk_kept_plan(lookahead, row), search.plans, length);
    nk_write_plan(lookahead, row, search.plans, 1);
}

#endif
