/* PETSc's life in a run. Its errors end the program, except while it reads the user's options. */
#ifndef PDE_PETSC_H
#define PDE_PETSC_H

#include "base/error.h"
#include "base/text.h"

#include <petscsys.h>

/* Collective. `words` are options, as on PETSc's own command line. It runs until MPI ends, and
 * prints to stderr. */
Status petsc_start(Names words);

/* Between these two, an error is the user's. The second is collective, and reports the first. */
void petsc_begin_options(void);
Status petsc_end_options(void);

/* Whether the user has given any for the KSP or the PC that have no prefix. */
bool petsc_has_solver_options(void);

/* Sets an option, unless the user has. */
void petsc_prefer(const char *option, const char *value);

/* Whether one of its words is an option that nothing has read. */
bool petsc_has_ignored(const char *word);

#endif
