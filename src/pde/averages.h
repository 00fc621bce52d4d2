/* Finds the cells within which a model's terms jump, kink or spike, and averages the terms there.
 *
 * The values at the nodes place such a feature only to half a cell, or miss it. With the averages
 * of Tikhonov and Samarskii (1961), the scheme converges at the second order wherever it falls. */
#ifndef PDE_AVERAGES_H
#define PDE_AVERAGES_H

#include "pde/equation.h"

CellAverages *averages_create(Arena *arena, const Equation *equation);

/* How closely to look: points in each cell, and a number that chooses among sets of them. */
typedef struct {
    int points, seed;
} Search;

/* Collective. Sets the initial values, averaged over the rough cells, and says if there are any. */
bool averages_initial(CellAverages *averages, double time, Search search, double *unknowns);

/* Collective. Marks the cells where FLUX, RATE or BOUNDARY is rough at this time, and says if any
 * cell is marked. typical[fields] are the fields' magnitudes. */
bool averages_mark(CellAverages *averages, double time, Search search, const double *unknowns,
                   const double *typical);

/* Times within a step at which the model is searched, and the most points in a cell at each. */
enum { BETWEEN_STEPS = 32, MAX_POINTS_BETWEEN = 32 };

/* Collective. The same at each of those times in a step, for the terms that can move. Every time
 * has its own points. These marks last until the next such search. */
bool averages_mark_between(CellAverages *averages, double start, double step, Search search,
                           const double *unknowns, const double *typical);

/* A term that stays put need be searched again only as the solution changes: at the steps whose
 * numbers are powers of 4. */
static inline bool averages_are_due(double step) {
    int exponent = 0;
    return frexp(step, &exponent) == 0.5 && exponent % 2 == 1;
}

/* Whether some term depends on both time and position, so that its rough cells can move. */
bool averages_can_move(const Model *model);

/* Forgets the marks of such terms, but for those that the last search of each kind made. */
void averages_forget(CellAverages *averages);

/* Replaces the marked terms in `rates`, which are those of the equation's padded values. */
void averages_correct_rates(const CellAverages *averages, double time, double *rates);

/* BOUNDARY's averages about a place in the padded array, which the next call overwrites. NULL if
 * that is not marked, or if `averages` is NULL. */
const double *averages_boundary(const CellAverages *averages, double time, int wall, int place);

#endif
