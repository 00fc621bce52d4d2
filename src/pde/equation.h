/* A compiled PDE on a mesh: the system of ODEs that the method of lines gives. */
#ifndef PDE_EQUATION_H
#define PDE_EQUATION_H

#include "model/model.h"
#include "pde/mesh.h"

typedef struct Boundary Boundary;
typedef struct CellAverages CellAverages;

/* The calls by which averages over cells (pde/averages.h) replace a model's values at nodes. */
typedef struct {
    /* Replaces the marked terms by their averages in `rates`, which must be the rates at the
     * equation's padded values. */
    void (*correct_rates)(const CellAverages *averages, double time, double *rates);

    /* BOUNDARY's cell averages at a padded index, or NULL if the cell is not marked. The next call
     * overwrites them. */
    const double *(*boundary)(const CellAverages *averages, double time, int wall,
                              int padded_index);
} AveragingHooks;

typedef struct {
    const Model *model;
    const NkEquation *compiled;
    const Mesh *mesh;
    const double *parameters;
    double *padded;  /* [padded_size] the values that were last padded */
    double *scratch; /* [size] */
    double start;    /* the time of the initial values */
    Boundary *boundary;
    CellAverages *averages; /* if not NULL, rough terms are averaged over their cells */
    AveragingHooks averaging;
} Equation;

Equation *equation_create(Arena *arena, const Model *model, const NkEquation *compiled,
                          const Mesh *mesh, const double *parameters, double start);

void equation_initial(const Equation *equation, double time, double *unknowns);

/* Copies the unknowns into `padded`, and sets the Dirichlet values and the ghosts. */
void equation_pad(const Equation *equation, double time, const double *unknowns);

void equation_rates(const Equation *equation, double time, const double *unknowns, double *rates);

/* The rates at the current padded values, after the ghosts past the walls are set again. Not
 * collective. */
void equation_padded_rates(const Equation *equation, double time, double *rates);

/* Estimates the truncation error, as what fourth-order differences would add to the rates. */
void equation_truncation_error(const Equation *equation, double time, const double *unknowns,
                               double *error);

/* Fails if an unknown or its rate is not finite, and names the model's block and the position. */
Status equation_check_finite(const Equation *equation, double time, const double *unknowns);

#endif
