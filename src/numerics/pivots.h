/* Chooses the unknown for which each derived target is solved; see kernel/model/derived_targets.h.
 * Not collective. */
#ifndef NUMERICS_PIVOTS_H
#define NUMERICS_PIVOTS_H

#include "model/problem.h"

/* Adds an element of DERIVED to the problem's targets, and marks its pivot as a target. Call it
 * once the parameters that are targets have been marked. `location` is where it was asked for. */
Status pivots_add_target(Problem *problem, int element, Location location);

#endif
