/* Which methods a model admits on a time series, as kernel/filter/audit.h finds it. */
#ifndef SMC_FILTER_CAPABILITIES_H
#define SMC_FILTER_CAPABILITIES_H

#include "smc/filter/inference.h"
#include "smc/filter/proof.h"

typedef struct {
    NkFault fault[NK_CAPABILITY_COUNT];
    int traits;
} Capabilities;

/* Runs the audit. Also sets the time series' observation rules, on the host and on the device. */
Status capabilities_gather(Inference *inference, Capabilities *capabilities);

/* Adds the faults that the audit missed, and assumes latent noise unless it is proved absent. */
void capabilities_merge_proof(Capabilities *capabilities, const Proof *proof);

/* Fails, with the reason, unless the Kalman filter is exact. If the proof is undecided, linearity
 * is tested at some values of the unknowns, for which the Kalman kernels must have been
 * compiled. */
Status capabilities_require_linear(const Inference *inference, const Capabilities *capabilities,
                                   const Proof *proof);

#endif
