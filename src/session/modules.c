#include "session/modules.h"

#include "comm/comm.h"

#include <dlfcn.h>

static Status load(Arena *arena, const char *file, const char *symbol, const char *description,
                   const void **module) {
    Dl_info self; /* of libnestor */
    dladdr((const void *)load, &self);
    void *library = dlopen(path_relative_to_file(arena, self.dli_fname, file), RTLD_LAZY);
    *module = library ? dlsym(library, symbol) : NULL;
    if (!*module)
        return FAILED(NOWHERE, "cannot load the %s, which belongs beside libnestor: %s",
                      description, dlerror());
    return STATUS_OK;
}

Status gpu_module_load(Arena *arena, const GpuModule **module) {
    return load(arena, GPU_MODULE_FILE, "nestor_gpu_module", "GPU back end", (const void **)module);
}

Status pde_module_load(Arena *arena, const PdeModule **module) {
    Status status =
        load(arena, PDE_MODULE_FILE, "nestor_pde_module", "PDE solver", (const void **)module);
    TRY(comm_agree(status));
    return status; /* and not STATUS_OK, so that analysers see that *module is set */
}
