/* What the maximisers share: choosing among their ends, and checking that the choice is a maximum.
 */
#ifndef SMC_INFER_SUMMIT_H
#define SMC_INFER_SUMMIT_H

#include "smc/infer/climb.h"
#include "smc/infer/fit.h"

/* The mean of a chain's positions over the last `share` of the trace. */
void summit_average(const Fit *fit, int chain, double share, double *position);

/* Takes the best of end[count][unknowns]. Sets the fit's estimate, sds, log likelihood, failed
 * starts and doubt. */
Status summit_conclude(Fit *fit, const double *end, int count);

/* The inference's log likelihood, as the mean of some filters. */
typedef struct {
    Inference *inference;
    int particles, replicates;
} Landscape;

Surface summit_surface(Landscape *landscape);

#endif
