#include "pde/averages.h"

#include "base/doubles.h"
#include "pde/boundary.h"

enum { MAX_TERMS = 2 + 3 * NK_AXES, MAX_KNOTS = 27, MAX_POINTS = 1024 };
enum { MAX_SEARCH = TIMES_PER_STEP * MAX_POINTS_PER_TIME };

/* The bits of a cell's mark. It was found rough: since averages_age_marks was last called; in the
 * interval before that; by the last search within a step. */
enum { LATEST = 1, EARLIER = 2, BETWEEN = 4 };

/* A term is rough in a cell if it departs from a quadratic by LOCAL_FRACTION of its variation
 * there, and by GLOBAL_FRACTION of its largest variation in any cell. A jump departs by a half. */
static const double LOCAL_FRACTION = 0.02;
static const double GLOBAL_FRACTION = 1e-4;
static const double ROUNDING = 1e-11;

/* A response under this fraction of a term's magnitude is too blurred by rounding to be a
 * weight. */
static const double MIN_RESPONSE = 1e-7;

typedef struct {
    NkTerm kind;
    int index;                /* as in NkCell */
    unsigned char *mark;      /* [padded nodes] */
    int count, *padded_index; /* the marked nodes */
    int per_axis;             /* quadrature points on each axis */
    double *rule;             /* [per_axis ^ dimensions][NK_AXES] */
} Term;

struct CellAverages {
    const Equation *equation;
    const Mesh *mesh;
    int dimensions, knots; /* 3 ^ dimensions knots fix a quadratic on each axis */
    int terms;
    Term term[MAX_TERMS];       /* INITIAL is the first */
    double *points;             /* [knots + a search's points][NK_AXES] */
    double *interpolation;      /* [a search's points][knots] */
    double *values, *perturbed; /* [MAX_POINTS][fields] */
    double *knot_values;        /* [3][knots][fields] at a step's start, middle and end */
    double *departure;          /* [padded_size] */
    double *noisy_unknowns;     /* [size] */
    double *perturbation, *variation, *sum; /* [fields] */
};

static PdeBlock block_of(NkTerm kind) {
    static const PdeBlock block[] = {PDE_INITIAL, PDE_BOUNDARY, PDE_FLUX, PDE_RATE};
    return block[kind];
}

static bool moves(const Model *model, NkTerm kind) {
    return model->pde_uses_time[block_of(kind)] && model->pde_uses_position[block_of(kind)];
}

bool averages_can_move(const Model *model) {
    return moves(model, NK_TERM_BOUNDARY) || moves(model, NK_TERM_FLUX) ||
           moves(model, NK_TERM_RATE);
}

static void add_terms(Arena *arena, CellAverages *averages, NkTerm kind, int count) {
    int nodes = averages->mesh->padded_size / averages->mesh->fields;
    if (kind != NK_TERM_INITIAL && !averages->equation->model->pde_uses_position[block_of(kind)])
        return;
    for (int index = 0; index < count; index++)
        averages->term[averages->terms++] =
            (Term){kind, index, ARENA_NEW(arena, unsigned char, nodes),
                   .padded_index = ARENA_NEW(arena, int, nodes),
                   .rule = ARENA_NEW(arena, double, MAX_POINTS *NK_AXES)};
}

CellAverages *averages_create(Arena *arena, const Equation *equation) {
    const Mesh *mesh = equation->mesh;
    int dimensions = mesh->patch.grid.dimensions;
    int knots = (int)pow(3, dimensions);
    CellAverages *averages = ARENA_NEW(arena, CellAverages, 1);
    *averages = (CellAverages){equation,
                               mesh,
                               dimensions,
                               knots,
                               .points = ARENA_NEW(arena, double, (knots + MAX_SEARCH) * NK_AXES),
                               .interpolation = ARENA_NEW(arena, double, MAX_SEARCH *knots),
                               .values = ARENA_NEW(arena, double, MAX_POINTS * mesh->fields),
                               .perturbed = ARENA_NEW(arena, double, MAX_POINTS * mesh->fields),
                               .knot_values = ARENA_NEW(arena, double, 3 * knots * mesh->fields),
                               .departure = ARENA_NEW(arena, double, mesh->padded_size),
                               .noisy_unknowns = ARENA_NEW(arena, double, mesh->size),
                               .perturbation = ARENA_NEW(arena, double, mesh->fields),
                               .variation = ARENA_NEW(arena, double, mesh->fields),
                               .sum = ARENA_NEW(arena, double, mesh->fields)};
    add_terms(arena, averages, NK_TERM_INITIAL, 1);
    add_terms(arena, averages, NK_TERM_RATE, 1);
    add_terms(arena, averages, NK_TERM_FLUX, dimensions);
    add_terms(arena, averages, NK_TERM_BOUNDARY, dimensions > 1 ? 2 * dimensions : 0);
    return averages;
}

/* Sets the term's cell at a padded index; false if this rank needs none there. The cell extends to
 * the wall if its node is within wall_distance nodes of it. */
static bool find_cell(const CellAverages *averages, const Term *term, int padded_index,
                      double wall_distance, NkCell *cell) {
    const NkPatch *patch = &averages->mesh->patch;
    int node[NK_AXES];
    mesh_node_at(averages->mesh, padded_index, node);
    *cell = (NkCell){term->kind, term->index, .node = averages->equation->padded + padded_index};
    for (int axis = 0; axis < averages->dimensions; axis++) {
        const NkAxis *line = &patch->grid.axis[axis];
        bool bounded = line->boundary[0] != NK_PERIODIC;
        bool face = term->kind == NK_TERM_FLUX && axis == term->index;
        bool wall = term->kind == NK_TERM_BOUNDARY;
        int local = node[axis] - patch->first[axis];
        if (local < -(face || wall) || local >= patch->count[axis] + wall ||
            (bounded && (node[axis] < 0 || node[axis] + face > line->cells)))
            return false;
        bool flat = wall && axis == term->index / 2;
        if (flat && (!bounded || node[axis] != term->index % 2 * line->cells))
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

static void sample(const CellAverages *averages, double time, const NkCell *cell,
                   const double *points, int count, const double *perturbation, double *values) {
    const Equation *equation = averages->equation;
    const Mesh *mesh = averages->mesh;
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

/* The weights of a quadratic's values at 0, 1/2 and 1. */
static void lagrange_weights(double fraction, double *weight) {
    weight[0] = (1 - fraction) * (1 - 2 * fraction);
    weight[1] = 4 * fraction * (1 - fraction);
    weight[2] = fraction * (2 * fraction - 1);
}

/* The cell's knots, and then a block of a Kronecker sequence. The sequence's increments are the
 * powers of 1 / r, where r ^ (dimensions + 1) = r + 1. */
static void set_search_points(const CellAverages *averages, CellSearch search) {
    static const double ROOT[NK_AXES] = {1.618033988749895, 1.324717957244746, 1.220744084605760};
    int knots = averages->knots;
    for (int i = 0; i < knots; i++)
        for (int axis = 0, rest = i; axis < averages->dimensions; axis++, rest /= 3)
            NK_CELL(averages->points, i, NK_AXES, axis) = rest % 3 / 2.0;
    nk_fill(averages->interpolation, 1, search.points * knots);
    for (int axis = 0, stride = 1; axis < averages->dimensions; axis++, stride *= 3) {
        double step = pow(ROOT[averages->dimensions - 1], -(axis + 1));
        for (int i = 0; i < search.points; i++) {
            double fraction = fmod(step * (1 + i + (double)search.seed * search.points), 1);
            double lagrange[3];
            lagrange_weights(fraction, lagrange);
            NK_CELL(averages->points, knots + i, NK_AXES, axis) = fraction;
            for (int j = 0; j < knots; j++)
                NK_CELL(averages->interpolation, i, knots, j) *= lagrange[j / stride % 3];
        }
    }
}

/* How far one field's samples depart from a quadratic, or 0 if that is small relative to their
 * variation. A term that is not finite somewhere is rough. The samples are those at the knots, and
 * at a search's points from `first` on. */
static double find_departure(const CellAverages *averages, int first, int points, int field) {
    int fields = averages->mesh->fields;
    int knots = averages->knots;
    const double *value = averages->values + field;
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
            residual -= NK_CELL(averages->interpolation, first + i, knots, j) * knot[j];
        departure = nestor_max(departure, fabs(residual));
    }
    averages->variation[field] = fmax(averages->variation[field], high - low);
    return departure > LOCAL_FRACTION * (high - low) + floor ? departure : 0;
}

static void search_at(const CellAverages *averages, const NkCell *cell, double time, int points,
                      double *departure) {
    sample(averages, time, cell, averages->points, averages->knots + points, NULL,
           averages->values);
    for (int i = 0; i < averages->mesh->fields; i++)
        departure[i] = find_departure(averages, 0, points, i);
}

/* The knots' values are interpolated in time, and are sampled only if a point then departs from
 * them. A jump in time alone does not make the cell rough. */
static void search_between(const CellAverages *averages, const NkCell *cell, double start,
                           double step, int points, double *departure) {
    int fields = averages->mesh->fields;
    int knots = averages->knots;
    int length = knots * fields;
    const double *knot_values = averages->knot_values;
    for (int i = 0; i < 3; i++)
        sample(averages, start + step * i / 2, cell, averages->points, knots, NULL,
               NK_ROW(averages->knot_values, i, length));
    for (int time_index = 0; time_index < TIMES_PER_STEP; time_index++) {
        double fraction = (time_index + 0.5) / TIMES_PER_STEP;
        double weight[3];
        int first = time_index * points;
        lagrange_weights(fraction, weight);
        for (int i = 0; i < length; i++)
            averages->values[i] = weight[0] * knot_values[i] + weight[1] * knot_values[length + i] +
                                  weight[2] * knot_values[2 * length + i];
        sample(averages, start + step * fraction, cell,
               NK_ROW(averages->points, knots + first, NK_AXES), points, NULL,
               averages->values + length);
        bool suspect = false;
        for (int i = 0; i < fields; i++)
            suspect |= find_departure(averages, first, points, i) > 0;
        if (!suspect)
            continue;
        sample(averages, start + step * fraction, cell, averages->points, knots, NULL,
               averages->values);
        for (int i = 0; i < fields; i++)
            departure[i] = fmax(departure[i], find_departure(averages, first, points, i));
    }
}

/* Searches through a step from `time`, or at that time if `step` is 0. A search reaches the wall
 * from the node beside it, since the wall's own may have no rate. */
static void mark_term(const CellAverages *averages, const Term *term, double time, double step,
                      CellSearch search) {
    const Mesh *mesh = averages->mesh;
    clear_doubles(averages->variation, (size_t)mesh->fields);
    clear_doubles(averages->departure, (size_t)mesh->padded_size);
    for (int padded_index = 0; padded_index < mesh->padded_size; padded_index += mesh->fields) {
        NkCell cell;
        if (!find_cell(averages, term, padded_index, 1, &cell))
            continue;
        if (step > 0)
            search_between(averages, &cell, time, step, search.points,
                           averages->departure + padded_index);
        else
            search_at(averages, &cell, time, search.points, averages->departure + padded_index);
    }
    mesh_max(mesh, averages->variation, mesh->fields);
    for (int i = 0; i < mesh->padded_size; i++)
        if (averages->departure[i] > GLOBAL_FRACTION * averages->variation[i % mesh->fields])
            term->mark[i / mesh->fields] |= step > 0 ? BETWEEN : LATEST;
}

/* A midpoint rule, whose lines along each axis are staggered so that together they place a jump
 * far more finely. A flux's lines run along its axis, and must stay straight. */
static void set_quadrature(const CellAverages *averages, Term *term, int per_axis) {
    int dimensions = averages->dimensions;
    int count = (int)pow(per_axis, dimensions);
    int lines = count / per_axis;
    term->per_axis = per_axis;
    for (int i = 0; i < count; i++) {
        int first = term->kind == NK_TERM_FLUX ? term->index : 0;
        for (int k = 0, code = i; k < dimensions; k++) {
            int line = code / per_axis;
            double offset = term->kind == NK_TERM_FLUX && k > 0 ? 0.5 : (line + 0.5) / lines;
            NK_CELL(term->rule, i, NK_AXES, (first + k) % dimensions) =
                (code % per_axis + offset) / per_axis;
            code = line + code % per_axis * lines;
        }
    }
}

/* Lists the marked cells, and picks a quadrature rule that costs a few times the unaveraged
 * rates. */
static bool list_marks(const CellAverages *averages, Term *term) {
    const Mesh *mesh = averages->mesh;
    double owned = 0;
    term->count = 0;
    for (int padded_index = 0; padded_index < mesh->padded_size; padded_index += mesh->fields)
        if (term->mark[padded_index / mesh->fields])
            term->padded_index[term->count++] = padded_index;
    for (int i = 0; i < mesh->size; i += mesh->fields)
        owned += term->mark[mesh->padded_index[i] / mesh->fields] != 0;
    mesh_sum(mesh, &owned, 1);
    double points = term->kind == NK_TERM_INITIAL ? MAX_POINTS
                    : term->kind == NK_TERM_BOUNDARY
                        ? 64
                        : 4 * grid_nodes(&mesh->patch.grid) / fmax(owned, 1);
    int per_axis = 32 >> averages->dimensions;
    while (pow(2 * per_axis, averages->dimensions) <= fmin(points, MAX_POINTS))
        per_axis *= 2;
    if (per_axis != term->per_axis)
        set_quadrature(averages, term, per_axis);
    return !mesh_all(mesh, term->count == 0);
}

/* Along a line, the flux is continuous across a jump, and the gradient is not. So each value is
 * weighted by the inverse of its response to the highest derivative, which gives a diffusivity its
 * harmonic mean. For RATE, that inverse is a capacity. */
static double weighted_mean(const double *value, const double *perturbed, int count, int stride) {
    double max_response = 0;
    double magnitude = 0;
    for (int i = 0; perturbed && i < count * stride; i += stride) {
        max_response = nestor_max(max_response, fabs(perturbed[i] - value[i]));
        magnitude = nestor_max(magnitude, fabs(value[i]));
    }
    bool responds = perturbed && max_response > MIN_RESPONSE * magnitude && isfinite(max_response);
    double sum = 0;
    double weights = 0;
    for (int i = 0; i < count * stride; i += stride) {
        double weight = responds ? max_response / nestor_max(fabs(perturbed[i] - value[i]),
                                                             1e-12 * max_response)
                                 : 1;
        sum += weight * value[i];
        weights += weight;
    }
    return sum / weights;
}

/* Sets mean[fields], and returns false unless all are finite. Lines of flux are in parallel, so
 * their means are averaged arithmetically. */
static bool average(const CellAverages *averages, const Term *term, double time, const NkCell *cell,
                    double *mean) {
    int fields = averages->mesh->fields;
    int count = (int)pow(term->per_axis, averages->dimensions);
    int length = term->kind == NK_TERM_FLUX ? term->per_axis : count;
    bool weighted = term->kind == NK_TERM_FLUX || term->kind == NK_TERM_RATE;
    bool finite = true;
    sample(averages, time, cell, term->rule, count, NULL, averages->values);
    if (weighted)
        sample(averages, time, cell, term->rule, count, averages->perturbation,
               averages->perturbed);
    for (int i = 0; i < fields; i++) {
        mean[i] = 0;
        for (int first = i; first < count * fields; first += length * fields)
            mean[i] +=
                weighted_mean(averages->values + first,
                              weighted ? averages->perturbed + first : NULL, length, fields) *
                length / count;
        finite &= isfinite(mean[i]) != 0;
    }
    return finite;
}

bool averages_initial(CellAverages *averages, double time, CellSearch search, double *unknowns) {
    const Mesh *mesh = averages->mesh;
    Term *term = averages->term;
    equation_initial(averages->equation, time, unknowns);
    set_search_points(averages, search);
    mark_term(averages, term, time, 0, search);
    bool any = list_marks(averages, term);
    for (int i = 0; i < mesh->size; i += mesh->fields) {
        NkCell cell;
        int node[NK_AXES];
        if (!term->mark[mesh->padded_index[i] / mesh->fields] ||
            !find_cell(averages, term, mesh->padded_index[i], 0, &cell) ||
            !average(averages, term, time, &cell, averages->sum))
            continue;
        mesh_node_at(mesh, mesh->padded_index[i], node);
        for (int field = 0; field < mesh->fields; field++)
            if (grid_dirichlet_wall(&mesh->patch.grid, node, field) < 0)
                unknowns[i + field] = averages->sum[field];
    }
    return any;
}

/* A coefficient is hidden where what it multiplies is 0, so searches add noise to the solution. */
static void add_noise(const CellAverages *averages, const double *unknowns, const double *typical) {
    const Mesh *mesh = averages->mesh;
    copy_doubles(averages->perturbation, typical, (size_t)mesh->fields);
    mesh_noise(mesh, averages->noisy_unknowns);
    for (int i = 0; i < mesh->size; i++)
        averages->noisy_unknowns[i] =
            unknowns[i] + 0.01 * typical[i % mesh->fields] * fabs(averages->noisy_unknowns[i]);
}

static bool list_all_marks(CellAverages *averages) {
    bool any = false;
    for (Term *term = averages->term + 1; term < averages->term + averages->terms; term++)
        any |= list_marks(averages, term);
    return any;
}

bool averages_mark(CellAverages *averages, double time, CellSearch search, const double *unknowns,
                   const double *typical) {
    const Term *end = averages->term + averages->terms;
    if (averages->terms == 1)
        return false;
    set_search_points(averages, search);
    add_noise(averages, unknowns, typical);
    for (int pass = 0; pass < 2; pass++) {
        equation_pad(averages->equation, time, pass ? averages->noisy_unknowns : unknowns);
        for (const Term *term = averages->term + 1; term < end; term++)
            mark_term(averages, term, time, 0, search);
    }
    return list_all_marks(averages);
}

/* Successive times take successive blocks of the sequence, so the points that fall within any pulse
 * are evenly spread over the cell. */
bool averages_mark_between(CellAverages *averages, double start, double step, CellSearch search,
                           const double *unknowns, const double *typical) {
    const Model *model = averages->equation->model;
    if (!averages_can_move(model))
        return false;
    set_search_points(averages, (CellSearch){TIMES_PER_STEP * search.points, search.seed});
    add_noise(averages, unknowns, typical);
    equation_pad(averages->equation, start + step, averages->noisy_unknowns);
    for (const Term *term = averages->term + 1; term < averages->term + averages->terms; term++) {
        if (!moves(model, term->kind))
            continue;
        for (int i = 0; i < term->count; i++)
            term->mark[term->padded_index[i] / averages->mesh->fields] &= LATEST | EARLIER;
        mark_term(averages, term, start, step, search);
    }
    return list_all_marks(averages);
}

void averages_age_marks(CellAverages *averages) {
    for (Term *term = averages->term + 1; term < averages->term + averages->terms; term++) {
        for (int i = 0; moves(averages->equation->model, term->kind) && i < term->count; i++) {
            unsigned char *mark = &term->mark[term->padded_index[i] / averages->mesh->fields];
            *mark = (*mark & LATEST ? EARLIER : 0) | (*mark & BETWEEN);
        }
    }
}

/* Adds a multiple of `sum` to the rates of a node, if this rank has it. */
static void add_to_node(const CellAverages *averages, const int *node, double factor,
                        double *rates) {
    int first = mesh_unknown_at(averages->mesh, node);
    if (first >= 0)
        add_doubles(rates + first, factor, averages->sum, (size_t)averages->mesh->fields);
}

static void correct_cell(const CellAverages *averages, const Term *term, double time,
                         int padded_index, double *rates) {
    const Mesh *mesh = averages->mesh;
    int node[NK_AXES];
    NkCell cell;
    if (!find_cell(averages, term, padded_index, 0, &cell) ||
        !average(averages, term, time, &cell, averages->sum))
        return;
    mesh_node_at(mesh, padded_index, node);
    for (int axis = 0; axis < averages->dimensions; axis++)
        cell.low[axis] = cell.high[axis] =
            node[axis] + (term->kind == NK_TERM_FLUX && axis == term->index ? 0.5 : 0);
    sample(averages, time, &cell, term->rule, 1, NULL, averages->values);
    add_doubles(averages->sum, -1, averages->values, (size_t)mesh->fields);
    if (term->kind == NK_TERM_RATE) {
        add_to_node(averages, node, 1, rates);
        return;
    }
    /* A node on a wall has half a cell. */
    const NkAxis *line = &mesh->patch.grid.axis[term->index];
    bool bounded = line->boundary[0] != NK_PERIODIC;
    add_to_node(averages, node, bounded && node[term->index] == 0 ? -2 : -1, rates);
    node[term->index]++;
    add_to_node(averages, node, bounded && node[term->index] == line->cells ? 2 : 1, rates);
}

static void correct_rates(const CellAverages *averages, double time, double *rates) {
    for (const Term *term = averages->term + 1; term < averages->term + averages->terms; term++)
        for (int i = 0; term->kind != NK_TERM_BOUNDARY && i < term->count; i++)
            correct_cell(averages, term, time, term->padded_index[i], rates);
}

static const double *boundary_averages(const CellAverages *averages, double time, int wall,
                                       int padded_index) {
    const Term *term = &averages->term[averages->terms - 1];
    if (term->kind != NK_TERM_BOUNDARY)
        return NULL;
    term += wall - term->index;
    NkCell cell;
    return term->count > 0 && term->mark[padded_index / averages->mesh->fields] &&
                   find_cell(averages, term, padded_index, 0, &cell) &&
                   average(averages, term, time, &cell, averages->sum)
               ? averages->sum
               : NULL;
}

void averages_attach(Arena *arena, Equation *equation) {
    equation->averages = averages_create(arena, equation);
    equation->averaging = (AveragingHooks){correct_rates, boundary_averages};
}
