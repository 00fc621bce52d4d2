/* The evidence by bridge sampling (Meng and Wong, 1996), which depends only on where a sampler has
 * ended. Its own running product misses the mass of a mode that it found late. */
#ifndef SMC_INFER_EVIDENCE_H
#define SMC_INFER_EVIDENCE_H

#include "smc/infer/fit.h"

/* Between the fit's draws, of which a share `fresh` are independent, and as many from the Student
 * law of that shape. */
Status evidence_by_bridge(const Fit *fit, const double *shape, int particles, double fresh,
                          LogMean *evidence);

#endif
