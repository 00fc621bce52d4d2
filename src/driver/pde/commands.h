/* What driver/pde_module.h offers. */
#ifndef DRIVER_PDE_COMMANDS_H
#define DRIVER_PDE_COMMANDS_H

#include "driver/pde_module.h"

Status pde_solve(Job *job);
Status pde_fit(Job *job);

/* Refuses a job whose plan is made, if it cannot be solved, or fitted. */
Status pde_require_solvable(const Job *job);
Status pde_require_fittable(const Job *job);

#endif
