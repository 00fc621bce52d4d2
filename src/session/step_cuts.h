/* Ends transitions at the times of an inputs file, so that no change of an input is stepped over.
 * A model that does not use dt moves in whole steps, and is never cut. */
#ifndef SESSION_STEP_CUTS_H
#define SESSION_STEP_CUTS_H

#include "session/run.h"

/* Collective. If the problem's record has steps to cut, replaces it. */
Status step_cuts_make(Run *run);

/* Refuses a job whose steps are cut, if the audit's traits say that a step cannot be divided. */
Status step_cuts_admit(const Run *run, int traits);

/* Collective. step_cuts_admit for episodes, with an audit of its own. The job has been placed. */
Status step_cuts_audit_episodes(const Run *run);

#endif
