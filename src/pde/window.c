#include "pde/window.h"

#include "base/doubles.h"

void window_set_rates(const Window *window, int step, double *state) {
    int size = window->mesh->size;
    equation_rates(window->jacobian->equation, window_time(window, step), state, state + size);
    scale_doubles(state + size, window->step, (size_t)size);
}

void window_defects(const Window *window, const double *path, double *defect) {
    size_t length = window_state_length(window);
    if (defect != path)
        copy_doubles(defect, path, window_path_length(window));
    for (int step = window->steps; step > 0; step--)
        process_multiply(&window->process, -1, &window->process.transition,
                         NK_ROW(defect, step - 1, length), NK_ROW(defect, step, length),
                         (size_t)window->mesh->size);
}

double window_defect_square(const Window *window, const double *defect, int first, int last) {
    const Process *process = &window->process;
    int size = window->mesh->size;
    double sum = 0;
    for (int step = first; step <= last; step++) {
        const double *state = NK_ROW(defect, step, window_state_length(window));
        for (int i = 0; i < process->parts; i++) {
            for (int j = 0; j <= i; j++) {
                double cross = 0;
                NK_SIMD_SUM (k, size, cross)
                    cross +=
                        NK_ROW(state, i, size)[k] * window->weight[k] * NK_ROW(state, j, size)[k];
                sum += (i == j ? 1 : 2) * process->precision.at[i][j] * cross;
            }
        }
    }
    mesh_sum(window->mesh, &sum, 1);
    return sum;
}

void window_assemble_rhs(const Window *window, const WindowRhs *rhs, int step, double *state) {
    const Process *process = &window->process;
    int size = window->mesh->size;
    size_t part_size = (size_t)size * (size_t)rhs->width;
    size_t length = part_size * (size_t)process->parts;
    clear_doubles(state, length);
    process_multiply(process, -1, &process->precision, NK_ROW(rhs->defect, step, length), state,
                     part_size);
    if (step < window->steps)
        process_multiply(process, 1, &process->adjoint_precision,
                         NK_ROW(rhs->defect, step + 1, length), state, part_size);
    for (double *values = state; values < state + length; values += part_size)
        for (int column = 0; column < rhs->width; column++)
            for (int i = 0; i < size; i++)
                NK_ROW(values, i, rhs->width)[column] *= window->weight[i];
    if (rhs->forcing)
        add_doubles(state, 1, NK_ROW(rhs->forcing, step, length), length);
}

/* out[size][width] += h J in, or its transpose. */
static void add_jacobian_product(const Window *window, int step, bool transposed, const double *in,
                                 double *out, int width) {
    const Jacobian *jacobian = window->jacobian;
    const double *step_jacobian = window_jacobian(window, step);
    const int *to = transposed ? jacobian->column : jacobian->row;
    const int *from = transposed ? jacobian->row : jacobian->column;
    for (int i = 0; i < jacobian->entries; i++)
        add_doubles(NK_ROW(out, to[i], width), step_jacobian[i], NK_ROW(in, from[i], width),
                    (size_t)width);
}

void window_expand(const Window *window, int step, const double *free, double *state, int width) {
    size_t part_size = (size_t)window->mesh->size * (size_t)width;
    for (int i = 0; i < window_free_length(window); i++)
        copy_doubles(NK_ROW(state, window_free_index(window, i), width), NK_ROW(free, i, width),
                     (size_t)width);
    clear_doubles(state + part_size, part_size);
    add_jacobian_product(window, step, false, state, state + part_size, width);
}

void window_contract(const Window *window, int step, double *state, double *free, int width) {
    add_jacobian_product(window, step, true, NK_ROW(state, window->mesh->size, width), state,
                         width);
    for (int i = 0; i < window_free_length(window); i++)
        copy_doubles(NK_ROW(free, i, width), NK_ROW(state, window_free_index(window, i), width),
                     (size_t)width);
}
