#include "numerics/differences.h"

#include "kernel/lanes.h"

int stencil_points(int size) {
    return 1 + size * (size + 1);
}

/* The index of the first of the two points on the diagonal of axes i > j. */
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
        int second_axis = 1;
        while (diagonal_point(size, second_axis + 1, 0) <= index)
            second_axis++;
        point[second_axis] += sign * step[second_axis];
        axis = (index - diagonal_point(size, second_axis, 0)) / 2;
    }
    point[axis] += sign * step[axis];
}

void stencil_gradient(int size, const double *step, const double *value, size_t stride,
                      double *gradient) {
    for (int i = 0; i < size; i++)
        gradient[i] =
            (*NK_ROW(value, 1 + 2 * i, stride) - *NK_ROW(value, 2 + 2 * i, stride)) / (2 * step[i]);
}

/* Minus the second difference over the pair of points that starts at index `point`. */
static double concavity(const double *value, int point) {
    return (value[0] - value[point]) + (value[0] - value[point + 1]);
}

void stencil_information(int size, const double *step, const double *value, double *information) {
    for (int i = 0; i < size; i++) {
        NK_ROW(information, i, size)[i] = concavity(value, 1 + 2 * i) / (step[i] * step[i]);
        for (int j = 0; j < i; j++)
            NK_CELL(information, i, size, j) = NK_ROW(information, j, size)[i] =
                (concavity(value, diagonal_point(size, i, j)) - concavity(value, 1 + 2 * i) -
                 concavity(value, 1 + 2 * j)) /
                (2 * step[i] * step[j]);
    }
}
