#include "pde/rough_cells.h"

#include "base/doubles.h"
#include "pde/boundary.h"

enum { MAX_KNOTS = 27, MAX_SEARCH = TIMES_PER_STEP * MAX_POINTS_PER_TIME };

/* The bits of a cell's mark. It was found rough: since rough_cells_age_marks was last called; in
 * the interval before that; by the last search within a step. */
enum { LATEST = 1, EARLIER = 2, BETWEEN = 4 };

/* A term is rough in a cell if it departs from a quadratic by LOCAL_FRACTION of its variation
 * there, and by GLOBAL_FRACTION of its largest variation in any cell. A jump departs by a half. */
static const double LOCAL_FRACTION = 0.02;
static const double GLOBAL_FRACTION = 1e-4;
static const double ROUNDING = 1e-11;

static PdeBlock block_of(NkTerm kind) {
    static const PdeBlock block[] = {PDE_INITIAL, PDE_BOUNDARY, PDE_FLUX, PDE_RATE};
    return block[kind];
}

static bool moves(const Model *model, NkTerm kind) {
    return model->pde_uses_time[block_of(kind)] && model->pde_uses_position[block_of(kind)];
}

bool rough_cells_can_move(const Model *model) {
    return moves(model, NK_TERM_BOUNDARY) || moves(model, NK_TERM_FLUX) ||
           moves(model, NK_TERM_RATE);
}

static void add_terms(Arena *arena, RoughCells *cells, NkTerm kind, int count) {
    int nodes = cells->mesh->padded_size / cells->mesh->fields;
    if (kind != NK_TERM_INITIAL && !cells->equation->model->pde_uses_position[block_of(kind)])
        return;
    for (int index = 0; index < count; index++)
        cells->term[cells->terms++] = (Term){kind, index, ARENA_NEW(arena, unsigned char, nodes),
                                             .padded_index = ARENA_NEW(arena, int, nodes)};
}

RoughCells *rough_cells_create(Arena *arena, const Equation *equation) {
    const Mesh *mesh = equation->mesh;
    int dimensions = mesh->patch.grid.dimensions;
    int knots = (int)pow(3, dimensions);
    RoughCells *cells = ARENA_NEW(arena, RoughCells, 1);
    *cells = (RoughCells){equation,
                          mesh,
                          dimensions,
                          knots,
                          .points = ARENA_NEW(arena, double, (knots + MAX_SEARCH) * NK_AXES),
                          .interpolation = ARENA_NEW(arena, double, MAX_SEARCH *knots),
                          .values = ARENA_NEW(arena, double, (knots + MAX_SEARCH) * mesh->fields),
                          .knot_values = ARENA_NEW(arena, double, 3 * knots * mesh->fields),
                          .departure = ARENA_NEW(arena, double, mesh->padded_size),
                          .noisy_unknowns = ARENA_NEW(arena, double, mesh->size),
                          .typical = ARENA_NEW(arena, double, mesh->fields),
                          .variation = ARENA_NEW(arena, double, mesh->fields)};
    add_terms(arena, cells, NK_TERM_INITIAL, 1);
    add_terms(arena, cells, NK_TERM_RATE, 1);
    add_terms(arena, cells, NK_TERM_FLUX, dimensions);
    add_terms(arena, cells, NK_TERM_BOUNDARY, dimensions > 1 ? 2 * dimensions : 0);
    return cells;
}

bool term_cell(const RoughCells *cells, const Term *term, int padded_index, double wall_distance,
               NkCell *cell) {
    const NkPatch *patch = &cells->mesh->patch;
    int node[NK_AXES];
    mesh_node_at(cells->mesh, padded_index, node);
    *cell = (NkCell){term->kind, term->index, .node = cells->equation->padded + padded_index};
    for (int axis = 0; axis < cells->dimensions; axis++) {
        const NkAxis *line = &patch->grid.axis[axis];
        bool bounded = line->boundary[0] != NK_PERIODIC;
        bool face = term->kind == NK_TERM_FLUX && axis == term->index;
        bool wall = term->kind == NK_TERM_BOUNDARY;
        int local = node[axis] - patch->first[axis];
        if (local < -(face || wall) || local >= patch->count[axis] + wall ||
            (bounded && (node[axis] < 0 || node[axis] + face > line->cells)))
            return false;
        bool flat = wall && axis == term->index / 2;
        if (flat && (!bounded || node[axis] != grid_wall_node(&patch->grid, term->index)))
            return false;
        cell->low[axis] = face || flat ? node[axis] : node[axis] - 0.5;
        cell->high[axis] = flat ? node[axis] : cell->low[axis] + 1;
        if (bounded && !face && !flat) {
            cell->low[axis] = node[axis] <= wall_distance ? 0 : cell->low[axis];
            cell->high[axis] =
                line->cells - node[axis] <= wall_distance ? line->cells : cell->high[axis];
        }
    }
    return true;
}

void term_sample(const Equation *equation, double time, const NkCell *cell, const double *points,
                 int count, const double *perturbation, double *values) {
    const Mesh *mesh = equation->mesh;
    if (cell->term != NK_TERM_BOUNDARY) {
        equation->compiled->sample_cell(&mesh->patch, equation->parameters, time, cell, points,
                                        count, perturbation, values);
        return;
    }
    for (int i = 0; i < count; i++) {
        double position[NK_AXES];
        for (int axis = 0; axis < NK_AXES; axis++)
            position[axis] = nk_coordinate(&mesh->patch.grid.axis[axis],
                                           nk_node_within(cell, NK_ROW(points, i, NK_AXES), axis));
        copy_doubles(NK_ROW(values, i, mesh->fields),
                     boundary_at(equation, time, position, cell->index, cell->node),
                     (size_t)mesh->fields);
    }
}

/* The cell's knots, and then a block of a Kronecker sequence. The sequence's increments are the
 * powers of 1 / r, where r ^ (dimensions + 1) = r + 1. */
static void set_search_points(const RoughCells *cells, CellSearch search) {
    static const double ROOT[NK_AXES] = {1.618033988749895, 1.324717957244746, 1.220744084605760};
    int knots = cells->knots;
    for (int i = 0; i < knots; i++)
        for (int axis = 0, rest = i; axis < cells->dimensions; axis++, rest /= 3)
            NK_CELL(cells->points, i, NK_AXES, axis) = rest % 3 / 2.0;
    nk_fill(cells->interpolation, 1, search.points * knots);
    for (int axis = 0, stride = 1; axis < cells->dimensions; axis++, stride *= 3) {
        double step = pow(ROOT[cells->dimensions - 1], -(axis + 1));
        for (int i = 0; i < search.points; i++) {
            double fraction = fmod(step * (1 + i + (double)search.seed * search.points), 1);
            double lagrange[3];
            lagrange_weights(fraction, lagrange);
            NK_CELL(cells->points, knots + i, NK_AXES, axis) = fraction;
            for (int j = 0; j < knots; j++)
                NK_CELL(cells->interpolation, i, knots, j) *= lagrange[j / stride % 3];
        }
    }
}

/* How far one field's samples depart from a quadratic, or 0 if that is small relative to their
 * variation. A term that is not finite somewhere is rough. The samples are those at the knots, and
 * at a search's points from `first` on. */
static double find_departure(const RoughCells *cells, int first, int points, int field) {
    int fields = cells->mesh->fields;
    int knots = cells->knots;
    const double *value = cells->values + field;
    double knot[MAX_KNOTS];
    double low = INFINITY;
    double high = -INFINITY;
    for (int i = 0; i < knots + points; i++) {
        double sampled = *NK_ROW(value, i, fields);
        if (!isfinite(sampled))
            return INFINITY;
        low = sampled < low ? sampled : low;
        high = sampled > high ? sampled : high;
    }
    double floor = ROUNDING * fmax(high, -low);
    if (high - low <= floor)
        return 0;
    for (int i = 0; i < knots; i++)
        knot[i] = *NK_ROW(value, i, fields);
    double departure = 0;
    for (int i = 0; i < points; i++) {
        double residual = *NK_ROW(value, knots + i, fields);
        for (int j = 0; j < knots; j++)
            residual -= NK_CELL(cells->interpolation, first + i, knots, j) * knot[j];
        departure = nestor_max(departure, fabs(residual));
    }
    cells->variation[field] = fmax(cells->variation[field], high - low);
    return departure > LOCAL_FRACTION * (high - low) + floor ? departure : 0;
}

static void search_at(const RoughCells *cells, const NkCell *cell, double time, int points,
                      double *departure) {
    term_sample(cells->equation, time, cell, cells->points, cells->knots + points, NULL,
                cells->values);
    for (int i = 0; i < cells->mesh->fields; i++)
        departure[i] = find_departure(cells, 0, points, i);
}

/* The knots' values are interpolated in time, and are sampled only if a point then departs from
 * them. A jump in time alone does not make the cell rough. */
static void search_between(const RoughCells *cells, const NkCell *cell, double start, double step,
                           int points, double *departure) {
    int fields = cells->mesh->fields;
    int knots = cells->knots;
    int length = knots * fields;
    const double *knot_values = cells->knot_values;
    for (int i = 0; i < 3; i++)
        term_sample(cells->equation, start + step * i / 2, cell, cells->points, knots, NULL,
                    NK_ROW(cells->knot_values, i, length));
    for (int time_index = 0; time_index < TIMES_PER_STEP; time_index++) {
        double fraction = (time_index + 0.5) / TIMES_PER_STEP;
        double weight[3];
        int first = time_index * points;
        lagrange_weights(fraction, weight);
        for (int i = 0; i < length; i++)
            cells->values[i] = weight[0] * knot_values[i] + weight[1] * knot_values[length + i] +
                               weight[2] * knot_values[2 * length + i];
        term_sample(cells->equation, start + step * fraction, cell,
                    NK_ROW(cells->points, knots + first, NK_AXES), points, NULL,
                    cells->values + length);
        bool suspect = false;
        for (int i = 0; i < fields; i++)
            suspect |= find_departure(cells, first, points, i) > 0;
        if (!suspect)
            continue;
        term_sample(cells->equation, start + step * fraction, cell, cells->points, knots, NULL,
                    cells->values);
        for (int i = 0; i < fields; i++)
            departure[i] = fmax(departure[i], find_departure(cells, first, points, i));
    }
}

/* Searches through a step from `time`, or at that time if `step` is 0. A search reaches the wall
 * from the node beside it, since the wall's own may have no rate. */
static void mark_term(const RoughCells *cells, const Term *term, double time, double step,
                      CellSearch search) {
    const Mesh *mesh = cells->mesh;
    clear_doubles(cells->variation, (size_t)mesh->fields);
    clear_doubles(cells->departure, (size_t)mesh->padded_size);
    for (int padded_index = 0; padded_index < mesh->padded_size; padded_index += mesh->fields) {
        NkCell cell;
        if (!term_cell(cells, term, padded_index, 1, &cell))
            continue;
        if (step > 0)
            search_between(cells, &cell, time, step, search.points,
                           cells->departure + padded_index);
        else
            search_at(cells, &cell, time, search.points, cells->departure + padded_index);
    }
    mesh_max(mesh, cells->variation, mesh->fields);
    for (int i = 0; i < mesh->padded_size; i++)
        if (cells->departure[i] > GLOBAL_FRACTION * cells->variation[i % mesh->fields])
            term->mark[i / mesh->fields] |= step > 0 ? BETWEEN : LATEST;
}

static bool list_marks(const Mesh *mesh, Term *term) {
    term->count = 0;
    term->total = 0;
    for (int padded_index = 0; padded_index < mesh->padded_size; padded_index += mesh->fields)
        if (term->mark[padded_index / mesh->fields])
            term->padded_index[term->count++] = padded_index;
    for (int i = 0; i < mesh->size; i += mesh->fields)
        term->total += term->mark[mesh->padded_index[i] / mesh->fields] != 0;
    mesh_sum(mesh, &term->total, 1);
    return mesh_any(mesh, term->count > 0);
}

bool rough_cells_mark_initial(RoughCells *cells, double time, CellSearch search) {
    set_search_points(cells, search);
    mark_term(cells, cells->term, time, 0, search);
    return list_marks(cells->mesh, cells->term);
}

/* A coefficient is hidden where what it multiplies is 0, so searches add noise to the solution. */
static void add_noise(const RoughCells *cells, const double *unknowns, const double *typical) {
    const Mesh *mesh = cells->mesh;
    copy_doubles(cells->typical, typical, (size_t)mesh->fields);
    mesh_noise(mesh, cells->noisy_unknowns);
    for (int i = 0; i < mesh->size; i++)
        cells->noisy_unknowns[i] =
            unknowns[i] + 0.01 * typical[i % mesh->fields] * fabs(cells->noisy_unknowns[i]);
}

static bool list_all_marks(RoughCells *cells) {
    bool any = false;
    for (Term *term = cells->term + 1; term < cells->term + cells->terms; term++)
        any |= list_marks(cells->mesh, term);
    return any;
}

bool rough_cells_mark(RoughCells *cells, double time, CellSearch search, const double *unknowns,
                      const double *typical) {
    const Term *end = cells->term + cells->terms;
    if (cells->terms == 1)
        return false;
    set_search_points(cells, search);
    add_noise(cells, unknowns, typical);
    for (int pass = 0; pass < 2; pass++) {
        equation_pad(cells->equation, time, pass ? cells->noisy_unknowns : unknowns);
        for (const Term *term = cells->term + 1; term < end; term++)
            mark_term(cells, term, time, 0, search);
    }
    return list_all_marks(cells);
}

/* Successive times take successive blocks of the sequence, so the points that fall within any pulse
 * are evenly spread over the cell. */
bool rough_cells_mark_between(RoughCells *cells, double start, double step, CellSearch search,
                              const double *unknowns, const double *typical) {
    const Model *model = cells->equation->model;
    if (!rough_cells_can_move(model))
        return false;
    set_search_points(cells, (CellSearch){TIMES_PER_STEP * search.points, search.seed});
    add_noise(cells, unknowns, typical);
    equation_pad(cells->equation, start + step, cells->noisy_unknowns);
    for (const Term *term = cells->term + 1; term < cells->term + cells->terms; term++) {
        if (!moves(model, term->kind))
            continue;
        for (int i = 0; i < term->count; i++)
            term->mark[term->padded_index[i] / cells->mesh->fields] &= LATEST | EARLIER;
        mark_term(cells, term, start, step, search);
    }
    return list_all_marks(cells);
}

void rough_cells_age_marks(RoughCells *cells) {
    for (Term *term = cells->term + 1; term < cells->term + cells->terms; term++) {
        for (int i = 0; moves(cells->equation->model, term->kind) && i < term->count; i++) {
            unsigned char *mark = &term->mark[term->padded_index[i] / cells->mesh->fields];
            *mark = (*mark & LATEST ? EARLIER : 0) | (*mark & BETWEEN);
        }
    }
}
