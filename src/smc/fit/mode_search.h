/* Searches a posterior for its modes, by routes that no sampler takes. */
#ifndef SMC_FIT_MODE_SEARCH_H
#define SMC_FIT_MODE_SEARCH_H

#include "numerics/student_mixture.h"
#include "smc/fit/log_posterior.h"

/* Appends to `modes` a rough approximation of each mode that it finds, unless that surely has a log
 * mass below `min_log_mass`. known[unknowns] is a point of high density. The posterior must be
 * untempered. */
Status mode_search(LogPosterior *posterior, PointGroup *points, const double *known,
                   double min_log_mass, StudentMixture modes);

#endif
