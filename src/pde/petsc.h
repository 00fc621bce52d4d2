/* Starts PETSc and handles its options. Its errors abandon the call, except while it reads the
 * user's options. */
#ifndef PDE_PETSC_H
#define PDE_PETSC_H

#include "base/error.h"
#include "base/text.h"

#include <petscsys.h>

/* Collective. `words` are options, as on PETSc's own command line. PETSc then runs until the arena
 * is released. What the options ask it to print goes to stderr. */
Status petsc_start(Arena *arena, Names words);

/* Between these calls, a PETSc error counts as bad input. petsc_end_options is collective, and
 * returns the first such error. */
void petsc_begin_options(void);
Status petsc_end_options(void);

/* Whether the user has given an option for the KSP or the PC that have no prefix. */
bool petsc_has_solver_options(void);

bool petsc_has_option(const char *option);

/* Sets an option, unless the user has. */
void petsc_set_default(const char *option, const char *value);

/* Whether a word given to petsc_start is an option that nothing has read. */
bool petsc_is_unused(const char *word);

#endif
