/* The product of one step of one island, on CPUs with AVX2.
 *
 * OpenBLAS repacks the weights at every call there, which for 32 rows costs a third as much as the
 * arithmetic. With AVX-512 it has kernels of its own that do not. */
#ifndef CPU_STEP_PRODUCT_H
#define CPU_STEP_PRODUCT_H

#include "base/backend.h"

/* Returns false, having done nothing, if the product or the CPU is better served by BLAS. */
bool step_product(const Product *product);

#endif
