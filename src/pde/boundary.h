/* Boundary conditions, field by field: Dirichlet values on the walls, and ghost values past them.
 * Nothing here is collective. */
#ifndef PDE_BOUNDARY_H
#define PDE_BOUNDARY_H

#include "pde/equation.h"

typedef enum {
    GHOSTS_SECOND_ORDER, /* one layer, for the scheme */
    GHOSTS_FOURTH_ORDER  /* all layers of the padding, for the truncation error */
} GhostKind;

Boundary *boundary_create(Arena *arena, int fields);

/* Sets the Dirichlet values in the equation's padded array. */
void boundary_set_dirichlet(const Equation *equation, double time);

/* Sets the ghost values past the walls. Call boundary_set_dirichlet first. */
void boundary_fill_ghosts(const Equation *equation, double time, GhostKind kind);

/* The value to which a Dirichlet wall sets a field at a node, or 0 if none does. */
double boundary_value(const Equation *equation, double time, const int *node, int field);

/* What BOUNDARY sets at a position, given solution[fields] there. The next call overwrites it. */
const double *boundary_at(const Equation *equation, double time, const double *position, int wall,
                          const double *solution);

/* Fails if BOUNDARY has misused `f` since boundary_set_dirichlet was last entered. A misuse also
 * leaves NaN in the padded array, so that no solve can go on with it. */
Status boundary_check_use(const Equation *equation);

/* Refuses an INITIAL that reads a field before it sets it, at any of this rank's nodes. */
Status boundary_check_initial(const Equation *equation, double time);

#endif
