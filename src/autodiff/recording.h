/* Makes the tape of a model's log likelihood, by running the model on symbols. */
#ifndef AUTODIFF_RECORDING_H
#define AUTODIFF_RECORDING_H

#include "autodiff/tape.h"
#include "model/problem.h"

/* Collective. The problem must have its record, and have been audited. Returns NULL, or why the
 * model has no tape, to complete "the model ...". */
const char *recording_make_tape(Arena *arena, const Problem *problem, AdTape *tape);

#endif
