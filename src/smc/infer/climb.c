#include "smc/infer/climb.h"

#include "kernel/algebra.h"

int stencil_points(int size) {
    return 1 + size * (size + 1);
}

/* The first of the two points on the diagonal of axes i > j. */
static int diagonal_point(int size, int i, int j) {
    return 1 + 2 * size + i * (i - 1) + 2 * j;
}

void stencil_point(int size, const double *centre, const double *step, int index, double *point) {
    double sign = index % 2 ? 1 : -1;
    copy_doubles(point, centre, (size_t)size);
    if (index == 0)
        return;
    int axis = (index - 1) / 2;
    if (axis >= size) {
        int other = 1;
        while (diagonal_point(size, other + 1, 0) <= index)
            other++;
        point[other] += sign * step[other];
        axis = (index - diagonal_point(size, other, 0)) / 2;
    }
    point[axis] += sign * step[axis];
}

void stencil_slope(int size, const double *step, const double *height, size_t stride,
                   double *slope) {
    for (int i = 0; i < size; i++)
        slope[i] = (*NK_ROW(height, 1 + 2 * i, stride) - *NK_ROW(height, 2 + 2 * i, stride)) /
                   (2 * step[i]);
}

static double fall_at(const double *height, int point) {
    return (height[0] - height[point]) + (height[0] - height[point + 1]);
}

void stencil_information(int size, const double *step, const double *height, double *information) {
    for (int i = 0; i < size; i++) {
        NK_ROW(information, i, size)[i] = fall_at(height, 1 + 2 * i) / (step[i] * step[i]);
        for (int j = 0; j < i; j++)
            NK_ROW(information, i, size)
        [j] = NK_ROW(information, j, size)[i] =
            (fall_at(height, diagonal_point(size, i, j)) - fall_at(height, 1 + 2 * i) -
             fall_at(height, 1 + 2 * j)) /
            (2 * step[i] * step[j]);
    }
}

int climb_most_points(int size) {
    return stencil_points(size) > CLIMB_RUNGS ? stencil_points(size) : CLIMB_RUNGS;
}

Climb climb_create(Memory *memory, const Inference *inference) {
    int size = inference->problem->unknowns;
    return (Climb){size,
                   inference->unit,
                   HOST_ARRAY(memory, double, 1, size),
                   HOST_ARRAY(memory, double, size, size),
                   HOST_ARRAY(memory, double, climb_most_points(size), size),
                   HOST_ARRAY(memory, double, 1, climb_most_points(size)),
                   HOST_ARRAY(memory, double, size, size),
                   0,
                   0};
}

static double curvature_of(const Climb *climb, int axis) {
    return fabs(NK_ROW(climb->information, axis, climb->size)[axis]);
}

/* Whether the damped information has an inverse. */
static bool factorise(const Climb *climb, double damping) {
    int size = climb->size;
    copy_doubles(climb->root, climb->information, (size_t)size * (size_t)size);
    for (int i = 0; i < size; i++)
        NK_ROW(climb->root, i, size)
    [i] += damping * (curvature_of(climb, i) + (fabs(climb->slope[i]) + 1e-9) / climb->unit[i]);
    return nk_cholesky_of_singular(climb->root, size) == size;
}

/* Levenberg and Marquardt. The rungs start at the least damping that gives a summit. */
static void place_rungs(const Climb *climb, const double *position) {
    static const double more[CLIMB_RUNGS] = {0, 0.003, 0.05, 0.5, 8, 1000};
    double least = 0;
    while (!factorise(climb, least) && least < 1e12)
        least = 1e-9 + 2 * least;
    for (int rung = 0; rung < CLIMB_RUNGS; rung++) {
        double *point = NK_ROW(climb->point, rung, climb->size);
        factorise(climb, least * (1 + 0.5 * (rung + 1)) + more[rung]);
        copy_doubles(point, climb->slope, (size_t)climb->size);
        nk_solve(climb->root, point, climb->size);
        double longest = 0;
        for (int i = 0; i < climb->size; i++)
            longest = fmax(longest, fabs(point[i]) / climb->unit[i]);
        /* A leap could end on the plateau at the edge of a prior's support. */
        for (int i = 0; i < climb->size; i++)
            point[i] = position[i] + point[i] * fmin(2 / longest, 1);
    }
}

Status climb_step(Climb *climb, Surface surface, const double *step, double *position) {
    int size = climb->size;
    for (int i = 0; i < stencil_points(size); i++)
        stencil_point(size, position, step, i, NK_ROW(climb->point, i, size));
    TRY(surface.heights(surface.context, climb->point, stencil_points(size), climb->height));
    stencil_slope(size, step, climb->height, 1, climb->slope);
    stencil_information(size, step, climb->height, climb->information);
    climb->start = climb->height[0];
    climb->gain = 0;
    for (int i = 0; i < stencil_points(size); i++)
        climb->gain = isfinite(climb->height[i]) ? climb->gain : NAN;
    if (isnan(climb->gain))
        return STATUS_OK;
    place_rungs(climb, position);
    TRY(surface.heights(surface.context, climb->point, CLIMB_RUNGS, climb->height));
    for (int rung = 0; rung < CLIMB_RUNGS; rung++) {
        if (!(climb->height[rung] - climb->start > climb->gain) || isinf(climb->height[rung]))
            continue;
        climb->gain = climb->height[rung] - climb->start;
        copy_doubles(position, NK_ROW(climb->point, rung, size), (size_t)size);
    }
    return STATUS_OK;
}

void climb_suit_steps(const Climb *climb, double *step) {
    for (int i = 0; i < climb->size; i++) {
        if (step[i] == 0)
            step[i] = 1e-4 * climb->unit[i];
        else if (isnan(climb->gain))
            step[i] = fmax(step[i] / 10, 1e-12 * climb->unit[i]);
        else
            step[i] = fmax(fmin(3e-3 / sqrt(curvature_of(climb, i)), 1e-2 * climb->unit[i]),
                           1e-3 * step[i]);
    }
}

void climb_sds(const Climb *climb, double *sd) {
    bool invertible = !isnan(climb->gain) && factorise(climb, 0);
    for (int i = 0; i < climb->size; i++) {
        double column[PROBLEM_MOST_UNKNOWNS] = {0};
        column[i] = 1;
        nk_solve(climb->root, column, climb->size);
        sd[i] = invertible ? sqrt(column[i]) : NAN;
    }
}
