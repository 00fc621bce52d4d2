/* What a live experiment adds to an actor: a belief, lookahead, and steps past the horizon. */
#ifndef SESSION_EXPERIMENT_H
#define SESSION_EXPERIMENT_H

#include "session/actor.h"

/* Collective. Reads the run and any policy, and creates the paths and the belief. */
Status experiment_open(NestorActor *actor);

/* Conditions the belief on the observation at model.step, which is in the paths. On a refusal the
 * belief stays as it was. */
Status experiment_observe(NestorActor *actor, Location location);

/* Makes room in the paths for the action at model.step, and for a plan that starts with it. */
void experiment_extend(NestorActor *actor);

/* Replaces those values of action `step` for which `applied` is not NaN. */
void experiment_apply(NestorActor *actor, int step, const double *applied);

/* Adds the posterior and the expected information to a report. */
void experiment_report(const NestorActor *actor, Arena *arena, Tree *report);

#endif
