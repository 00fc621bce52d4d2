/* Averages a model's terms over their rough cells. With the averages of Tikhonov and Samarskii
 * (1961), the scheme converges at the second order wherever a jump falls. */
#ifndef PDE_AVERAGES_H
#define PDE_AVERAGES_H

#include "pde/rough_cells.h"

/* Makes the equation use averages, in whichever of its cells are marked at the time. */
void averages_attach(Arena *arena, Equation *equation, const RoughCells *cells);

/* Replaces the initial values in the cells where INITIAL is marked. */
void averages_initial(const CellAverages *averages, double time, double *unknowns);

#endif
