/* Reads a field between the nodes, by cubics through the nearest four on each axis. */
#ifndef PDE_OBSERVATION_OPERATOR_H
#define PDE_OBSERVATION_OPERATOR_H

#include "base/memory.h"
#include "pde/equation.h"

typedef struct {
    double time, position[NK_AXES];
    int field;
} Spot;

/* The part that this rank's unknowns play. The sum over ranks and the walls' part are the rest. */
typedef struct Gauge Gauge;
struct Gauge {
    Spot spot;
    int points;         /* on an axis */
    const Gauge *finer; /* with two more, to judge this one by */
    int count;
    int *unknown;   /* [count] */
    double *weight; /* [count] */
};

/* One for each of spot[count]. */
Gauge *gauges_create(Memory *memory, const Mesh *mesh, const Spot *spot, int count);

/* What the values on Dirichlet walls add. */
double gauge_walls(const Gauge *gauge, const Equation *equation);

/* For unknowns that are `stride` apart. */
static inline double gauge_read(const Gauge *gauge, const double *values, int stride) {
    double sum = 0;
    for (int i = 0; i < gauge->count; i++)
        sum += gauge->weight[i] * *NK_ROW(values, gauge->unknown[i], stride);
    return sum;
}

/* The transpose of that. */
static inline void gauge_spread(const Gauge *gauge, double amount, double *values, int stride) {
    for (int i = 0; i < gauge->count; i++)
        *NK_ROW(values, gauge->unknown[i], stride) += gauge->weight[i] * amount;
}

#endif
