/* The PDE solver against closed forms, on u_t = u_xx + growth u (1 - u) over [0, 1], with u = 0 on
 * the walls. Without growth, sin(pi x) decays exponentially, both exactly and on the grid. */
#include "support.h"

#include "cpu/cpu.h"
#include "pde/averages.h"
#include "pde/petsc.h"
#include "pde/solver.h"

/* The parameters. Unless JUMP is 0, the initial value is 1 up to that position, and then 0. */
enum { GROWTH, JUMP, PARAMETERS };
enum { MAX_NODES = 33 };
static const double END = 0.1;

static void initial_at(const double *parameters, double time, const double *position,
                       double *marked) {
    (void)time;
    *marked = parameters[JUMP] > 0 ? *position < parameters[JUMP] : sin(M_PI * *position);
}

static void initial(const NkPatch *patch, const double *parameters, double time, double *unknowns) {
    for (int i = 0; i < patch->count[0]; i++) {
        double position = nk_coordinate(patch->grid.axis, patch->first[0] + i);
        initial_at(parameters, time, &position, &unknowns[i]);
    }
}

static void boundary(const double *parameters, double time, const double *position, int wall,
                     double *marked) {
    (void)parameters, (void)time, (void)position, (void)wall;
    *marked = 0;
}

static void rates(const NkPatch *patch, const double *parameters, double time, NkStencilKind kind,
                  const double *padded, double *rate) {
    (void)time;
    int radius = kind == NK_STENCIL_WIDE ? 2 : 1;
    double spacing = (double)radius / patch->grid.axis[0].cells;
    const double *u = padded + patch->origin;
    for (int i = 0; i < patch->count[0]; i++)
        rate[i] = (u[i - radius] - 2 * u[i] + u[i + radius]) / (spacing * spacing) +
                  parameters[GROWTH] * u[i] * (1 - u[i]);
}

/* Only INITIAL depends on the position. */
static void sample_cell(const NkPatch *patch, const double *parameters, double time,
                        const NkCell *cell, const double *points, int count,
                        const double *perturbation, double *values) {
    (void)perturbation;
    for (int i = 0; i < count; i++) {
        double position =
            nk_coordinate(patch->grid.axis, nk_node_within(cell, NK_ROW(points, i, NK_AXES), 0));
        initial_at(parameters, time, &position, &values[i]);
    }
}

static Arena arena;
static double parameter[PARAMETERS];

static void start_petsc(void) {
    cr_assert_eq(petsc_start(&arena, (Names){0}), STATUS_OK);
}

static void release(void) {
    arena_release(&arena);
}

TestSuite(pde_solver, .init = start_petsc, .fini = release);

static SolvePlan plan_of(int cells, int steps) {
    static const NkBoundaryKind dirichlet = NK_DIRICHLET;
    NkAxis axis = {cells, 0, 1, {NK_DIRICHLET, NK_DIRICHLET}, {&dirichlet, &dirichlet}};
    return (SolvePlan){.grid = {1, {axis}},
                       .end = END,
                       .steps = steps,
                       .method = LINEAR_DIRECT,
                       .order = 2,
                       .length = INFINITY,
                       .scale = NAN,
                       .iterations = 30,
                       .tolerance = 1e-12,
                       .spatial_error = true,
                       .variance_samples = 128,
                       .save_every = 1};
}

static Equation *equation_on(const NkGrid *grid) {
    static const NkEquation compiled = {initial, initial_at, boundary, rates, sample_cell};
    static const char *const field = "u";
    static const Model model = {.state.elements = {1, &field}, .is_pde = true};
    return equation_create(&arena, &model, &compiled, mesh_create(&arena, grid, 1, false),
                           parameter, 0);
}

static Solver *solve(SolvePlan plan, int threads) {
    Memory memory = {.arena = &arena, .backend = cpu_backend_create(&arena, threads)};
    Equation *equation = equation_on(&plan.grid);
    Solver *solver = solver_create(&memory, equation, jacobian_create(&arena, equation), plan);
    cr_assert_eq(solver_open(solver), STATUS_OK);
    while (solver->resumable.progress(solver) < 1)
        cr_assert_eq(solver->resumable.step(solver), STATUS_OK, "%s", error_message());
    return solver;
}

/* An output in the middle of the rod, after so many steps. */
static double centre_after(const Solver *solver, int output, int steps) {
    double values[MAX_NODES];
    solver_grid_output(solver, output, steps, values);
    return values[solver->plan.grid.axis[0].cells / 2];
}

static double final_centre(const Solver *solver, int output) {
    return centre_after(solver, output, solver->plan.steps);
}

static double exact(double time, double position) {
    return exp(-M_PI * M_PI * time) * sin(M_PI * position);
}

/* What final_centre would be with exact time steps. */
static double exact_on_grid(int cells) {
    return exp(-END * pow(2 * cells * sin(M_PI / (2 * cells)), 2));
}

Test(pde_solver, heat_decays_within_error_bars_that_are_not_too_wide) {
    enum { CELLS = 16, STEPS = 40 };
    SolvePlan plan = plan_of(CELLS, STEPS);
    plan.probes = 1;
    plan.probe = &(FieldPoint){0.0712, {0.41}, 0};
    const Solver *solver = solve(plan, 1);
    cr_expect_null(solver_warning(solver));
    for (int step = 1; step <= STEPS; step++) {
        double mean[MAX_NODES];
        double sd[MAX_NODES];
        solver_grid_output(solver, OUTPUT_MEAN, step, mean);
        solver_grid_output(solver, OUTPUT_SD, step, sd);
        for (int node = 1; node < CELLS; node++)
            EXPECT_NEAR(mean[node], exact(END * step / STEPS, (double)node / CELLS), 2 * sd[node]);
    }
    double grid_error = exact_on_grid(CELLS) - exact(END, 0.5);
    EXPECT_NEAR(final_centre(solver, OUTPUT_SD_SPACE), grid_error, 0.02 * grid_error);
    double probe_error = fabs(solver_probe_output(solver, OUTPUT_MEAN, 0) - exact(0.0712, 0.41));
    EXPECT_NEAR(solver_probe_output(solver, OUTPUT_SD, 0), probe_error, 0.2 * probe_error);
}

Test(pde_solver, converges_at_the_second_order_in_space) {
    double coarse = final_centre(solve(plan_of(8, 200), 1), OUTPUT_MEAN) - exact(END, 0.5);
    double fine = final_centre(solve(plan_of(16, 200), 1), OUTPUT_MEAN) - exact(END, 0.5);
    EXPECT_NEAR(log2(coarse / fine), 2, 0.02);
}

Test(pde_solver, converges_in_time_at_one_more_than_the_priors_order) {
    for (int order = 1; order <= 3; order++) {
        double error[2];
        for (int i = 0; i < 2; i++) {
            SolvePlan plan = plan_of(8, 32 << i);
            plan.order = order;
            const Solver *solver = solve(plan, 1);
            error[i] = fabs(final_centre(solver, OUTPUT_MEAN) - exact_on_grid(8));
            cr_expect_leq(error[i], 2 * final_centre(solver, OUTPUT_SD_TIME));
        }
        EXPECT_NEAR(log2(error[0] / error[1]), order + 1, 0.2);
    }
}

static Measurements measurements_with_sd(double sd) {
    static const FieldPoint point[] = {{0.013, {0.3}, 0}, {0.06, {0.5}, 0}, {0.094, {0.77}, 0}};
    static const double value[] = {0.72, 0.54, 0.27};
    MeasurementNoise *noise = ARENA_NEW(&arena, MeasurementNoise, 1);
    *noise = (MeasurementNoise){sd, .parameter = -1};
    return (Measurements){3, point, value, noise};
}

/* Windows of 40 steps give four threads a segment each, so two lie between separators. */
Test(pde_solver, the_linear_solvers_agree_on_a_nonlinear_problem_with_measurements) {
    parameter[GROWTH] = 1;
    SolvePlan plan = plan_of(8, 80);
    plan.window = 40;
    plan.measurements = measurements_with_sd(0.01);
    plan.method = LINEAR_SCAN;
    const Solver *scan = solve(plan, 1);
    for (plan.method = LINEAR_SCAN; plan.method <= LINEAR_KRYLOV; plan.method++) {
        /* Krylov iterates only until the grid error is roughly known, and that error moves the
         * mean. Its sd comes from 128 samples, and so has a standard error of 1 / 16. */
        bool krylov = plan.method == LINEAR_KRYLOV;
        const Solver *other = solve(plan, 4);
        for (int step = 1; step <= plan.steps; step++) {
            double sd = centre_after(scan, OUTPUT_SD_TIME, step);
            cr_assert_gt(sd, 0);
            EXPECT_NEAR(centre_after(other, OUTPUT_SD_TIME, step), sd,
                        (krylov ? 4 / 16.0 : 1e-6) * sd);
            EXPECT_NEAR(centre_after(other, OUTPUT_MEAN, step),
                        centre_after(scan, OUTPUT_MEAN, step),
                        krylov ? 1e-3 * centre_after(scan, OUTPUT_SD, step) : 1e-11);
        }
        EXPECT_NEAR(solver_log_likelihood(other), solver_log_likelihood(scan), 1e-4);
    }
}

Test(pde_solver, the_likelihood_is_the_noises_when_the_solution_is_accurate) {
    const double sd = 0.02;
    SolvePlan plan = plan_of(32, 50);
    plan.measurements = measurements_with_sd(sd);
    double expected = 0;
    for (int i = 0; i < plan.measurements.count; i++) {
        FieldPoint point = plan.measurements.point[i];
        double residual = plan.measurements.value[i] - exact(point.time, point.position[0]);
        expected -= 0.5 * pow(residual / sd, 2) + log(sd * sqrt(2 * M_PI));
    }
    EXPECT_NEAR(solver_log_likelihood(solve(plan, 1)), expected, 0.01);
}

Test(pde_solver, the_jacobian_by_coloured_differences_is_the_exact_one) {
    enum { CELLS = 8 };
    parameter[GROWTH] = 30;
    SolvePlan plan = plan_of(CELLS, 1);
    const Equation *equation = equation_on(&plan.grid);
    const Jacobian *jacobian = jacobian_create(&arena, equation);
    double u[CELLS - 1];
    double *matrix = ARENA_NEW(&arena, double, jacobian->entries);
    equation_initial(equation, 0, u);
    jacobian_evaluate(jacobian, 0, u, &(double){1}, 1, matrix);
    cr_assert_eq(jacobian->entries, 3 * (CELLS - 1) - 2);
    for (int i = 0; i < jacobian->entries; i++) {
        int row = jacobian->row[i];
        double diagonal = -2 * CELLS * CELLS + parameter[GROWTH] * (1 - 2 * u[row]);
        EXPECT_NEAR(matrix[i], jacobian->column[i] == row ? diagonal : CELLS * CELLS, 1e-7);
    }
}

/* Node 3 has the cell from 2.5 to 3.5, and the unknowns start at node 1. */
Test(pde_solver, only_the_cell_with_a_jump_is_marked_and_averaged) {
    enum { CELLS = 8 };
    SolvePlan plan = plan_of(CELLS, 1);
    Equation *equation = equation_on(&plan.grid);
    RoughCells *cells = rough_cells_create(&arena, equation);
    double u[CELLS - 1];
    cr_expect_not(rough_cells_mark_initial(cells, 0, (CellSearch){128, 0}));
    parameter[JUMP] = 3.2 / CELLS;
    cr_expect(rough_cells_mark_initial(cells, 0, (CellSearch){128, 0}));
    cr_expect_eq(cells->term[0].total, 1);
    averages_attach(&arena, equation, cells);
    equation_initial(equation, 0, u);
    averages_initial(equation->averages, 0, u);
    for (int node = 1; node < CELLS; node++)
        EXPECT_NEAR(u[node - 1], node == 3 ? 0.7 : node < 3, 1e-3);
}
