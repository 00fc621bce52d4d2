/* The CPU's matrix product, against its definition. */
#include "cpu/cpu.h"
#include "support.h"

/* Small whole numbers, whose sums are exact in any order. */
static float *whole_numbers(Arena *arena, NestorStream *stream, int count) {
    float *values = ARENA_NEW(arena, float, count);
    for (int i = 0; i < count; i++)
        values[i] = (float)(nestor_random_seed(stream) % 9) - 4;
    return values;
}

static float element(Operand operand, int rows, int columns, int row, int column) {
    return operand.values[operand.transposed ? column * rows + row : row * columns + column];
}

Test(product, any_shape_matches_the_definition) {
    enum { PAST_THE_END = 16 };
    NestorStream stream = {.key0 = 1};
    for (int trial = 0; trial < 2000; trial++) {
        Arena arena = {0};
        const Backend *cpu = cpu_backend_create(&arena, 1);
        int rows = 1 + (int)(nestor_random_seed(&stream) % 21);
        int columns = trial % 5 == 0 ? 1 : 1 + (int)(nestor_random_seed(&stream) % 120);
        int inner = 1 + (int)(nestor_random_seed(&stream) % 12);
        int area = rows * columns;
        NestorStream replay = stream;
        const float *before = whole_numbers(&arena, &replay, area + PAST_THE_END);
        Product product = {rows, columns, inner, .accumulate = trial & 1};
        product.result = whole_numbers(&arena, &stream, area + PAST_THE_END);
        product.left = (Operand){whole_numbers(&arena, &stream, rows * inner), trial & 2};
        product.right = (Operand){whole_numbers(&arena, &stream, inner * columns), trial % 7 == 0};
        cpu->multiply(cpu, &product);
        int wrong = 0;
        for (int i = 0; i < area + PAST_THE_END; i++) {
            float sum = product.accumulate || i >= area ? before[i] : 0;
            for (int k = 0; i < area && k < inner; k++)
                sum += element(product.left, rows, inner, i / columns, k) *
                       element(product.right, inner, columns, k, i % columns);
            wrong += product.result[i] != sum;
        }
        cr_assert_eq(wrong, 0, "%d x %d x %d", rows, inner, columns);
        arena_release(&arena);
    }
}
