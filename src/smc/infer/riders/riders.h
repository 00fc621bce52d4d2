/* The methods that need more of the host than a kernel does. Each sets tracking->rider, and has the
 * course keep its state. */
#ifndef SMC_INFER_RIDERS_H
#define SMC_INFER_RIDERS_H

#include "smc/infer/tracking.h"

void twisted_mount(Memory *memory, Tracking *tracking);
void coupled_mount(Memory *memory, Tracking *tracking);
void unbiased_mount(Memory *memory, Tracking *tracking);
void enkf_mount(Memory *memory, Tracking *tracking);
void transport_mount(Memory *memory, Tracking *tracking);

/* Collective. The two ensemble filters start each row with this. */
Status ensemble_forecast(const Swarms *swarms, int row);

#endif
