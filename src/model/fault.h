/* Turns a fault that a kernel recorded into a message for the model's author. */
#ifndef MODEL_FAULT_H
#define MODEL_FAULT_H

#include "model/problem.h"

/* Waits for the back end, and returns STATUS_OK if there was no fault. A model that the method
 * cannot use is bad input; a bad number met during the run is a failure. */
Status fault_explain(const Backend *backend, const Problem *problem, const NkFault *fault);

/* Collective. Explains the first fault among faults[count] of the lowest rank that has one. */
Status fault_report(const Backend *backend, const Problem *problem, const NkFault *faults,
                    int count);

#endif
