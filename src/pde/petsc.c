#include "pde/petsc.h"

#include "comm/comm.h"

#include <ctype.h>
#include <unistd.h>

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
    /* Wait, so that only the root reports an error that all ranks meet. */
    sleep(comm_is_root() ? 0 : 5);
    comm_abort(STATUS_FAILED);
}

void petsc_begin_options(void) {
    reading_options = true;
    options_status = STATUS_OK;
}

Status petsc_end_options(void) {
    reading_options = false;
    return comm_agree(options_status);
}

static void finish(void) {
    PetscFinalize();
}

Status petsc_start(Names words) {
    static const char **list; /* PETSc keeps the pointer */
    if (list)
        return STATUS_OK;
    list = check_allocation(calloc((size_t)words.count + 3, sizeof *list));
    int count = 0;
    list[count++] = "nestor";
    list[count++] = "-no_signal_handler";
    for (int i = 0; i < words.count; i++)
        list[count++] = words.name[i];
    char **arguments = (char **)list;
    PetscPushErrorHandler(on_error, NULL);
    petsc_begin_options();
    if (PetscInitialize(&count, &arguments, NULL, NULL) == 0)
        comm_at_finish(finish);
    PETSC_STDOUT = stderr;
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

void petsc_set_default(const char *option, const char *value) {
    PetscBool given = PETSC_FALSE;
    PetscOptionsHasName(NULL, NULL, option, &given);
    if (!given)
        PetscOptionsSetValue(NULL, option, value);
}

bool petsc_is_unused(const char *word) {
    PetscBool used = PETSC_TRUE;
    if (word[0] == '-' && isalpha((unsigned char)word[1]))
        PetscOptionsUsed(NULL, word + 1, &used);
    return !used;
}
