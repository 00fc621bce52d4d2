#include "pde/averages.h"

#include "base/doubles.h"

enum { MAX_POINTS = 1024 };

/* A response under this fraction of a term's magnitude is too blurred by rounding to be a
 * weight. */
static const double MIN_RESPONSE = 1e-7;

typedef struct {
    double marked; /* the term's total of marked cells, for which the rule was chosen */
    int per_axis, count;
    double points[MAX_POINTS * NK_AXES]; /* [count][NK_AXES] */
} Quadrature;

struct CellAverages {
    const RoughCells *cells;
    Quadrature *rule;           /* [terms] */
    double *values, *perturbed; /* [MAX_POINTS][fields] */
    double *mean;               /* [fields] */
};

/* The quadrature of FLUX or RATE costs a few times the unaveraged rates. */
static int points_per_axis(const NkGrid *grid, const Term *term) {
    double points = term->kind == NK_TERM_INITIAL    ? MAX_POINTS
                    : term->kind == NK_TERM_BOUNDARY ? 64
                                                     : 4 * grid_nodes(grid) / fmax(term->total, 1);
    int per_axis = 32 >> grid->dimensions;
    while (pow(2 * per_axis, grid->dimensions) <= fmin(points, MAX_POINTS))
        per_axis *= 2;
    return per_axis;
}

/* A midpoint rule, whose lines along each axis are staggered so that together they place a jump
 * far more finely. A flux's lines run along its axis, and must stay straight. */
static void set_quadrature(const NkGrid *grid, const Term *term, Quadrature *rule) {
    int per_axis = rule->per_axis = points_per_axis(grid, term);
    rule->count = (int)pow(per_axis, grid->dimensions);
    rule->marked = term->total;
    int lines = rule->count / per_axis;
    int first = term->kind == NK_TERM_FLUX ? term->index : 0;
    for (int i = 0; i < rule->count; i++) {
        for (int k = 0, code = i; k < grid->dimensions; k++) {
            int line = code / per_axis;
            double offset = term->kind == NK_TERM_FLUX && k > 0 ? 0.5 : (line + 0.5) / lines;
            NK_CELL(rule->points, i, NK_AXES, (first + k) % grid->dimensions) =
                (code % per_axis + offset) / per_axis;
            code = line + code % per_axis * lines;
        }
    }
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

/* Sets the cell at a padded index, and `mean` to the term's average over it. False if this rank
 * needs no cell there, or unless all are finite. Lines of flux are in parallel, so their means are
 * averaged arithmetically. */
static bool average(const CellAverages *averages, const Term *term, double time, int padded_index,
                    NkCell *cell) {
    const RoughCells *cells = averages->cells;
    Quadrature *rule = &averages->rule[term - cells->term];
    if (!term_cell(cells, term, padded_index, 0, cell))
        return false;
    if (rule->count == 0 || rule->marked != term->total)
        set_quadrature(&cells->mesh->patch.grid, term, rule);
    int fields = cells->mesh->fields;
    int length = term->kind == NK_TERM_FLUX ? rule->per_axis : rule->count;
    bool weighted = term->kind == NK_TERM_FLUX || term->kind == NK_TERM_RATE;
    bool finite = true;
    term_sample(cells->equation, time, cell, rule->points, rule->count, NULL, averages->values);
    if (weighted)
        term_sample(cells->equation, time, cell, rule->points, rule->count, cells->typical,
                    averages->perturbed);
    for (int i = 0; i < fields; i++) {
        averages->mean[i] = 0;
        for (int first = i; first < rule->count * fields; first += length * fields)
            averages->mean[i] +=
                weighted_mean(averages->values + first,
                              weighted ? averages->perturbed + first : NULL, length, fields) *
                length / rule->count;
        finite &= isfinite(averages->mean[i]) != 0;
    }
    return finite;
}

void averages_initial(const CellAverages *averages, double time, double *unknowns) {
    const Mesh *mesh = averages->cells->mesh;
    const Term *term = averages->cells->term;
    for (int i = 0; i < mesh->size; i += mesh->fields) {
        NkCell cell;
        if (!term->mark[mesh->padded_index[i] / mesh->fields] ||
            !average(averages, term, time, mesh->padded_index[i], &cell))
            continue;
        for (int field = 0; field < mesh->fields; field++)
            if (!mesh_is_dirichlet(mesh, mesh->padded_index[i + field]))
                unknowns[i + field] = averages->mean[field];
    }
}

/* Adds a multiple of change[fields] to the rates of a node, if this rank has it. */
static void add_to_node(const Mesh *mesh, const int *node, double factor, const double *change,
                        double *rates) {
    int first = mesh_unknown_at(mesh, node);
    if (first >= 0)
        add_doubles(rates + first, factor, change, (size_t)mesh->fields);
}

static void correct_cell(const CellAverages *averages, const Term *term, double time,
                         int padded_index, double *rates) {
    static const double corner[NK_AXES] = {0};
    const Mesh *mesh = averages->cells->mesh;
    double *change = averages->mean;
    int node[NK_AXES];
    NkCell cell;
    if (!average(averages, term, time, padded_index, &cell))
        return;
    mesh_node_at(mesh, padded_index, node);
    for (int axis = 0; axis < mesh->patch.grid.dimensions; axis++)
        cell.low[axis] = node[axis] + (term->kind == NK_TERM_FLUX && axis == term->index ? 0.5 : 0);
    term_sample(averages->cells->equation, time, &cell, corner, 1, NULL, averages->values);
    add_doubles(change, -1, averages->values, (size_t)mesh->fields);
    if (term->kind == NK_TERM_RATE) {
        add_to_node(mesh, node, 1, change, rates);
        return;
    }
    /* A node on a wall has half a cell. */
    const NkAxis *line = &mesh->patch.grid.axis[term->index];
    bool bounded = line->boundary[0] != NK_PERIODIC;
    add_to_node(mesh, node, bounded && node[term->index] == 0 ? -2 : -1, change, rates);
    node[term->index]++;
    add_to_node(mesh, node, bounded && node[term->index] == line->cells ? 2 : 1, change, rates);
}

static void correct_rates(const CellAverages *averages, double time, double *rates) {
    const RoughCells *cells = averages->cells;
    for (const Term *term = cells->term + 1; term < cells->term + cells->terms; term++)
        for (int i = 0; term->kind != NK_TERM_BOUNDARY && i < term->count; i++)
            correct_cell(averages, term, time, term->padded_index[i], rates);
}

static const double *boundary_averages(const CellAverages *averages, double time, int wall,
                                       int padded_index) {
    const RoughCells *cells = averages->cells;
    const Term *term = &cells->term[cells->terms - 1];
    if (term->kind != NK_TERM_BOUNDARY)
        return NULL;
    term += wall - term->index;
    NkCell cell;
    bool marked = term->count > 0 && term->mark[padded_index / cells->mesh->fields];
    return marked && average(averages, term, time, padded_index, &cell) ? averages->mean : NULL;
}

void averages_attach(Arena *arena, Equation *equation, const RoughCells *cells) {
    int fields = equation->mesh->fields;
    equation->averages = ARENA_NEW(arena, CellAverages, 1);
    *equation->averages = (CellAverages){cells, ARENA_NEW(arena, Quadrature, cells->terms),
                                         ARENA_NEW(arena, double, MAX_POINTS *fields),
                                         ARENA_NEW(arena, double, MAX_POINTS *fields),
                                         ARENA_NEW(arena, double, fields)};
    equation->averaging = (AveragingHooks){correct_rates, boundary_averages};
}
