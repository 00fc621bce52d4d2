#include "session/pde/geometry.h"

#include "config/entries.h"
#include "session/pde/boundary_kinds.h"

enum { MAX_CELLS = 1000000000, MAX_READINGS = 1000000 };

const char *const axis_names[NK_AXES] = {"x", "y", "z"};

static Status require_keys(Arena *arena, const Tree *map, Names keys, const char *example) {
    if (map->kind != TREE_MAP)
        return BAD_INPUT(map->place, "write this as %s", example);
    return require_known_keys(arena, map, keys);
}

static bool is_number(const Tree *node, double *number) {
    return node && tree_is_scalar(node) && text_to_number(node->text, number);
}

static Status read_axis(Arena *arena, const Tree *map, NkAxis *axis) {
    TRY(require_keys(arena, map, (Names){3, (const char *const[]){"range", "cells", "boundary"}},
                     "{range: [0, 1], cells: 100, boundary: dirichlet}"));
    const Tree *range = tree_find(map, "range");
    if (!range || range->kind != TREE_LIST || range->count != 2 ||
        !is_number(range->first, &axis->low) || !is_number(range->last, &axis->high) ||
        !(axis->low < axis->high) || isinf(axis->high - axis->low))
        return BAD_INPUT(
            (range ? range : map)->place,
            "grid.%s needs a range of two numbers, the lower first, such as [0, 6.283185307179586]",
            map->key);
    const Tree *given = tree_find(map, "cells");
    double cells = 0;
    if (!is_number(given, &cells) || cells != floor(cells) || cells < MESH_FEWEST_CELLS)
        return BAD_INPUT((given ? given : map)->place,
                         "grid.%s needs a whole number of cells, at least %d", map->key,
                         MESH_FEWEST_CELLS);
    if (cells > MAX_CELLS)
        return BAD_INPUT(given->place,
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
        const Tree *line = tree_find(map, axis_names[axis]);
        if (line && grid->dimensions < axis)
            return BAD_INPUT(line->place,
                             "a grid with %s needs %s too; the axes are x, then y, then z",
                             line->key, axis_names[grid->dimensions]);
        TRY(line ? read_axis(run->arena, line, &grid->axis[grid->dimensions++]) : STATUS_OK);
    }
    for (PdeBlock block = PDE_BOUNDARY; grid->dimensions == 0 && block <= PDE_FLUX; block++)
        if (run->model.pde_line[block])
            return BAD_INPUT(run_place(run, "grid"),
                             "the model has a %s block, so it needs a grid, such as "
                             "`grid: {x: {range: [0, 1], cells: 100, boundary: dirichlet}}`",
                             pde_block_names[block]);
    return boundary_kinds_read(run, map, grid);
}

static Status require_within(double *value, double low, double high, Place place, const char *what,
                             const char *name) {
    double slack = 1e-9 * (high - low);
    if (!(*value >= low - slack && *value <= high + slack))
        return BAD_INPUT(place,
                         "this %s is outside the domain: %s is %.10g, and runs from %.10g to %.10g",
                         what, name, *value, low, high);
    *value = fmin(fmax(*value, low), high);
    return STATUS_OK;
}

Status geometry_require_inside(const SolvePlan *plan, Spot *spot, Place place, const char *what) {
    for (int axis = 0; axis < plan->grid.dimensions; axis++)
        TRY(require_within(&spot->position[axis], plan->grid.axis[axis].low,
                           plan->grid.axis[axis].high, place, what, axis_names[axis]));
    return require_within(&spot->time, plan->start, plan->end, place, what, "t");
}

static Status read_probe(Arena *arena, const Tree *map, const SolvePlan *plan, Spot *spot) {
    Names keys = {plan->grid.dimensions + 1, (const char *const[]){"t", "x", "y", "z"}};
    TRY(require_keys(arena, map, keys,
                     plan->grid.dimensions > 0 ? "{t: 0.5, x: 0.25}" : "{t: 0.5}"));
    for (int i = 0; i < keys.count; i++)
        if (!is_number(tree_find(map, keys.name[i]), i == 0 ? &spot->time : &spot->position[i - 1]))
            return BAD_INPUT(map->place, "this probe needs a number for %s", keys.name[i]);
    return geometry_require_inside(plan, spot, map->place, "probe");
}

Status geometry_read_probes(const Run *run, SolvePlan *plan) {
    const Tree *probes = tree_find(run->run_file, "solve.probes");
    bool list = probes && probes->kind == TREE_LIST;
    int fields = run->model.state.elements.count;
    int count = list ? probes->count : probes != NULL;
    if ((double)count * fields > MAX_READINGS)
        return BAD_INPUT(run_place(run, "solve.probes"),
                         "the probes times the fields may be at most %d", MAX_READINGS);
    Spot *spot = ARENA_NEW(run->arena, Spot, count * fields);
    plan->probe = spot;
    plan->probes = count * fields;
    for (const Tree *item = list ? probes->first : probes; item; item = list ? item->next : NULL) {
        Spot read = {0};
        TRY(read_probe(run->arena, item, plan, &read));
        for (; read.field < fields; read.field++)
            *spot++ = read;
    }
    return STATUS_OK;
}
