/* The parts of the program that lie beside it, and are loaded when needed. They stay loaded. */
#ifndef DRIVER_MODULES_H
#define DRIVER_MODULES_H

#include "driver/pde_module.h"
#include "gpu/module.h"

Status gpu_module_load(Arena *arena, const GpuModule **module);

/* Collective. */
Status pde_module_load(Arena *arena, const PdeModule **module);

#endif
