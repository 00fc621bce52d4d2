#include "pde/coupling.h"

#include "base/clones.h"
#include "pde/cholesky.h"

#include <string.h>

static void find_mirrors(const Jacobian *jacobian, int fields, int *mirror) {
    for (int i = 0; i < jacobian->entries; i++) {
        int field = jacobian->row[i] % fields;
        mirror[i] = jacobian->row_start[jacobian->column[i]] + field;
        while (jacobian->column[mirror[i]] != jacobian->row[i])
            mirror[i] += fields;
    }
}

Coupling *couplings_create(Memory *memory, const Window *window, int size, int most_steps,
                           int count) {
    const Jacobian *jacobian = window->jacobian;
    const Mesh *mesh = window->mesh;
    int *mirror = HOST_ARRAY(memory, int, 1, jacobian->entries);
    if (mirror)
        find_mirrors(jacobian, mesh->fields, mirror);
    /* Part 0 of an unknown is coupled to its neighbours' free parts, and to part 0 of their
     * neighbours. */
    int order = window->process.order;
    double near = fmax(pow(3, mesh->patch.grid.dimensions) * mesh->fields,
                       (double)jacobian->entries / mesh->size);
    double far = fmin(mesh->size, pow(5, mesh->patch.grid.dimensions) * mesh->fields);
    size_t entries =
        (size_t)(mesh->size * (far + (order - 1) * (2 * near + order - 1))) + TRIANGLE_STRIP;
    double *kept = HOST_ARRAY(memory, double, 3 * (most_steps + 2), entries);
    bool *is_kept = HOST_ARRAY(memory, bool, 3, most_steps + 2);
    Coupling *couplings = ARENA_NEW(memory->arena, Coupling, count);
    for (int i = 0; i < count; i++)
        couplings[i] = (Coupling){window,
                                  mirror,
                                  size,
                                  HOST_ARRAY(memory, int, 1, size + 1),
                                  HOST_ARRAY(memory, int, 1, entries),
                                  NULL,
                                  entries,
                                  kept,
                                  is_kept,
                                  HOST_ARRAY(memory, int, 1, size),
                                  HOST_ARRAY(memory, int, 1, size / TRIANGLE_BAND + 1)};
    return couplings;
}

void couplings_forget(const Coupling *coupling) {
    memset(coupling->is_kept, 0, 3 * ((size_t)coupling->window->steps + 2) * sizeof(bool));
}

typedef struct {
    Coupling *coupling;
    Small mixing;        /* the prior's precision between the parts of the two states */
    const double *slope; /* of the columns' step */
    int first, end;      /* the row's entries so far */
} Builder;

static inline void add_entry(Builder *builder, int column, double value) {
    Coupling *coupling = builder->coupling;
    int entry = coupling->entry_of[column];
    if (entry < builder->first) {
        entry = coupling->entry_of[column] = builder->end++;
        coupling->column[entry] = column;
        coupling->value[entry] = 0;
    }
    coupling->value[entry] += value;
}

/* Adds `amount` times the row of one part of an unknown, in the precision matrix of whole
 * states. */
static inline void add_state_row(Builder *builder, int part, int unknown, double amount) {
    const Window *window = builder->coupling->window;
    const Jacobian *jacobian = window->jacobian;
    int order = window->process.order;
    const double *mixing = builder->mixing.at[part];
    amount *= window->weight[unknown];
    for (int i = 0; i < order; i++)
        add_entry(builder, unknown * order + i, amount * mixing[window_free_part(i)]);
    for (int i = jacobian->row_start[unknown]; i < jacobian->row_start[unknown + 1]; i++)
        add_entry(builder, jacobian->column[i] * order, amount * mixing[1] * builder->slope[i]);
}

static Small mixing_of(const Window *window, int row_step, int column_step) {
    const Process *process = &window->process;
    if (row_step == column_step)
        return small_sum(process->precision, row_step < window->steps,
                         small_product(process->pulled_back, process->transition));
    return small_sum((Small){0}, -1,
                     row_step < column_step ? process->pulled_back
                                            : small_transpose(process->pulled_back));
}

static void build(Coupling *coupling, int row_step, int column_step) {
    const Window *window = coupling->window;
    const Jacobian *jacobian = window->jacobian;
    const double *slope = window_slope(window, row_step);
    Builder builder = {coupling, mixing_of(window, row_step, column_step),
                       window_slope(window, column_step), 0, 0};
    for (int i = 0; i < coupling->size; i++)
        coupling->entry_of[i] = -1;
    int row = 0;
    for (int unknown = 0; unknown < window->mesh->size; unknown++) {
        for (int index = 0; index < window->process.order; index++) {
            add_state_row(&builder, window_free_part(index), unknown, 1);
            for (int i = jacobian->row_start[unknown];
                 index == 0 && i < jacobian->row_start[unknown + 1]; i++)
                add_state_row(&builder, 1, jacobian->column[i], slope[coupling->mirror[i]]);
            builder.first = coupling->row_start[++row] = builder.end;
        }
    }
    while (row < coupling->size) {
        add_entry(&builder, row, row_step == column_step);
        builder.first = coupling->row_start[++row] = builder.end;
    }
}

void coupling_set(Coupling *coupling, int row_step, int column_step) {
    int slot = 3 * row_step + 1 + column_step - row_step;
    coupling->value = NK_ROW(coupling->kept, slot, coupling->most_entries);
    if (!coupling->is_kept[slot] || coupling->row_start[1] == 0)
        build(coupling, row_step, column_step);
    coupling->is_kept[slot] = true;
}

/* One row's part of a product, from column `first` on. */
typedef struct {
    const Coupling *coupling;
    int row, first, width;
    double factor;
    bool accumulate;
} RowProduct;

/* Multiplies `count` columns, which stay in registers as `count` is a constant. */
NESTOR_INLINE void multiply_strip(RowProduct product, const double *in, double *out, int count) {
    const Coupling *coupling = product.coupling;
    double sum[16] = {0};
    for (int i = coupling->row_start[product.row]; i < coupling->row_start[product.row + 1]; i++) {
        const double *source = NK_ROW(in, coupling->column[i], product.width);
#pragma GCC unroll 16
        for (int j = 0; j < count; j++)
            sum[j] += coupling->value[i] * source[j];
    }
#pragma GCC unroll 16
    for (int j = 0; j < count; j++)
        out[j] = product.factor * sum[j] + (product.accumulate ? out[j] : 0);
}

NESTOR_INLINE void multiply_row(RowProduct product, const double *in, double *out) {
    int j = product.first;
    out = NK_ROW(out, product.row, product.width);
    for (; j + 16 <= product.width; j += 16)
        multiply_strip(product, in + j, out + j, 16);
    for (; j + 4 <= product.width; j += 4)
        multiply_strip(product, in + j, out + j, 4);
    for (; j < product.width; j++)
        multiply_strip(product, in + j, out + j, 1);
}

FOR_EVERY_CPU void coupling_multiply(const Coupling *coupling, double factor, const double *in,
                                     double *out, int width, bool accumulate) {
    for (int row = 0; row < coupling->size; row++)
        multiply_row((RowProduct){coupling, row, 0, width, factor, accumulate}, in, out);
}

FOR_EVERY_CPU void coupling_times_triangle(const Coupling *coupling, const double *triangle,
                                           double *out) {
    int size = coupling->size;
    for (int top = 0; top < size; top += TRIANGLE_BAND) {
        int bottom = top + TRIANGLE_BAND < size ? top + TRIANGLE_BAND : size;
        int first = size;
        for (int i = coupling->row_start[top]; i < coupling->row_start[bottom]; i++)
            first = coupling->column[i] < first ? coupling->column[i] : first;
        first = coupling->first[top / TRIANGLE_BAND] = first / TRIANGLE_STRIP * TRIANGLE_STRIP;
        for (int row = top; row < bottom; row++)
            multiply_row((RowProduct){coupling, row, first, size, 1, false}, triangle, out);
    }
}
