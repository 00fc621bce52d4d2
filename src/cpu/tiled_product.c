#include "cpu/tiled_product.h"

#include "base/cpu_dispatch.h"

#ifdef __x86_64__
#include <immintrin.h>

/* With more than MAX_RIGHT_SIZE values in the right operand, OpenBLAS's packing pays off. */
enum { TILE_VECTORS = 3, MAX_RIGHT_SIZE = 1 << 18 };

/* A Product whose right operand is not transposed. */
typedef struct {
    int rows, columns, inner;
    size_t row_stride, column_stride; /* of the left operand */
    const float *left, *right;
    float *result;
    bool accumulate;
} StridedProduct;

#define SUFFIXED(name) name##_by_avx512
#define TARGET_ATTRIBUTE __attribute__((target("avx512f")))
#define Vector __m512
#define LANES 16
#define TILE_ROWS 8
#define VECTOR(operation) _mm512_##operation##_ps
#define AVX512_MASK(count) ((__mmask16)((1U << (count)) - 1))
#define LOAD_PARTIAL(from, count) _mm512_maskz_loadu_ps(AVX512_MASK(count), from)
#define STORE_PARTIAL(to, count, vector) _mm512_mask_storeu_ps(to, AVX512_MASK(count), vector)
#include "cpu/product_tiles.h"

#define SUFFIXED(name) name##_by_avx2
#define TARGET_ATTRIBUTE __attribute__((target("avx2,fma")))
#define Vector __m256
#define LANES 8
#define TILE_ROWS 4
#define VECTOR(operation) _mm256_##operation##_ps
#define AVX2_MASK(count)                                                                           \
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
#define LOAD_PARTIAL(from, count) _mm256_maskload_ps(from, AVX2_MASK(count))
#define STORE_PARTIAL(to, count, vector) _mm256_maskstore_ps(to, AVX2_MASK(count), vector)
#include "cpu/product_tiles.h"

static StridedProduct strided(const Product *product) {
    StridedProduct direct = {.rows = product->rows,
                             .columns = product->columns,
                             .inner = product->inner,
                             .row_stride = product->left.transposed ? 1 : (size_t)product->inner,
                             .column_stride = product->left.transposed ? (size_t)product->rows : 1,
                             .left = product->left.values,
                             .right = product->right.values,
                             .result = product->result,
                             .accumulate = product->accumulate};
    if (product->columns > 1 || !product->left.transposed)
        return direct;
    /* A single column is stored like a single row, so compute the transpose, whose row fills the
     * vectors. */
    return (StridedProduct){1,           direct.rows,   direct.inner,     0, 1, direct.right,
                            direct.left, direct.result, direct.accumulate};
}

bool tiled_product(const Product *product) {
    if (product->right.transposed || (double)product->inner * product->columns > MAX_RIGHT_SIZE)
        return false;
    if (USES_AVX512 && __builtin_cpu_supports("avx512f"))
        multiply_by_avx512(strided(product));
    else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        multiply_by_avx2(strided(product));
    else
        return false;
    return true;
}
#else
bool tiled_product(const Product *product) {
    (void)product;
    return false;
}
#endif
