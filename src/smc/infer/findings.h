/* What a model admits on a record, as kernel/swarm/audit.h finds it. */
#ifndef SMC_INFER_FINDINGS_H
#define SMC_INFER_FINDINGS_H

#include "smc/infer/inference.h"

typedef struct {
    NkFault fault[NK_FINDINGS];
    int traits;
} Findings;

/* Also sets the rules of the record, and of the inference's copy of it. */
Status findings_gather(Inference *inference, Findings *findings);

/* Whether the Kalman filter is exact, at some values of the unknowns. If not, the error says why.
 * The Kalman kernels must have been compiled. */
Status findings_require_linear(const Inference *inference, const Findings *findings);

#endif
