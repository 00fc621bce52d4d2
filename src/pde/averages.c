#include "pde/averages.h"

#include "base/doubles.h"
#include "pde/boundary.h"

enum { MAX_TERMS = 2 + 3 * NK_AXES, MAX_CORNERS = 27, MAX_POINTS = 1024 };
enum { MAX_SEARCH = BETWEEN_STEPS * MAX_POINTS_BETWEEN };

/* The bits of a cell's mark. It was found rough: since averages_age_marks was last called; in the
 * interval before that; by the last search within a step. */
enum { LATEST = 1, EARLIER = 2, BETWEEN = 4 };

/* A term is rough in a cell if it departs from a quadratic by LOCAL_FRACTION of its variation
 * there, and by GLOBAL_FRACTION of its largest variation in any cell. A jump departs by a half. */
static const double LOCAL_SHARE = 0.02;
static const double GLOBAL_SHARE = 1e-4;
static const double ROUNDING = 1e-11;

/* A response under this fraction of a term's magnitude is too blurred by rounding to be a
 * weight. */
static const double MIN_RESPONSE = 1e-7;

typedef struct {
    NkTerm kind;
    int index;           /* as in NkCell */
    unsigned char *mark; /* [padded nodes] */
    int count, *place;   /* the marked nodes */
    int per_axis;        /* quadrature points on each axis */
    double *rule;        /* [per_axis ^ dimensions][NK_AXES] */
} Term;

struct CellAverages {
    const Equation *equation;
    const Mesh *mesh;
    int dimensions, corners; /* 3 ^ dimensions knots fix a quadratic on each axis */
    int terms;
    Term term[MAX_TERMS];            /* INITIAL is the first */
    double *points;                  /* [knots + a search's points][NK_AXES] */
    double *interpolation;           /* [a search's points][knots] */
    double *values, *nudged;         /* [MAX_POINTS][fields] */
    double *frame;                   /* [3][knots][fields] at a step's start, middle and end */
    double *departure;               /* [padded_size] */
    double *disturbed;               /* [size] */
    double *nudge, *variation, *sum; /* [fields] */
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
                   .place = ARENA_NEW(arena, int, nodes),
                   .rule = ARENA_NEW(arena, double, MAX_POINTS *NK_AXES)};
}

CellAverages *averages_create(Arena *arena, const Equation *equation) {
    const Mesh *mesh = equation->mesh;
    int dimensions = mesh->patch.grid.dimensions;
    int corners = (int)pow(3, dimensions);
    CellAverages *averages = ARENA_NEW(arena, CellAverages, 1);
    *averages = (CellAverages){equation,
                               mesh,
                               dimensions,
                               corners,
                               .points = ARENA_NEW(arena, double, (corners + MAX_SEARCH) * NK_AXES),
                               .interpolation = ARENA_NEW(arena, double, MAX_SEARCH *corners),
                               .values = ARENA_NEW(arena, double, MAX_POINTS * mesh->fields),
                               .nudged = ARENA_NEW(arena, double, MAX_POINTS * mesh->fields),
                               .frame = ARENA_NEW(arena, double, 3 * corners * mesh->fields),
                               .departure = ARENA_NEW(arena, double, mesh->padded_size),
                               .disturbed = ARENA_NEW(arena, double, mesh->size),
                               .nudge = ARENA_NEW(arena, double, mesh->fields),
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
static bool find_cell(const CellAverages *averages, const Term *term, int place, double beyond,
                      NkCell *cell) {
    const NkPatch *patch = &averages->mesh->patch;
    int node[NK_AXES];
    mesh_node_at(averages->mesh, place, node);
    *cell = (NkCell){term->kind, term->index, .node = averages->equation->padded + place};
    for (int axis = 0; axis < averages->dimensions; axis++) {
        const NkAxis *line = &patch->grid.axis[axis];
        bool walled = line->wall[0] != NK_PERIODIC;
        bool face = term->kind == NK_TERM_FLUX && axis == term->index;
        bool wall = term->kind == NK_TERM_BOUNDARY;
        int own = node[axis] - patch->first[axis];
        if (own < -(face || wall) || own >= patch->count[axis] + wall ||
            (walled && (node[axis] < 0 || node[axis] + face > line->cells)))
            return false;
        bool flat = wall && axis == term->index / 2;
        if (flat && (!walled || node[axis] != term->index % 2 * line->cells))
            return false;
        cell->low[axis] = face || flat ? node[axis] : node[axis] - 0.5;
        cell->high[axis] = flat ? node[axis] : cell->low[axis] + 1;
        if (walled && !face && !flat) {
            cell->low[axis] = node[axis] <= beyond ? 0 : cell->low[axis];
            cell->high[axis] = line->cells - node[axis] <= beyond ? line->cells : cell->high[axis];
        }
    }
    return true;
}

static void sample(const CellAverages *averages, double time, const NkCell *cell,
                   const double *points, int count, const double *nudge, double *values) {
    const Equation *equation = averages->equation;
    const Mesh *mesh = averages->mesh;
    if (cell->term != NK_TERM_BOUNDARY) {
        equation->compiled->sample_cell(&mesh->patch, equation->parameters, time, cell, points,
                                        count, nudge, values);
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
static void lagrange_weights(double at, double *weight) {
    weight[0] = (1 - at) * (1 - 2 * at);
    weight[1] = 4 * at * (1 - at);
    weight[2] = at * (2 * at - 1);
}

/* The cell's knots, and then a block of a Kronecker sequence. The sequence's increments are the
 * powers of 1 / r, where r ^ (dimensions + 1) = r + 1. */
static void place_search(const CellAverages *averages, Search search) {
    static const double ROOT[NK_AXES] = {1.618033988749895, 1.324717957244746, 1.220744084605760};
    int corners = averages->corners;
    for (int i = 0; i < corners; i++)
        for (int axis = 0, rest = i; axis < averages->dimensions; axis++, rest /= 3)
            NK_CELL(averages->points, i, NK_AXES, axis) = rest % 3 / 2.0;
    nk_fill(averages->interpolation, 1, search.points * corners);
    for (int axis = 0, stride = 1; axis < averages->dimensions; axis++, stride *= 3) {
        double step = pow(ROOT[averages->dimensions - 1], -(axis + 1));
        for (int i = 0; i < search.points; i++) {
            double at = fmod(step * (1 + i + (double)search.seed * search.points), 1);
            double lagrange[3];
            lagrange_weights(at, lagrange);
            NK_CELL(averages->points, corners + i, NK_AXES, axis) = at;
            for (int j = 0; j < corners; j++)
                NK_CELL(averages->interpolation, i, corners, j) *= lagrange[j / stride % 3];
        }
    }
}

/* How far one field's samples depart from a quadratic, or 0 if that is small relative to their
 * variation. A term that is not finite somewhere is rough. The samples are those at the knots, and
 * at a search's points from `first` on. */
static double find_departure(const CellAverages *averages, int first, int points, int field) {
    int fields = averages->mesh->fields;
    int corners = averages->corners;
    const double *value = averages->values + field;
    double corner[MAX_CORNERS];
    double low = INFINITY;
    double high = -INFINITY;
    for (int i = 0; i < corners + points; i++) {
        double own = *NK_ROW(value, i, fields);
        if (!isfinite(own))
            return INFINITY;
        low = own < low ? own : low;
        high = own > high ? own : high;
    }
    double floor = ROUNDING * fmax(high, -low);
    if (high - low <= floor)
        return 0;
    for (int i = 0; i < corners; i++)
        corner[i] = *NK_ROW(value, i, fields);
    double departure = 0;
    for (int i = 0; i < points; i++) {
        double residual = *NK_ROW(value, corners + i, fields);
        for (int j = 0; j < corners; j++)
            residual -= NK_CELL(averages->interpolation, first + i, corners, j) * corner[j];
        departure = nestor_max(departure, fabs(residual));
    }
    averages->variation[field] = fmax(averages->variation[field], high - low);
    return departure > LOCAL_SHARE * (high - low) + floor ? departure : 0;
}

static void search_at(const CellAverages *averages, const NkCell *cell, double time, int points,
                      double *departure) {
    sample(averages, time, cell, averages->points, averages->corners + points, NULL,
           averages->values);
    for (int i = 0; i < averages->mesh->fields; i++)
        departure[i] = find_departure(averages, 0, points, i);
}

/* The knots' values are interpolated in time, and are sampled only if a point then departs from
 * them. A jump in time alone does not make the cell rough. */
static void search_between(const CellAverages *averages, const NkCell *cell, double start,
                           double step, int points, double *departure) {
    int fields = averages->mesh->fields;
    int corners = averages->corners;
    int length = corners * fields;
    const double *frame = averages->frame;
    for (int i = 0; i < 3; i++)
        sample(averages, start + step * i / 2, cell, averages->points, corners, NULL,
               NK_ROW(averages->frame, i, length));
    for (int moment = 0; moment < BETWEEN_STEPS; moment++) {
        double at = (moment + 0.5) / BETWEEN_STEPS;
        double weight[3];
        int first = moment * points;
        lagrange_weights(at, weight);
        for (int i = 0; i < length; i++)
            averages->values[i] = weight[0] * frame[i] + weight[1] * frame[length + i] +
                                  weight[2] * frame[2 * length + i];
        sample(averages, start + step * at, cell,
               NK_ROW(averages->points, corners + first, NK_AXES), points, NULL,
               averages->values + length);
        bool suspect = false;
        for (int i = 0; i < fields; i++)
            suspect |= find_departure(averages, first, points, i) > 0;
        if (!suspect)
            continue;
        sample(averages, start + step * at, cell, averages->points, corners, NULL,
               averages->values);
        for (int i = 0; i < fields; i++)
            departure[i] = fmax(departure[i], find_departure(averages, first, points, i));
    }
}

/* Searches through a step from `time`, or at that time if `step` is 0. A search reaches the wall
 * from the node beside it, since the wall's own may have no rate. */
static void mark_term(const CellAverages *averages, const Term *term, double time, double step,
                      Search search) {
    const Mesh *mesh = averages->mesh;
    clear_doubles(averages->variation, (size_t)mesh->fields);
    clear_doubles(averages->departure, (size_t)mesh->padded_size);
    for (int place = 0; place < mesh->padded_size; place += mesh->fields) {
        NkCell cell;
        if (!find_cell(averages, term, place, 1, &cell))
            continue;
        if (step > 0)
            search_between(averages, &cell, time, step, search.points, averages->departure + place);
        else
            search_at(averages, &cell, time, search.points, averages->departure + place);
    }
    mesh_greatest(mesh, averages->variation, mesh->fields);
    for (int i = 0; i < mesh->padded_size; i++)
        if (averages->departure[i] > GLOBAL_SHARE * averages->variation[i % mesh->fields])
            term->mark[i / mesh->fields] |= step > 0 ? BETWEEN : LATEST;
}

/* A midpoint rule, whose lines along each axis are staggered so that together they place a jump
 * far more finely. A flux's lines run along its axis, and must stay straight. */
static void place_rule(const CellAverages *averages, Term *term, int per_axis) {
    int dimensions = averages->dimensions;
    int count = (int)pow(per_axis, dimensions);
    int lines = count / per_axis;
    term->per_axis = per_axis;
    for (int i = 0; i < count; i++) {
        int first = term->kind == NK_TERM_FLUX ? term->index : 0;
        for (int turn = 0, code = i; turn < dimensions; turn++) {
            int line = code / per_axis;
            double within = term->kind == NK_TERM_FLUX && turn > 0 ? 0.5 : (line + 0.5) / lines;
            NK_CELL(term->rule, i, NK_AXES, (first + turn) % dimensions) =
                (code % per_axis + within) / per_axis;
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
    for (int place = 0; place < mesh->padded_size; place += mesh->fields)
        if (term->mark[place / mesh->fields])
            term->place[term->count++] = place;
    for (int i = 0; i < mesh->size; i += mesh->fields)
        owned += term->mark[mesh->place[i] / mesh->fields] != 0;
    mesh_sum(mesh, &owned, 1);
    double points = term->kind == NK_TERM_INITIAL ? MAX_POINTS
                    : term->kind == NK_TERM_BOUNDARY
                        ? 64
                        : 4 * grid_nodes(&mesh->patch.grid) / fmax(owned, 1);
    int per_axis = 32 >> averages->dimensions;
    while (pow(2 * per_axis, averages->dimensions) <= fmin(points, MAX_POINTS))
        per_axis *= 2;
    if (per_axis != term->per_axis)
        place_rule(averages, term, per_axis);
    return !mesh_all(mesh, term->count == 0);
}

/* Along a line, the flux is continuous across a jump, and the gradient is not. So each value is
 * weighted by the inverse of its response to the highest derivative, which gives a diffusivity its
 * harmonic mean. For RATE, that inverse is a capacity. */
static double weighted_mean(const double *value, const double *nudged, int count, int stride) {
    double greatest = 0;
    double size = 0;
    for (int i = 0; nudged && i < count * stride; i += stride) {
        greatest = nestor_max(greatest, fabs(nudged[i] - value[i]));
        size = nestor_max(size, fabs(value[i]));
    }
    bool responds = nudged && greatest > MIN_RESPONSE * size && isfinite(greatest);
    double sum = 0;
    double weights = 0;
    for (int i = 0; i < count * stride; i += stride) {
        double weight =
            responds ? greatest / nestor_max(fabs(nudged[i] - value[i]), 1e-12 * greatest) : 1;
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
        sample(averages, time, cell, term->rule, count, averages->nudge, averages->nudged);
    for (int i = 0; i < fields; i++) {
        mean[i] = 0;
        for (int first = i; first < count * fields; first += length * fields)
            mean[i] += weighted_mean(averages->values + first,
                                     weighted ? averages->nudged + first : NULL, length, fields) *
                       length / count;
        finite &= isfinite(mean[i]) != 0;
    }
    return finite;
}

bool averages_initial(CellAverages *averages, double time, Search search, double *unknowns) {
    const Mesh *mesh = averages->mesh;
    Term *term = averages->term;
    equation_initial(averages->equation, time, unknowns);
    place_search(averages, search);
    mark_term(averages, term, time, 0, search);
    bool any = list_marks(averages, term);
    for (int i = 0; i < mesh->size; i += mesh->fields) {
        NkCell cell;
        int node[NK_AXES];
        if (!term->mark[mesh->place[i] / mesh->fields] ||
            !find_cell(averages, term, mesh->place[i], 0, &cell) ||
            !average(averages, term, time, &cell, averages->sum))
            continue;
        mesh_node_at(mesh, mesh->place[i], node);
        for (int field = 0; field < mesh->fields; field++)
            if (grid_pinning_wall(&mesh->patch.grid, node, field) < 0)
                unknowns[i + field] = averages->sum[field];
    }
    return any;
}

/* A coefficient is hidden where what it multiplies is 0, so searches add noise to the solution. */
static void disturb(const CellAverages *averages, const double *unknowns, const double *typical) {
    const Mesh *mesh = averages->mesh;
    copy_doubles(averages->nudge, typical, (size_t)mesh->fields);
    mesh_noise(mesh, averages->disturbed);
    for (int i = 0; i < mesh->size; i++)
        averages->disturbed[i] =
            unknowns[i] + 0.01 * typical[i % mesh->fields] * fabs(averages->disturbed[i]);
}

static bool list_all_marks(CellAverages *averages) {
    bool any = false;
    for (Term *term = averages->term + 1; term < averages->term + averages->terms; term++)
        any |= list_marks(averages, term);
    return any;
}

bool averages_mark(CellAverages *averages, double time, Search search, const double *unknowns,
                   const double *typical) {
    const Term *end = averages->term + averages->terms;
    if (averages->terms == 1)
        return false;
    place_search(averages, search);
    disturb(averages, unknowns, typical);
    for (int pass = 0; pass < 2; pass++) {
        equation_pad(averages->equation, time, pass ? averages->disturbed : unknowns);
        for (const Term *term = averages->term + 1; term < end; term++)
            mark_term(averages, term, time, 0, search);
    }
    return list_all_marks(averages);
}

/* Successive times take successive blocks of the sequence, so the points that fall within any pulse
 * are evenly spread over the cell. */
bool averages_mark_between(CellAverages *averages, double start, double step, Search search,
                           const double *unknowns, const double *typical) {
    const Model *model = averages->equation->model;
    if (!averages_can_move(model))
        return false;
    place_search(averages, (Search){BETWEEN_STEPS * search.points, search.seed});
    disturb(averages, unknowns, typical);
    equation_pad(averages->equation, start + step, averages->disturbed);
    for (const Term *term = averages->term + 1; term < averages->term + averages->terms; term++) {
        if (!moves(model, term->kind))
            continue;
        for (int i = 0; i < term->count; i++)
            term->mark[term->place[i] / averages->mesh->fields] &= LATEST | EARLIER;
        mark_term(averages, term, start, step, search);
    }
    return list_all_marks(averages);
}

void averages_forget(CellAverages *averages) {
    for (Term *term = averages->term + 1; term < averages->term + averages->terms; term++) {
        for (int i = 0; moves(averages->equation->model, term->kind) && i < term->count; i++) {
            unsigned char *mark = &term->mark[term->place[i] / averages->mesh->fields];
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

static void correct_cell(const CellAverages *averages, const Term *term, double time, int place,
                         double *rates) {
    const Mesh *mesh = averages->mesh;
    int node[NK_AXES];
    NkCell cell;
    if (!find_cell(averages, term, place, 0, &cell) ||
        !average(averages, term, time, &cell, averages->sum))
        return;
    mesh_node_at(mesh, place, node);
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
    bool walled = line->wall[0] != NK_PERIODIC;
    add_to_node(averages, node, walled && node[term->index] == 0 ? -2 : -1, rates);
    node[term->index]++;
    add_to_node(averages, node, walled && node[term->index] == line->cells ? 2 : 1, rates);
}

void averages_correct_rates(const CellAverages *averages, double time, double *rates) {
    for (const Term *term = averages->term + 1; term < averages->term + averages->terms; term++)
        for (int i = 0; term->kind != NK_TERM_BOUNDARY && i < term->count; i++)
            correct_cell(averages, term, time, term->place[i], rates);
}

const double *averages_boundary(const CellAverages *averages, double time, int wall, int place) {
    const Term *term = averages ? &averages->term[averages->terms - 1] : NULL;
    if (!term || term->kind != NK_TERM_BOUNDARY)
        return NULL;
    term += wall - term->index;
    NkCell cell;
    return term->count > 0 && term->mark[place / averages->mesh->fields] &&
                   find_cell(averages, term, place, 0, &cell) &&
                   average(averages, term, time, &cell, averages->sum)
               ? averages->sum
               : NULL;
}
