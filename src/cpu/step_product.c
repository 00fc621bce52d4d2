#include "cpu/step_product.h"

#ifdef __x86_64__
#include <immintrin.h>

/* Eight accumulators keep both FMA units busy. The weights must stay in the first-level cache. */
enum { TILE_ROWS = 4, LANES = 8, TILE_COLUMNS = 2 * LANES, MOST_ROWS = 64, MOST_WEIGHTS = 6144 };

__attribute__((target("avx2,fma"), always_inline)) static inline void
multiply_tile(const Product *product, int row, int column) {
    float *result = NK_ROW(product->result, row, product->columns) + column;
    const float *left = NK_ROW(product->left.values, row, product->inner);
    __m256 sum[TILE_ROWS][2];
    for (int i = 0; i < TILE_ROWS; i++)
        for (int j = 0; j < 2; j++)
            sum[i][j] = product->accumulate
                            ? _mm256_loadu_ps(NK_ROW(NK_ROW(result, i, product->columns), j, LANES))
                            : _mm256_setzero_ps();
#pragma GCC unroll 2
    for (int k = 0; k < product->inner; k++) {
        const float *right = NK_ROW(product->right.values, k, product->columns) + column;
        __m256 first = _mm256_loadu_ps(right);
        __m256 second = _mm256_loadu_ps(right + LANES);
        for (int i = 0; i < TILE_ROWS; i++) {
            __m256 own = _mm256_set1_ps(NK_ROW(left, i, product->inner)[k]);
            sum[i][0] = _mm256_fmadd_ps(own, first, sum[i][0]);
            sum[i][1] = _mm256_fmadd_ps(own, second, sum[i][1]);
        }
    }
    for (int i = 0; i < TILE_ROWS; i++)
        for (int j = 0; j < 2; j++)
            _mm256_storeu_ps(NK_ROW(NK_ROW(result, i, product->columns), j, LANES), sum[i][j]);
}

__attribute__((target("avx2,fma"))) static void multiply_tiles(Product product) {
    for (int row = 0; row < product.rows; row += TILE_ROWS)
        for (int column = 0; column < product.columns; column += TILE_COLUMNS)
            multiply_tile(&product, row, column);
}

bool step_product(const Product *product) {
    bool suits =
        !product->left.transposed && !product->right.transposed && product->rows <= MOST_ROWS &&
        product->rows % TILE_ROWS == 0 && product->columns % TILE_COLUMNS == 0 &&
        product->inner <= MOST_WEIGHTS / product->columns && __builtin_cpu_supports("avx2") &&
        __builtin_cpu_supports("fma") && !__builtin_cpu_supports("avx512f");
    if (suits)
        multiply_tiles(*product);
    return suits;
}
#else
bool step_product(const Product *product) {
    (void)product;
    return false;
}
#endif
