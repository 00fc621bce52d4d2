/* The state behind a NestorActor. It acts on a stored policy alone, or runs a live experiment,
 * which has the model and a belief. Each rank runs its own copy on the CPU, since one episode is
 * too little work for a GPU. So device memory is host memory, and the paths are used in place. */
#ifndef SESSION_ACTOR_H
#define SESSION_ACTOR_H

#include "io/csv/experiment_log.h"
#include "io/hdf5/policy_file.h"
#include "session/call.h"
#include "smc/decide/lookahead.h"

struct NestorActor {
    Call call;
    Run run;
    NestorActorInfo info;
    Names observations, actions;
    const ActionSpace *space;
    const ObservedSupport *support;
    const Policy *policy; /* NULL if lookahead chooses */
    Actor actor;
    InnerFilter *policy_filter;
    NkModelArgs model; /* model.step counts the observations since the last reset */

    /* The rest is for a live experiment, which has `lookahead`. */
    Lookahead *lookahead;
    int capacity;        /* of the paths, in actions */
    double *saved_sets;  /* the belief before the latest observation */
    ExperimentLog *log;  /* or NULL */
    bool outlier;        /* the latest observation was one */
    bool resumed;        /* the log has been replayed, and nothing has been asked since */
    Arena *report_arena; /* holds the text of nestor_actor_report */
};

/* The action that answers the latest observation. */
static inline const double *actor_pending(const NestorActor *actor) {
    return nk_action(&actor->model.paths, 0, actor->model.step - 1);
}

Status actor_reset(NestorActor *actor);

/* Takes an observation, and chooses the next action. `applied` may be NULL; otherwise its values
 * that are not NaN replace those of the pending action. A refusal changes nothing. */
Status actor_step(NestorActor *actor, const double *observation, const double *applied,
                  Location location);

#endif
