/* The observation operator of a probe or a measurement: cubic Lagrange interpolation of one field,
 * through the nearest four nodes on each axis. */
#ifndef PDE_OBSERVATION_OPERATOR_H
#define PDE_OBSERVATION_OPERATOR_H

#include "base/memory.h"
#include "pde/equation.h"

typedef struct {
    double time, position[NK_AXES];
    int field;
} Spot;

/* The weights of this rank's unknowns. The interpolated value is the sum of observation_apply over
 * the ranks, plus observation_boundary_term. */
typedef struct Gauge Gauge;
struct Gauge {
    Spot spot;
    int points;         /* on each axis */
    const Gauge *finer; /* with two more nodes, to estimate the interpolation error */
    int count;
    int *unknown;   /* [count] */
    double *weight; /* [count] */
};

/* Returns one operator for each of point[count]. */
Gauge *gauges_create(Memory *memory, const Mesh *mesh, const Spot *spot, int count);

/* The contribution of the Dirichlet boundary values. */
double gauge_walls(const Gauge *gauge, const Equation *equation);

/* Applies the operator to unknowns that are `stride` apart. */
static inline double gauge_read(const Gauge *gauge, const double *values, int stride) {
    double sum = 0;
    for (int i = 0; i < gauge->count; i++)
        sum += gauge->weight[i] * *NK_ROW(values, gauge->unknown[i], stride);
    return sum;
}

/* Adds `amount` times the operator's transpose to `values`. */
static inline void gauge_spread(const Gauge *gauge, double amount, double *values, int stride) {
    for (int i = 0; i < gauge->count; i++)
        *NK_ROW(values, gauge->unknown[i], stride) += gauge->weight[i] * amount;
}

#endif
