/* What can be proved of a model on a time series, for all states and all values of its unknowns, by
 * symbolic execution. The audit can only find examples; this is what shows that there are none. */
#ifndef SMC_FILTER_PROOF_H
#define SMC_FILTER_PROOF_H

#include "model/problem.h"

typedef struct {
    bool noiseless; /* nothing random is hidden, so one particle gives the likelihood */
    bool adapted;   /* the observation is linear in the last move's noise, so a guide is exact */
    bool linear;    /* the Kalman filter is exact */
    /* These three say more of a linear model. */
    NkLinearity linearity;
    bool normal_outcomes; /* a new observation is normal or lognormal too */
    bool guarded;         /* it ends the program in some states, which particles would show */
    /* Why it is not linear. If there is no fault here either, the question is open. */
    NkFault nonlinear;
    NkFault fault[NK_FINDINGS]; /* as the audit's, but on paths that it may never have taken */
} Proof;

/* Collective. The problem must have its record. */
Proof proof_attempt(Arena *arena, const Problem *problem);

typedef struct Prover Prover;

/* Collective. For questions that are asked one after another. */
Prover *prover_create(Arena *arena, const Problem *problem);

/* Collective. Whether the unknowns that `linear`[unknowns] marks may enter other than linearly, or
 * other than in the means of normal distributions. False also if that is left open. */
bool prover_refutes_conjugacy(Prover *prover, const double *linear);

#endif
