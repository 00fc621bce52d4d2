/* Matrix products for a network's sizes. They read their operands where they lie; OpenBLAS would
 * spend as long on repacking them. */
#ifndef CPU_TILED_PRODUCT_H
#define CPU_TILED_PRODUCT_H

#include "base/backend.h"

/* Returns false, having done nothing, if the product or the CPU does not suit. */
bool tiled_product(const Product *product);

#endif
