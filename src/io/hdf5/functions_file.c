#include "io/hdf5/functions_file.h"

#include "comm/comm.h"

enum { MAX_DRAWS = 1000 };

/* Points along each axis, by the number of axes. */
static const int grid_points[] = {0, 201, 31, 11};

static double grid_coordinate(const NkFunctionOutline *function, int axis, int index) {
    const double *range = NK_ROW(function->range, axis, 2);
    return range[0] + (range[1] - range[0]) * index / (grid_points[function->axes] - 1);
}

/* Reuses bands_from_paths, with grid points in place of times and draws in place of paths. */
static void summarise(Arena *arena, const NkFunctionOutline *function, const Fit *fit,
                      const Bands *bands) {
    const Problem *problem = fit->inference->problem;
    double total = (double)fit->draws * fit->chains;
    int draws = (int)fmin(total, MAX_DRAWS);
    int points = grid_points[function->axes];
    double *parameters = ARENA_NEW(arena, double, problem->model->params.elements.count);
    double *value = ARENA_NEW(arena, double, (size_t)draws *(size_t)bands->times);
    for (int draw = 0; draw < draws; draw++) {
        transform_parameters(
            problem, fit_draw(fit, (int)((draw + 0.5) / draws * fit->draws), draw % fit->chains),
            parameters);
        for (int point = 0; point < bands->times; point++) {
            double x[NK_MAX_AXES];
            for (int axis = function->axes - 1, rest = point; axis >= 0; axis--, rest /= points)
                x[axis] = grid_coordinate(function, axis, rest % points);
            value[(size_t)draw * (size_t)bands->times + (size_t)point] =
                function->evaluate(parameters, x);
        }
    }
    bands_from_paths(bands, value, draws);
}

static void write_function(H5Writer *writer, Arena *arena, const char *group,
                           const NkFunctionOutline *function, const Fit *fit, Levels levels) {
    int points = grid_points[function->axes];
    size_t width = BAND_QUANTILES + (size_t)levels.count;
    Bands bands = {(int)pow(points, function->axes), 1, 1, levels, NULL};
    bands.value = ARENA_NEW(arena, double, bands_length(&bands));
    if (comm_is_root())
        summarise(arena, function, fit, &bands);
    H5Array array = {.element = ELEMENT_DOUBLE, .stride = width};
    double *coordinates = ARENA_NEW(arena, double, points);
    for (int axis = 0; axis < function->axes; axis++) {
        for (int i = 0; i < points; i++)
            coordinates[i] = grid_coordinate(function, axis, i);
        array.axes[axis] = arena_printf(arena, "%s/%c", group, "xyz"[axis]);
        h5_value_axis(writer, array.axes[axis], coordinates, (size_t)points);
    }
    for (int statistic = BAND_MEAN; statistic <= BAND_SD; statistic++) {
        array.path = arena_printf(arena, "%s/%s", group, statistic == BAND_MEAN ? "mean" : "sd");
        array.values = bands.value + statistic;
        h5_array(writer, array);
    }
    if (levels.count == 0)
        return;
    double *quantiles = ARENA_NEW(arena, double, bands.times *levels.count);
    for (int point = 0; point < bands.times; point++)
        copy_doubles(NK_ROW(quantiles, point, levels.count),
                     bands_at(&bands, point, 0) + BAND_QUANTILES, (size_t)levels.count);
    array.axes[function->axes] = arena_printf(arena, "%s/level", group);
    h5_value_axis(writer, array.axes[function->axes], levels.level, (size_t)levels.count);
    array.path = arena_printf(arena, "%s/quantiles", group);
    array.values = quantiles;
    array.stride = 1;
    h5_array(writer, array);
}

void functions_write(H5Writer *writer, const Run *run, const Fit *fit) {
    const FieldGroup *params = &run->model.params;
    const char **names = ARENA_NEW(run->arena, const char *, params->fields.count);
    int count = 0;
    for (int field = 0; field < params->fields.count; field++) {
        if (!run->model.function[field])
            continue;
        Arena arena = {0};
        names[count++] = params->fields.name[field];
        write_function(writer, &arena,
                       arena_printf(&arena, "/functions/%s", params->fields.name[field]),
                       run->model.function[field], fit, run->settings.fit.quantiles);
        arena_release(&arena);
    }
    if (count > 0)
        h5_label_axis(writer, "/draws/function", (Names){count, names});
}
