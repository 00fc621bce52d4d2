/* Cuts transitions at the times of an inputs file, so that no step spans a change of an input. A
 * model that does not use dt moves in whole steps, and is never cut. */
#ifndef SESSION_STEP_CUTS_H
#define SESSION_STEP_CUTS_H

#include "config/run.h"

/* Collective. Replaces the problem's time series with a cut one, if any step needs cutting. */
Status step_cuts_make(Run *run);

/* Refuses a run whose steps are cut, if the audit's `traits` show that a step cannot be divided. */
Status step_cuts_validate(const Run *run, int traits);

/* Collective, after placement_choose. Audits the steps of a model for episodes, notes whether
 * its RATE has pulses, and calls step_cuts_validate. */
Status step_cuts_audit_episodes(Run *run);

#endif
