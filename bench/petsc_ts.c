/* Usage: petsc_ts CELLS [PETSc's options]
 * Times PETSc's own integrator on Burgers' equation, with no error bars. Prints the seconds and the
 * values at every step as JSON. */
#include <petscts.h>

enum { STEPS = 150 };
static const double VISCOSITY = 0.01, END = 1.5;

typedef struct {
    PetscInt size;
    double spacing;
    double *path; /* [STEPS + 1][size] */
} Burgers;

static double value_at(const Burgers *burgers, const double *values, PetscInt index) {
    return index < 0 || index >= burgers->size ? 0 : values[index];
}

static PetscErrorCode rates(TS stepper, double time, Vec state, Vec out, void *context) {
    (void)stepper, (void)time;
    const Burgers *burgers = context;
    const double *u = NULL;
    double *rate = NULL;
    double over = 1 / burgers->spacing;
    VecGetArrayRead(state, &u);
    VecGetArrayWrite(out, &rate);
    for (PetscInt i = 0; i < burgers->size; i++) {
        double left = value_at(burgers, u, i - 1);
        double right = value_at(burgers, u, i + 1);
        rate[i] = over * (VISCOSITY * over * (left - 2 * u[i] + right) -
                          (right * right - left * left) / 4);
    }
    VecRestoreArrayRead(state, &u);
    return VecRestoreArrayWrite(out, &rate);
}

static PetscErrorCode jacobian(TS stepper, double time, Vec state, Mat matrix, Mat same,
                               void *context) {
    (void)stepper, (void)time, (void)same;
    const Burgers *burgers = context;
    const double *u = NULL;
    double diffusion = VISCOSITY / (burgers->spacing * burgers->spacing);
    VecGetArrayRead(state, &u);
    for (PetscInt i = 0; i < burgers->size; i++) {
        PetscInt column[] = {i - 1, i, i + 1 < burgers->size ? i + 1 : -1};
        double row[] = {diffusion + value_at(burgers, u, i - 1) / (2 * burgers->spacing),
                        -2 * diffusion,
                        diffusion - value_at(burgers, u, i + 1) / (2 * burgers->spacing)};
        MatSetValues(matrix, 1, &i, 3, column, row, INSERT_VALUES);
    }
    VecRestoreArrayRead(state, &u);
    MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY);
    return MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY);
}

static PetscErrorCode keep(TS stepper, PetscInt step, double time, Vec state, void *context) {
    (void)stepper, (void)time;
    const Burgers *burgers = context;
    const double *u = NULL;
    VecGetArrayRead(state, &u);
    for (PetscInt i = 0; i < burgers->size; i++)
        burgers->path[step * burgers->size + i] = u[i];
    return VecRestoreArrayRead(state, &u);
}

static double integrate(Burgers *burgers) {
    TS stepper = NULL;
    TSAdapt adapter = NULL;
    Mat matrix = NULL;
    Vec state = NULL;
    MatCreateSeqAIJ(PETSC_COMM_SELF, burgers->size, burgers->size, 3, NULL, &matrix);
    MatCreateVecs(matrix, &state, NULL);
    for (PetscInt i = 0; i < burgers->size; i++)
        VecSetValue(state, i, -sin(M_PI * ((i + 1) * burgers->spacing - 1)), INSERT_VALUES);
    TSCreate(PETSC_COMM_SELF, &stepper);
    TSSetRHSFunction(stepper, NULL, rates, burgers);
    TSSetRHSJacobian(stepper, matrix, matrix, jacobian, burgers);
    TSSetTimeStep(stepper, END / STEPS);
    TSSetMaxSteps(stepper, STEPS);
    TSSetExactFinalTime(stepper, TS_EXACTFINALTIME_STEPOVER);
    TSGetAdapt(stepper, &adapter);
    TSAdaptSetType(adapter, TSADAPTNONE);
    TSMonitorSet(stepper, keep, burgers, NULL);
    TSSetFromOptions(stepper);
    double started = MPI_Wtime();
    PetscCallAbort(PETSC_COMM_SELF, TSSolve(stepper, state));
    double seconds = MPI_Wtime() - started;
    TSDestroy(&stepper);
    VecDestroy(&state);
    MatDestroy(&matrix);
    return seconds;
}

int main(int argc, char **argv) {
    long cells = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    if (cells < 2 || PetscInitialize(&argc, &argv, NULL, NULL) != 0)
        return 2;
    size_t count = (size_t)(cells - 1) * (STEPS + 1);
    Burgers burgers = {(PetscInt)cells - 1, 2.0 / (double)cells, calloc(count, sizeof(double))};
    printf("{\"seconds\": [%g], \"mean\": [", integrate(&burgers));
    for (size_t i = 0; i < count; i++)
        printf("%s%.17g", i > 0 ? "," : "", burgers.path[i]);
    puts("]}");
    free(burgers.path);
    return PetscFinalize();
}
