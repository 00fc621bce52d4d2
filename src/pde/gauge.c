#include "pde/gauge.h"

enum { POINTS = 4 }; /* on an axis */

static int support_size(const NkGrid *grid) {
    return 1 << 2 * grid->dimensions;
}

/* Sets the node of that number among those around the spot, and returns its weight. */
static double support_node(const NkGrid *grid, const Spot *spot, int number, int *node) {
    double weight = 1;
    node[0] = node[1] = node[2] = 0;
    for (int axis = 0; axis < grid->dimensions; axis++, number /= POINTS) {
        const NkAxis *line = &grid->axis[axis];
        double at = (spot->position[axis] - line->low) / (line->high - line->low) * line->cells;
        at = fabs(at - round(at)) < 1e-9 ? round(at) : at;
        bool periodic = line->wall[0] == NK_PERIODIC;
        int first = (int)floor(at) - 1;
        first = periodic ? first : (int)fmin(fmax(first, 0), line->cells + 1 - POINTS);
        int own = first + number % POINTS;
        for (int other = first; other < first + POINTS; other++)
            weight *= other == own ? 1 : (at - other) / (own - other);
        node[axis] = periodic ? (own + line->cells) % line->cells : own;
    }
    return weight;
}

Gauge *gauges_create(Memory *memory, const Mesh *mesh, const Spot *spot, int count) {
    const NkGrid *grid = &mesh->patch.grid;
    int most = support_size(grid);
    Gauge *gauges = HOST_ARRAY(memory, Gauge, 1, count);
    int *unknown = HOST_ARRAY(memory, int, count, most);
    double *weight = HOST_ARRAY(memory, double, count, most);
    for (int i = 0; i < count && !memory->counting; i++) {
        Gauge *gauge = &gauges[i];
        *gauge = (Gauge){spot[i], 0, NK_ROW(unknown, i, most), NK_ROW(weight, i, most)};
        for (int number = 0; number < most; number++) {
            int node[NK_AXES];
            gauge->weight[gauge->count] = support_node(grid, &spot[i], number, node);
            int first = mesh_unknown_at(mesh, node);
            gauge->unknown[gauge->count] = first + spot[i].field;
            gauge->count += first >= 0 && gauge->weight[gauge->count] != 0;
        }
    }
    return gauges;
}

double gauge_walls(const Gauge *gauge, const Equation *equation) {
    const NkGrid *grid = &equation->mesh->patch.grid;
    double sum = 0;
    for (int number = 0; number < support_size(grid); number++) {
        int node[NK_AXES];
        double weight = support_node(grid, &gauge->spot, number, node);
        if (weight != 0 && equation_wall_value(equation, gauge->spot.time, node, equation->spare))
            sum += weight * equation->spare[gauge->spot.field];
    }
    return sum;
}
