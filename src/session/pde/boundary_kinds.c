#include "session/pde/boundary_kinds.h"

#include "model/motion.h"
#include "session/pde/geometry.h"
#include "session/progress.h"

#include <strings.h>

/* The state of parsing one axis's `boundary`. */
typedef struct {
    const Run *run;
    int axis;
    const Tree *entry;
    NkWall *kind[2]; /* [fields] on the low side, and on the high side */
    bool *is_listed; /* [fields] */
} AxisKinds;

static Status read_kind(Arena *arena, const Tree *node, NkWall *kind) {
    static const char *const names[] = {"dirichlet", "neumann", "periodic", "none", NULL};
    const char *typed = tree_is_scalar(node) ? node->text : "...";
    for (*kind = NK_DIRICHLET; names[*kind]; ++*kind)
        if (strcasecmp(names[*kind], typed) == 0)
            return STATUS_OK;
    return BAD_INPUT(node->place, "a boundary cannot be '%s'; %s", typed,
                     names_suggest(arena, names_until_null(names), typed));
}

static Status refuse_form(Place place, int axis) {
    return BAD_INPUT(place,
                     "grid.%s needs a boundary: dirichlet, neumann, periodic, [low wall, high "
                     "wall], or a map of those by field",
                     axis_names[axis]);
}

/* Assigns the kind, or the [low, high] pair of kinds, in `node` to a range of fields. */
static Status read_pair(const AxisKinds *kinds, const Tree *node, NkRange fields) {
    bool list = node->kind == TREE_LIST;
    NkWall pair[2];
    if (list && node->count != 2)
        return refuse_form(node->place, kinds->axis);
    TRY(read_kind(kinds->run->arena, list ? node->first : node, &pair[0]));
    TRY(read_kind(kinds->run->arena, list ? node->last : node, &pair[1]));
    if ((pair[0] == NK_PERIODIC) != (pair[1] == NK_PERIODIC))
        return BAD_INPUT(node->place, "one wall of grid.%s is periodic, so the other must be too",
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
    const Group *state = &kinds->run->model.state;
    for (int elements = 0; elements < 2; elements++) {
        for (const Tree *node = kinds->entry->first; node; node = node->next) {
            NkRange fields = group_find(state, node->key);
            if (fields.count == 0)
                return BAD_INPUT(node->place, "FIELDS has no '%s'; %s", node->key,
                                 names_suggest(kinds->run->arena, state->fields, node->key));
            if (elements == (names_find(state->fields, node->key) < 0))
                TRY(read_pair(kinds, node, fields));
        }
    }
    return STATUS_OK;
}

static int count_kind(const AxisKinds *kinds, int side, NkWall kind) {
    int count = 0;
    for (int i = 0; i < kinds->run->model.state.elements.count; i++)
        count += kinds->is_listed[i] && kinds->kind[side][i] == kind;
    return count;
}

/* Removes the boundary conditions of a field with no flux or derivative along the axis, and refuses
 * an unlisted field that has one. *needs is computed on first use. */
static Status settle_field(const AxisKinds *kinds, int field, const Motion **motion) {
    const Run *run = kinds->run;
    const char *name = run->model.state.elements.name[field];
    bool pinned = kinds->kind[0][field] == NK_DIRICHLET || kinds->kind[1][field] == NK_DIRICHLET;
    if (kinds->is_listed[field] && !pinned)
        return STATUS_OK;
    TRY(*motion ? STATUS_OK : motion_prove(run->arena, &run->problem, motion));
    Motion own = (*motion)[field];
    if (!kinds->is_listed[field] && own.may_move[kinds->axis])
        return BAD_INPUT(kinds->entry->place,
                         "grid.%s.boundary leaves out '%s', which has a flux or a derivative along "
                         "%s; give its kind",
                         axis_names[kinds->axis], name, axis_names[kinds->axis]);
    if (own.may_move[kinds->axis] || (kinds->is_listed[field] && own.is_given_velocity))
        return STATUS_OK;
    kinds->kind[0][field] = kinds->kind[1][field] = NK_NO_CONDITION;
    if (kinds->is_listed[field] && own.set_by_boundary)
        progress_note("'%s' does not move along %s, so it ignores BOUNDARY on that axis's walls",
                      name, axis_names[kinds->axis]);
    return STATUS_OK;
}

static Status read_axis(const Run *run, const Tree *map, int axis, const Motion **motion,
                        NkAxis *line) {
    int fields = run->model.state.elements.count;
    AxisKinds kinds = {
        run,
        axis,
        tree_find(map, "boundary"),
        {ARENA_NEW(run->arena, NkWall, fields), ARENA_NEW(run->arena, NkWall, fields)},
        ARENA_NEW(run->arena, bool, fields)};
    if (!kinds.entry)
        return refuse_form(map->place, axis);
    TRY(kinds.entry->kind == TREE_MAP ? read_by_field(&kinds)
                                      : read_pair(&kinds, kinds.entry, (NkRange){0, fields}));
    bool periodic = count_kind(&kinds, 0, NK_PERIODIC) > 0;
    for (int side = 0; periodic && side < 2; side++)
        if (count_kind(&kinds, side, NK_DIRICHLET) + count_kind(&kinds, side, NK_NEUMANN) > 0)
            return BAD_INPUT(kinds.entry->place,
                             "grid.%s is periodic for one field, so it has no walls; make the "
                             "others periodic or none",
                             axis_names[axis]);
    for (int field = 0; field < fields; field++)
        TRY(settle_field(&kinds, field, motion));
    for (int side = 0; side < 2; side++) {
        for (int field = 0; periodic && field < fields; field++)
            kinds.kind[side][field] = NK_PERIODIC;
        line->field_wall[side] = kinds.kind[side];
        line->wall[side] = periodic                                           ? NK_PERIODIC
                           : count_kind(&kinds, side, NK_DIRICHLET) == fields ? NK_DIRICHLET
                                                                              : NK_NEUMANN;
    }
    return STATUS_OK;
}

Status boundary_kinds_read(const Run *run, const Tree *map, NkGrid *grid) {
    const Motion *motion = NULL;
    for (int axis = 0; axis < grid->dimensions; axis++)
        TRY(read_axis(run, tree_find(map, axis_names[axis]), axis, &motion, &grid->axis[axis]));
    return STATUS_OK;
}
