/* What can be proved of a model on a time series, for all states and all values of its unknowns, by
 * symbolic execution. The audit can only find counterexamples; a proof shows that there are
 * none. */
#ifndef SMC_FILTER_PROOF_H
#define SMC_FILTER_PROOF_H

#include "model/problem.h"

typedef struct {
    bool noiseless; /* nothing latent is random, so one particle gives the likelihood */
    bool adapted;   /* the observation is linear in the last move's noise, so guiding is exact */
    bool linear;    /* the Kalman filter is exact */
    /* The next three fields apply only to a linear model. */
    NkLinearity linearity;
    bool normal_observations; /* a simulated observation is normal or lognormal too */
    bool may_abort; /* the model ends the program in some states, which particles would reveal */
    /* Why the model is not linear. If `linear` is false and this has no fault, it is undecided. */
    NkFault nonlinear;
    NkFault fault[NK_CAPABILITY_COUNT]; /* as the audit's, but over all paths through the code */
} Proof;

/* Collective. The problem must have its time series. */
Proof proof_attempt(Arena *arena, const Problem *problem);

typedef struct Prover Prover;

/* Collective. A prover answers any number of calls of prover_refutes_conjugacy. */
Prover *prover_create(Arena *arena, const Problem *problem);

/* Collective. Whether the unknowns marked in linear[unknowns] may enter other than linearly, or
 * other than in the means of normal distributions. An undecided case gives false. */
bool prover_refutes_conjugacy(Prover *prover, const double *linear);

#endif
