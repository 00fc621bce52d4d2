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
static const double STEP_ERROR_FRACTION = 0.02;
static const double NEGLIGIBLE = 1e-7;

/* A field that a switch starts from rest has no range yet, so no step is short enough. The shortest
 * is then accepted regardless. Such forced steps' errors may sum to this fraction of the final
 * range. */
static const double MAX_FORCED_ERROR = 1e-4;

/* Limits on the finest grid: its unknowns; its unknowns times its steps, once it is four times as
 * fine as the user's; its refinement factor; the halvings of its step; and its steps per nominal
 * step. */
static const double MAX_UNKNOWNS = 0x1p21;
static const double MAX_WORK = 0x1p23;
enum { MAX_FACTOR = 256, MAX_HALVINGS = 30, MAX_STEP_FACTOR = 256 };

enum { SEARCH_POINTS = 128, MIN_SEARCH_POINTS = 8 };

typedef enum { PROBE, MEASUREMENT } PointKind;

typedef struct {
    double factor; /* cells per cell of the user's grid, on each axis */
    const Mesh *mesh;
    Equation *equation;
    RoughCells *cells; /* those over which the equation is averaged; NULL on the user's grid */
    Window window;
    Predictor *predictor;
    double *state, *next; /* [2][size] the values and h times their rates */
    PetscSF restriction;  /* to the user's nodes; or from them, if this grid is coarser */
    double *restricted;   /* the restriction's result, after the last step tried */
    ObservationOperator *operators[2]; /* for each PointKind */
} Level;

typedef struct {
    Solver *solver;
    const Mesh *mesh; /* the user's */
    Level level[MAX_LEVELS];
    Level *user, *middle, *finest; /* all three are the same if only time-stepping is checked */
    Level *coarse;                 /* or NULL */
    double *error;                 /* [the finest grid's size] the last step's local error */
    double elapsed;                /* in nominal steps */
    int halvings;
    double steps_taken;
    double *grid_error, *envelope, *nearby; /* [size] as of the last nominal step or point */
    double *field_scratch;                  /* [2][fields] */
    /* [fields] of the last step tried; summed over forced steps. */
    double *local_error, *forced_error;
    /* [fields] sums over the steps of root mean square distances: finest to user's grid, finest to
     * middle, and middle to coarse. */
    double *estimate, *remainder, *coarse_distance;
    double steps_with_jumps;
} Comparison;

static void destroy_restriction(void *resource) {
    PetscSFDestroy(resource);
}

/* The restriction is a PetscSF, since the ranks' boxes of two grids need not nest. */
static void create_restriction(Arena *arena, const Mesh *mesh, const Mesh *coarse, Level *level) {
    int factor = (int)fmax(level->factor, 1 / level->factor);
    level->restricted = ARENA_NEW(arena, double, coarse->size);
    PetscInt *index = ARENA_NEW(arena, PetscInt, coarse->size);
    for (int i = 0; i < coarse->size; i++) {
        int node[NK_AXES];
        mesh_node_at(coarse, coarse->padded_index[i], node);
        for (int axis = 0; axis < NK_AXES; axis++)
            node[axis] *= factor;
        index[i] = mesh_natural_index(mesh, node) + i % mesh->fields;
    }
    if (mesh->split) {
        AO ordering = NULL;
        DMDAGetAO(mesh->dmda, &ordering);
        AOApplicationToPetsc(ordering, coarse->size, index);
    }
    PetscLayout layout = NULL;
    PetscLayoutCreateFromSizes(mesh->comm, mesh->size, mesh->total, 1, &layout);
    PetscSFCreate(mesh->comm, &level->restriction);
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
    const Mesh *user = solver->window->mesh;
    Memory memory = {.arena = arena};
    NkGrid grid = refine_grid(plan->grid, factor);
    const Mesh *mesh = mesh_create(arena, &grid, user->fields, user->split);
    *level = (Level){factor, mesh, .state = ARENA_NEW(arena, double, 2 * mesh->size),
                     .next = ARENA_NEW(arena, double, 2 * mesh->size)};
    level->equation = equation_create(arena, solver->equation->model, solver->equation->compiled,
                                      mesh, solver->equation->parameters, plan->start);
    level->operators[PROBE] =
        observation_operators_create(&memory, mesh, plan->probe, plan->probes);
    level->operators[MEASUREMENT] = observation_operators_create(
        &memory, mesh, plan->measurements.point, plan->measurements.count);
    if (averaged) {
        level->cells = rough_cells_create(arena, level->equation);
        averages_attach(arena, level->equation, level->cells);
    }
    const Jacobian *jacobian = jacobian_create(arena, level->equation);
    level->window = (Window){mesh, jacobian, .steps = 1,
                             .step_jacobian = ARENA_NEW(arena, double, jacobian->entries)};
    level->predictor = predictor_create(&memory, &level->window, 0);
    nk_fill(level->predictor->extent, -INFINITY, 2 * mesh->fields);
    create_restriction(arena, factor < 1 ? user : mesh, factor < 1 ? mesh : user, level);
    return implicit_open(level->predictor->implicit);
}

/* Finer grids need fewer points in a cell to see as much. */
static CellSearch level_search(const Level *level, bool thorough) {
    int dimensions = level->mesh->patch.grid.dimensions;
    double points =
        SEARCH_POINTS / pow(fmax(level->factor, 1), thorough ? dimensions - 1 : dimensions);
    return (CellSearch){(int)fmax(points, MIN_SEARCH_POINTS), 0};
}

/* A finer grid may have met a source that the mean has missed. */
static const double *typical_magnitudes(const Comparison *comparison, const Level *level) {
    for (int i = 0; i < comparison->mesh->fields; i++)
        comparison->field_scratch[i] =
            fmax(comparison->solver->typical[i], level->predictor->typical[i]);
    return comparison->field_scratch;
}

static void mark_cells(const Comparison *comparison, double elapsed, bool thorough) {
    const Solver *solver = comparison->solver;
    for (const Level *level = comparison->user + 1; level <= comparison->finest; level++)
        rough_cells_mark(level->cells, plan_time(&solver->plan, elapsed),
                         level_search(level, thorough), level->state,
                         typical_magnitudes(comparison, level));
}

/* The adaptive steps can see a pulse between the nodes only in cells that are marked. */
static void mark_pulses(const Comparison *comparison, int step) {
    const Solver *solver = comparison->solver;
    const SolvePlan *plan = &solver->plan;
    for (const Level *level = comparison->user + 1; level <= comparison->finest; level++)
        rough_cells_mark_between(
            level->cells, plan_time(plan, step - 1), (plan->end - plan->start) / plan->steps,
            (CellSearch){smoothness_points(solver, level->mesh, plan->steps), step % (1 << 20)},
            level->state, typical_magnitudes(comparison, level));
}

static void start_levels(const Comparison *comparison) {
    double time = comparison->solver->plan.start;
    for (const Level *level = comparison->user; level <= comparison->finest; level++) {
        equation_initial(level->equation, time, level->state);
        if (level->cells) {
            rough_cells_mark_initial(level->cells, time, level_search(level, true));
            averages_initial(level->equation->averages, time, level->state);
        }
        if (level != comparison->coarse)
            restrict_to_nodes(level, level->state, level->restricted);
    }
    mark_cells(comparison, 0, true);
}

/* Tries a step on every grid, and returns its local error divided by the tolerance. */
static double try_step(const Comparison *comparison, double end) {
    const SolvePlan *plan = &comparison->solver->plan;
    const Level *finest = comparison->finest;
    int fields = comparison->mesh->fields;
    if (rough_cells_can_move(finest->equation->model))
        mark_cells(comparison, end, false);
    for (Level *level = comparison->user; level <= finest; level++) {
        level->window.start = plan_time(plan, comparison->elapsed);
        level->window.step = (plan->end - plan->start) * (end - comparison->elapsed) / plan->steps;
        if (!predictor_step(level->predictor, level->state, level->next, comparison->error))
            return INFINITY;
        if (level != comparison->coarse)
            restrict_to_nodes(level, level->next, level->restricted);
    }
    double *error = comparison->local_error;
    double *unresolved = comparison->field_scratch;
    double *difference = unresolved + fields;
    mesh_max_norms(finest->mesh, comparison->error, NULL, error);
    smoothness_between_steps(&finest->window, 1, finest->state, unresolved);
    mesh_max_norms(comparison->mesh, finest->restricted, comparison->user->restricted, difference);
    double error_ratio = 0;
    for (int i = 0; i < fields; i++) {
        double range = fmax(finest->predictor->range[i], comparison->solver->min_range[i]);
        error[i] += unresolved[i];
        error_ratio = fmax(error_ratio,
                           error[i] / (STEP_ERROR_FRACTION * difference[i] + NEGLIGIBLE * range));
    }
    return error_ratio;
}

static void accept_step(Comparison *comparison, double end) {
    comparison->elapsed = end;
    for (Level *level = comparison->user; level <= comparison->finest; level++) {
        double *swap = level->state;
        level->state = level->next;
        level->next = swap;
        if (level->cells)
            rough_cells_age_marks(level->cells);
    }
    if (rough_cells_search_due(++comparison->steps_taken))
        mark_cells(comparison, end, true);
}

/* False if it takes too many steps, or if the shortest step cannot be solved. */
static bool advance_to(Comparison *comparison, double elapsed) {
    while (comparison->elapsed < elapsed) {
        double remaining = elapsed - comparison->elapsed;
        double steps = ceil(ldexp(remaining, comparison->halvings) - 1e-9);
        double end = steps > 1 ? comparison->elapsed + remaining / steps : elapsed;
        double error = try_step(comparison, end);
        if (error > 1 && isfinite(error) && comparison->halvings == MAX_HALVINGS) {
            add_doubles(comparison->forced_error, 1, comparison->local_error,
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

static double error_bound(double user, double middle, double finest) {
    return fabs(finest - user) + REMAINDER_WEIGHT * fabs(finest - middle);
}

static void compare_nodes(const Comparison *comparison) {
    const double *user = comparison->user->restricted;
    const double *finest = comparison->finest->restricted;
    for (int i = 0; i < comparison->mesh->size; i++) {
        comparison->grid_error[i] = finest[i] - user[i];
        comparison->envelope[i] =
            error_bound(user[i], comparison->middle->restricted[i], finest[i]);
    }
    mesh_envelope(comparison->user->mesh, comparison->envelope, comparison->user->equation->padded,
                  comparison->nearby);
    for (int i = 0; i < comparison->mesh->size; i++)
        comparison->envelope[i] =
            fmax(comparison->envelope[i], NEIGHBOUR_WEIGHT * comparison->nearby[i]);
}

static double observe_point(const Level *level, PointKind kind, int index) {
    const ObservationOperator *op = &level->operators[kind][index];
    double local = observation_apply(op, level->state, 1);
    mesh_sum(level->mesh, &local, 1);
    Equation unaveraged = *level->equation;
    unaveraged.averages = NULL; /* a rank has no averages for other ranks' walls */
    return local + observation_boundary_term(op, &unaveraged);
}

/* Each grid is interpolated between its own nodes, so the interpolation error is included. Returns
 * the value on the user's grid. */
static double compare_point(const Comparison *comparison, PointKind kind, int index, double *error,
                            double *envelope) {
    double user = observe_point(comparison->user, kind, index);
    double middle = observe_point(comparison->middle, kind, index);
    double finest = observe_point(comparison->finest, kind, index);
    double nearby =
        observation_apply(&comparison->user->operators[kind][index], comparison->envelope, 1);
    mesh_sum(comparison->mesh, &nearby, 1);
    *error = finest - user;
    *envelope = fmax(error_bound(user, middle, finest), nearby);
    return user;
}

static bool has_jump(const Level *level) {
    const Mesh *mesh = level->mesh;
    const Jacobian *jacobian = level->window.jacobian;
    bool found = false;
    equation_pad(level->equation, window_time(&level->window, 1), level->state);
    for (int i = 0; i < jacobian->entries; i++) {
        int row = jacobian->row[i];
        int field = row % mesh->fields;
        found |= level->window.step_jacobian[i] != 0 &&
                 jacobian->padded_column[i] % mesh->fields == field &&
                 fabs(level->equation->padded[jacobian->padded_column[i]] -
                      level->equation->padded[mesh->padded_index[row]]) >
                     MAX_JUMP * level->predictor->range[field];
    }
    return mesh_any(mesh, found);
}

/* Earlier windows' estimates are replaced too, unless measurements have conditioned them. */
static bool can_replace(const Solver *solver, double elapsed) {
    return solver->state.assimilated == 0 || elapsed > solver->state.elapsed;
}

/* Adds each field's root mean square distance to sum[fields]. */
static void add_distances(const Comparison *comparison, const Mesh *mesh, const double *first,
                          const double *second, double *sum) {
    double *squares = comparison->field_scratch;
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
    add_distances(comparison, mesh, comparison->finest->restricted, comparison->user->restricted,
                  comparison->estimate);
    add_distances(comparison, mesh, comparison->finest->restricted, comparison->middle->restricted,
                  comparison->remainder);
    if (coarse) {
        restrict_to_nodes(coarse, comparison->middle->restricted, coarse->restricted);
        add_distances(comparison, coarse->mesh, coarse->restricted, coarse->state,
                      comparison->coarse_distance);
    }
    comparison->steps_with_jumps +=
        comparison->finest != comparison->user && has_jump(comparison->finest);
    int slot = plan_save_index(&solver->plan, step);
    if (slot < 0 || !can_replace(solver, step))
        return;
    copy_doubles(NK_ROW(solver->reference, slot, mesh->size), comparison->user->restricted,
                 (size_t)mesh->size);
    if (comparison->finest == comparison->user)
        return;
    copy_doubles(solver_stored(solver, STORED_GRID_ERROR, slot), comparison->grid_error,
                 (size_t)mesh->size);
    copy_doubles(solver_stored(solver, STORED_ENVELOPE, slot), comparison->envelope,
                 (size_t)mesh->size);
}

/* Compares the probes and measurements at the current time. Returns the time of the next, in
 * nominal steps. *compared counts the measurements that are done. */
static double record_points(const Comparison *comparison, int *compared) {
    const Solver *solver = comparison->solver;
    const SolvePlan *plan = &solver->plan;
    bool wanted = can_replace(solver, comparison->elapsed);
    double next = INFINITY;
    double unused[STORED_SAMPLES];
    compare_nodes(comparison);
    for (int i = 0; i < plan->probes; i++) {
        double elapsed = plan_elapsed(plan, plan->probe[i].time);
        double *stored =
            comparison->finest == comparison->user ? unused : solver_probe_stored(solver, i);
        if (elapsed > comparison->elapsed)
            next = fmin(next, elapsed);
        else if (elapsed == comparison->elapsed && wanted)
            solver->probe_reference[i] = compare_point(
                comparison, PROBE, i, stored + STORED_GRID_ERROR, stored + STORED_ENVELOPE);
    }
    for (; *compared < plan->measurements.count; ++*compared) {
        double elapsed = plan_elapsed(plan, plan->measurements.point[*compared].time);
        double *error = NK_ROW(solver->measurement_grid_error, *compared, 2);
        if (elapsed > comparison->elapsed)
            return fmin(next, elapsed);
        compare_point(comparison, MEASUREMENT, *compared, error, error + 1);
    }
    return next;
}

static bool integrate(Comparison *comparison) {
    int compared = 0;
    start_levels(comparison);
    double next_point = record_points(comparison, &compared);
    for (int step = 1; step <= comparison->solver->plan.steps; step++) {
        mark_pulses(comparison, step);
        while (comparison->elapsed < step) {
            if (!advance_to(comparison, fmin(next_point, step)))
                return false;
            next_point = comparison->elapsed == next_point ? record_points(comparison, &compared)
                                                           : next_point;
        }
        record_step(comparison, step);
    }
    return true;
}

static GridWarning assess(const Comparison *comparison) {
    int steps = comparison->solver->plan.steps;
    for (int i = 0; i < comparison->mesh->fields; i++)
        if (comparison->forced_error[i] >
            MAX_FORCED_ERROR * comparison->finest->predictor->range[i])
            return GRID_FAILED;
    if (comparison->steps_with_jumps > MAX_STEPS_WITH_JUMPS * steps)
        return GRID_THIN_FRONT;
    for (int i = 0; i < comparison->mesh->fields; i++)
        if (!(comparison->remainder[i] <=
              fmax(MAX_REMAINDER * comparison->estimate[i],
                   MAX_CONTRACTION * comparison->coarse_distance[i]) +
                  steps * NEGLIGIBLE * comparison->finest->predictor->range[i]))
            return GRID_UNCONVERGED;
    return GRID_OK;
}

/* Sets solver->refined, and *work to the finest grid's unknowns times its steps. */
static Status compare(Solver *solver, int factor, double *work) {
    SCOPED_ARENA(arena);
    const Mesh *mesh = solver->window->mesh;
    Comparison *comparison = ARENA_NEW(&arena, Comparison, 1);
    *comparison = (Comparison){solver,
                               mesh,
                               .grid_error = ARENA_NEW(&arena, double, mesh->size),
                               .envelope = ARENA_NEW(&arena, double, mesh->size),
                               .nearby = ARENA_NEW(&arena, double, mesh->size),
                               .field_scratch = ARENA_NEW(&arena, double, 2 * mesh->fields),
                               .local_error = ARENA_NEW(&arena, double, mesh->fields),
                               .forced_error = ARENA_NEW(&arena, double, mesh->fields),
                               .estimate = ARENA_NEW(&arena, double, mesh->fields),
                               .remainder = ARENA_NEW(&arena, double, mesh->fields),
                               .coarse_distance = ARENA_NEW(&arena, double, mesh->fields)};
    Level *level = comparison->user = comparison->middle = comparison->finest = comparison->level;
    TRY(open_level(&arena, solver, 1, false, level));
    if (factor == 2 && can_coarsen(mesh))
        TRY(open_level(&arena, solver, 0.5, true, comparison->coarse = ++level));
    if (factor > 1) {
        TRY(open_level(&arena, solver, 0.5 * factor, true, comparison->middle = ++level));
        TRY(open_level(&arena, solver, factor, true, comparison->finest = ++level));
    }
    comparison->error = ARENA_NEW(&arena, double, comparison->finest->mesh->size);
    /* Ranks that each hold the whole mesh may round differently. */
    GridWarning warning = integrate(comparison) ? assess(comparison) : GRID_FAILED;
    solver->refined.warning = comm_allreduce_max(warning);
    solver->refined.factor = factor;
    *work = comm_allreduce_max(comparison->steps_taken * comparison->finest->mesh->total);
    return STATUS_OK;
}

/* In one dimension, a grid four times as fine costs little beside the solve itself. */
Status refinement_compare(Solver *solver, bool in_space) {
    int dimensions = solver->plan.grid.dimensions;
    double total = solver->window->mesh->total;
    double work = 0;
    for (int factor = !in_space ? 1 : dimensions > 1 ? 2 : 4;; factor *= 2) {
        TRY(compare(solver, factor, &work));
        if (solver->refined.warning == GRID_OK || solver->refined.warning == GRID_FAILED ||
            factor == MAX_FACTOR || total * pow(2 * factor, dimensions) > MAX_UNKNOWNS ||
            (factor >= 4 && ldexp(work, dimensions) > MAX_WORK))
            return STATUS_OK;
    }
}

/* Adjusts one value's variance and samples to its measured error, which it returns. The prior has
 * one scale for all nodes and steps of a window. A rough run's errors are far from uniform, so it
 * can be far too wide in most places and too narrow in a few. Entries of `stored` are `stride`
 * apart. */
static double calibrate(const Solver *solver, double reference, int field, double *stored,
                        size_t stride) {
    double error = fabs(reference - stored[STORED_MEAN * stride]);
    double old_sd = sqrt(stored[STORED_VARIANCE * stride]);
    double sd = fmax(old_sd, error);
    /* The reference is accurate only relative to the grid error, and ignores measurements. */
    if (grid_error_is_refined(solver) && solver->plan.measurements.count == 0)
        sd = fmin(sd, fmax(fmax(2 * error, stored[STORED_ENVELOPE * stride] / 2),
                           10 * NEGLIGIBLE * solver_range(solver, field)));
    stored[STORED_VARIANCE * stride] = sd * sd;
    for (int i = 0; old_sd > 0 && i < solver->plan.samples; i++)
        stored[(size_t)(STORED_SAMPLES + i) * stride] *= sd / old_sd;
    return error;
}

void refinement_calibrate(Solver *solver) {
    const Mesh *mesh = solver->window->mesh;
    double worst = solver->refined.step_error;
    if (solver->refined.factor == 0 || solver->refined.warning == GRID_FAILED)
        return;
    for (int step = 1; step <= solver->window->steps; step++) {
        int slot = timeline_save_index(solver, step);
        for (int i = 0; slot >= 0 && i < mesh->size; i++) {
            double error = calibrate(solver, NK_CELL(solver->reference, slot, mesh->size, i),
                                     i % mesh->fields, solver_stored(solver, 0, slot) + i,
                                     (size_t)solver->saved * (size_t)mesh->size);
            worst = fmax(worst, error / solver_range(solver, i % mesh->fields));
        }
    }
    for (const StepLocation *probe = solver->probe; probe < solver->probe + solver->window_probes;
         probe++)
        calibrate(solver, solver->probe_reference[probe->index],
                  solver->plan.probe[probe->index].field, solver_probe_stored(solver, probe->index),
                  1);
    solver->refined.step_error = comm_allreduce_max(worst);
}
