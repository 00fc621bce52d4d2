#include "pde/implicit.h"

#include "pde/petsc.h"
#include "pde/polynomial.h"

#include <petscksp.h>

/* Up to MAX_LU_SIZE unknowns, LU is quicker than iterating, unless the matrix is only mildly stiff
 * and a polynomial of low degree will do. */
enum { MAX_FACTORED = 2000, MAX_ITERATIONS = 2000, OVERLAP = 3, MILDLY_STIFF = 20 };

struct Implicit {
    Arena *arena;
    const Jacobian *jacobian;
    const Mesh *mesh;
    double tolerance;
    bool factored;
    PetscBool keeps_tolerance; /* -ksp_rtol was given */
    int slots;
    Mat assembled;
    Mat *matrix;            /* [slots] made when first used */
    PC *preconditioner;     /* [slots] */
    KSP solver;             /* shared by the slots, since its vectors would outweigh a slot */
    Polynomial *polynomial; /* or NULL */
    double *slot_tolerance; /* [slots] */
    bool *by_polynomial;    /* [slots] */
    Vec in, out;
    double *values; /* [entries] */
};

Implicit *implicit_create(Memory *memory, const Jacobian *jacobian, int slots, double tolerance) {
    const Mesh *mesh = jacobian->equation->mesh;
    bool narrow = mesh->patch.grid.dimensions <= 1;
    Implicit *implicit = ARENA_NEW(memory->arena, Implicit, 1);
    *implicit = (Implicit){memory->arena,
                           jacobian,
                           mesh,
                           tolerance,
                           !mesh->split && (narrow || mesh->size <= MAX_FACTORED),
                           .slots = slots,
                           .matrix = HOST_ARRAY(memory, Mat, 1, slots),
                           .preconditioner = HOST_ARRAY(memory, PC, 1, slots),
                           .slot_tolerance = HOST_ARRAY(memory, double, 1, slots),
                           .by_polynomial = HOST_ARRAY(memory, bool, 1, slots),
                           .values = HOST_ARRAY(memory, double, 1, jacobian->entries)};
    double fill = implicit->factored && !narrow ? 20 : implicit->factored ? 1 : 2 + mesh->split;
    memory->host_bytes +=
        (slots + 2) * (2e4 + 40.0 * mesh->size + (12 + 12 * fill) * jacobian->entries);
    return implicit;
}

static void destroy(void *resource) {
    Implicit *implicit = resource;
    KSPDestroy(&implicit->solver);
    for (int i = 0; i < implicit->slots; i++) {
        PCDestroy(&implicit->preconditioner[i]);
        MatDestroy(&implicit->matrix[i]);
    }
    MatDestroy(&implicit->assembled);
    VecDestroy(&implicit->in);
    VecDestroy(&implicit->out);
}

static void open_slot(Implicit *implicit, int slot) {
    PC *preconditioner = &implicit->preconditioner[slot];
    MatDuplicate(implicit->assembled, MAT_SHARE_NONZERO_PATTERN, &implicit->matrix[slot]);
    PCCreate(implicit->mesh->ranks, preconditioner);
    PCSetOperators(*preconditioner, implicit->matrix[slot], implicit->matrix[slot]);
    PCSetType(*preconditioner, implicit->factored ? PCLU : implicit->mesh->split ? PCASM : PCILU);
    if (implicit->factored && implicit->mesh->patch.grid.dimensions <= 1)
        PCFactorSetMatOrderingType(*preconditioner, MATORDERINGNATURAL);
    /* Blocks that do not overlap take a quarter more iterations. */
    PCASMSetOverlap(*preconditioner, OVERLAP);
    PCSetFromOptions(*preconditioner);
}

static void lay_out(Implicit *implicit) {
    const Jacobian *jacobian = implicit->jacobian;
    const Mesh *mesh = implicit->mesh;
    Arena scratch = {0};
    PetscInt *row = ARENA_NEW(&scratch, PetscInt, jacobian->entries);
    PetscInt *column = ARENA_NEW(&scratch, PetscInt, jacobian->entries);
    for (int i = 0; i < jacobian->entries; i++) {
        row[i] = mesh->first + jacobian->row[i];
        column[i] = jacobian->column[i];
    }
    MatCreate(mesh->ranks, &implicit->assembled);
    MatSetSizes(implicit->assembled, mesh->size, mesh->size, mesh->total, mesh->total);
    MatSetType(implicit->assembled, MATAIJ);
    MatSetPreallocationCOO(implicit->assembled, jacobian->entries, row, column);
    MatSetValuesCOO(implicit->assembled, implicit->values, INSERT_VALUES);
    MatCreateVecs(implicit->assembled, &implicit->in, &implicit->out);
    arena_release(&scratch);
}

Status implicit_open(Implicit *implicit) {
    arena_defer(implicit->arena, destroy, implicit);
    lay_out(implicit);
    if ((implicit->mesh->split || implicit->mesh->patch.grid.dimensions > 1) &&
        !petsc_has_solver_options())
        implicit->polynomial =
            polynomial_create(implicit->arena, implicit->jacobian, implicit->slots);
    petsc_prefer(implicit->mesh->split ? "-sub_pc_factor_levels" : "-pc_factor_levels", "1");
    KSPCreate(implicit->mesh->ranks, &implicit->solver);
    KSPSetType(implicit->solver, implicit->factored ? KSPPREONLY : KSPGMRES);
    KSPSetTolerances(implicit->solver, PETSC_DEFAULT, 0, PETSC_DEFAULT, MAX_ITERATIONS);
    petsc_begin_options();
    open_slot(implicit, 0);
    KSPSetPC(implicit->solver, implicit->preconditioner[0]);
    KSPSetFromOptions(implicit->solver);
    PetscOptionsHasName(NULL, NULL, "-ksp_rtol", &implicit->keeps_tolerance);
    return petsc_end_options();
}

void implicit_set(Implicit *implicit, int slot, double theta, const double *slope) {
    const Jacobian *jacobian = implicit->jacobian;
    for (int i = 0; i < jacobian->entries; i++)
        implicit->values[i] =
            (jacobian->column[i] == implicit->mesh->first + jacobian->row[i]) - theta * slope[i];
    double largest = 1;
    for (int i = 0; (implicit->polynomial || !implicit->factored) && i < jacobian->entries; i++)
        largest = nestor_max(largest, fabs(implicit->values[i]));
    mesh_greatest(implicit->mesh, &largest, 1);
    implicit->slot_tolerance[slot] = fmax(implicit->tolerance / largest, 1e-10);
    implicit->by_polynomial[slot] = implicit->polynomial &&
                                    (!implicit->factored || largest < MILDLY_STIFF) &&
                                    polynomial_set(implicit->polynomial, slot, implicit->values,
                                                   implicit->slot_tolerance[slot]);
    if (implicit->by_polynomial[slot])
        return;
    MatSetValuesCOO(implicit->assembled, implicit->values, INSERT_VALUES);
    if (!implicit->matrix[slot])
        open_slot(implicit, slot);
    MatCopy(implicit->assembled, implicit->matrix[slot], SAME_NONZERO_PATTERN);
    PCSetFailedReason(implicit->preconditioner[slot], PC_NOERROR);
    PCSetUp(implicit->preconditioner[slot]);
}

static void lend(const Implicit *implicit, const double *in, double *out) {
    VecPlaceArray(implicit->in, in);
    VecPlaceArray(implicit->out, out);
}

static void take_back(const Implicit *implicit) {
    VecResetArray(implicit->in);
    VecResetArray(implicit->out);
}

void implicit_multiply(const Implicit *implicit, int slot, bool transposed, const double *in,
                       double *out) {
    if (implicit->by_polynomial[slot]) {
        polynomial_multiply(implicit->polynomial, slot, transposed, in, out);
        return;
    }
    lend(implicit, in, out);
    (transposed ? MatMultTranspose : MatMult)(implicit->matrix[slot], implicit->in, implicit->out);
    take_back(implicit);
}

bool implicit_solve(const Implicit *implicit, int slot, bool transposed, const double *in,
                    double *out) {
    if (implicit->by_polynomial[slot]) {
        polynomial_solve(implicit->polynomial, slot, transposed, in, out);
        return true;
    }
    KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
    lend(implicit, in, out);
    KSPSetPC(implicit->solver, implicit->preconditioner[slot]);
    if (!implicit->keeps_tolerance)
        KSPSetTolerances(implicit->solver, implicit->slot_tolerance[slot], PETSC_DEFAULT,
                         PETSC_DEFAULT, PETSC_DEFAULT);
    (transposed ? KSPSolveTranspose : KSPSolve)(implicit->solver, implicit->in, implicit->out);
    KSPGetConvergedReason(implicit->solver, &reason);
    take_back(implicit);
    return reason > 0;
}
