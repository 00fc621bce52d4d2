/* The reproducible fixed-point sum. */
#include "comm/comm.h"
#include "comm/exact_sum.h"
#include "cpu/cpu.h"
#include "support.h"

Test(exact_sum, ignores_order_and_keeps_precision) {
    enum { ROWS = 37, COLUMNS = 5 };
    static const double magnitude[COLUMNS] = {1, 1e-200, 1e200, 0, 1};
    Arena arena = {0};
    Memory memory = {.arena = &arena, .backend = cpu_backend_create(&arena, 1)};
    ExactSum forward = exact_sum_create(&memory, ROWS, ROWS, COLUMNS);
    ExactSum backward = exact_sum_create(&memory, ROWS, ROWS, COLUMNS);
    NestorStream stream = {.key0 = 10};
    long double exact[COLUMNS] = {0};
    for (int row = 0; row < ROWS; row++) {
        for (int i = 0; i < COLUMNS; i++) {
            double term =
                row == 3 && i == 4 ? INFINITY : magnitude[i] * nestor_random_normal(&stream);
            exact_sum_row(&forward, row)[i] = exact_sum_row(&backward, ROWS - 1 - row)[i] = term;
            exact[i] += term;
        }
    }
    exact_sum_reduce(&forward);
    exact_sum_reduce(&backward);
    for (int i = 0; i < 4; i++) {
        cr_expect_eq(forward.sum[i], backward.sum[i]);
        EXPECT_NEAR(forward.sum[i], (double)exact[i], 3e-15 * magnitude[i]);
    }
    cr_expect(isnan(forward.sum[4]));
    arena_release(&arena);
}
