/* The square-root Kalman smoother as associative scans (Särkkä and García-Fernández 2021; Yaghoobi,
 * Corenflos, Hassan and Särkkä 2025). The covariance factors are scanned once for a linearisation.
 * The means are then affine, and are scanned for each right-hand side. Tria M is the lower
 * triangular L with L L' = M M'. */
#ifndef NK_PDE_SCAN_H
#define NK_PDE_SCAN_H

#include "kernel/linalg/matrix.h"
#include "kernel/pde/scan_args.h"

typedef struct {
    NkMatrix map, value, information, prefix;
} NkScanElement;

NESTOR_INLINE NkMatrix nk_nth_matrix(double *matrices, int index, int rows, int columns) {
    return nk_matrix(NK_ROW(matrices, index, rows * columns), rows, columns);
}

NESTOR_INLINE NkScanElement nk_scan_element(const NkScanTasks *tasks,
                                            const NkScanElements *elements, int index) {
    int size = tasks->size;
    NkScanElement element = {nk_nth_matrix(elements->map, index, size, size),
                             nk_nth_matrix(elements->value, index, size, tasks->width),
                             nk_nth_matrix(elements->information, index, size, size),
                             nk_nth_matrix(elements->prefix, index, size, tasks->width)};
    return element;
}

NESTOR_INLINE double *nk_scan_workspace(const NkScanTasks *tasks) {
    return NK_ROW(tasks->scratch, nk_team_index(), nk_scan_scratch(tasks->size, tasks->width));
}

/* The associative operator: joins a later element onto `joined`. Unless `full`, `joined` starts
 * from a known state, and only its value is used. */
NESTOR_INLINE void nk_join_elements(NkScanKind kind, NkScanElement joined, NkScanElement later,
                                    bool full, double *scratch) {
    int size = later.map.rows;
    NkMatrix mapped = nk_scratch_matrix(&scratch, size, later.value.columns);
    NkMatrix map = nk_scratch_matrix(&scratch, size, size);
    if (full)
        nk_multiply(map, 1, later.map, joined.map, false);
    if (kind == NK_SCAN_FILTER) {
        /* Tria [U1' Z2, I; Z2, 0] = [X11, 0; X21, X22], and V = U1 / X11'. */
        NkMatrix array = nk_scratch_matrix(&scratch, 2 * size, 2 * size);
        NkMatrix temporary = nk_scratch_matrix(&scratch, size, size);
        nk_set_scaled_identity(array, 0);
        nk_multiply(array, 1, nk_transposed(joined.value), later.information, false);
        nk_set_scaled_identity(nk_submatrix(array, 0, size, size, size), 1);
        nk_assign(nk_submatrix(array, size, 0, size, size), 1, later.information, false);
        nk_lq_factor(nk_submatrix(array, 0, 0, full ? 2 * size : size, 2 * size), size);
        nk_assign(temporary, 1, nk_transposed(joined.value), false);
        nk_triangular_solve(array, true, temporary);
        nk_assign(joined.value, 1, nk_transposed(temporary), false);
        nk_multiply(mapped, 1, later.map, joined.value, false);
        if (full) {
            nk_multiply(temporary, 1, nk_transposed(nk_submatrix(array, size, 0, size, size)),
                        joined.map, false);
            nk_multiply(map, -1, mapped, temporary, true);
            nk_multiply(temporary, 1, nk_transposed(joined.map),
                        nk_submatrix(array, size, size, size, size), false);
            nk_cholesky_of_sum(joined.information, temporary, joined.information, scratch);
        }
    } else {
        nk_multiply(mapped, 1, later.map, joined.value, false);
    }
    if (kind == NK_SCAN_MEANS) {
        nk_assign(joined.value, 1, mapped, false);
        nk_assign(joined.value, 1, later.value, true);
    } else {
        nk_cholesky_of_sum(joined.value, mapped, later.value, scratch);
    }
    if (full)
        nk_assign(joined.map, 1, map, false);
}

NESTOR_INLINE void nk_scan_join(const NkScanJoinArgs *args, int task) {
    const NkScanTasks *tasks = &args->tasks;
    NkRange range = nk_subrange(tasks->first + task, args->group_size, args->count);
    NkScanElement group = nk_scan_element(tasks, &args->groups, tasks->first + task);
    NkScanElement first = nk_scan_element(tasks, &args->elements, range.first);
    nk_assign(args->down_sweep ? first.prefix : group.value, 1,
              args->down_sweep ? group.prefix : first.value, false);
    if (!args->down_sweep)
        nk_assign(group.map, 1, first.map, false);
    if (!args->down_sweep && args->kind == NK_SCAN_FILTER)
        nk_assign(group.information, 1, first.information, false);
    for (int i = range.first + 1; i < range.first + range.count; i++) {
        NkScanElement later = nk_scan_element(tasks, &args->elements, args->down_sweep ? i - 1 : i);
        if (args->down_sweep) {
            group.value = nk_scan_element(tasks, &args->elements, i).prefix;
            nk_assign(group.value, 1, later.prefix, false);
        }
        nk_join_elements(args->kind, group, later, !args->down_sweep, nk_scan_workspace(tasks));
    }
}

/* The result of a Kalman update. */
typedef struct {
    NkMatrix whitened; /* H, whitened by the factor of the innovation's covariance */
    double log_determinant;
} NkScanUpdate;

/* The Kalman update, with the equation observed exactly and the measurement rows with unit noise:
 * Tria [H N, R; N, 0] = [S, 0; B, U]. In the forward element, `value` becomes U, the field
 * `information` becomes I - B H / S, and `map` becomes that times A. */
NESTOR_INLINE NkScanUpdate nk_observe_step(const NkScanStepArgs *args, int step, NkMatrix predicted,
                                           double *scratch) {
    int size = args->tasks.size;
    int unknowns = args->unknowns;
    int noisy = args->measurement_factor ? unknowns : 0;
    int observations = unknowns + noisy;
    NkScanElement element = nk_scan_element(&args->tasks, &args->forward, step);
    NkScanUpdate update = {nk_scratch_matrix(&scratch, observations, size), 0};
    NkMatrix array = nk_scratch_matrix(&scratch, observations + size, size + noisy);
    nk_set_scaled_identity(update.whitened, 0);
    nk_assign(update.whitened, -1, nk_nth_matrix(args->step_jacobian, step, unknowns, unknowns),
              false);
    nk_set_scaled_identity(nk_submatrix(update.whitened, 0, unknowns, unknowns, unknowns), 1);
    nk_set_scaled_identity(array, 0);
    if (noisy) {
        nk_assign(nk_submatrix(update.whitened, unknowns, 0, noisy, unknowns), 1,
                  nk_transposed(nk_nth_matrix(args->measurement_factor, step, unknowns, unknowns)),
                  false);
        nk_set_scaled_identity(nk_submatrix(array, unknowns, size, noisy, noisy), 1);
    }
    nk_multiply(array, 1, update.whitened, predicted, false);
    nk_assign(nk_submatrix(array, observations, 0, size, size), 1, predicted, false);
    nk_lq_factor(array, observations);
    nk_triangular_solve(array, true, update.whitened);
    nk_set_scaled_identity(element.value, 0);
    nk_assign(element.value, 1,
              nk_submatrix(array, observations, observations, size, size - unknowns), false);
    nk_set_scaled_identity(element.information, 1);
    nk_multiply(element.information, -1, nk_submatrix(array, observations, 0, size, observations),
                update.whitened, true);
    nk_multiply(element.map, 1, element.information, nk_matrix(args->transition, size, size),
                false);
    NK_EACH (i, observations)
        update.log_determinant += 2 * log(fabs(NK_AT(array, i, i)));
    return update;
}

/* Tria [A L, Q; L, 0] = [P, 0; C, R] gives the predicted factor P, and the backward transition with
 * gain C / P and noise factor R. The smoother starts from the filter's last factor. */
NESTOR_INLINE void nk_step_factors(const NkScanStepArgs *args, int step, double *scratch) {
    int size = args->tasks.size;
    NkScanElement element = nk_scan_element(&args->tasks, &args->forward, step);
    NkScanElement back = nk_scan_element(&args->tasks, &args->backward, args->steps - 1 - step);
    NkMatrix transition = nk_matrix(args->transition, size, size);
    NkMatrix predicted = nk_matrix(args->noise_cholesky, size, size);
    NkMatrix array = nk_scratch_matrix(&scratch, 2 * size, 2 * size);
    NkMatrix temporary = nk_scratch_matrix(&scratch, size, size);
    if (args->stage == NK_MAKE_GAINS) {
        nk_set_scaled_identity(array, 0);
        nk_multiply(array, 1, transition, element.prefix, false);
        nk_assign(nk_submatrix(array, 0, size, size, size), 1, predicted, false);
        nk_assign(nk_submatrix(array, size, 0, size, size), 1, element.prefix, false);
        nk_lq_factor(array, size);
        predicted = nk_submatrix(array, 0, 0, size, size);
    }
    NkScanUpdate update = nk_observe_step(args, step, predicted, scratch);
    if (args->stage == NK_MAKE_ELEMENTS) {
        nk_set_scaled_identity(element.information, 0);
        nk_multiply(element.information, 1, nk_transposed(transition),
                    nk_transposed(update.whitened), false);
        return;
    }
    if (nk_is_leader())
        args->log_determinant[step] = update.log_determinant;
    nk_assign(temporary, 1, nk_transposed(nk_submatrix(array, size, 0, size, size)), false);
    nk_triangular_solve(nk_transposed(predicted), false, temporary);
    nk_assign(back.map, 1, nk_transposed(temporary), false);
    nk_assign(back.value, 1, nk_submatrix(array, size, size, size, size), false);
    if (args->ends_window && step == args->steps - 1) {
        nk_multiply(temporary, 1, back.map, element.value, false);
        nk_cholesky_of_sum(back.value, temporary, back.value, scratch);
    }
}

NESTOR_INLINE void nk_step_means(const NkScanStepArgs *args, int step, double *scratch) {
    const NkScanTasks *tasks = &args->tasks;
    int size = tasks->size;
    NkScanElement offset = nk_scan_element(tasks, &args->forward_means, step);
    NkScanElement back = nk_scan_element(tasks, &args->backward_means, args->steps - 1 - step);
    NkMatrix path = nk_nth_matrix(args->path, step, size, tasks->width);
    NkMatrix factor = nk_nth_matrix(args->forward.value, step, size, size);
    NkMatrix temporary = nk_scratch_matrix(&scratch, size, tasks->width);
    if (args->stage == NK_MAKE_FILTER_OFFSETS) {
        nk_multiply(offset.value, -1, nk_nth_matrix(args->forward.information, step, size, size),
                    path, false);
        if (args->forcing) {
            nk_multiply(temporary, 1, nk_transposed(factor),
                        nk_nth_matrix(args->forcing, step, size, tasks->width), false);
            nk_multiply(offset.value, 1, factor, temporary, true);
        }
    } else if (args->stage == NK_MAKE_SMOOTHER_OFFSETS) {
        /* The offset becomes the filtered mean, and the defect becomes that less the prediction. */
        nk_multiply(offset.value, 1, offset.map, offset.prefix, true);
        nk_multiply(path, -1, nk_matrix(args->transition, size, size), offset.prefix, true);
        nk_assign(path, 1, offset.value, true);
        nk_multiply(back.value, 1, back.map, path, false);
    } else {
        nk_assign(path, 1, offset.value, false);
        nk_assign(path, 1, back.prefix, true);
    }
}

NESTOR_INLINE void nk_step_variances(const NkScanStepArgs *args, int step) {
    NkMatrix factor =
        args->ends_window && step == args->steps - 1
            ? nk_scan_element(&args->tasks, &args->forward, step).value
            : nk_scan_element(&args->tasks, &args->backward, args->steps - 1 - step).prefix;
    NK_SCALAR_LANES (i, args->unknowns) {
        double sum = 0;
        NK_EACH (j, factor.columns)
            sum += NK_AT(factor, i, j) * NK_AT(factor, i, j);
        NK_ROW(args->variance, step, args->unknowns)[i] = sum;
    }
}

NESTOR_INLINE void nk_scan_step(const NkScanStepArgs *args, int task) {
    int step = args->tasks.first + task;
    if (args->stage <= NK_MAKE_GAINS)
        nk_step_factors(args, step, nk_scan_workspace(&args->tasks));
    else if (args->stage < NK_MAKE_VARIANCES)
        nk_step_means(args, step, nk_scan_workspace(&args->tasks));
    else
        nk_step_variances(args, step);
}

#endif
