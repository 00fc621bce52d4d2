#include "cpu/tiled_product.h"

#include "base/clones.h"

#ifdef __x86_64__
#include <immintrin.h>

/* With more than MAX_RIGHT_SIZE values in the right operand, OpenBLAS's packing pays off. */
enum { TILE_VECTORS = 3, MAX_ON_THE_RIGHT = 1 << 18 };

/* A Product whose right operand is not transposed. */
typedef struct {
    int rows, columns, inner;
    size_t to_next_row, to_next_column; /* of the left operand */
    const float *left, *right;
    float *result;
    bool accumulate;
} Strided;

#define NAMED(name) name##_by_avx512
#define ON_TARGET __attribute__((target("avx512f")))
#define Vector __m512
#define LANES 16
#define TILE_ROWS 8
#define VECTOR(operation) _mm512_##operation##_ps
#define FIRST_BITS(count) ((__mmask16)((1U << (count)) - 1))
#define LOAD_SOME(from, count) _mm512_maskz_loadu_ps(FIRST_BITS(count), from)
#define STORE_SOME(to, count, vector) _mm512_mask_storeu_ps(to, FIRST_BITS(count), vector)
#include "cpu/product_tiles.h"

#define NAMED(name) name##_by_avx2
#define ON_TARGET __attribute__((target("avx2,fma")))
#define Vector __m256
#define LANES 8
#define TILE_ROWS 4
#define VECTOR(operation) _mm256_##operation##_ps
#define FIRST_LANES(count)                                                                         \
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
#define LOAD_SOME(from, count) _mm256_maskload_ps(from, FIRST_LANES(count))
#define STORE_SOME(to, count, vector) _mm256_maskstore_ps(to, FIRST_LANES(count), vector)
#include "cpu/product_tiles.h"

static Strided strided(const Product *product) {
    Strided plain = {.rows = product->rows,
                     .columns = product->columns,
                     .inner = product->inner,
                     .to_next_row = product->left.transposed ? 1 : (size_t)product->inner,
                     .to_next_column = product->left.transposed ? (size_t)product->rows : 1,
                     .left = product->left.values,
                     .right = product->right.values,
                     .result = product->result,
                     .accumulate = product->accumulate};
    if (product->columns > 1 || !product->left.transposed)
        return plain;
    /* A single column is stored like a single row, so compute the transpose, whose row fills the
     * vectors. */
    return (Strided){1,          plain.rows,   plain.inner,     0, 1, plain.right,
                     plain.left, plain.result, plain.accumulate};
}

bool tiled_product(const Product *product) {
    if (product->right.transposed || (double)product->inner * product->columns > MAX_ON_THE_RIGHT)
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
