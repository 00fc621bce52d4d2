/* What session/pde_module.h offers. */
#ifndef SESSION_PDE_COMMANDS_H
#define SESSION_PDE_COMMANDS_H

#include "session/pde_module.h"

Status pde_solve(Run *run);
Status pde_fit(Run *run);

/* Refuses a job whose plan is made, if it cannot be solved, or fitted. */
Status pde_require_solvable(const Run *run);
Status pde_require_fittable(const Run *run);

#endif
