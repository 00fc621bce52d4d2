/* The sparse Jacobian of an equation's rates, by coloured central differences (Curtis, Powell and
 * Reid 1974). Unknowns of one colour share no row, so they are perturbed together. */
#ifndef PDE_JACOBIAN_H
#define PDE_JACOBIAN_H

#include "pde/equation.h"

/* The pattern is symmetric, and has all fields of a node together. A matrix is an array [entries],
 * by rows. */
typedef struct {
    const Equation *equation;
    int entries;
    int *row_start;            /* [size + 1] */
    int *column;               /* [entries] PETSc's index */
    int *row;                  /* [entries] */
    int *padded_column;        /* [entries] the column's index in a padded array */
    int filler_count, *filler; /* zero entries that only keep the pattern symmetric */
    int colours;
    int *entry_start, *entry;         /* [colours + 1], [entries] the entries of each colour */
    int *perturbed_start, *perturbed; /* the padded indices of each colour, stored likewise */
    double *base, *increment; /* [padded_size] the unperturbed values; the difference steps */
    double *rate[3];          /* [size] below, at and above the unknowns */
} Jacobian;

/* The entries of a row that is away from the walls. */
int jacobian_row_length(const Model *model, int dimensions);

Jacobian *jacobian_create(Arena *arena, const Equation *equation);

/* Sets `matrix` to the Jacobian times `step`. typical[fields] are the fields' magnitudes. */
void jacobian_evaluate(const Jacobian *jacobian, double time, const double *unknowns,
                       const double *typical, double step, double *matrix);

/* Refuses a wall on which a field has no condition, though one of `count` matrices shows that it
 * needs one. Not collective. */
Status jacobian_require_conditions(const Jacobian *jacobian, const double *matrices, int count);

/* Sets out[fields] to a bound on what the other fields, with magnitudes amount[fields], add to any
 * row of each field. */
void jacobian_cross_bound(const Jacobian *jacobian, const double *matrix, const double *amount,
                          double *out);

#endif
