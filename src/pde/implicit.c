#include "pde/implicit.h"

#include "pde/petsc.h"
#include "pde/polynomial.h"

#include <petscksp.h>

/* Up to MAX_LU_SIZE unknowns, LU is quicker than iterating, unless the matrix is only mildly stiff
 * and a polynomial of low degree will do. */
enum { MAX_LU_SIZE = 2000, MAX_ITERATIONS = 2000, OVERLAP = 3, MILDLY_STIFF = 20 };

struct ImplicitSolver {
    Arena *arena;
    const Jacobian *jacobian;
    const Mesh *mesh;
    double tolerance;
    bool uses_lu;
    bool has_user_rtol; /* -ksp_rtol was given */
    int slots;
    Mat assembled;
    Mat *matrix;            /* [slots] made when first used */
    PC *preconditioner;     /* [slots] */
    KSP ksp;                /* shared by the slots, since its vectors would outweigh a slot */
    Polynomial *polynomial; /* or NULL */
    double *slot_tolerance; /* [slots] */
    bool *uses_polynomial;  /* [slots] */
    Vec in, out;
    double *values; /* [entries] */
};

ImplicitSolver *implicit_create(Memory *memory, const Jacobian *jacobian, int slots,
                                double tolerance) {
    const Mesh *mesh = jacobian->equation->mesh;
    bool banded = mesh->patch.grid.dimensions <= 1;
    ImplicitSolver *implicit = ARENA_NEW(memory->arena, ImplicitSolver, 1);
    *implicit = (ImplicitSolver){memory->arena,
                                 jacobian,
                                 mesh,
                                 tolerance,
                                 !mesh->split && (banded || mesh->size <= MAX_LU_SIZE),
                                 .slots = slots,
                                 .matrix = HOST_ARRAY(memory, Mat, 1, slots),
                                 .preconditioner = HOST_ARRAY(memory, PC, 1, slots),
                                 .slot_tolerance = HOST_ARRAY(memory, double, 1, slots),
                                 .uses_polynomial = HOST_ARRAY(memory, bool, 1, slots),
                                 .values = HOST_ARRAY(memory, double, 1, jacobian->entries)};
    double fill = implicit->uses_lu && !banded ? 20 : implicit->uses_lu ? 1 : 2 + mesh->split;
    memory->host_bytes +=
        (slots + 2) * (2e4 + 40.0 * mesh->size + (12 + 12 * fill) * jacobian->entries);
    return implicit;
}

static void destroy(void *resource) {
    ImplicitSolver *implicit = resource;
    KSPDestroy(&implicit->ksp);
    for (int i = 0; i < implicit->slots; i++) {
        PCDestroy(&implicit->preconditioner[i]);
        MatDestroy(&implicit->matrix[i]);
    }
    MatDestroy(&implicit->assembled);
    VecDestroy(&implicit->in);
    VecDestroy(&implicit->out);
}

static void open_slot(ImplicitSolver *implicit, int slot) {
    PC *preconditioner = &implicit->preconditioner[slot];
    MatDuplicate(implicit->assembled, MAT_SHARE_NONZERO_PATTERN, &implicit->matrix[slot]);
    PCCreate(implicit->mesh->comm, preconditioner);
    PCSetOperators(*preconditioner, implicit->matrix[slot], implicit->matrix[slot]);
    PCSetType(*preconditioner, implicit->uses_lu ? PCLU : implicit->mesh->split ? PCASM : PCILU);
    if (implicit->uses_lu && implicit->mesh->patch.grid.dimensions <= 1)
        PCFactorSetMatOrderingType(*preconditioner, MATORDERINGNATURAL);
    /* Blocks that do not overlap take a quarter more iterations. */
    PCASMSetOverlap(*preconditioner, OVERLAP);
    PCSetFromOptions(*preconditioner);
}

static void create_pattern(ImplicitSolver *implicit) {
    const Jacobian *jacobian = implicit->jacobian;
    const Mesh *mesh = implicit->mesh;
    SCOPED_ARENA(scratch);
    PetscInt *row = ARENA_NEW(&scratch, PetscInt, jacobian->entries);
    PetscInt *column = ARENA_NEW(&scratch, PetscInt, jacobian->entries);
    for (int i = 0; i < jacobian->entries; i++) {
        row[i] = mesh->first + jacobian->row[i];
        column[i] = jacobian->column[i];
    }
    MatCreate(mesh->comm, &implicit->assembled);
    MatSetSizes(implicit->assembled, mesh->size, mesh->size, mesh->total, mesh->total);
    MatSetType(implicit->assembled, MATAIJ);
    MatSetPreallocationCOO(implicit->assembled, jacobian->entries, row, column);
    MatSetValuesCOO(implicit->assembled, implicit->values, INSERT_VALUES);
    MatCreateVecs(implicit->assembled, &implicit->in, &implicit->out);
}

Status implicit_open(ImplicitSolver *implicit) {
    arena_defer(implicit->arena, destroy, implicit);
    create_pattern(implicit);
    if ((implicit->mesh->split || implicit->mesh->patch.grid.dimensions > 1) &&
        !petsc_has_solver_options())
        implicit->polynomial =
            polynomial_create(implicit->arena, implicit->jacobian, implicit->slots);
    petsc_set_default(implicit->mesh->split ? "-sub_pc_factor_levels" : "-pc_factor_levels", "1");
    KSPCreate(implicit->mesh->comm, &implicit->ksp);
    KSPSetType(implicit->ksp, implicit->uses_lu ? KSPPREONLY : KSPGMRES);
    KSPSetTolerances(implicit->ksp, PETSC_DEFAULT, 0, PETSC_DEFAULT, MAX_ITERATIONS);
    petsc_begin_options();
    open_slot(implicit, 0);
    KSPSetPC(implicit->ksp, implicit->preconditioner[0]);
    KSPSetFromOptions(implicit->ksp);
    implicit->has_user_rtol = petsc_has_option("-ksp_rtol");
    return petsc_end_options();
}

void implicit_set(ImplicitSolver *implicit, int slot, double theta, const double *step_jacobian) {
    const Jacobian *jacobian = implicit->jacobian;
    for (int i = 0; i < jacobian->entries; i++)
        implicit->values[i] = (jacobian->column[i] == implicit->mesh->first + jacobian->row[i]) -
                              theta * step_jacobian[i];
    double largest = 1;
    for (int i = 0; (implicit->polynomial || !implicit->uses_lu) && i < jacobian->entries; i++)
        largest = nestor_max(largest, fabs(implicit->values[i]));
    mesh_max(implicit->mesh, &largest, 1);
    implicit->slot_tolerance[slot] = fmax(implicit->tolerance / largest, 1e-10);
    implicit->uses_polynomial[slot] = implicit->polynomial &&
                                      (!implicit->uses_lu || largest < MILDLY_STIFF) &&
                                      polynomial_set(implicit->polynomial, slot, implicit->values,
                                                     implicit->slot_tolerance[slot]);
    if (implicit->uses_polynomial[slot])
        return;
    MatSetValuesCOO(implicit->assembled, implicit->values, INSERT_VALUES);
    if (!implicit->matrix[slot])
        open_slot(implicit, slot);
    MatCopy(implicit->assembled, implicit->matrix[slot], SAME_NONZERO_PATTERN);
    PCSetFailedReason(implicit->preconditioner[slot], PC_NOERROR);
    PCSetUp(implicit->preconditioner[slot]);
}

static void place_arrays(const ImplicitSolver *implicit, const double *in, double *out) {
    VecPlaceArray(implicit->in, in);
    VecPlaceArray(implicit->out, out);
}

static void reset_arrays(const ImplicitSolver *implicit) {
    VecResetArray(implicit->in);
    VecResetArray(implicit->out);
}

void implicit_multiply(const ImplicitSolver *implicit, int slot, bool transposed, const double *in,
                       double *out) {
    if (implicit->uses_polynomial[slot]) {
        polynomial_multiply(implicit->polynomial, slot, transposed, in, out);
        return;
    }
    place_arrays(implicit, in, out);
    (transposed ? MatMultTranspose : MatMult)(implicit->matrix[slot], implicit->in, implicit->out);
    reset_arrays(implicit);
}

bool implicit_solve(const ImplicitSolver *implicit, int slot, bool transposed, const double *in,
                    double *out) {
    if (implicit->uses_polynomial[slot]) {
        polynomial_solve(implicit->polynomial, slot, transposed, in, out);
        return true;
    }
    KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
    place_arrays(implicit, in, out);
    KSPSetPC(implicit->ksp, implicit->preconditioner[slot]);
    if (!implicit->has_user_rtol)
        KSPSetTolerances(implicit->ksp, implicit->slot_tolerance[slot], PETSC_DEFAULT,
                         PETSC_DEFAULT, PETSC_DEFAULT);
    (transposed ? KSPSolveTranspose : KSPSolve)(implicit->ksp, implicit->in, implicit->out);
    KSPGetConvergedReason(implicit->ksp, &reason);
    reset_arrays(implicit);
    return reason > 0;
}
