/* `solve`: hands the run to the PDE module. */
#include "session/commands/commands.h"
#include "session/modules.h"
#include "session/run_reader.h"

Status command_solve(Arena *arena, const NestorOptions *options, Summary *summary) {
    Run run;
    const PdeModule *module = NULL;
    TRY(run_read(arena, options, &run));
    TRY(pde_module_load(arena, &module));
    return module->solve(&run, summary);
}
