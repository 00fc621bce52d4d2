#include "pde/observation_operator.h"

#include "pde/boundary.h"

enum { CUBIC = 4, QUINTIC = 6 };

static int axis_support(const NkAxis *line, int nodes) {
    return line->boundary[0] == NK_PERIODIC || nodes <= line->cells ? nodes : line->cells + 1;
}

static int support_size(const NkGrid *grid, int nodes) {
    return axis_support(&grid->axis[0], nodes) * axis_support(&grid->axis[1], nodes) *
           axis_support(&grid->axis[2], nodes);
}

/* Sets `node` to the support's node of that number, and returns its Lagrange weight. */
static double support_node(const NkGrid *grid, const ObservationOperator *op, int number,
                           int *node) {
    double weight = 1;
    node[0] = node[1] = node[2] = 0;
    for (int axis = 0; axis < grid->dimensions; axis++) {
        const NkAxis *line = &grid->axis[axis];
        int nodes = axis_support(line, op->nodes);
        double coordinate =
            (op->point.position[axis] - line->low) / (line->high - line->low) * line->cells;
        coordinate = fabs(coordinate - round(coordinate)) < 1e-9 ? round(coordinate) : coordinate;
        bool periodic = line->boundary[0] == NK_PERIODIC;
        int first = (int)floor(coordinate) + 1 - nodes / 2;
        first = periodic ? first : (int)fmin(fmax(first, 0), line->cells + 1 - nodes);
        int index = first + number % nodes;
        number /= nodes;
        for (int other = first; other < first + nodes; other++)
            weight *= other == index ? 1 : (coordinate - other) / (index - other);
        node[axis] = periodic ? (index + line->cells) % line->cells : index;
    }
    return weight;
}

static ObservationOperator *create(Memory *memory, const Mesh *mesh, const FieldPoint *point,
                                   int count, int nodes, const ObservationOperator *quintic) {
    const NkGrid *grid = &mesh->patch.grid;
    int max_support = support_size(grid, nodes);
    ObservationOperator *operators = HOST_ARRAY(memory, ObservationOperator, 1, count);
    int *unknown = HOST_ARRAY(memory, int, count, max_support);
    double *weight = HOST_ARRAY(memory, double, count, max_support);
    for (int i = 0; i < count && !memory->counting; i++) {
        ObservationOperator *op = &operators[i];
        *op = (ObservationOperator){point[i],
                                    nodes,
                                    quintic ? &quintic[i] : NULL,
                                    0,
                                    NK_ROW(unknown, i, max_support),
                                    NK_ROW(weight, i, max_support)};
        for (int number = 0; number < max_support; number++) {
            int node[NK_AXES];
            op->weight[op->count] = support_node(grid, op, number, node);
            int first = mesh_unknown_at(mesh, node);
            op->unknown[op->count] = first + point[i].field;
            op->count += first >= 0 && op->weight[op->count] != 0 &&
                         grid_dirichlet_wall(grid, node, point[i].field) < 0;
        }
    }
    return operators;
}

ObservationOperator *observation_operators_create(Memory *memory, const Mesh *mesh,
                                                  const FieldPoint *point, int count) {
    return create(memory, mesh, point, count, CUBIC,
                  create(memory, mesh, point, count, QUINTIC, NULL));
}

double observation_boundary_term(const ObservationOperator *op, const Equation *equation) {
    const NkGrid *grid = &equation->mesh->patch.grid;
    double sum = 0;
    for (int number = 0; number < support_size(grid, op->nodes); number++) {
        int node[NK_AXES];
        double weight = support_node(grid, op, number, node);
        if (weight != 0)
            sum += weight * boundary_value(equation, op->point.time, node, op->point.field);
    }
    return sum;
}
