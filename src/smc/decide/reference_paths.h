/* Sweeps that repeat given trajectories: the conditional sweep, and backward sampling.
 *
 * A trajectory is a function of its actions' levels and of the random numbers that its world drew.
 * So its script is those levels and the names of those numbers, and replaying the script rebuilds
 * all the rest, clouds and recurrent states included, under the present policy. In these variables
 * no transition density is needed, and any past can be joined to any future. */
#ifndef SMC_DECIDE_REFERENCE_PATHS_H
#define SMC_DECIDE_REFERENCE_PATHS_H

#include "comm/islands.h"
#include "smc/decide/objective.h"

/* The script that each island keeps from one conditional sweep to the next. Every rank holds all.
 */
typedef struct {
    int islands;
    size_t length; /* (horizon + 1) x (2 + actions) */
    /* [islands][length] for each step: 1 + its cue's particle (0 before the first sweep), its
     * round, and the levels that led to it. */
    double *script;
} References;

References references_create(Memory *memory, const Problem *problem, int islands);

/* Collective. After a sweep, in which each rank has changed its own. */
void references_share(const References *references, const Islands *islands);

typedef struct Script Script;

Script *script_create(Memory *memory, Trajectories *trajectories, int most_rows);

/* Resampling must be multinomial. Sweeps the trajectories' batch as their settings say, and renews
 * its islands' references. The population's final weights and genealogy then give the paths to
 * learn from. */
void script_sweep(Script *script, const FeynmanKac *model, References *references);

#endif
