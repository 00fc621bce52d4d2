#include "session/pde/geometry.h"

#include "base/arithmetic.h"
#include "config/entries.h"
#include "session/pde/boundary_kinds.h"

enum { MAX_CELLS = 1000000000, MAX_PROBE_VALUES = 1000000 };

static Status require_keys(Arena *arena, const Tree *map, Names keys, const char *example) {
    if (map->kind != TREE_MAP)
        return BAD_INPUT(map->location, "write this as %s", example);
    return entry_check_keys(arena, map, keys);
}

static bool is_number(const Tree *node, double *number) {
    return node && tree_is_scalar(node) && arithmetic_evaluate(node->text, number);
}

static Status read_axis(Arena *arena, const Tree *map, NkAxis *axis) {
    TRY(require_keys(arena, map, (Names){3, (const char *const[]){"range", "cells", "boundary"}},
                     "{range: [0, 1], cells: 100, boundary: dirichlet}"));
    const Tree *range = tree_find(map, "range");
    if (!range || range->kind != TREE_LIST || range->count != 2 ||
        !is_number(range->first, &axis->low) || !is_number(range->last, &axis->high) ||
        !(axis->low < axis->high) || isinf(axis->high - axis->low))
        return BAD_INPUT(
            (range ? range : map)->location,
            "grid.%s needs a range of two numbers, the lower first, such as [0, 6.283185307179586]",
            map->key);
    const Tree *given = tree_find(map, "cells");
    double cells = 0;
    if (!is_number(given, &cells) || cells != floor(cells) || cells < MESH_MIN_CELLS)
        return BAD_INPUT((given ? given : map)->location,
                         "grid.%s needs a whole number of cells, at least %d", map->key,
                         MESH_MIN_CELLS);
    if (cells > MAX_CELLS)
        return BAD_INPUT(given->location,
                         "this grid cannot fit in memory, and an axis may have at most %d cells; "
                         "lower grid.%s.cells",
                         MAX_CELLS, map->key);
    axis->cells = (int)cells;
    return STATUS_OK;
}

Status geometry_read_grid(const Run *run, NkGrid *grid) {
    const Tree *map = tree_find(run->run_file, "grid");
    *grid = (NkGrid){0};
    TRY(map ? require_keys(
                  run->arena, map, (Names){NK_AXES, axis_names},
                  "`x: {range: [0, 1], cells: 100, boundary: dirichlet}`, indented under `grid:`")
            : STATUS_OK);
    for (int axis = 0; map && axis < NK_AXES; axis++) {
        const Tree *entry = tree_find(map, axis_names[axis]);
        if (entry && grid->dimensions < axis)
            return BAD_INPUT(entry->location,
                             "a grid with %s needs %s too; the axes are x, then y, then z",
                             entry->key, axis_names[grid->dimensions]);
        TRY(entry ? read_axis(run->arena, entry, &grid->axis[grid->dimensions++]) : STATUS_OK);
    }
    for (PdeBlock block = PDE_BOUNDARY; grid->dimensions == 0 && block <= PDE_FLUX; block++)
        if (run->model.pde_line[block])
            return BAD_INPUT(run_location(run, "grid"),
                             "the model has a %s block, so it needs a grid, such as "
                             "`grid: {x: {range: [0, 1], cells: 100, boundary: dirichlet}}`",
                             pde_block_names[block]);
    return boundary_kinds_read(run, map, grid);
}

static Status require_within(double *value, double low, double high, Location location,
                             const char *what, const char *name) {
    double tolerance = 1e-9 * (high - low);
    if (!(*value >= low - tolerance && *value <= high + tolerance))
        return BAD_INPUT(location,
                         "this %s is outside the domain: %s is %.10g, and runs from %.10g to %.10g",
                         what, name, *value, low, high);
    *value = fmin(fmax(*value, low), high);
    return STATUS_OK;
}

Status geometry_require_inside(const SolvePlan *plan, FieldPoint *point, Location location,
                               const char *what) {
    for (int axis = 0; axis < plan->grid.dimensions; axis++)
        TRY(require_within(&point->position[axis], plan->grid.axis[axis].low,
                           plan->grid.axis[axis].high, location, what, axis_names[axis]));
    return require_within(&point->time, plan->start, plan->end, location, what, "t");
}

static Status read_probe(Arena *arena, const Tree *map, const SolvePlan *plan, FieldPoint *point) {
    Names keys = {plan->grid.dimensions + 1, (const char *const[]){"t", "x", "y", "z"}};
    TRY(require_keys(arena, map, keys,
                     plan->grid.dimensions > 0 ? "{t: 0.5, x: 0.25}" : "{t: 0.5}"));
    for (int i = 0; i < keys.count; i++)
        if (!is_number(tree_find(map, keys.name[i]),
                       i == 0 ? &point->time : &point->position[i - 1]))
            return BAD_INPUT(map->location, "this probe needs a number for %s", keys.name[i]);
    return geometry_require_inside(plan, point, map->location, "probe");
}

Status geometry_read_probes(const Run *run, SolvePlan *plan) {
    const Tree *probes = tree_find(run->run_file, "solve.probes");
    bool is_list = probes && probes->kind == TREE_LIST;
    int fields = run->model.state.elements.count;
    int count = is_list ? probes->count : probes != NULL;
    if ((double)count * fields > MAX_PROBE_VALUES)
        return BAD_INPUT(run_location(run, "solve.probes"),
                         "the probes times the fields may be at most %d", MAX_PROBE_VALUES);
    FieldPoint *point = ARENA_NEW(run->arena, FieldPoint, count * fields);
    plan->probe = point;
    plan->probes = count * fields;
    for (const Tree *item = is_list ? probes->first : probes; item;
         item = is_list ? item->next : NULL) {
        FieldPoint probe = {0};
        TRY(read_probe(run->arena, item, plan, &probe));
        for (; probe.field < fields; probe.field++)
            *point++ = probe;
    }
    return STATUS_OK;
}
