#ifndef SMC_FIT_TAPING_H
#define SMC_FIT_TAPING_H

#include "smc/filter/inference.h"

enum { TAPING_CHECKED_DRAWS = 128 };

/* Gives the inference a tape of its likelihood, if that is exact, the back end is the CPU, and the
 * tape agrees with the compiled model. Otherwise it sets *obstacle to why not, to complete "the
 * model ...", or to NULL if no tape was to be expected. */
Status taping_try(Arena *arena, Inference *inference, const char **obstacle);

/* Sets *agrees to whether the tape's log likelihoods are the compiled model's, at nearly all of
 * position[count][unknowns]. It uses no random numbers. */
Status taping_check(Inference *inference, const double *position, int count, bool *agrees);

#endif
