/* Finds the cells within which a model's terms jump, kink or spike. The values at the nodes place
 * such a feature only to half a cell, or miss it. The searches are collective, and each says if any
 * cell is marked. */
#ifndef PDE_ROUGH_CELLS_H
#define PDE_ROUGH_CELLS_H

#include "pde/equation.h"

/* INITIAL, RATE, FLUX along one axis, or BOUNDARY on one wall. */
typedef struct {
    NkTerm kind;
    int index;                /* as in NkCell */
    unsigned char *mark;      /* [padded nodes] not 0 in a rough cell */
    int count, *padded_index; /* the marked nodes */
    double total;             /* the marked nodes that hold unknowns, over all ranks */
} Term;

typedef struct {
    const Equation *equation;
    const Mesh *mesh;
    int dimensions, knots; /* 3 ^ dimensions knots fix a quadratic on each axis */
    int terms;
    Term term[2 + 3 * NK_AXES];  /* INITIAL is the first, and any for BOUNDARY are the last */
    double *points;              /* [knots + a search's points][NK_AXES] */
    double *interpolation;       /* [a search's points][knots] */
    double *values;              /* [knots + a search's points][fields] */
    double *knot_values;         /* [3][knots][fields] at a step's start, middle and end */
    double *departure;           /* [padded_size] */
    double *noisy_unknowns;      /* [size] */
    double *typical, *variation; /* [fields] `typical` is as given to the last search */
} RoughCells;

RoughCells *rough_cells_create(Arena *arena, const Equation *equation);

/* The resolution of a search: points per cell, and a seed that selects them. */
typedef struct {
    int points, seed;
} CellSearch;

bool rough_cells_mark_initial(RoughCells *cells, double time, CellSearch search);

/* Marks the cells where FLUX, RATE or BOUNDARY is rough at this time. typical[fields] are the
 * fields' magnitudes. */
bool rough_cells_mark(RoughCells *cells, double time, CellSearch search, const double *unknowns,
                      const double *typical);

/* Times within a step at which the model is searched, and the most points in a cell at each. */
enum { TIMES_PER_STEP = 32, MAX_POINTS_PER_TIME = 32 };

/* As rough_cells_mark, but at TIMES_PER_STEP times within a step, and only for terms that can move.
 * Each time has its own points. The marks last until the next call. */
bool rough_cells_mark_between(RoughCells *cells, double start, double step, CellSearch search,
                              const double *unknowns, const double *typical);

/* A term that cannot move is searched again only as the solution changes: at the steps whose
 * numbers are powers of 4. */
static inline bool rough_cells_search_due(double step) {
    int exponent = 0;
    return frexp(step, &exponent) == 0.5 && exponent % 2 == 1;
}

/* Whether some term depends on both time and position, so that its rough cells can move. */
bool rough_cells_can_move(const Model *model);

/* Drops the marks of moving terms, except those made since the last call, or by the last
 * rough_cells_mark_between. */
void rough_cells_age_marks(RoughCells *cells);

/* Sets the term's cell at a padded index; false if this rank needs none there. The cell extends to
 * the wall if its node is within wall_distance nodes of it. */
bool term_cell(const RoughCells *cells, const Term *term, int padded_index, double wall_distance,
               NkCell *cell);

/* As NkEquation's sample_cell, but for BOUNDARY too. */
void term_sample(const Equation *equation, double time, const NkCell *cell, const double *points,
                 int count, const double *perturbation, double *values);

/* The weights of a quadratic's values at 0, 1/2 and 1. */
static inline void lagrange_weights(double fraction, double *weight) {
    weight[0] = (1 - fraction) * (1 - 2 * fraction);
    weight[1] = 4 * fraction * (1 - fraction);
    weight[2] = fraction * (2 * fraction - 1);
}

#endif
