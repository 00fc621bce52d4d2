/* Finds out what a model supports, by simulating episodes under random and extreme actions. */
#ifndef SMC_DECIDE_AUDIT_H
#define SMC_DECIDE_AUDIT_H

#include "model/problem.h"

/* Adds an audit's needs to a counting Memory. */
void audit_reserve(Memory *memory, const Problem *problem);

/* Collective. Refuses a model that cannot be simulated. */
Status audit_simulation(const Backend *backend, const Problem *problem, uint32_t seed);

/* Collective. Refuses a model whose observations have no density. Sets NK_INFORMATIVE,
 * NK_NOT_GAUSSIAN and NK_HAS_LATENT_NOISE in *traits, where they apply. */
Status audit_density(const Backend *backend, const Problem *problem, uint32_t seed, int *traits);

/* Collective. Finds whether a transition can be subdivided, and whether RATE has pulses. Sets
 * *traits as nk_probe_step and nk_probe_rate do. */
Status audit_steps(const Backend *backend, const Problem *problem, uint32_t seed, int *traits);

#endif
