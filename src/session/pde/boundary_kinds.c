#include "session/pde/boundary_kinds.h"

#include "base/progress.h"
#include "model/boundary_needs.h"
#include "pde/mesh.h"

#include <strings.h>

/* The state of parsing one axis's `boundary`. */
typedef struct {
    const Run *run;
    int axis;
    const Tree *entry;
    NkBoundaryKind *kind[2]; /* [fields] on the low side, and on the high side */
    bool *is_listed;         /* [fields] */
} AxisKinds;

static Status read_kind(Arena *arena, const Tree *node, NkBoundaryKind *kind) {
    static const char *const names[] = {"dirichlet", "neumann", "periodic", "none", NULL};
    const char *text = tree_is_scalar(node) ? node->text : "...";
    for (*kind = NK_DIRICHLET; names[*kind]; ++*kind)
        if (strcasecmp(names[*kind], text) == 0)
            return STATUS_OK;
    return BAD_INPUT(node->location, "a boundary cannot be '%s'; %s", text,
                     names_suggest(arena, names_until_null(names), text));
}

static Status syntax_error(Location location, int axis) {
    return BAD_INPUT(location,
                     "grid.%s needs a boundary: dirichlet, neumann, periodic, [low wall, high "
                     "wall], or a map of those by field",
                     axis_names[axis]);
}

/* Assigns the kind, or the [low, high] pair of kinds, in `node` to a range of fields. */
static Status read_kind_pair(const AxisKinds *kinds, const Tree *node, NkRange fields) {
    bool is_list = node->kind == TREE_LIST;
    NkBoundaryKind pair[2];
    if (is_list && node->count != 2)
        return syntax_error(node->location, kinds->axis);
    TRY(read_kind(kinds->run->arena, is_list ? node->first : node, &pair[0]));
    TRY(read_kind(kinds->run->arena, is_list ? node->last : node, &pair[1]));
    if ((pair[0] == NK_PERIODIC) != (pair[1] == NK_PERIODIC))
        return BAD_INPUT(node->location,
                         "one wall of grid.%s is periodic, so the other must be too",
                         axis_names[kinds->axis]);
    for (int i = fields.first; i < fields.first + fields.count; i++) {
        kinds->kind[0][i] = pair[0];
        kinds->kind[1][i] = pair[1];
        kinds->is_listed[i] = true;
    }
    return STATUS_OK;
}

/* Two passes, so that an entry for an array's element overrides the array's, in either order. */
static Status read_by_field(const AxisKinds *kinds) {
    const FieldGroup *state = &kinds->run->model.state;
    for (int element_pass = 0; element_pass < 2; element_pass++) {
        for (const Tree *node = kinds->entry->first; node; node = node->next) {
            NkRange fields = field_group_find(state, node->key);
            if (fields.count == 0)
                return BAD_INPUT(node->location, "FIELDS has no '%s'; %s", node->key,
                                 names_suggest(kinds->run->arena, state->fields, node->key));
            if (element_pass == (names_find(state->fields, node->key) < 0))
                TRY(read_kind_pair(kinds, node, fields));
        }
    }
    return STATUS_OK;
}

static int count_kind(const AxisKinds *kinds, int side, NkBoundaryKind kind) {
    int count = 0;
    for (int i = 0; i < kinds->run->model.state.elements.count; i++)
        count += kinds->is_listed[i] && kinds->kind[side][i] == kind;
    return count;
}

/* Removes the boundary conditions of a field with no flux or derivative along the axis, and refuses
 * an unlisted field that has one. *needs is computed on first use. */
static Status drop_unneeded_condition(const AxisKinds *kinds, int field,
                                      const BoundaryNeeds **needs) {
    const Run *run = kinds->run;
    const char *name = run->model.state.elements.name[field];
    bool has_dirichlet =
        kinds->kind[0][field] == NK_DIRICHLET || kinds->kind[1][field] == NK_DIRICHLET;
    if (kinds->is_listed[field] && !has_dirichlet)
        return STATUS_OK;
    TRY(*needs ? STATUS_OK : boundary_needs_prove(run->arena, &run->problem, needs));
    BoundaryNeeds field_needs = (*needs)[field];
    if (!kinds->is_listed[field] && field_needs.may_propagate[kinds->axis])
        return BAD_INPUT(kinds->entry->location,
                         "grid.%s.boundary leaves out '%s', which has a flux or a derivative along "
                         "%s; give its kind",
                         axis_names[kinds->axis], name, axis_names[kinds->axis]);
    if (field_needs.may_propagate[kinds->axis] ||
        (kinds->is_listed[field] && field_needs.is_prescribed_velocity))
        return STATUS_OK;
    kinds->kind[0][field] = kinds->kind[1][field] = NK_NO_CONDITION;
    if (kinds->is_listed[field] && field_needs.set_by_boundary)
        progress_note("'%s' does not move along %s, so it ignores BOUNDARY on that axis's walls",
                      name, axis_names[kinds->axis]);
    return STATUS_OK;
}

static Status read_axis(const Run *run, const Tree *map, int axis, const BoundaryNeeds **needs,
                        NkAxis *grid_axis) {
    int fields = run->model.state.elements.count;
    AxisKinds kinds = {run,
                       axis,
                       tree_find(map, "boundary"),
                       {ARENA_NEW(run->arena, NkBoundaryKind, fields),
                        ARENA_NEW(run->arena, NkBoundaryKind, fields)},
                       ARENA_NEW(run->arena, bool, fields)};
    if (!kinds.entry)
        return syntax_error(map->location, axis);
    TRY(kinds.entry->kind == TREE_MAP ? read_by_field(&kinds)
                                      : read_kind_pair(&kinds, kinds.entry, (NkRange){0, fields}));
    bool periodic = count_kind(&kinds, 0, NK_PERIODIC) > 0;
    for (int side = 0; periodic && side < 2; side++)
        if (count_kind(&kinds, side, NK_DIRICHLET) + count_kind(&kinds, side, NK_NEUMANN) > 0)
            return BAD_INPUT(kinds.entry->location,
                             "grid.%s is periodic for one field, so it has no walls; make the "
                             "others periodic or none",
                             axis_names[axis]);
    for (int field = 0; field < fields; field++)
        TRY(drop_unneeded_condition(&kinds, field, needs));
    for (int side = 0; side < 2; side++) {
        for (int field = 0; periodic && field < fields; field++)
            kinds.kind[side][field] = NK_PERIODIC;
        grid_axis->field_boundary[side] = kinds.kind[side];
        grid_axis->boundary[side] = periodic ? NK_PERIODIC
                                    : count_kind(&kinds, side, NK_DIRICHLET) == fields
                                        ? NK_DIRICHLET
                                        : NK_NEUMANN;
    }
    return STATUS_OK;
}

Status boundary_kinds_read(const Run *run, const Tree *map, NkGrid *grid) {
    const BoundaryNeeds *needs = NULL;
    for (int axis = 0; axis < NK_AXES && axis < grid->dimensions; axis++)
        TRY(read_axis(run, tree_find(map, axis_names[axis]), axis, &needs, &grid->axis[axis]));
    return STATUS_OK;
}
