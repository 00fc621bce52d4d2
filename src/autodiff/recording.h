/* Makes the tape of a model's log likelihood, by running the model on symbols. */
#ifndef AUTODIFF_RECORDING_H
#define AUTODIFF_RECORDING_H

#include "autodiff/tape.h"
#include "model/problem.h"

/* Collective. The problem must have its time series, and have been audited. Returns NULL on
 * success. Otherwise it returns why there is no tape, as a phrase to follow the words "the
 * model". */
const char *recording_make_tape(Arena *arena, const Problem *problem, AdTape *tape);

#endif
