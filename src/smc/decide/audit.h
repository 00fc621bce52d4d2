/* Finds out what can be done with a model, by running it under random and extreme actions. */
#ifndef SMC_DECIDE_AUDIT_H
#define SMC_DECIDE_AUDIT_H

#include "model/problem.h"

/* Takes what an audit needs, for counting. */
void audit_reserve(Memory *memory, const Problem *problem);

/* Collective. Refuses a model that cannot be simulated. */
Status audit_simulation(const Backend *backend, const Problem *problem, uint32_t seed);

/* Collective. Refuses a model whose seen outcomes have no density.
 * `traits` gets NK_INFORMATIVE, NK_NOT_GAUSSIAN and NK_RANDOM_STATE, where they apply. */
Status audit_density(const Backend *backend, const Problem *problem, uint32_t seed, int *traits);

/* Sets *traits as nk_probe_step does, for a model with inputs. */
Status audit_steps(const Backend *backend, const Problem *problem, uint32_t seed, int *traits);

#endif
