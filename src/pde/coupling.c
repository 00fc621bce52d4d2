#include "pde/coupling.h"

#include "base/clones.h"
#include "base/doubles.h"

static void find_mirrors(const Jacobian *jacobian, int fields, int *mirror) {
    for (int i = 0; i < jacobian->entries; i++) {
        int field = jacobian->row[i] % fields;
        mirror[i] = jacobian->row_start[jacobian->column[i]] + field;
        while (jacobian->column[mirror[i]] != jacobian->row[i])
            mirror[i] += fields;
    }
}

Coupling *couplings_create(Memory *memory, const Window *window, int count) {
    const Jacobian *jacobian = window->jacobian;
    const Mesh *mesh = window->mesh;
    int size = window->process.order * mesh->size;
    int *mirror = HOST_ARRAY(memory, int, 1, jacobian->entries);
    if (mirror)
        find_mirrors(jacobian, mesh->fields, mirror);
    /* Neighbours of neighbours, in every free part. */
    double longest =
        fmin(size, pow(5, mesh->patch.grid.dimensions) * mesh->fields * window->process.order);
    Coupling *couplings = ARENA_NEW(memory->arena, Coupling, count);
    for (int i = 0; i < count; i++)
        couplings[i] = (Coupling){window,
                                  mirror,
                                  size,
                                  HOST_ARRAY(memory, int, 1, size + 1),
                                  HOST_ARRAY(memory, int, size, longest),
                                  HOST_ARRAY(memory, double, size, longest),
                                  HOST_ARRAY(memory, int, 1, size)};
    return couplings;
}

typedef struct {
    Coupling *coupling;
    Small mixing;        /* between the parts of the two states */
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

/* Adds `amount` of the row that one part of an unknown has in the precision of whole states. */
static inline void add_state_row(Builder *builder, int part, int unknown, double amount) {
    const Window *window = builder->coupling->window;
    const Jacobian *jacobian = window->jacobian;
    int size = window->mesh->size;
    int order = window->process.order;
    const double *mixing = builder->mixing.at[part];
    amount *= window->weight[unknown];
    for (int i = 0; i < order; i++)
        add_entry(builder, i * size + unknown, amount * mixing[window_free_part(window, i)]);
    for (int i = jacobian->row_start[unknown]; i < jacobian->row_start[unknown + 1]; i++)
        add_entry(builder, (order - 1) * size + jacobian->column[i],
                  amount * mixing[1] * builder->slope[i]);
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

void coupling_set(Coupling *coupling, int row_step, int column_step) {
    const Window *window = coupling->window;
    const Jacobian *jacobian = window->jacobian;
    const double *slope = window_slope(window, row_step);
    Builder builder = {coupling, mixing_of(window, row_step, column_step),
                       window_slope(window, column_step), 0, 0};
    for (int i = 0; i < coupling->size; i++)
        coupling->entry_of[i] = -1;
    for (int index = 0, row = 0; index < window->process.order; index++) {
        int part = window_free_part(window, index);
        for (int unknown = 0; unknown < window->mesh->size; unknown++) {
            add_state_row(&builder, part, unknown, 1);
            for (int i = jacobian->row_start[unknown];
                 part == 0 && i < jacobian->row_start[unknown + 1]; i++)
                add_state_row(&builder, 1, jacobian->column[i], slope[coupling->mirror[i]]);
            builder.first = coupling->row_start[++row] = builder.end;
        }
    }
}

/* So many columns of one row, which stay in registers when `count` is a constant. */
NESTOR_INLINE void multiply_strip(const Coupling *coupling, int row, double factor,
                                  const double *in, double *out, int width, bool accumulate,
                                  int count) {
    double sum[16] = {0};
    for (int i = coupling->row_start[row]; i < coupling->row_start[row + 1]; i++) {
        const double *source = NK_ROW(in, coupling->column[i], width);
        NK_SIMD (j, count)
            sum[j] += coupling->value[i] * source[j];
    }
    NK_SIMD (j, count)
        out[j] = factor * sum[j] + (accumulate ? out[j] : 0);
}

FOR_EVERY_CPU void coupling_multiply(const Coupling *coupling, double factor, const double *in,
                                     double *out, int width, bool accumulate) {
    for (int row = 0; row < coupling->size; row++, out += width) {
        int j = 0;
        for (; j + 16 <= width; j += 16)
            multiply_strip(coupling, row, factor, in + j, out + j, width, accumulate, 16);
        for (; j + 4 <= width; j += 4)
            multiply_strip(coupling, row, factor, in + j, out + j, width, accumulate, 4);
        for (; j < width; j++)
            multiply_strip(coupling, row, factor, in + j, out + j, width, accumulate, 1);
    }
}
