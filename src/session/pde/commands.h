/* The commands that the PDE module exports through session/pde_module.h. */
#ifndef SESSION_PDE_COMMANDS_H
#define SESSION_PDE_COMMANDS_H

#include "session/pde_module.h"

Status pde_solve(Run *run, Summary *summary);
Status pde_fit(Run *run, Summary *summary);

/* Call after setup_plan. Each refuses a run that its command cannot take. */
Status pde_require_solvable(const Run *run);
Status pde_require_fittable(const Run *run);

#endif
