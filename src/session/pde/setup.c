#include "session/pde/setup.h"

#include "base/progress.h"
#include "comm/comm.h"
#include "pde/petsc.h"
#include "session/pde/geometry.h"
#include "session/pde/measurement_file.h"
#include "session/placement.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>

/* Thresholds on the block size: the free variables of one time step, which are the unknowns times
 * the order. On tiny blocks the scans are cheap, and their square-root form tolerates any
 * stiffness. The dense solvers cost the cube of the block size. Splitting a small block over ranks
 * costs more in messages than it saves. */
enum {
    MAX_SCAN_BLOCK = 16,
    MAX_DIRECT_BLOCK = 1024,
    MIN_SPLIT_BLOCK = 2000,
    MAX_STEPS = 100000000
};

/* By default, the output is thinned to about this many values in each saved array. */
static const double MAX_SAVED_VALUES = 0x1p25;

static Status refuse_non_pde_keys(const Run *run) {
    static const char *const keys[] = {"time.horizon",
                                       "time.interval",
                                       "time.observe_start",
                                       "time.tolerance",
                                       "time.discount",
                                       "data.group",
                                       "train",
                                       "evaluate",
                                       "simulate",
                                       "filter",
                                       "smooth",
                                       "score",
                                       "islands",
                                       NULL};
    for (const char *const *key = keys; *key; key++)
        if (settings_given(&run->settings, *key))
            return BAD_INPUT(run_location(run, *key), "'%s' does not apply to a PDE; remove it%s",
                             *key,
                             starts_with(*key, "time") ? ", and give time.end and time.step" : "");
    return STATUS_OK;
}

static Status plan_time_steps(const Run *run, SolvePlan *plan) {
    const Settings *settings = &run->settings;
    plan->start = settings->time.start.time;
    plan->end = settings->time.end;
    if (!settings_given(&run->settings, "time.end"))
        return BAD_INPUT(run_location(run, "time"),
                         "time.end is missing; add it, as in `time: {end: 1, step: 0.01}`");
    if (isnan(settings->time.step))
        return BAD_INPUT(run_location(run, "time.step"),
                         "time.step is missing; give a number above 0");
    if (plan->end <= plan->start)
        return BAD_INPUT(run_location(run, "time.end"),
                         "time.end must be after the start, which is %.10g", plan->start);
    double steps = (plan->end - plan->start) / settings->time.step;
    steps = fabs(steps - round(steps)) <= 1e-4 * steps ? round(steps) : ceil(steps);
    if (steps > MAX_STEPS)
        return BAD_INPUT(run_location(run, "time.step"),
                         "time.step makes %.3g steps, and the limit is %d; raise it", steps,
                         MAX_STEPS);
    plan->steps = (int)steps;
    return STATUS_OK;
}

static Status plan_prior(Run *run, SolvePlan *plan) {
    double *length = &run->settings.solve.length;
    if (!run->settings.solve.matern && !isnan(*length))
        return BAD_INPUT(run_location(run, "solve.length"),
                         "only a Matérn prior has a length; set solve.prior to matern");
    if (run->settings.solve.matern && isnan(*length))
        *length = plan->end - plan->start;
    plan->length = run->settings.solve.matern ? *length : INFINITY;
    if (plan->length < 0.99 * (plan->end - plan->start) / plan->steps)
        return BAD_INPUT(run_location(run, "solve.length"),
                         "solve.length must be at least time.step");
    return STATUS_OK;
}

static Status plan_linear_solver(Run *run, SolvePlan *plan, double unknowns) {
    int *method = &run->settings.solve.method;
    int split = run->settings.solve.split_space;
    double block_size = unknowns * plan->order;
    bool on_gpu = run->options->device == NESTOR_DEVICE_GPU;
    if (*method == LINEAR_AUTO)
        *method = on_gpu || block_size <= MAX_SCAN_BLOCK ? LINEAR_SCAN
                  : block_size <= MAX_DIRECT_BLOCK       ? LINEAR_DIRECT
                                                         : LINEAR_KRYLOV;
    if (on_gpu && *method != LINEAR_SCAN)
        return BAD_INPUT(run_location(run, "solve.method"),
                         "only solve.method scan runs on a GPU; use that, or --device cpu");
    /* On a large problem each further digit costs many iterations, and is far below other errors.
     */
    if (isnan(run->settings.solve.tolerance))
        run->settings.solve.tolerance = block_size > MIN_SPLIT_BLOCK ? 1e-8 : 1e-10;
    plan->tolerance = run->settings.solve.tolerance;
    plan->method = (LinearSolverKind)*method;
    plan->split_space = comm_size() > 1 && (split < 0 ? block_size >= MIN_SPLIT_BLOCK : split) &&
                        (plan->method != LINEAR_KRYLOV || grid_can_split(&plan->grid));
    return STATUS_OK;
}

static void plan_outputs(Run *run, SolvePlan *plan, double unknowns) {
    int *variance_samples = &run->settings.solve.variance_samples;
    int *save_every = &run->settings.solve.save_every;
    double values = unknowns * plan->steps;
    plan->samples = run->settings.solve.samples;
    if (*variance_samples == 0)
        *variance_samples = (int)fmin(fmax(0x1p20 / values, 16), 128);
    if (*save_every == 0)
        *save_every =
            (int)fmin(ceil(values * (1 + plan->samples / 4.0) / MAX_SAVED_VALUES), plan->steps);
    plan->variance_samples = *variance_samples;
    plan->save_every = *save_every;
}

Status setup_plan(Run *run, bool fitting, SolvePlan *plan) {
    const Settings *settings = &run->settings;
    *plan = (SolvePlan){.order = settings->solve.order,
                        .scale = settings->solve.scale,
                        .window = settings->solve.window,
                        .iterations = settings->solve.iterations,
                        .refinements = settings->solve.refinements,
                        .seed = settings->seed};
    run->command = fitting ? "fit" : "solve";
    run->problem.model = &run->model;
    /* `doctor` applies the same --set options to examples of every kind. */
    TRY(strcmp(context_current()->command, "doctor") == 0 ? STATUS_OK : refuse_non_pde_keys(run));
    TRY(binding_read_parameters(run->arena, run->run_file, &run->posterior,
                                fitting ? PREFER_BOTH : PREFER_VALUE, &run->problem));
    TRY(geometry_read_grid(run, &plan->grid));
    run->problem.dimensions = plan->grid.dimensions;
    TRY(plan_time_steps(run, plan));
    TRY(plan_prior(run, plan));
    double unknowns = grid_nodes(&plan->grid) * run->model.state.elements.count;
    plan->spatial_error = settings->solve.spatial_error && plan->grid.dimensions > 0;
    TRY(plan_linear_solver(run, plan, unknowns));
    TRY(geometry_read_probes(run, plan));
    /* A fit needs many solves, so each rank does its own unless they are large. */
    plan->alone = fitting && !plan->split_space;
    if (fitting)
        plan->probes = 0;
    else
        plan_outputs(run, plan, unknowns);
    return settings_given(&run->settings, "data") ? measurement_file_read(run, plan) : STATUS_OK;
}

typedef struct {
    const SolvePlan *plan;
    Equation *equation;
    const Jacobian *jacobian;
    double min_bytes;
} SolverInputs;

static void reserve(Memory *counter, const void *context) {
    const SolverInputs *inputs = context;
    comm_work_alone(inputs->plan->alone);
    if (inputs->jacobian)
        solver_create(counter, inputs->equation, inputs->jacobian, *inputs->plan);
    else
        counter->host_bytes += inputs->min_bytes;
    comm_work_alone(false);
}

static const char *memory_advice(const SolvePlan *plan, double block_size) {
    if (plan->method != LINEAR_KRYLOV && block_size > MAX_DIRECT_BLOCK)
        return "use solve.method krylov, or fewer cells in the grid";
    return plan->grid.dimensions == 0
               ? "lower solve.window or solve.samples, or raise solve.save_every"
               : "use fewer cells in the grid, more nodes, a shorter solve.window or a larger "
                 "solve.save_every";
}

/* Checks a lower bound on memory, from the window's trajectories and factors, before the mesh is
 * allocated. */
static Status require_grid_fits(Run *run, SolverInputs *inputs, bool split,
                                ResourceRequest request) {
    const SolvePlan *plan = inputs->plan;
    int fields = run->model.state.elements.count;
    double unknowns = grid_nodes(&plan->grid) * fields;
    double local_unknowns = unknowns / (split ? comm_size() : 1);
    double steps = solver_max_steps(plan, fields);
    double row_length = jacobian_row_length(&run->model, plan->grid.dimensions);
    double state_size = (plan->order + 1) * unknowns;
    inputs->min_bytes =
        sizeof(double) * local_unknowns * (steps + 4) * (row_length + 5 * (plan->order + 1));
    if (plan->method != LINEAR_KRYLOV)
        inputs->min_bytes += sizeof(double) * unknowns * state_size * (3 + steps / comm_size() / 2);
    TRY(placement_require_host_memory(run, request));
    if (unknowns * fmax(row_length, plan->order * steps) > INT_MAX ||
        (plan->method != LINEAR_KRYLOV && 4 * state_size * state_size > INT_MAX))
        return BAD_INPUT(
            request.location,
            "this grid cannot fit, as its arrays would need more than 32-bit indices; %s",
            request.advice);
    return STATUS_OK;
}

/* Calibrated on Burgers' equation, where 150 blocks of size 158 take 5 s by scans on one core. The
 * later levels of a scan have few tasks, so on average only some of a window's steps run at
 * once. */
static Workload scan_workload(const Run *run, const SolvePlan *plan, double block_size) {
    static const double SECONDS_PER_CUBED_BLOCK = 8e-9;
    enum { LAUNCHES_PER_WINDOW = 512 };
    double window = solver_max_steps(plan, run->model.state.elements.count);
    double steps = plan->steps * (plan->save_every > 0 ? 1 : fmax(run->settings.fit.iterations, 1));
    double tasks = window / log2(window + 1);
    return (Workload){{{.core_seconds = steps * pow(block_size, 3) * SECONDS_PER_CUBED_BLOCK,
                        .tasks = tasks,
                        .threads = tasks / 2 * fmin(block_size, NK_MAX_TEAM_SIZE),
                        .launches = steps / window * LAUNCHES_PER_WINDOW}}};
}

Status setup_solver(Run *run, const SolvePlan *plan, Solver **solver) {
    Arena *arena = run->arena;
    int fields = run->model.state.elements.count;
    bool split = plan->method == LINEAR_KRYLOV && plan->split_space;
    double block_size = grid_nodes(&plan->grid) * fields * plan->order;
    SolverInputs inputs = {.plan = plan};
    ResourceRequest request = {.reserve = reserve,
                               .context = &inputs,
                               .location = run_location(run, "grid"),
                               .advice = memory_advice(plan, block_size),
                               .workload = scan_workload(run, plan, block_size),
                               .quiet = !solver,
                               .cpu_only = plan->method != LINEAR_SCAN ||
                                           (run->options->device == NESTOR_DEVICE_AUTO &&
                                            !settings_given(&run->settings, "solve.method"))};
    TRY(require_grid_fits(run, &inputs, split, request));
    Library library;
    TRY(placement_cpu_kernels(run, &library));
    TRY(petsc_start(arena, names_until_null(run->options->petsc)));
    const Mesh *mesh = mesh_create(arena, &plan->grid, fields, split);
    inputs.equation = equation_create(arena, &run->model, dlsym(library.handle, "nk_equation"),
                                      mesh, run->problem.parameters, plan->start);
    inputs.jacobian = jacobian_create(arena, inputs.equation);
    /* PETSc is not threaded, and a tiny block is finished before another thread would wake. */
    if (plan->method == LINEAR_KRYLOV ||
        (run->options->threads == 0 && mesh->total * plan->order <= MAX_SCAN_BLOCK))
        run->threads = 1;
    TRY(run->backend ? STATUS_OK : placement_choose(run, request));
    if (!solver)
        return STATUS_OK;
    comm_work_alone(plan->alone);
    *solver = solver_create(&(Memory){.arena = arena, .backend = run->backend}, inputs.equation,
                            inputs.jacobian, *plan);
    Status status = solver_open(*solver);
    comm_work_alone(false);
    return comm_agree(status);
}

void setup_note_unused_options(const Run *run) {
    for (const char *const *word = run->options->petsc; word && *word; word++)
        if (petsc_is_unused(*word))
            progress_note("PETSc had no use for %s", *word);
}
