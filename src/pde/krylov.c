/* The Krylov solver: flexible conjugate gradients (Notay 2000) on the free parts of a whole window,
 * split in space. The preconditioner is the covariance of an implicit time-stepper that the prior's
 * noise drives. */
#include "base/clones.h"
#include "base/doubles.h"
#include "pde/implicit.h"
#include "pde/linear_solver.h"
#include "pde/petsc.h"

#include <petscksp.h>

enum { MAX_ITERATIONS = 2000, VECTORS_HELD = 8 };

typedef struct {
    LinearSolver route;
    Arena *arena;
    const Window *window;
    Implicit *stepper; /* slot n - 1 for step n */
    /* The steady-state Kalman gain for observing part 0. The stepper corrects each step along it,
     * which is stable at any stiffness. */
    double gain[PROCESS_MAX_PARTS];
    double theta;
    double gain_rate; /* the process rate for which `gain` and `theta` hold */
    bool stalled;     /* an implicit step has not converged */
    int steps;        /* the window length for which the KSP and its vectors are sized */
    KSP solver;
    Vec pull, change;
    double *path, *state, *next, *in, *out; /* a path, two states, and two parts */
    double *reading;                        /* [rows] */
} Krylov;

static size_t part_length(const Krylov *krylov) {
    return (size_t)krylov->window->mesh->size;
}

static size_t free_length(const Krylov *krylov) {
    return part_length(krylov) * (size_t)krylov->window->process.order;
}

/* out += h J in, or its transpose. */
FOR_EVERY_CPU static void add_slope(const Krylov *krylov, int step, bool transposed,
                                    const double *in, double *out) {
    implicit_multiply(krylov->stepper, step - 1, transposed, in, krylov->out);
    double factor = 1 / krylov->theta;
    size_t length = part_length(krylov);
    for (size_t i = 0; i < length; i++)
        out[i] += factor * (in[i] - krylov->out[i]);
}

static void expand(const Krylov *krylov, const double *free, double *path) {
    const Window *window = krylov->window;
    size_t part = part_length(krylov);
    for (int step = 1; step <= window->steps; step++) {
        double *state = NK_ROW(path, step, window_state_length(window));
        for (int i = 0; i < window->process.order; i++, free += part)
            copy_doubles(NK_ROW(state, window_free_part(i), part), free, part);
        clear_doubles(state + part, part);
        add_slope(krylov, step, false, state, state + part);
    }
}

static void select_free(const Krylov *krylov, const double *state, double *free) {
    size_t part = part_length(krylov);
    for (int i = 0; i < krylov->window->process.order; i++)
        copy_doubles(NK_ROW(free, i, part), NK_ROW(state, window_free_part(i), part), part);
}

/* The right-hand side over the free parts. `with_rows` subtracts the measurement rows' term, from
 * weighted_rows. */
static void gather_pull(const Krylov *krylov, Load load, bool measured, double *free) {
    const Window *window = krylov->window;
    for (int step = 1; step <= window->steps; step++) {
        window_pull(window, &load, step, krylov->state);
        for (int i = window_first_row(window, step);
             measured && i < window_first_row(window, step + 1); i++)
            gauge_spread(window->row[i].gauge, -krylov->reading[i], krylov->state, 1);
        add_slope(krylov, step, true, krylov->state + part_length(krylov), krylov->state);
        select_free(krylov, krylov->state, NK_ROW(free, step - 1, free_length(krylov)));
    }
}

static void apply_precision(Krylov *krylov, const double *in, double *out) {
    const Window *window = krylov->window;
    clear_doubles(krylov->path, window_state_length(window));
    expand(krylov, in, krylov->path);
    for (int i = 0; i < window->rows; i++) {
        Row row = window->row[i];
        krylov->reading[i] =
            row.precision * row.lever * row.lever *
            gauge_read(row.gauge, NK_ROW(krylov->path, row.step, window_state_length(window)), 1);
    }
    mesh_sum(window->mesh, krylov->reading, window->rows);
    window_defects(window, krylov->path, 1);
    gather_pull(krylov, (Load){.width = 1, .defect = krylov->path}, true, out);
    scale_doubles(out, -1, free_length(krylov) * (size_t)window->steps);
}

static void step_implicitly(Krylov *krylov, int step, bool transposed) {
    krylov->stalled |=
        !implicit_solve(krylov->stepper, step - 1, transposed, krylov->in, krylov->out);
}

/* The stepper's adjoint. It leaves in `path` the weight of each step's noise. */
FOR_EVERY_CPU static void sweep_back(Krylov *krylov, const double *pull) {
    const Window *window = krylov->window;
    const Process *process = &window->process;
    size_t part = part_length(krylov);
    size_t length = window_state_length(window);
    Small back = small_transpose(process->transition);
    for (int step = window->steps; step > 0; step--) {
        double *state = NK_ROW(krylov->path, step, length);
        clear_doubles(state, length);
        if (step < window->steps)
            process_mix(process, 1, &back, state + length, state, part);
        for (int i = 0; i < process->order; i++)
            add_doubles(NK_ROW(state, window_free_part(i), part), 1,
                        NK_ROW(pull, step - 1, free_length(krylov)) + (size_t)i * part, part);
        clear_doubles(krylov->in, part);
        for (int i = 0; i < process->parts; i++)
            add_doubles(krylov->in, krylov->gain[i], NK_ROW(state, i, part), part);
        step_implicitly(krylov, step, true);
        for (size_t i = 0; i < part; i++) {
            krylov->in[i] = krylov->theta * krylov->out[i];
            state[part + i] -= krylov->in[i];
        }
        add_slope(krylov, step, true, krylov->in, state);
    }
}

FOR_EVERY_CPU static void precondition(Krylov *krylov, const double *in, double *out) {
    const Window *window = krylov->window;
    const Process *process = &window->process;
    size_t part = part_length(krylov);
    size_t length = window_state_length(window);
    sweep_back(krylov, in);
    double *before = krylov->state;
    double *state = krylov->next;
    clear_doubles(before, length);
    for (int step = 1; step <= window->steps; step++) {
        clear_doubles(state, length);
        process_mix(process, 1, &process->noise, NK_ROW(krylov->path, step, length), state, part);
        for (double *values = state; values < state + length; values += part)
            for (size_t i = 0; i < part; i++)
                values[i] /= window->weight[i];
        process_mix(process, 1, &process->transition, before, state, part);
        for (size_t i = 0; i < part; i++)
            krylov->in[i] = -state[part + i];
        add_slope(krylov, step, false, state, krylov->in);
        step_implicitly(krylov, step, false);
        for (int i = 0; i < process->parts; i++)
            add_doubles(NK_ROW(state, i, part), krylov->theta * krylov->gain[i], krylov->out, part);
        select_free(krylov, state, NK_ROW(out, step - 1, free_length(krylov)));
        double *spent = before;
        before = state;
        state = spent;
    }
}

static PetscErrorCode on_arrays(void (*apply)(Krylov *, const double *, double *), Krylov *krylov,
                                Vec in, Vec out) {
    const double *from = NULL;
    double *to = NULL;
    VecGetArrayRead(in, &from);
    VecGetArrayWrite(out, &to);
    apply(krylov, from, to);
    PetscInt length = 0;
    VecGetLocalSize(out, &length);
    for (PetscInt i = 0; krylov->stalled && i < length; i++)
        to[i] = INFINITY; /* which ends the iteration */
    VecRestoreArrayRead(in, &from);
    return VecRestoreArrayWrite(out, &to);
}

static PetscErrorCode shell_multiply(Mat matrix, Vec in, Vec out) {
    Krylov *krylov = NULL;
    MatShellGetContext(matrix, &krylov);
    return on_arrays(apply_precision, krylov, in, out);
}

static PetscErrorCode shell_precondition(PC preconditioner, Vec in, Vec out) {
    Krylov *krylov = NULL;
    PCShellGetContext(preconditioner, &krylov);
    return on_arrays(precondition, krylov, in, out);
}

static void destroy_solver(void *resource) {
    Krylov *krylov = resource;
    KSPDestroy(&krylov->solver);
    VecDestroy(&krylov->pull);
    VecDestroy(&krylov->change);
}

/* The CG is flexible, since the inner solves are not exact. */
static void size_solver(Krylov *krylov, int steps) {
    MPI_Comm ranks = krylov->window->mesh->ranks;
    PetscInt length = (PetscInt)free_length(krylov) * steps;
    Mat matrix = NULL;
    PC preconditioner = NULL;
    destroy_solver(krylov);
    krylov->steps = steps;
    MatCreateShell(ranks, length, length, PETSC_DETERMINE, PETSC_DETERMINE, krylov, &matrix);
    MatShellSetOperation(matrix, MATOP_MULT, (void (*)(void))shell_multiply);
    MatCreateVecs(matrix, &krylov->change, &krylov->pull);
    KSPCreate(ranks, &krylov->solver);
    KSPSetOptionsPrefix(krylov->solver, "window_");
    KSPSetOperators(krylov->solver, matrix, matrix);
    MatDestroy(&matrix);
    KSPSetType(krylov->solver, KSPFCG);
    KSPFCGSetMmax(krylov->solver, 1);
    KSPFCGSetNprealloc(krylov->solver, 1);
    KSPFCGSetTruncationType(krylov->solver, KSP_FCD_TRUNC_TYPE_STANDARD);
    KSPSetNormType(krylov->solver, KSP_NORM_NATURAL);
    KSPSetTolerances(krylov->solver, PETSC_DEFAULT, 0, 1e300, MAX_ITERATIONS);
    KSPGetPC(krylov->solver, &preconditioner);
    PCSetType(preconditioner, PCSHELL);
    PCShellSetContext(preconditioner, krylov);
    PCShellSetApply(preconditioner, shell_precondition);
    KSPSetFromOptions(krylov->solver);
}

static Status open_route(LinearSolver *route) {
    Krylov *krylov = (Krylov *)route;
    TRY(implicit_open(krylov->stepper));
    arena_defer(krylov->arena, destroy_solver, krylov);
    petsc_begin_options();
    size_solver(krylov, 1);
    return petsc_end_options();
}

static void settle_gain(Krylov *krylov, const Process *process) {
    enum { UNTIL_STEADY = 200 };
    Small covariance = {0};
    for (int i = 0; i < UNTIL_STEADY; i++)
        process_observe(process, 0, &covariance, krylov->gain);
    krylov->theta = 1 / krylov->gain[1];
    krylov->gain_rate = process->rate;
}

static bool factor(LinearSolver *route) {
    Krylov *krylov = (Krylov *)route;
    const Window *window = krylov->window;
    if (krylov->gain_rate != window->process.rate)
        settle_gain(krylov, &window->process);
    for (int step = 1; step <= window->steps; step++)
        implicit_set(krylov->stepper, step - 1, krylov->theta, window_slope(window, step));
    if (krylov->steps != window->steps)
        size_solver(krylov, window->steps);
    return true;
}

static bool solve(LinearSolver *route, Load load) {
    Krylov *krylov = (Krylov *)route;
    double *pull = NULL;
    VecGetArrayWrite(krylov->pull, &pull);
    gather_pull(krylov, load, false, pull);
    VecRestoreArrayWrite(krylov->pull, &pull);

    KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
    PetscInt iterations = 0;
    PetscBool chosen = PETSC_FALSE;
    PetscOptionsHasName(NULL, "window_", "-ksp_rtol", &chosen);
    if (!chosen)
        KSPSetTolerances(krylov->solver, load.tolerance.relative, load.tolerance.absolute,
                         PETSC_DEFAULT, PETSC_DEFAULT);
    krylov->stalled = false;
    KSPSolve(krylov->solver, krylov->pull, krylov->change);
    KSPGetConvergedReason(krylov->solver, &reason);
    KSPGetIterationNumber(krylov->solver, &iterations);
    route->iterations += (double)iterations;

    const double *change = NULL;
    VecGetArrayRead(krylov->change, &change);
    expand(krylov, change, load.change);
    VecRestoreArrayRead(krylov->change, &change);
    return reason > 0;
}

LinearSolver *krylov_route_create(Memory *memory, LinearSolverPlan plan) {
    const Window *window = plan.window;
    size_t length = window_state_length(window);
    Krylov *krylov = ARENA_NEW(memory->arena, Krylov, 1);
    *krylov = (Krylov){.route = {.open = open_route, .factor = factor, .solve = solve},
                       .arena = memory->arena,
                       .window = window,
                       .gain_rate = NAN,
                       .stepper = implicit_create(memory, window->jacobian, plan.most_steps, 1e-2),
                       .path = HOST_ARRAY(memory, double, plan.most_steps + 1, length),
                       .state = HOST_ARRAY(memory, double, 1, length),
                       .next = HOST_ARRAY(memory, double, 1, length),
                       .in = HOST_ARRAY(memory, double, 1, window->mesh->size),
                       .out = HOST_ARRAY(memory, double, 1, window->mesh->size),
                       .reading = HOST_ARRAY(memory, double, 1, plan.most_rows)};
    memory->host_bytes +=
        (double)(VECTORS_HELD * sizeof(double) * free_length(krylov)) * plan.most_steps;
    return &krylov->route;
}
