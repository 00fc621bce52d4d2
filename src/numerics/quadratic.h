/* Fits a concave quadratic to a function's values at some particles. Not collective. */
#ifndef NUMERICS_QUADRATIC_H
#define NUMERICS_QUADRATIC_H

#include "base/memory.h"

/* All of the arrays are working space. */
typedef struct {
    int fields, count, terms;
    double *weight;      /* [count] */
    double *design;      /* [terms + 1][count] */
    double *gram;        /* [terms + 1][terms + 1] */
    double *mean, *root; /* [fields] and [fields][fields], of the particles */
    double *curvature;   /* [fields + 1][fields] */
} Quadratic;

int quadratic_terms(int fields);
Quadratic quadratic_create(Memory *memory, int fields, int count);

/* From state[fields][count] and height[count], to twist[nk_twist_length]. */
void quadratic_fit(const Quadratic *quadratic, const double *state, const double *height,
                   double *twist);

#endif
