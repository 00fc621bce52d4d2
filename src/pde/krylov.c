/* The Krylov solver: flexible conjugate gradients (Notay 2000) on the free parts of a whole window,
 * split in space. The preconditioner is the covariance of an implicit time-stepper that the prior's
 * noise drives. */
#include "base/cpu_dispatch.h"
#include "base/doubles.h"
#include "pde/implicit.h"
#include "pde/linear_solver.h"
#include "pde/petsc.h"

#include <petscksp.h>

enum { MAX_ITERATIONS = 2000, VECTORS_HELD = 8 };

typedef struct {
    LinearSolver linear;
    Arena *arena;
    const Window *window;
    ImplicitSolver *stepper; /* slot n - 1 for step n */
    /* The steady-state Kalman gain for observing part 0. The stepper corrects each step along it,
     * which is stable at any stiffness. */
    double gain[PROCESS_MAX_PARTS];
    double theta;
    double gain_rate;  /* the process rate for which `gain` and `theta` hold */
    bool inner_failed; /* an implicit step has not converged */
    int steps;         /* the window length for which the KSP and its vectors are sized */
    KSP ksp;
    Vec rhs, solution;
    double *path, *state, *next, *in, *out; /* a path, two states, and two parts */
    double *weighted_rows;                  /* [rows] */
} Krylov;

static size_t part_length(const Krylov *krylov) {
    return (size_t)krylov->window->mesh->size;
}

/* out += h J in, or its transpose. */
CPU_DISPATCH static void add_jacobian_product(const Krylov *krylov, int step, bool transposed,
                                              const double *in, double *out) {
    implicit_multiply(krylov->stepper, step - 1, transposed, in, krylov->out);
    double factor = 1 / krylov->theta;
    size_t length = part_length(krylov);
    for (size_t i = 0; i < length; i++)
        out[i] += factor * (in[i] - krylov->out[i]);
}

static void expand(const Krylov *krylov, const double *free, double *path) {
    const Window *window = krylov->window;
    size_t part_size = part_length(krylov);
    for (int step = 1; step <= window->steps; step++) {
        double *state = NK_ROW(path, step, window_state_length(window));
        for (int i = 0; i < window->process.order; i++, free += part_size)
            copy_doubles(NK_ROW(state, window_free_part(i), part_size), free, part_size);
        clear_doubles(state + part_size, part_size);
        add_jacobian_product(krylov, step, false, state, state + part_size);
    }
}

static void select_free(const Krylov *krylov, const double *state, double *free) {
    size_t part_size = part_length(krylov);
    for (int i = 0; i < krylov->window->process.order; i++)
        copy_doubles(NK_ROW(free, i, part_size), NK_ROW(state, window_free_part(i), part_size),
                     part_size);
}

/* The right-hand side over the free parts. `with_rows` subtracts the measurement rows' term, from
 * weighted_rows. */
static void assemble_rhs(const Krylov *krylov, WindowRhs rhs, bool with_rows, double *free) {
    const Window *window = krylov->window;
    for (int step = 1; step <= window->steps; step++) {
        window_assemble_rhs(window, &rhs, step, krylov->state);
        for (int i = window_first_row(window, step);
             with_rows && i < window_first_row(window, step + 1); i++)
            observation_add_adjoint(window->row[i].op, -krylov->weighted_rows[i], krylov->state, 1);
        add_jacobian_product(krylov, step, true, krylov->state + part_length(krylov),
                             krylov->state);
        select_free(krylov, krylov->state, NK_ROW(free, step - 1, window_free_length(window)));
    }
}

static void apply_precision(Krylov *krylov, const double *in, double *out) {
    const Window *window = krylov->window;
    clear_doubles(krylov->path, window_state_length(window));
    expand(krylov, in, krylov->path);
    for (int i = 0; i < window->rows; i++) {
        MeasurementRow row = window->row[i];
        krylov->weighted_rows[i] =
            row.precision * row.coefficient * row.coefficient *
            observation_apply(row.op, NK_ROW(krylov->path, row.step, window_state_length(window)),
                              1);
    }
    mesh_sum(window->mesh, krylov->weighted_rows, window->rows);
    window_defects(window, krylov->path, krylov->path);
    assemble_rhs(krylov, (WindowRhs){.width = 1, .defect = krylov->path}, true, out);
    scale_doubles(out, -1, (size_t)window_free_length(window) * (size_t)window->steps);
}

static void step_implicitly(Krylov *krylov, int step, bool transposed) {
    krylov->inner_failed |=
        !implicit_solve(krylov->stepper, step - 1, transposed, krylov->in, krylov->out);
}

/* The stepper's adjoint. It leaves in `path` the weight of each step's noise. */
CPU_DISPATCH static void step_adjoint(Krylov *krylov, const double *residual) {
    const Window *window = krylov->window;
    const Process *process = &window->process;
    size_t part_size = part_length(krylov);
    size_t length = window_state_length(window);
    SmallMatrix adjoint = small_transpose(process->transition);
    for (int step = window->steps; step > 0; step--) {
        double *state = NK_ROW(krylov->path, step, length);
        clear_doubles(state, length);
        if (step < window->steps)
            process_multiply(process, 1, &adjoint, state + length, state, part_size);
        for (int i = 0; i < process->order; i++)
            add_doubles(NK_ROW(state, window_free_part(i), part_size), 1,
                        NK_ROW(residual, step - 1, window_free_length(window)) +
                            (size_t)i * part_size,
                        part_size);
        clear_doubles(krylov->in, part_size);
        for (int i = 0; i < process->parts; i++)
            add_doubles(krylov->in, krylov->gain[i], NK_ROW(state, i, part_size), part_size);
        step_implicitly(krylov, step, true);
        for (size_t i = 0; i < part_size; i++) {
            krylov->in[i] = krylov->theta * krylov->out[i];
            state[part_size + i] -= krylov->in[i];
        }
        add_jacobian_product(krylov, step, true, krylov->in, state);
    }
}

CPU_DISPATCH static void precondition(Krylov *krylov, const double *in, double *out) {
    const Window *window = krylov->window;
    const Process *process = &window->process;
    size_t part_size = part_length(krylov);
    size_t length = window_state_length(window);
    step_adjoint(krylov, in);
    double *before = krylov->state;
    double *state = krylov->next;
    clear_doubles(before, length);
    for (int step = 1; step <= window->steps; step++) {
        clear_doubles(state, length);
        process_multiply(process, 1, &process->noise, NK_ROW(krylov->path, step, length), state,
                         part_size);
        for (double *values = state; values < state + length; values += part_size)
            for (size_t i = 0; i < part_size; i++)
                values[i] /= window->weight[i];
        process_multiply(process, 1, &process->transition, before, state, part_size);
        for (size_t i = 0; i < part_size; i++)
            krylov->in[i] = -state[part_size + i];
        add_jacobian_product(krylov, step, false, state, krylov->in);
        step_implicitly(krylov, step, false);
        for (int i = 0; i < process->parts; i++)
            add_doubles(NK_ROW(state, i, part_size), krylov->theta * krylov->gain[i], krylov->out,
                        part_size);
        select_free(krylov, state, NK_ROW(out, step - 1, window_free_length(window)));
        double *swap = before;
        before = state;
        state = swap;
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
    for (PetscInt i = 0; krylov->inner_failed && i < length; i++)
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

static void destroy_ksp(void *resource) {
    Krylov *krylov = resource;
    KSPDestroy(&krylov->ksp);
    VecDestroy(&krylov->rhs);
    VecDestroy(&krylov->solution);
}

/* The CG is flexible, since the inner solves are not exact. */
static void create_ksp(Krylov *krylov, int steps) {
    MPI_Comm comm = krylov->window->mesh->comm;
    PetscInt length = (PetscInt)window_free_length(krylov->window) * steps;
    Mat matrix = NULL;
    PC preconditioner = NULL;
    destroy_ksp(krylov);
    krylov->steps = steps;
    MatCreateShell(comm, length, length, PETSC_DETERMINE, PETSC_DETERMINE, krylov, &matrix);
    MatShellSetOperation(matrix, MATOP_MULT, (void (*)(void))shell_multiply);
    MatCreateVecs(matrix, &krylov->solution, &krylov->rhs);
    KSPCreate(comm, &krylov->ksp);
    KSPSetOptionsPrefix(krylov->ksp, "window_");
    KSPSetOperators(krylov->ksp, matrix, matrix);
    MatDestroy(&matrix);
    KSPSetType(krylov->ksp, KSPFCG);
    KSPFCGSetMmax(krylov->ksp, 1);
    KSPFCGSetNprealloc(krylov->ksp, 1);
    KSPFCGSetTruncationType(krylov->ksp, KSP_FCD_TRUNC_TYPE_STANDARD);
    KSPSetNormType(krylov->ksp, KSP_NORM_NATURAL);
    KSPSetTolerances(krylov->ksp, PETSC_DEFAULT, 0, 1e300, MAX_ITERATIONS);
    KSPGetPC(krylov->ksp, &preconditioner);
    PCSetType(preconditioner, PCSHELL);
    PCShellSetContext(preconditioner, krylov);
    PCShellSetApply(preconditioner, shell_precondition);
    KSPSetFromOptions(krylov->ksp);
}

static Status open_solver(LinearSolver *linear) {
    Krylov *krylov = (Krylov *)linear;
    TRY(implicit_open(krylov->stepper));
    arena_defer(krylov->arena, destroy_ksp, krylov);
    petsc_begin_options();
    create_ksp(krylov, 1);
    return petsc_end_options();
}

static void find_steady_gain(Krylov *krylov, const Process *process) {
    enum { RICCATI_ITERATIONS = 200 };
    SmallMatrix covariance = {0};
    for (int i = 0; i < RICCATI_ITERATIONS; i++)
        process_observe(process, 0, &covariance, krylov->gain);
    krylov->theta = 1 / krylov->gain[1];
    krylov->gain_rate = process->rate;
}

static bool factor(LinearSolver *linear) {
    Krylov *krylov = (Krylov *)linear;
    const Window *window = krylov->window;
    if (krylov->gain_rate != window->process.rate)
        find_steady_gain(krylov, &window->process);
    for (int step = 1; step <= window->steps; step++)
        implicit_set(krylov->stepper, step - 1, krylov->theta, window_jacobian(window, step));
    if (krylov->steps != window->steps)
        create_ksp(krylov, window->steps);
    return true;
}

static bool solve(LinearSolver *linear, WindowRhs rhs) {
    Krylov *krylov = (Krylov *)linear;
    double *values = NULL;
    VecGetArrayWrite(krylov->rhs, &values);
    assemble_rhs(krylov, rhs, false, values);
    VecRestoreArrayWrite(krylov->rhs, &values);

    KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
    PetscInt iterations = 0;
    if (!petsc_has_option("-window_ksp_rtol"))
        KSPSetTolerances(krylov->ksp, rhs.tolerance.relative, rhs.tolerance.absolute, PETSC_DEFAULT,
                         PETSC_DEFAULT);
    krylov->inner_failed = false;
    KSPSolve(krylov->ksp, krylov->rhs, krylov->solution);
    KSPGetConvergedReason(krylov->ksp, &reason);
    KSPGetIterationNumber(krylov->ksp, &iterations);
    linear->iterations += (double)iterations;

    const double *solution = NULL;
    VecGetArrayRead(krylov->solution, &solution);
    expand(krylov, solution, rhs.delta);
    VecRestoreArrayRead(krylov->solution, &solution);
    return reason > 0;
}

LinearSolver *krylov_solver_create(Memory *memory, LinearSolverPlan plan) {
    const Window *window = plan.window;
    size_t length = window_state_length(window);
    Krylov *krylov = ARENA_NEW(memory->arena, Krylov, 1);
    *krylov = (Krylov){.linear = {.open = open_solver, .factor = factor, .solve = solve},
                       .arena = memory->arena,
                       .window = window,
                       .gain_rate = NAN,
                       .stepper = implicit_create(memory, window->jacobian, plan.max_steps, 1e-2),
                       .path = HOST_ARRAY(memory, double, plan.max_steps + 1, length),
                       .state = HOST_ARRAY(memory, double, 1, length),
                       .next = HOST_ARRAY(memory, double, 1, length),
                       .in = HOST_ARRAY(memory, double, 1, window->mesh->size),
                       .out = HOST_ARRAY(memory, double, 1, window->mesh->size),
                       .weighted_rows = HOST_ARRAY(memory, double, 1, plan.max_rows)};
    memory->host_bytes +=
        (double)(VECTORS_HELD * sizeof(double)) * window_free_length(window) * plan.max_steps;
    return &krylov->linear;
}
