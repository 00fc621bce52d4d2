/* The errors of a rough run, by Richardson's comparison of nested grids. The user's grid and two
 * finer ones, whose rough terms are averaged over their cells, are integrated through the whole run
 * with adaptive steps. The finer two are refined until they agree with each other far better than
 * with the user's. The integration on the user's grid also measures the time-stepping error. */
#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/averages.h"
#include "pde/stages.h"

#include <petscao.h>

enum { MAX_LEVELS = 4 };

/* The distance between the finer two grids may be this fraction of the estimated error. Errors of
 * the second order give 0.2, those of the first 0.33, and those that do not fall at all 0.5. */
static const double MAX_REMAINDER = 0.4;

/* The first comparison in several dimensions only halves the cells. It also passes if the distance
 * between the finer two is this fraction of the distance to a grid with doubled cells, which needs
 * nearly first-order convergence. */
static const double MAX_CONTRACTION = 0.55;
enum { MIN_CELLS_TO_COARSEN = 16 };

/* The fraction of the finer two grids' distance that is taken as the finest grid's own error. */
static const double REMAINDER_WEIGHT = 0.5;

/* Where the estimate changes sign, the envelope keeps this fraction of its neighbours' width. */
static const double NEIGHBOUR_WEIGHT = 0.5;

/* A front that no grid resolves can stick to the nodes, so that all grids agree. So the finest grid
 * may jump by MAX_JUMP of a field's range between coupled nodes in only a fraction of the steps. */
static const double MAX_JUMP = 0.4;
static const double MAX_STEPS_WITH_JUMPS = 0.25;

/* A step's local error on the finest grid may be STEP_ERROR_FRACTION of the user's grid error, plus
 * NEGLIGIBLE times the field's range. */
static const double STEP_SHARE = 0.02;
static const double NEGLIGIBLE = 1e-7;

/* A field that a switch starts from rest has no range yet, so no step is short enough. The shortest
 * is then accepted regardless. Such forced steps' errors may sum to this fraction of the final
 * range. */
static const double MAX_TRUSTED = 1e-4;

/* Limits on the finest grid: its unknowns; its unknowns times its steps, once it is four times as
 * fine as the user's; its refinement factor; the halvings of its step; and its steps per nominal
 * step. */
static const double MAX_UNKNOWNS = 0x1p21;
static const double MAX_WORK = 0x1p23;
enum { MAX_FACTOR = 256, MAX_HALVINGS = 30, MAX_STEP_FACTOR = 256 };

enum { SEARCH_POINTS = 128, MIN_SEARCH_POINTS = 8 };

typedef struct {
    double factor; /* cells per cell of the user's grid, on each axis */
    Equation equation;
    Window window;
    Sweep *sweep;
    double *state, *next; /* [2][size] the values and h times their rates */
    PetscSF restriction;  /* to the user's nodes; or from them, if this grid is coarser */
    double *value;        /* the restriction's result, after the last step tried */
    Gauge *probe, *measurement;
} Level;

typedef struct {
    Solver *solver;
    const Mesh *mesh; /* the user's */
    Level level[MAX_LEVELS];
    Level *own, *middle, *finest; /* all three are the same if only time-stepping is checked */
    Level *coarse;                /* or NULL */
    double *error;                /* [the finest grid's size] the last step's local error */
    double position;              /* in nominal steps */
    int halvings;
    double steps_taken;
    double *bias, *peak, *nearby;  /* [size] as of the last nominal step or point */
    double *by_field;              /* [2][fields] */
    double *local_error, *trusted; /* [fields] of the last step tried; summed over forced steps */
    /* [fields] sums over the steps of root mean square distances: finest to user's grid, finest to
     * middle, and middle to coarse. */
    double *estimate, *remainder, *coarse_distance;
    double steps_with_jumps;
} Comparison;

static void destroy_restriction(void *resource) {
    PetscSFDestroy(resource);
}

/* The restriction is a PetscSF, since the ranks' boxes of two grids need not nest. */
static void connect(Arena *arena, const Mesh *mesh, const Mesh *coarse, Level *level) {
    int factor = (int)fmax(level->factor, 1 / level->factor);
    level->value = ARENA_NEW(arena, double, coarse->size);
    PetscInt *index = ARENA_NEW(arena, PetscInt, coarse->size);
    for (int i = 0; i < coarse->size; i++) {
        int node[NK_AXES];
        mesh_node_at(coarse, coarse->place[i], node);
        index[i] = mesh->natural[i % mesh->fields];
        for (int axis = 0, span = mesh->fields; axis < mesh->patch.grid.dimensions;
             span *= grid_axis_nodes(&mesh->patch.grid, axis++))
            index[i] += span * (factor * node[axis] - mesh->patch.first[axis]);
    }
    if (mesh->split) {
        AO ordering = NULL;
        DMDAGetAO(mesh->layout, &ordering);
        AOApplicationToPetsc(ordering, coarse->size, index);
    }
    PetscLayout layout = NULL;
    PetscLayoutCreateFromSizes(mesh->ranks, mesh->size, mesh->total, 1, &layout);
    PetscSFCreate(mesh->ranks, &level->restriction);
    PetscSFSetGraphLayout(level->restriction, layout, coarse->size, NULL, PETSC_COPY_VALUES, index);
    PetscLayoutDestroy(&layout);
    arena_defer(arena, destroy_restriction, &level->restriction);
}

static void restrict_to_nodes(const Level *level, const double *fine, double *coarse) {
    PetscSFBcastBegin(level->restriction, MPIU_REAL, fine, coarse, MPI_REPLACE);
    PetscSFBcastEnd(level->restriction, MPIU_REAL, fine, coarse, MPI_REPLACE);
}

static NkGrid refine_grid(NkGrid grid, double factor) {
    for (int axis = 0; axis < grid.dimensions; axis++)
        grid.axis[axis].cells = (int)(factor * grid.axis[axis].cells);
    return grid;
}

static bool can_coarsen(const Mesh *mesh) {
    const NkGrid *grid = &mesh->patch.grid;
    for (int axis = 0; axis < grid->dimensions; axis++)
        if (grid->axis[axis].cells % 2 != 0 || grid->axis[axis].cells < MIN_CELLS_TO_COARSEN)
            return false;
    NkGrid coarse = refine_grid(*grid, 0.5);
    return !mesh->split || grid_can_split(&coarse);
}

static Status open_level(Arena *arena, const Solver *solver, double factor, bool averaged,
                         Level *level) {
    const SolvePlan *plan = &solver->plan;
    const Mesh *own = solver->window->mesh;
    Memory memory = {.arena = arena};
    NkGrid grid = refine_grid(plan->grid, factor);
    const Mesh *mesh = mesh_create(arena, &grid, own->fields, own->split);
    *level = (Level){factor,
                     *solver->equation,
                     .state = ARENA_NEW(arena, double, 2 * mesh->size),
                     .next = ARENA_NEW(arena, double, 2 * mesh->size),
                     .probe = gauges_create(&memory, mesh, plan->probe, plan->probes),
                     .measurement = gauges_create(&memory, mesh, plan->measurements.spot,
                                                  plan->measurements.count)};
    level->equation.mesh = mesh;
    level->equation.padded = ARENA_NEW(arena, double, mesh->padded_size);
    level->equation.spare = ARENA_NEW(arena, double, mesh->size);
    level->equation.averages = averaged ? averages_create(arena, &level->equation) : NULL;
    const Jacobian *jacobian = jacobian_create(arena, &level->equation);
    level->window =
        (Window){mesh, jacobian, .steps = 1, .slope = ARENA_NEW(arena, double, jacobian->entries)};
    level->sweep = sweep_create(&memory, &level->window, 0);
    nk_fill(level->sweep->extent, -INFINITY, 2 * mesh->fields);
    connect(arena, factor < 1 ? own : mesh, factor < 1 ? mesh : own, level);
    return implicit_open(level->sweep->implicit);
}

/* Finer grids need fewer points in a cell to see as much. */
static Search search_of(const Level *level, bool thorough) {
    int dimensions = level->equation.mesh->patch.grid.dimensions;
    double points =
        SEARCH_POINTS / pow(fmax(level->factor, 1), thorough ? dimensions - 1 : dimensions);
    return (Search){(int)fmax(points, MIN_SEARCH_POINTS), 0};
}

/* A finer grid may have met a source that the mean has missed. */
static const double *typical_of(const Comparison *comparison, const Level *level) {
    for (int i = 0; i < comparison->mesh->fields; i++)
        comparison->by_field[i] = fmax(comparison->solver->typical[i], level->sweep->typical[i]);
    return comparison->by_field;
}

static void mark_cells(const Comparison *comparison, double position, bool thorough) {
    const Solver *solver = comparison->solver;
    for (const Level *level = comparison->own + 1; level <= comparison->finest; level++)
        averages_mark(level->equation.averages, plan_time(&solver->plan, position),
                      search_of(level, thorough), level->state, typical_of(comparison, level));
}

/* The adaptive steps can see a pulse between the nodes only in cells that are marked. */
static void mark_pulses(const Comparison *comparison, int step) {
    const Solver *solver = comparison->solver;
    const SolvePlan *plan = &solver->plan;
    for (const Level *level = comparison->own + 1; level <= comparison->finest; level++)
        averages_mark_between(level->equation.averages, plan_time(plan, step - 1),
                              (plan->end - plan->start) / plan->steps,
                              (Search){smoothness_points(solver, level->equation.mesh, plan->steps),
                                       step % (1 << 20)},
                              level->state, typical_of(comparison, level));
}

static void start(const Comparison *comparison) {
    double time = comparison->solver->plan.start;
    for (const Level *level = comparison->own; level <= comparison->finest; level++) {
        if (level->equation.averages)
            averages_initial(level->equation.averages, time, search_of(level, true), level->state);
        else
            equation_initial(&level->equation, time, level->state);
        if (level != comparison->coarse)
            restrict_to_nodes(level, level->state, level->value);
    }
    mark_cells(comparison, 0, true);
}

/* Tries a step on every grid, and returns its local error divided by the tolerance. */
static double try_step(const Comparison *comparison, double end) {
    const SolvePlan *plan = &comparison->solver->plan;
    const Level *finest = comparison->finest;
    int fields = comparison->mesh->fields;
    if (averages_can_move(finest->equation.model))
        mark_cells(comparison, end, false);
    for (Level *level = comparison->own; level <= finest; level++) {
        level->window.start = plan_time(plan, comparison->position);
        level->window.step = (plan->end - plan->start) * (end - comparison->position) / plan->steps;
        if (!sweep_step(level->sweep, level->state, level->next, comparison->error))
            return INFINITY;
        if (level != comparison->coarse)
            restrict_to_nodes(level, level->next, level->value);
    }
    double *error = comparison->local_error;
    double *unseen = comparison->by_field;
    double *difference = unseen + fields;
    mesh_largest(finest->window.mesh, comparison->error, NULL, error);
    smoothness_between_steps(&finest->window, 1, finest->state, unseen);
    mesh_largest(comparison->mesh, finest->value, comparison->own->value, difference);
    double multiple = 0;
    for (int i = 0; i < fields; i++) {
        double size = fmax(finest->sweep->size[i], comparison->solver->foreseen[i]);
        error[i] += unseen[i];
        multiple = fmax(multiple, error[i] / (STEP_SHARE * difference[i] + NEGLIGIBLE * size));
    }
    return multiple;
}

static void accept_step(Comparison *comparison, double end) {
    comparison->position = end;
    for (Level *level = comparison->own; level <= comparison->finest; level++) {
        double *spent = level->state;
        level->state = level->next;
        level->next = spent;
        if (level->equation.averages)
            averages_forget(level->equation.averages);
    }
    if (averages_are_due(++comparison->steps_taken))
        mark_cells(comparison, end, true);
}

/* False if it takes too many steps, or if the shortest step cannot be solved. */
static bool advance_to(Comparison *comparison, double position) {
    while (comparison->position < position) {
        double left = position - comparison->position;
        double steps = ceil(ldexp(left, comparison->halvings) - 1e-9);
        double end = steps > 1 ? comparison->position + left / steps : position;
        double error = try_step(comparison, end);
        if (error > 1 && isfinite(error) && comparison->halvings == MAX_HALVINGS) {
            add_doubles(comparison->trusted, 1, comparison->local_error,
                        (size_t)comparison->mesh->fields);
            error = 1;
        }
        if (error <= 1)
            accept_step(comparison, end);
        /* The error goes as the fourth power of the step. */
        comparison->halvings += error > 1 ? 1 : comparison->halvings > 0 && error < 0.04 ? -1 : 0;
        if (comparison->halvings > MAX_HALVINGS ||
            comparison->steps_taken > MAX_STEP_FACTOR * (comparison->solver->plan.steps + 4.0) +
                                          comparison->solver->plan.measurements.count)
            return false;
    }
    return true;
}

static double error_bound(double own, double middle, double finest) {
    return fabs(finest - own) + REMAINDER_WEIGHT * fabs(finest - middle);
}

static void compare_nodes(const Comparison *comparison) {
    const double *own = comparison->own->value;
    const double *finest = comparison->finest->value;
    for (int i = 0; i < comparison->mesh->size; i++) {
        comparison->bias[i] = finest[i] - own[i];
        comparison->peak[i] = error_bound(own[i], comparison->middle->value[i], finest[i]);
    }
    spatial_peak(&comparison->own->equation, comparison->peak, comparison->nearby);
    for (int i = 0; i < comparison->mesh->size; i++)
        comparison->peak[i] = fmax(comparison->peak[i], NEIGHBOUR_WEIGHT * comparison->nearby[i]);
}

static const Gauge *gauge_of(const Level *level, bool probe, int index) {
    return (probe ? level->probe : level->measurement) + index;
}

static double read_spot(const Level *level, bool probe, int index) {
    double inside = gauge_read(gauge_of(level, probe, index), level->state, 1);
    mesh_sum(level->equation.mesh, &inside, 1);
    Equation plain = level->equation;
    plain.averages = NULL; /* a rank has no averages for other ranks' walls */
    return inside + gauge_walls(gauge_of(level, probe, index), &plain);
}

/* Each grid is interpolated between its own nodes, so the interpolation error is included. Returns
 * the value on the user's grid. */
static double compare_spot(const Comparison *comparison, bool probe, int index, double *bias,
                           double *peak) {
    double own = read_spot(comparison->own, probe, index);
    double middle = read_spot(comparison->middle, probe, index);
    double finest = read_spot(comparison->finest, probe, index);
    double nearby = gauge_read(gauge_of(comparison->own, probe, index), comparison->peak, 1);
    mesh_sum(comparison->mesh, &nearby, 1);
    *bias = finest - own;
    *peak = fmax(error_bound(own, middle, finest), nearby);
    return own;
}

static bool has_jump(const Level *level) {
    const Mesh *mesh = level->equation.mesh;
    const Jacobian *jacobian = level->window.jacobian;
    bool found = false;
    equation_pad(&level->equation, window_time(&level->window, 1), level->state);
    for (int i = 0; i < jacobian->entries; i++) {
        int row = jacobian->row[i];
        int field = row % mesh->fields;
        found |=
            level->window.slope[i] != 0 && jacobian->place[i] % mesh->fields == field &&
            fabs(level->equation.padded[jacobian->place[i]] -
                 level->equation.padded[mesh->place[row]]) > MAX_JUMP * level->sweep->size[field];
    }
    return !mesh_all(mesh, !found);
}

/* Earlier windows' estimates are replaced too, unless measurements have conditioned them. */
static bool is_open(const Solver *solver, double position) {
    return solver->tally.measured == 0 || position > solver->tally.at;
}

/* Adds each field's root mean square distance to sum[fields]. */
static void add_distances(const Comparison *comparison, const Mesh *mesh, const double *first,
                          const double *second, double *sum) {
    double *squares = comparison->by_field;
    clear_doubles(squares, (size_t)mesh->fields);
    for (int i = 0; i < mesh->size; i++)
        squares[i % mesh->fields] += (first[i] - second[i]) * (first[i] - second[i]);
    mesh_sum(mesh, squares, mesh->fields);
    for (int i = 0; i < mesh->fields; i++)
        sum[i] += sqrt(squares[i] * mesh->fields / mesh->total);
}

static void record_step(Comparison *comparison, int step) {
    const Solver *solver = comparison->solver;
    const Mesh *mesh = comparison->mesh;
    const Level *coarse = comparison->coarse;
    compare_nodes(comparison);
    add_distances(comparison, mesh, comparison->finest->value, comparison->own->value,
                  comparison->estimate);
    add_distances(comparison, mesh, comparison->finest->value, comparison->middle->value,
                  comparison->remainder);
    if (coarse) {
        restrict_to_nodes(coarse, comparison->middle->value, coarse->value);
        add_distances(comparison, coarse->window.mesh, coarse->value, coarse->state,
                      comparison->coarse_distance);
    }
    comparison->steps_with_jumps +=
        comparison->finest != comparison->own && has_jump(comparison->finest);
    int slot = plan_slot(&solver->plan, step);
    if (slot < 0 || !is_open(solver, step))
        return;
    copy_doubles(NK_ROW(solver->integrated, slot, mesh->size), comparison->own->value,
                 (size_t)mesh->size);
    if (comparison->finest == comparison->own)
        return;
    copy_doubles(solver_known(solver, KNOWN_BIAS, slot), comparison->bias, (size_t)mesh->size);
    copy_doubles(solver_known(solver, KNOWN_PEAK, slot), comparison->peak, (size_t)mesh->size);
}

/* Compares the probes and measurements at the current time. Returns the time of the next, in
 * nominal steps. *compared counts the measurements that are done. */
static double record_spots(const Comparison *comparison, int *measured) {
    const Solver *solver = comparison->solver;
    const SolvePlan *plan = &solver->plan;
    bool wanted = is_open(solver, comparison->position);
    double next = INFINITY;
    double unused[KNOWN_SAMPLES];
    compare_nodes(comparison);
    for (int i = 0; i < plan->probes; i++) {
        double position = plan_position(plan, plan->probe[i].time);
        double *known = comparison->finest == comparison->own
                            ? unused
                            : solver_probe_known(solver, &(Placed){.index = i});
        if (position > comparison->position)
            next = fmin(next, position);
        else if (position == comparison->position && wanted)
            solver->integrated_probe[i] =
                compare_spot(comparison, true, i, known + KNOWN_BIAS, known + KNOWN_PEAK);
    }
    for (; *measured < plan->measurements.count; ++*measured) {
        double position = plan_position(plan, plan->measurements.spot[*measured].time);
        double *error = NK_ROW(solver->measurement_error, *measured, 2);
        if (position > comparison->position)
            return fmin(next, position);
        compare_spot(comparison, false, *measured, error, error + 1);
    }
    return next;
}

static bool integrate(Comparison *comparison) {
    int measured = 0;
    start(comparison);
    double spot = record_spots(comparison, &measured);
    for (int step = 1; step <= comparison->solver->plan.steps; step++) {
        mark_pulses(comparison, step);
        while (comparison->position < step) {
            if (!advance_to(comparison, fmin(spot, step)))
                return false;
            spot = comparison->position == spot ? record_spots(comparison, &measured) : spot;
        }
        record_step(comparison, step);
    }
    return true;
}

static GridDoubt judge(const Comparison *comparison) {
    int steps = comparison->solver->plan.steps;
    for (int i = 0; i < comparison->mesh->fields; i++)
        if (comparison->trusted[i] > MAX_TRUSTED * comparison->finest->sweep->size[i])
            return GRID_UNSOLVED;
    if (comparison->steps_with_jumps > MAX_STEPS_WITH_JUMPS * steps)
        return GRID_JUMPS;
    for (int i = 0; i < comparison->mesh->fields; i++)
        if (!(comparison->remainder[i] <=
              fmax(MAX_REMAINDER * comparison->estimate[i],
                   MAX_CONTRACTION * comparison->coarse_distance[i]) +
                  steps * NEGLIGIBLE * comparison->finest->sweep->size[i]))
            return GRID_UNSETTLED;
    return GRID_SOUND;
}

/* Sets solver->refined, and *work to the finest grid's unknowns times its steps. */
static Status compare(Arena *arena, Solver *solver, int factor, double *work) {
    const Mesh *mesh = solver->window->mesh;
    Comparison *comparison = ARENA_NEW(arena, Comparison, 1);
    *comparison = (Comparison){solver,
                               mesh,
                               .bias = ARENA_NEW(arena, double, mesh->size),
                               .peak = ARENA_NEW(arena, double, mesh->size),
                               .nearby = ARENA_NEW(arena, double, mesh->size),
                               .by_field = ARENA_NEW(arena, double, 2 * mesh->fields),
                               .local_error = ARENA_NEW(arena, double, mesh->fields),
                               .trusted = ARENA_NEW(arena, double, mesh->fields),
                               .estimate = ARENA_NEW(arena, double, mesh->fields),
                               .remainder = ARENA_NEW(arena, double, mesh->fields),
                               .coarse_distance = ARENA_NEW(arena, double, mesh->fields)};
    Level *level = comparison->own = comparison->middle = comparison->finest = comparison->level;
    TRY(open_level(arena, solver, 1, false, level));
    if (factor == 2 && can_coarsen(mesh))
        TRY(open_level(arena, solver, 0.5, true, comparison->coarse = ++level));
    if (factor > 1) {
        TRY(open_level(arena, solver, 0.5 * factor, true, comparison->middle = ++level));
        TRY(open_level(arena, solver, factor, true, comparison->finest = ++level));
    }
    comparison->error = ARENA_NEW(arena, double, comparison->finest->window.mesh->size);
    /* Ranks that each hold the whole mesh may round differently. */
    GridDoubt doubt = integrate(comparison) ? judge(comparison) : GRID_UNSOLVED;
    solver->refined.doubt = comm_allreduce_max(doubt);
    solver->refined.factor = factor;
    *work = comm_allreduce_max(comparison->steps_taken * comparison->finest->window.mesh->total);
    return STATUS_OK;
}

/* In one dimension, a grid four times as fine costs little beside the solve itself. */
Status refinement_compare(Solver *solver, bool in_space) {
    int dimensions = solver->plan.grid.dimensions;
    double total = solver->window->mesh->total;
    double work = 0;
    for (int factor = !in_space ? 1 : dimensions > 1 ? 2 : 4;; factor *= 2) {
        Arena arena = {0};
        Status status = compare(&arena, solver, factor, &work);
        arena_release(&arena);
        TRY(status);
        if (solver->refined.doubt == GRID_SOUND || solver->refined.doubt == GRID_UNSOLVED ||
            factor == MAX_FACTOR || total * pow(2 * factor, dimensions) > MAX_UNKNOWNS ||
            (factor >= 4 && ldexp(work, dimensions) > MAX_WORK))
            return STATUS_OK;
    }
}

/* Adjusts one value's variance and samples to its measured error, which it returns. The prior has
 * one scale for all nodes and steps of a window. A rough run's errors are far from uniform, so it
 * can be far too wide in most places and too narrow in a few. Entries of `stored` are `stride`
 * apart. */
static double calibrate(const Solver *solver, double integrated, int field, double *known,
                        size_t stride) {
    double error = fabs(integrated - known[KNOWN_MEAN * stride]);
    double before = sqrt(known[KNOWN_VARIANCE * stride]);
    double sd = fmax(before, error);
    /* The reference is accurate only relative to the grid error, and ignores measurements. */
    if (spatial_is_compared(solver) && solver->plan.measurements.count == 0)
        sd = fmin(sd, fmax(fmax(2 * error, known[KNOWN_PEAK * stride] / 2),
                           10 * NEGLIGIBLE * solver_range(solver, field)));
    known[KNOWN_VARIANCE * stride] = sd * sd;
    for (int i = 0; before > 0 && i < solver->plan.samples; i++)
        known[(size_t)(KNOWN_SAMPLES + i) * stride] *= sd / before;
    return error;
}

void refinement_calibrate(Solver *solver) {
    const Mesh *mesh = solver->window->mesh;
    double worst = solver->refined.step_error;
    if (solver->refined.factor == 0 || solver->refined.doubt == GRID_UNSOLVED)
        return;
    for (int step = 1; step <= solver->window->steps; step++) {
        int slot = timeline_slot(solver, step);
        for (int i = 0; slot >= 0 && i < mesh->size; i++) {
            double error = calibrate(solver, NK_CELL(solver->integrated, slot, mesh->size, i),
                                     i % mesh->fields, solver_known(solver, 0, slot) + i,
                                     (size_t)solver->saved * (size_t)mesh->size);
            worst = fmax(worst, error / solver_range(solver, i % mesh->fields));
        }
    }
    for (const Placed *probe = solver->probe; probe < solver->probe + solver->probes_placed;
         probe++)
        calibrate(solver, solver->integrated_probe[probe->index],
                  solver->plan.probe[probe->index].field, solver_probe_known(solver, probe), 1);
    solver->refined.step_error = comm_allreduce_max(worst);
}
