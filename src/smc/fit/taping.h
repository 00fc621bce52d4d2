/* Records the exact likelihood as a tape for automatic differentiation, and checks the tape against
 * the compiled model. */
#ifndef SMC_FIT_TAPING_H
#define SMC_FIT_TAPING_H

#include "smc/filter/inference.h"

enum { TAPING_CHECKED_DRAWS = 128 };

/* Gives the inference a tape of its likelihood, if that is exact, the back end is the CPU, and the
 * tape agrees with the compiled model. If recording or the check fails, *obstacle is the reason, as
 * words that complete "the model ...". Otherwise it is NULL. */
Status taping_record(Arena *arena, Inference *inference, const char **obstacle);

/* Sets *agrees to whether the tape's log likelihoods match the compiled model's at nearly all of
 * unconstrained[count][unknowns]. It uses up no random numbers. */
Status taping_check(Inference *inference, const double *unconstrained, int count, bool *agrees);

#endif
