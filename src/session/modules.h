/* The parts of the program that lie beside it, and are loaded when needed. They stay loaded. */
#ifndef SESSION_MODULES_H
#define SESSION_MODULES_H

#include "gpu/module.h"
#include "session/pde_module.h"

Status gpu_module_load(Arena *arena, const GpuModule **module);

/* Collective. */
Status pde_module_load(Arena *arena, const PdeModule **module);

#endif
