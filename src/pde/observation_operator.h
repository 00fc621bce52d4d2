/* The observation operator of a probe or a measurement: cubic Lagrange interpolation of one field,
 * through the nearest four nodes on each axis. */
#ifndef PDE_OBSERVATION_OPERATOR_H
#define PDE_OBSERVATION_OPERATOR_H

#include "base/memory.h"
#include "pde/equation.h"

typedef struct {
    double time, position[NK_AXES];
    int field;
} FieldPoint;

/* The weights of this rank's unknowns. The interpolated value is the sum of observation_apply over
 * the ranks, plus observation_boundary_term. */
typedef struct ObservationOperator ObservationOperator;
struct ObservationOperator {
    FieldPoint point;
    int nodes; /* on each axis */
    /* With two more nodes, to estimate the interpolation error. */
    const ObservationOperator *quintic;
    int count;
    int *unknown;   /* [count] */
    double *weight; /* [count] */
};

/* Returns one operator for each of point[count]. */
ObservationOperator *observation_operators_create(Memory *memory, const Mesh *mesh,
                                                  const FieldPoint *point, int count);

/* The contribution of the Dirichlet boundary values. */
double observation_boundary_term(const ObservationOperator *op, const Equation *equation);

/* Applies the operator to unknowns that are `stride` apart. */
static inline double observation_apply(const ObservationOperator *op, const double *values,
                                       int stride) {
    double sum = 0;
    for (int i = 0; i < op->count; i++)
        sum += op->weight[i] * *NK_ROW(values, op->unknown[i], stride);
    return sum;
}

/* Adds `amount` times the operator's transpose to `values`. */
static inline void observation_add_adjoint(const ObservationOperator *op, double amount,
                                           double *values, int stride) {
    for (int i = 0; i < op->count; i++)
        *NK_ROW(values, op->unknown[i], stride) += op->weight[i] * amount;
}

#endif
