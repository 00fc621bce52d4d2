/* Analyses the PTX assembly that NVRTC writes. */
#ifndef GPU_PTX_H
#define GPU_PTX_H

#include "base/arena.h"

#include <stdbool.h>

/* Whether any function can call itself, directly or not. ptxas then cannot size the stack, and from
 * CUDA 13 it gives no warning. */
bool ptx_is_recursive(Arena *arena, const char *ptx);

#endif
