/* Finds the cells within which a model's terms jump, kink or spike, and averages the terms there.
 *
 * The values at the nodes place such a feature only to half a cell, or miss it. With the averages
 * of Tikhonov and Samarskii (1961), the scheme converges at the second order wherever it falls. */
#ifndef PDE_AVERAGES_H
#define PDE_AVERAGES_H

#include "pde/equation.h"

CellAverages *averages_create(Arena *arena, const Equation *equation);

/* Makes the equation use averages, in the cells that are marked from then on. */
void averages_attach(Arena *arena, Equation *equation);

/* The resolution of a search for rough cells: points per cell, and a seed that selects them. */
typedef struct {
    int points, seed;
} CellSearch;

/* Collective. Sets the initial values, averaged over the rough cells, and says if there are any. */
bool averages_initial(CellAverages *averages, double time, CellSearch search, double *unknowns);

/* Collective. Marks the cells where FLUX, RATE or BOUNDARY is rough at this time, and says if any
 * cell is marked. typical[fields] are the fields' magnitudes. */
bool averages_mark(CellAverages *averages, double time, CellSearch search, const double *unknowns,
                   const double *typical);

/* Times within a step at which the model is searched, and the most points in a cell at each. */
enum { TIMES_PER_STEP = 32, MAX_POINTS_PER_TIME = 32 };

/* Collective. As averages_mark, but at TIMES_PER_STEP times within a step, and only for terms that
 * can move. Each time has its own points. The marks last until the next call. */
bool averages_mark_between(CellAverages *averages, double start, double step, CellSearch search,
                           const double *unknowns, const double *typical);

/* A term that cannot move is searched again only as the solution changes: at the steps whose
 * numbers are powers of 4. */
static inline bool averages_search_due(double step) {
    int exponent = 0;
    return frexp(step, &exponent) == 0.5 && exponent % 2 == 1;
}

/* Whether some term depends on both time and position, so that its rough cells can move. */
bool averages_can_move(const Model *model);

/* Drops the marks of moving terms, except those made since the last call, or by the last
 * averages_mark_between. */
void averages_age_marks(CellAverages *averages);

#endif
