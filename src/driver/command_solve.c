/* `solve`: hands the run to the PDE module. */
#include "driver/commands.h"
#include "session/modules.h"

Status command_solve(Arena *arena, const Options *options) {
    Run run;
    const PdeModule *module = NULL;
    TRY(run_read(arena, options, &run));
    TRY(pde_module_load(arena, &module));
    return module->solve(&run);
}
