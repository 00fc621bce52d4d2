/* Compares policies on pilot episodes, which all of them share. */
#ifndef SESSION_TRIAL_H
#define SESSION_TRIAL_H

#include "session/policy_session.h"

/* One policy's results on the first of the pilot episodes. */
typedef struct {
    int episodes;
    double *merit; /* [episodes] on every rank; higher is better */
    Estimate value;
} Trial;

/* Collective. `name` is for the progress. */
Status trial_run(const PolicySession *session, ActionRule rule, int episodes, const char *name,
                 Trial *trial);

/* How far `first` is ahead of `second`, on the episodes that both have run. */
Estimate trial_lead(const Trial *first, const Trial *second);

bool trial_is_ahead(const Trial *first, const Trial *second, double standard_errors);

#endif
