#include "driver/commands.h"
#include "session/modules.h"

Status command_solve(Arena *arena, const Options *options) {
    Job job;
    const PdeModule *module = NULL;
    TRY(job_read(arena, options, &job));
    TRY(pde_module_load(arena, &module));
    return module->solve(&job);
}
