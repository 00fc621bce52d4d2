/* Finds what stops a model from vectorising. GCC's own notes name Nestor's loop, and seldom the
 * model's line. So every suspect in the model is replaced with plain arithmetic, and they are put
 * back by bisection. Not collective. */
#ifndef MODEL_SCALAR_CAUSE_H
#define MODEL_SCALAR_CAUSE_H

#include "model/kernels.h"

/* Returns text such as "model.c:12: the call of lgamma", or NULL if no one suspect is to blame. The
 * answer is cached, as it takes several compilations. */
const char *scalar_cause_find(Arena *arena, const Problem *problem, CpuTarget target);

#endif
