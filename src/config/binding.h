/* Matches a run file's parameters, priors, actions and time to a model's declarations. */
#ifndef CONFIG_BINDING_H
#define CONFIG_BINDING_H

#include "config/settings.h"
#include "config/stored_posterior.h"

/* How to treat a parameter that has both a value and a prior. */
typedef enum {
    PREFER_PRIOR,
    PREFER_VALUE,
    PREFER_BOTH /* it is unknown to a filter, and has its value in every episode */
} ParameterPreference;

/* Resets all of the problem except its model, and sets its parameters, unknowns and priors. */
Status binding_read_parameters(Arena *arena, const Tree *run, const StoredPosterior *posterior,
                               ParameterPreference preference, Problem *problem);

/* As binding_read_parameters with PREFER_VALUE, after the map `overrides` has replaced some of the
 * values under `parameters`. */
Status binding_read_overridden(Arena *arena, const Tree *run, const Tree *overrides,
                               const StoredPosterior *posterior, Problem *problem);

/* Refuses a priors_from that supplies no prior, and notes any of its parameters that the run file
 * overrides. */
Status binding_check_posterior(Arena *arena, const Tree *run, const StoredPosterior *posterior,
                               const Problem *problem);

/* Sets the problem's actions, targets and time steps. Call it after binding_read_parameters. */
Status binding_read_episodes(Arena *arena, const Tree *run, const Settings *settings,
                             ParameterPreference preference, Problem *problem);

/* Puts the parameters, priors and actions into `root`, in the model's order and in canonical
 * form. */
void binding_write(Arena *arena, const Tree *run, const Model *model, Tree *root);

/* Sets problem->actions. Data need `only_choices`, whose names they hold. */
Status binding_read_actions(Arena *arena, const Tree *run, bool only_choices, Problem *problem);

/* Sets what the integrator of RATE takes from the settings. */
void binding_read_integration(const Settings *settings, Problem *problem);

#endif
