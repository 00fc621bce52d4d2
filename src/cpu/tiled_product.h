/* Matrix products at the sizes of a policy network. They read their operands in place, whereas
 * OpenBLAS would spend as long on packing the operands as on multiplying them. */
#ifndef CPU_TILED_PRODUCT_H
#define CPU_TILED_PRODUCT_H

#include "base/backend.h"

/* Returns false, having done nothing, if the product is too large, its right operand is transposed,
 * or the CPU lacks AVX2 and FMA. */
bool tiled_product(const Product *product);

#endif
