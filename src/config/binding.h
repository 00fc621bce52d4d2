/* Matches a run file's parameters, priors, actions and time to a model's declarations. */
#ifndef CONFIG_BINDING_H
#define CONFIG_BINDING_H

#include "config/settings.h"
#include "io/hdf5/posterior_file.h"

/* What a parameter is when it has both a value and a prior. */
typedef enum {
    PREFER_PRIOR,
    PREFER_VALUE,
    PREFER_BOTH /* it is unknown to a filter, and has its value in every episode */
} Preference;

/* Starts the problem afresh, but for its model. */
Status bind_parameters(Arena *arena, const Tree *run, const StoredPosterior *posterior,
                       Preference preference, Problem *problem);

/* Refuses a priors_from that the binding has made no use of, and notes any parameter of it that
 * the run file gives otherwise. */
Status binding_require_posterior(Arena *arena, const Tree *run, const StoredPosterior *posterior,
                                 const Problem *problem);

/* Then the actions, the targets and the time. */
Status bind_episodes(Arena *arena, const Tree *run, const Settings *settings, Preference preference,
                     Problem *problem);

/* Puts the parameters, priors and actions into `root`, in the model's order and in one spelling. */
void binding_write(Arena *arena, const Tree *run, const Model *model, Tree *root);

#endif
