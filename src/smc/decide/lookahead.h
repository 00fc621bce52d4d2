/* Chooses actions by lookahead from each episode's belief, with no training. docs/lookahead.md
 * describes the methods and their sizes. */
#ifndef SMC_DECIDE_LOOKAHEAD_H
#define SMC_DECIDE_LOOKAHEAD_H

#include "smc/decide/features.h"
#include "smc/decide/objective.h"

/* For control, where more than one scenario is called for. */
enum { LOOKAHEAD_SCENARIOS = 8 };

typedef struct {
    Goal goal;
    bool random_state; /* a hidden state may have noise */
    double slew_penalty;
    LookaheadSizes sizes;
    Features features; /* none if the goal is information about all the unknowns, or reward */
    bool reports_information; /* each action sets design.information */
} LookaheadSettings;

/* Chooses the sizes that are 0. */
LookaheadSizes lookahead_complete_sizes(const Problem *problem, const LookaheadSettings *settings);

/* The groups of kernels that lookahead needs. */
unsigned lookahead_kernels(const Problem *problem, Goal goal);

/* One worker's beliefs and plans. */
typedef struct {
    const Backend *backend;
    const Problem *problem;
    bool is_control;
    NkPosteriorArgs posterior; /* its `sets` is NULL if nothing is hidden */
    NkDesignLookaheadArgs design;
    NkControlLookaheadArgs control;
} Lookahead;

/* `space` is on the device, and the settings' sizes are complete. */
Lookahead *lookahead_create(Memory *memory, const Problem *problem,
                            const LookaheadSettings *settings, NkActionSpace space, int max_rows);

/* Conditions the beliefs on the observations at model->step; step 0 starts them. */
void lookahead_observe(Lookahead *lookahead, const NkModelArgs *model);

/* Sets each path's action `step`, once the observation at `step` has been taken in. */
void lookahead_act(Lookahead *lookahead, const NkModelArgs *model, int step);

/* Instead of lookahead_act, for an action that is in the paths already: only sets
 * design.information. */
void lookahead_assess(Lookahead *lookahead, const NkModelArgs *model, int step);

int lookahead_depth(const Lookahead *lookahead);

#endif
