/* What a model admits on a record, as kernel/filter/audit.h finds it. */
#ifndef SMC_FILTER_CAPABILITIES_H
#define SMC_FILTER_CAPABILITIES_H

#include "smc/filter/inference.h"
#include "smc/filter/proof.h"

typedef struct {
    NkFault fault[NK_FINDINGS];
    int traits;
} Capabilities;

/* Also sets the rules of the record, and of the inference's copy of it. */
Status capabilities_gather(Inference *inference, Capabilities *capabilities);

/* Adds the faults that the audit has missed, and noise wherever it is not proved absent. */
void capabilities_take_proof(Capabilities *capabilities, const Proof *proof);

/* Whether the Kalman filter is exact. If not, the error says why. Where the proof leaves that open,
 * it is tested at some values of the unknowns, for which the Kalman kernels must have been
 * compiled.
 */
Status capabilities_require_linear(const Inference *inference, const Capabilities *capabilities,
                                   const Proof *proof);

#endif
