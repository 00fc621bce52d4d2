#include "pde/observation_operator.h"

#include "pde/boundary.h"

enum { CUBIC = 4, QUINTIC = 6 };

static int points_on(const NkAxis *line, int points) {
    return line->wall[0] == NK_PERIODIC || points <= line->cells ? points : line->cells + 1;
}

static int support_size(const NkGrid *grid, int points) {
    return points_on(&grid->axis[0], points) * points_on(&grid->axis[1], points) *
           points_on(&grid->axis[2], points);
}

/* Sets `node` to the support's node of that number, and returns its Lagrange weight. */
static double support_node(const NkGrid *grid, const Gauge *gauge, int number, int *node) {
    double weight = 1;
    node[0] = node[1] = node[2] = 0;
    for (int axis = 0; axis < grid->dimensions; axis++) {
        const NkAxis *line = &grid->axis[axis];
        int points = points_on(line, gauge->points);
        double at =
            (gauge->spot.position[axis] - line->low) / (line->high - line->low) * line->cells;
        at = fabs(at - round(at)) < 1e-9 ? round(at) : at;
        bool periodic = line->wall[0] == NK_PERIODIC;
        int first = (int)floor(at) + 1 - points / 2;
        first = periodic ? first : (int)fmin(fmax(first, 0), line->cells + 1 - points);
        int own = first + number % points;
        number /= points;
        for (int other = first; other < first + points; other++)
            weight *= other == own ? 1 : (at - other) / (own - other);
        node[axis] = periodic ? (own + line->cells) % line->cells : own;
    }
    return weight;
}

static Gauge *create(Memory *memory, const Mesh *mesh, const Spot *spot, int count, int points,
                     const Gauge *finer) {
    const NkGrid *grid = &mesh->patch.grid;
    int most = support_size(grid, points);
    Gauge *gauges = HOST_ARRAY(memory, Gauge, 1, count);
    int *unknown = HOST_ARRAY(memory, int, count, most);
    double *weight = HOST_ARRAY(memory, double, count, most);
    for (int i = 0; i < count && !memory->counting; i++) {
        Gauge *gauge = &gauges[i];
        *gauge = (Gauge){spot[i],
                         points,
                         finer ? &finer[i] : NULL,
                         0,
                         NK_ROW(unknown, i, most),
                         NK_ROW(weight, i, most)};
        for (int number = 0; number < most; number++) {
            int node[NK_AXES];
            gauge->weight[gauge->count] = support_node(grid, gauge, number, node);
            int first = mesh_unknown_at(mesh, node);
            gauge->unknown[gauge->count] = first + spot[i].field;
            gauge->count += first >= 0 && gauge->weight[gauge->count] != 0 &&
                            grid_pinning_wall(grid, node, spot[i].field) < 0;
        }
    }
    return gauges;
}

Gauge *gauges_create(Memory *memory, const Mesh *mesh, const Spot *spot, int count) {
    return create(memory, mesh, spot, count, CUBIC,
                  create(memory, mesh, spot, count, QUINTIC, NULL));
}

double gauge_walls(const Gauge *gauge, const Equation *equation) {
    const NkGrid *grid = &equation->mesh->patch.grid;
    double sum = 0;
    for (int number = 0; number < support_size(grid, gauge->points); number++) {
        int node[NK_AXES];
        double weight = support_node(grid, gauge, number, node);
        double value = 0;
        if (weight != 0 &&
            boundary_value(equation, gauge->spot.time, node, gauge->spot.field, &value))
            sum += weight * value;
    }
    return sum;
}
