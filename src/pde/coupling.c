#include "pde/coupling.h"

#include "base/cpu_dispatch.h"
#include "pde/cholesky.h"

#include <string.h>

static void find_transposed_entries(const Jacobian *jacobian, int fields, int *transposed_entry) {
    for (int i = 0; i < jacobian->entries; i++) {
        int field = jacobian->row[i] % fields;
        transposed_entry[i] = jacobian->row_start[jacobian->column[i]] + field;
        while (jacobian->column[transposed_entry[i]] != jacobian->row[i])
            transposed_entry[i] += fields;
    }
}

Coupling *coupling_create(Memory *memory, const Window *window, int size, int max_steps,
                          int count) {
    const Jacobian *jacobian = window->jacobian;
    const Mesh *mesh = window->mesh;
    int *transposed_entry = HOST_ARRAY(memory, int, 1, jacobian->entries);
    if (transposed_entry)
        find_transposed_entries(jacobian, mesh->fields, transposed_entry);
    /* Part 0 of an unknown is coupled to its neighbours' free parts, and to part 0 of their
     * neighbours. */
    int order = window->process.order;
    double near_entries = fmax(pow(3, mesh->patch.grid.dimensions) * mesh->fields,
                               (double)jacobian->entries / mesh->size);
    double far_entries = fmin(mesh->size, pow(5, mesh->patch.grid.dimensions) * mesh->fields);
    size_t entries =
        (size_t)(mesh->size * (far_entries + (order - 1) * (2 * near_entries + order - 1))) +
        CHOLESKY_STRIP;
    Coupling shared = {window, transposed_entry, size, .max_entries = entries};
    shared.cache = HOST_ARRAY(memory, double, 3 * (max_steps + 2), entries);
    shared.is_cached = HOST_ARRAY(memory, bool, 3, max_steps + 2);
    Coupling *couplings = ARENA_NEW(memory->arena, Coupling, count);
    for (int i = 0; i < count; i++) {
        couplings[i] = shared;
        couplings[i].row_start = HOST_ARRAY(memory, int, 1, size + 1);
        couplings[i].column = HOST_ARRAY(memory, int, 1, entries);
        couplings[i].entry_of = HOST_ARRAY(memory, int, 1, size);
        couplings[i].first = HOST_ARRAY(memory, int, 1, size / CHOLESKY_BAND + 1);
    }
    return couplings;
}

void coupling_clear_cache(const Coupling *coupling) {
    memset(coupling->is_cached, 0, 3 * ((size_t)coupling->window->steps + 2) * sizeof(bool));
}

typedef struct {
    Coupling *coupling;
    SmallMatrix prior;           /* the prior's precision between the parts of the two states */
    const double *step_jacobian; /* of the columns' step */
    int first, end;              /* the row's entries so far */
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
    const double *prior = builder->prior.at[part];
    amount *= window->weight[unknown];
    for (int i = 0; i < order; i++)
        add_entry(builder, unknown * order + i, amount * prior[window_free_part(i)]);
    for (int i = jacobian->row_start[unknown]; i < jacobian->row_start[unknown + 1]; i++)
        add_entry(builder, jacobian->column[i] * order,
                  amount * prior[1] * builder->step_jacobian[i]);
}

static SmallMatrix prior_block(const Window *window, int row_step, int column_step) {
    const Process *process = &window->process;
    if (row_step == column_step)
        return small_sum(process->precision, row_step < window->steps,
                         small_product(process->adjoint_precision, process->transition));
    return small_sum((SmallMatrix){0}, -1,
                     row_step < column_step ? process->adjoint_precision
                                            : small_transpose(process->adjoint_precision));
}

static void build(Coupling *coupling, int row_step, int column_step) {
    const Window *window = coupling->window;
    const Jacobian *jacobian = window->jacobian;
    const double *step_jacobian = window_jacobian(window, row_step);
    Builder builder = {coupling, prior_block(window, row_step, column_step),
                       window_jacobian(window, column_step), 0, 0};
    for (int i = 0; i < coupling->size; i++)
        coupling->entry_of[i] = -1;
    int row = 0;
    for (int unknown = 0; unknown < window->mesh->size; unknown++) {
        for (int index = 0; index < window->process.order; index++) {
            add_state_row(&builder, window_free_part(index), unknown, 1);
            for (int i = jacobian->row_start[unknown];
                 index == 0 && i < jacobian->row_start[unknown + 1]; i++)
                add_state_row(&builder, 1, jacobian->column[i],
                              step_jacobian[coupling->transposed_entry[i]]);
            builder.first = coupling->row_start[++row] = builder.end;
        }
    }
    while (row < coupling->size) {
        add_entry(&builder, row, row_step == column_step);
        builder.first = coupling->row_start[++row] = builder.end;
    }
}

void coupling_select(Coupling *coupling, int row_step, int column_step) {
    int slot = 3 * row_step + 1 + column_step - row_step;
    coupling->value = NK_ROW(coupling->cache, slot, coupling->max_entries);
    if (!coupling->is_cached[slot] || coupling->row_start[1] == 0)
        build(coupling, row_step, column_step);
    coupling->is_cached[slot] = true;
}

/* One row's part of a product, from column `first` on. */
typedef struct {
    const Coupling *coupling;
    int row, first, width;
    double alpha;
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
        out[j] = product.alpha * sum[j] + (product.accumulate ? out[j] : 0);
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

CPU_DISPATCH void coupling_multiply(const Coupling *coupling, double alpha, const double *in,
                                    double *out, int width, bool accumulate) {
    for (int row = 0; row < coupling->size; row++)
        multiply_row((RowProduct){coupling, row, 0, width, alpha, accumulate}, in, out);
}

CPU_DISPATCH void coupling_times_factor(const Coupling *coupling, const double *factor,
                                        double *out) {
    int size = coupling->size;
    for (int top = 0; top < size; top += CHOLESKY_BAND) {
        int bottom = top + CHOLESKY_BAND < size ? top + CHOLESKY_BAND : size;
        int first = size;
        for (int i = coupling->row_start[top]; i < coupling->row_start[bottom]; i++)
            first = coupling->column[i] < first ? coupling->column[i] : first;
        first = coupling->first[top / CHOLESKY_BAND] = first / CHOLESKY_STRIP * CHOLESKY_STRIP;
        for (int row = top; row < bottom; row++)
            multiply_row((RowProduct){coupling, row, first, size, 1, false}, factor, out);
    }
}
