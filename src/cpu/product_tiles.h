/* The register-tiled matrix product. tiled_product.c includes this file once for each vector width,
 * after defining these macros, which are undefined at the end:
 *   SUFFIXED(name), TARGET_ATTRIBUTE  the function names and instruction set of this copy
 *   Vector, LANES, TILE_ROWS          the vector type, its length, and the height of a tile
 *   VECTOR(operation)                 the intrinsic for an operation
 *   LOAD_PARTIAL(from, count), STORE_PARTIAL(to, count, vector)  the first `count` lanes only */

/* Computes one tile of the result. `rows` and `vectors` are constants, so the sums stay in
 * registers. If `vectors` is 0, the tile covers the remaining columns, which do not fill a
 * vector. */
ON_TARGET __attribute__((always_inline)) static inline void
NAMED(tile)(const Strided *product, int row, int column, int rows, int vectors) {
    const int held = vectors > 0 ? vectors : 1;
    const int rest = product->columns - column;
    const size_t width = (size_t)product->columns;
    const float *left = product->left + (size_t)row * product->to_next_row;
    const float *right = product->right + column;
    float *result = NK_ROW(product->result, row, width) + column;
    Vector sum[TILE_ROWS][TILE_VECTORS];
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < held; j++) {
            const float *old = NK_ROW(NK_ROW(result, i, width), j, LANES);
            sum[i][j] = !product->accumulate ? VECTOR(setzero)()
                        : vectors > 0        ? VECTOR(loadu)(old)
                                             : LOAD_SOME(old, rest);
        }
#pragma GCC unroll 4
    for (int k = 0; k < product->inner; k++, left += product->to_next_column, right += width) {
        Vector across[TILE_VECTORS];
        for (int j = 0; j < held; j++)
            across[j] =
                vectors > 0 ? VECTOR(loadu)(NK_ROW(right, j, LANES)) : LOAD_SOME(right, rest);
#pragma GCC unroll 8
        for (int i = 0; i < rows; i++) {
            Vector own = VECTOR(set1)(left[(size_t)i * product->to_next_row]);
            for (int j = 0; j < held; j++)
                sum[i][j] = VECTOR(fmadd)(own, across[j], sum[i][j]);
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < vectors; j++)
            VECTOR(storeu)(NK_ROW(NK_ROW(result, i, width), j, LANES), sum[i][j]);
        if (vectors == 0)
            STORE_SOME(NK_ROW(result, i, width), rest, sum[i][0]);
    }
}

ON_TARGET __attribute__((always_inline)) static inline void NAMED(panel)(const Strided *product,
                                                                         int column, int vectors) {
    int row = 0;
    for (; row + TILE_ROWS <= product->rows; row += TILE_ROWS)
        NAMED(tile)(product, row, column, TILE_ROWS, vectors);
    for (; row + 3 <= product->rows; row += 3)
        NAMED(tile)(product, row, column, 3, vectors);
    for (; row < product->rows; row++)
        NAMED(tile)(product, row, column, 1, vectors);
}

ON_TARGET static void NAMED(multiply)(Strided product) {
    int column = 0;
    int vectors = product.columns / LANES;
    /* Four vectors are faster as two panels of two than as panels of three and one. */
    for (; vectors >= 3 && vectors != 4; vectors -= 3, column += 3 * LANES)
        NAMED(panel)(&product, column, 3);
    for (; vectors >= 2; vectors -= 2, column += 2 * LANES)
        NAMED(panel)(&product, column, 2);
    if (vectors == 1)
        NAMED(panel)(&product, column, 1);
    if (product.columns % LANES != 0)
        NAMED(panel)(&product, column + vectors * LANES, 0);
}

#undef NAMED
#undef ON_TARGET
#undef Vector
#undef LANES
#undef TILE_ROWS
#undef VECTOR
#undef LOAD_SOME
#undef STORE_SOME
