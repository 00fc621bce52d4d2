/* The register-tiled matrix product. tiled_product.c includes this file once for each vector width,
 * after defining these macros, which are undefined at the end:
 *   SUFFIXED(name), TARGET_ATTRIBUTE  the function names and instruction set of this copy
 *   Vector, LANES, TILE_ROWS          the vector type, its length, and the height of a tile
 *   VECTOR(operation)                 the intrinsic for an operation
 *   LOAD_PARTIAL(from, count), STORE_PARTIAL(to, count, vector)  the first `count` lanes only */

/* Computes one tile of the result. `rows` and `vectors` are constants, so the sums stay in
 * registers. If `vectors` is 0, the tile covers the remaining columns, which do not fill a
 * vector. */
TARGET_ATTRIBUTE __attribute__((always_inline)) static inline void
SUFFIXED(tile)(const StridedProduct *product, int row, int column, int rows, int vectors) {
    const int accumulators = vectors > 0 ? vectors : 1;
    const int remaining = product->columns - column;
    const size_t width = (size_t)product->columns;
    const float *left = product->left + (size_t)row * product->row_stride;
    const float *right = product->right + column;
    float *result = NK_ROW(product->result, row, width) + column;
    Vector sum[TILE_ROWS][TILE_VECTORS];
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < accumulators; j++) {
            const float *old = NK_ROW(NK_ROW(result, i, width), j, LANES);
            sum[i][j] = !product->accumulate ? VECTOR(setzero)()
                        : vectors > 0        ? VECTOR(loadu)(old)
                                             : LOAD_PARTIAL(old, remaining);
        }
#pragma GCC unroll 4
    for (int k = 0; k < product->inner; k++, left += product->column_stride, right += width) {
        Vector right_row[TILE_VECTORS];
        for (int j = 0; j < accumulators; j++)
            right_row[j] = vectors > 0 ? VECTOR(loadu)(NK_ROW(right, j, LANES))
                                       : LOAD_PARTIAL(right, remaining);
#pragma GCC unroll 8
        for (int i = 0; i < rows; i++) {
            Vector left_entry = VECTOR(set1)(left[(size_t)i * product->row_stride]);
            for (int j = 0; j < accumulators; j++)
                sum[i][j] = VECTOR(fmadd)(left_entry, right_row[j], sum[i][j]);
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < vectors; j++)
            VECTOR(storeu)(NK_ROW(NK_ROW(result, i, width), j, LANES), sum[i][j]);
        if (vectors == 0)
            STORE_PARTIAL(NK_ROW(result, i, width), remaining, sum[i][0]);
    }
}

TARGET_ATTRIBUTE __attribute__((always_inline)) static inline void
SUFFIXED(panel)(const StridedProduct *product, int column, int vectors) {
    int row = 0;
    for (; row + TILE_ROWS <= product->rows; row += TILE_ROWS)
        SUFFIXED(tile)(product, row, column, TILE_ROWS, vectors);
    for (; row + 3 <= product->rows; row += 3)
        SUFFIXED(tile)(product, row, column, 3, vectors);
    for (; row < product->rows; row++)
        SUFFIXED(tile)(product, row, column, 1, vectors);
}

TARGET_ATTRIBUTE static void SUFFIXED(multiply)(StridedProduct product) {
    int column = 0;
    int vectors = product.columns / LANES;
    /* Four vectors are faster as two panels of two than as panels of three and one. */
    for (; vectors >= 3 && vectors != 4; vectors -= 3, column += 3 * LANES)
        SUFFIXED(panel)(&product, column, 3);
    for (; vectors >= 2; vectors -= 2, column += 2 * LANES)
        SUFFIXED(panel)(&product, column, 2);
    if (vectors == 1)
        SUFFIXED(panel)(&product, column, 1);
    if (product.columns % LANES != 0)
        SUFFIXED(panel)(&product, column + vectors * LANES, 0);
}

#undef SUFFIXED
#undef TARGET_ATTRIBUTE
#undef Vector
#undef LANES
#undef TILE_ROWS
#undef VECTOR
#undef LOAD_PARTIAL
#undef STORE_PARTIAL
