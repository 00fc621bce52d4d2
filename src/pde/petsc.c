#include "pde/petsc.h"

#include "base/context.h"
#include "comm/comm.h"
#include "comm/handle.h"

#include <ctype.h>

/* PETSc belongs to the whole process, so its state here does too. */
static bool reading_options;
static Status options_status;
static bool has_solver_options;

static PetscErrorCode on_error(MPI_Comm comm, int line, const char *function, const char *file,
                               PetscErrorCode code, PetscErrorType type, const char *message,
                               void *context) {
    (void)comm, (void)line, (void)file, (void)type, (void)context;
    if (reading_options) {
        if (options_status == STATUS_OK)
            options_status = BAD_INPUT(NOWHERE, "PETSc refuses its options: %s", message);
        return code;
    }
    error_record(NOWHERE, "PETSc failed in %s: %s", function, message);
    context_abandon();
}

void petsc_begin_options(void) {
    reading_options = true;
    options_status = STATUS_OK;
}

Status petsc_end_options(void) {
    reading_options = false;
    return comm_agree(options_status);
}

static void finalise(void *unused) {
    (void)unused;
    PetscFinalize();
}

static void pop_options(void *options) {
    PetscOptionsPop();
    PetscOptionsDestroy(options);
}

static void pop_error_handler(void *unused) {
    (void)unused;
    PetscPopErrorHandler();
}

Status petsc_start(Arena *arena, Names words) {
    char **arguments = ARENA_NEW(arena, char *, words.count + 3);
    int count = 0;
    arguments[count++] = "nestor";
    arguments[count++] = "-no_signal_handler";
    for (int i = 0; i < words.count; i++)
        arguments[count++] = (char *)words.name[i];
    MPI_Comm ranks = comm_handle();
    PetscPushErrorHandler(on_error, NULL);
    arena_defer(arena, pop_error_handler, NULL);
    petsc_begin_options();
    if (PetscInitializeCalled) {
        /* Whoever started PETSc keeps their own options. */
        PetscOptions *options = ARENA_NEW(arena, PetscOptions, 1);
        PetscOptionsCreate(options);
        PetscOptionsPush(*options);
        arena_defer(arena, pop_options, options);
        PetscOptionsInsertArgs(NULL, count - 1, arguments + 1);
    } else {
        PETSC_COMM_WORLD = ranks;
        if (PetscInitialize(&count, &arguments, NULL, NULL) == 0)
            arena_defer(arena, finalise, NULL);
        PETSC_STDOUT = stderr;
    }
    TRY(petsc_end_options());
    char *all = NULL;
    PetscOptionsGetAll(NULL, &all);
    has_solver_options = strstr(all, "-ksp_") || strstr(all, "-pc_") || strstr(all, "-sub_");
    PetscFree(all);
    petsc_set_default("-options_left", "0"); /* it would report Nestor's own defaults as unused */
    return STATUS_OK;
}

bool petsc_has_solver_options(void) {
    return has_solver_options;
}

bool petsc_has_option(const char *option) {
    PetscBool given = PETSC_FALSE;
    PetscOptionsHasName(NULL, NULL, option, &given);
    return given;
}

void petsc_set_default(const char *option, const char *value) {
    if (!petsc_has_option(option))
        PetscOptionsSetValue(NULL, option, value);
}

bool petsc_is_unused(const char *word) {
    PetscBool used = PETSC_TRUE;
    if (word[0] == '-' && isalpha((unsigned char)word[1]))
        PetscOptionsUsed(NULL, word + 1, &used);
    return !used;
}
