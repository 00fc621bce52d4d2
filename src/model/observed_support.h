/* The values that a model can give to each observed field, as proved by symbolic execution. */
#ifndef MODEL_OBSERVED_SUPPORT_H
#define MODEL_OBSERVED_SUPPORT_H

#include "model/problem.h"

typedef struct {
    double low, high;
    double whole; /* 1 if only whole numbers are possible, and otherwise 0 */
} ObservedSupport;

/* Collective. Returns [observed fields], or NULL if nothing can be ruled out. */
const ObservedSupport *observed_support_find(Arena *arena, const Problem *problem);

/* Refuses an observation that lies outside the support, which may be NULL. A NaN is missing. */
Status observed_support_check(const ObservedSupport *support, Names fields,
                              const double *observation, Location location);

#endif
