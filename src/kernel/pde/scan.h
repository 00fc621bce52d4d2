/* The square-root Kalman smoother as associative scans (Särkkä and García-Fernández 2021; Yaghoobi,
 * Corenflos, Hassan and Särkkä 2025). The covariance factors are scanned once for a linearisation.
 * The means are then affine, and are scanned for each right-hand side. Tria M is the lower
 * triangular L with L L' = M M'. */
#ifndef NK_PDE_SCAN_H
#define NK_PDE_SCAN_H

#include "kernel/linalg/matrix.h"
#include "kernel/pde/scan_args.h"

typedef struct {
    NkMatrix map, value, weight, before;
} NkItem;

NESTOR_INLINE NkMatrix nk_nth(double *matrices, int index, int rows, int columns) {
    return nk_matrix(NK_ROW(matrices, index, rows * columns), rows, columns);
}

NESTOR_INLINE NkItem nk_item(const NkScanTasks *tasks, const NkScanItems *items, int index) {
    int size = tasks->size;
    NkItem item = {
        nk_nth(items->map, index, size, size), nk_nth(items->value, index, size, tasks->width),
        nk_nth(items->weight, index, size, size), nk_nth(items->before, index, size, tasks->width)};
    return item;
}

NESTOR_INLINE double *nk_scan_space(const NkScanTasks *tasks) {
    return NK_ROW(tasks->scratch, nk_team_index(), nk_scan_scratch(tasks->size, tasks->width));
}

/* The associative operator: joins a later element onto `joined`. Unless `full`, `joined` starts
 * from a known state, and only its value is used. */
NESTOR_INLINE void nk_join(NkScanKind kind, NkItem joined, NkItem later, bool whole,
                           double *space) {
    int size = later.map.rows;
    NkMatrix moved = nk_take(&space, size, later.value.columns);
    NkMatrix map = nk_take(&space, size, size);
    if (whole)
        nk_multiply(map, 1, later.map, joined.map, false);
    if (kind == NK_SCAN_FILTER) {
        /* Tria [U1' Z2, I; Z2, 0] = [X11, 0; X21, X22], and V = U1 / X11'. */
        NkMatrix table = nk_take(&space, 2 * size, 2 * size);
        NkMatrix spare = nk_take(&space, size, size);
        nk_set_diagonal(table, 0);
        nk_multiply(table, 1, nk_turned(joined.value), later.weight, false);
        nk_set_diagonal(nk_part(table, 0, size, size, size), 1);
        nk_assign(nk_part(table, size, 0, size, size), 1, later.weight, false);
        nk_triangulate(nk_part(table, 0, 0, whole ? 2 * size : size, 2 * size), size);
        nk_assign(spare, 1, nk_turned(joined.value), false);
        nk_substitute(table, true, spare);
        nk_assign(joined.value, 1, nk_turned(spare), false);
        nk_multiply(moved, 1, later.map, joined.value, false);
        if (whole) {
            nk_multiply(spare, 1, nk_turned(nk_part(table, size, 0, size, size)), joined.map,
                        false);
            nk_multiply(map, -1, moved, spare, true);
            nk_multiply(spare, 1, nk_turned(joined.map), nk_part(table, size, size, size, size),
                        false);
            nk_add_roots(joined.weight, spare, joined.weight, space);
        }
    } else {
        nk_multiply(moved, 1, later.map, joined.value, false);
    }
    if (kind == NK_SCAN_MEANS) {
        nk_assign(joined.value, 1, moved, false);
        nk_assign(joined.value, 1, later.value, true);
    } else {
        nk_add_roots(joined.value, moved, later.value, space);
    }
    if (whole)
        nk_assign(joined.map, 1, map, false);
}

NESTOR_INLINE void nk_scan_join(const NkJoinArgs *args, int task) {
    const NkScanTasks *tasks = &args->tasks;
    NkRange run = nk_piece(tasks->first + task, args->span, args->count);
    NkItem group = nk_item(tasks, &args->groups, tasks->first + task);
    NkItem first = nk_item(tasks, &args->items, run.first);
    nk_assign(args->down ? first.before : group.value, 1, args->down ? group.before : first.value,
              false);
    if (!args->down)
        nk_assign(group.map, 1, first.map, false);
    if (!args->down && args->kind == NK_SCAN_FILTER)
        nk_assign(group.weight, 1, first.weight, false);
    for (int i = run.first + 1; i < run.first + run.count; i++) {
        NkItem later = nk_item(tasks, &args->items, args->down ? i - 1 : i);
        if (args->down) {
            group.value = nk_item(tasks, &args->items, i).before;
            nk_assign(group.value, 1, later.before, false);
        }
        nk_join(args->kind, group, later, !args->down, nk_scan_space(tasks));
    }
}

/* The result of a Kalman update. */
typedef struct {
    NkMatrix whitened; /* H, whitened by the factor of the innovation's covariance */
    double log_determinant;
} NkObserved;

/* The Kalman update, with the equation observed exactly and the measurement rows with unit noise:
 * Tria [H N, R; N, 0] = [S, 0; B, U]. In the forward element, `value` becomes U, the field
 * `information` becomes I - B H / S, and `map` becomes that times A. */
NESTOR_INLINE NkObserved nk_observe_step(const NkStepArgs *args, int step, NkMatrix predicted,
                                         double *space) {
    int size = args->tasks.size;
    int unknowns = args->unknowns;
    int noisy = args->measured ? unknowns : 0;
    int seen = unknowns + noisy;
    NkItem item = nk_item(&args->tasks, &args->forward, step);
    NkObserved observed = {nk_take(&space, seen, size), 0};
    NkMatrix table = nk_take(&space, seen + size, size + noisy);
    nk_set_diagonal(observed.whitened, 0);
    nk_assign(observed.whitened, -1, nk_nth(args->slope, step, unknowns, unknowns), false);
    nk_set_diagonal(nk_part(observed.whitened, 0, unknowns, unknowns, unknowns), 1);
    nk_set_diagonal(table, 0);
    if (noisy) {
        nk_assign(nk_part(observed.whitened, unknowns, 0, noisy, unknowns), 1,
                  nk_turned(nk_nth(args->measured, step, unknowns, unknowns)), false);
        nk_set_diagonal(nk_part(table, unknowns, size, noisy, noisy), 1);
    }
    nk_multiply(table, 1, observed.whitened, predicted, false);
    nk_assign(nk_part(table, seen, 0, size, size), 1, predicted, false);
    nk_triangulate(table, seen);
    nk_substitute(table, true, observed.whitened);
    nk_set_diagonal(item.value, 0);
    nk_assign(item.value, 1, nk_part(table, seen, seen, size, size - unknowns), false);
    nk_set_diagonal(item.weight, 1);
    nk_multiply(item.weight, -1, nk_part(table, seen, 0, size, seen), observed.whitened, true);
    nk_multiply(item.map, 1, item.weight, nk_matrix(args->transition, size, size), false);
    NK_EACH (i, seen)
        observed.log_determinant += 2 * log(fabs(NK_AT(table, i, i)));
    return observed;
}

/* Tria [A L, Q; L, 0] = [P, 0; C, R] gives the predicted factor P, and the backward transition with
 * gain C / P and noise factor R. The smoother starts from the filter's last factor. */
NESTOR_INLINE void nk_step_roots(const NkStepArgs *args, int step, double *space) {
    int size = args->tasks.size;
    NkItem item = nk_item(&args->tasks, &args->forward, step);
    NkItem back = nk_item(&args->tasks, &args->backward, args->steps - 1 - step);
    NkMatrix transition = nk_matrix(args->transition, size, size);
    NkMatrix predicted = nk_matrix(args->noise_root, size, size);
    NkMatrix table = nk_take(&space, 2 * size, 2 * size);
    NkMatrix spare = nk_take(&space, size, size);
    if (args->stage == NK_MAKE_GAINS) {
        nk_set_diagonal(table, 0);
        nk_multiply(table, 1, transition, item.before, false);
        nk_assign(nk_part(table, 0, size, size, size), 1, predicted, false);
        nk_assign(nk_part(table, size, 0, size, size), 1, item.before, false);
        nk_triangulate(table, size);
        predicted = nk_part(table, 0, 0, size, size);
    }
    NkObserved observed = nk_observe_step(args, step, predicted, space);
    if (args->stage == NK_MAKE_ELEMENTS) {
        nk_set_diagonal(item.weight, 0);
        nk_multiply(item.weight, 1, nk_turned(transition), nk_turned(observed.whitened), false);
        return;
    }
    if (nk_leads())
        args->log_determinant[step] = observed.log_determinant;
    nk_assign(spare, 1, nk_turned(nk_part(table, size, 0, size, size)), false);
    nk_substitute(nk_turned(predicted), false, spare);
    nk_assign(back.map, 1, nk_turned(spare), false);
    nk_assign(back.value, 1, nk_part(table, size, size, size, size), false);
    if (args->ends_window && step == args->steps - 1) {
        nk_multiply(spare, 1, back.map, item.value, false);
        nk_add_roots(back.value, spare, back.value, space);
    }
}

NESTOR_INLINE void nk_step_means(const NkStepArgs *args, int step, double *space) {
    const NkScanTasks *tasks = &args->tasks;
    int size = tasks->size;
    NkItem offset = nk_item(tasks, &args->offsets, step);
    NkItem back = nk_item(tasks, &args->returns, args->steps - 1 - step);
    NkMatrix path = nk_nth(args->path, step, size, tasks->width);
    NkMatrix root = nk_nth(args->forward.value, step, size, size);
    NkMatrix spare = nk_take(&space, size, tasks->width);
    if (args->stage == NK_MAKE_OFFSETS) {
        nk_multiply(offset.value, -1, nk_nth(args->forward.weight, step, size, size), path, false);
        if (args->pull) {
            nk_multiply(spare, 1, nk_turned(root), nk_nth(args->pull, step, size, tasks->width),
                        false);
            nk_multiply(offset.value, 1, root, spare, true);
        }
    } else if (args->stage == NK_MAKE_RETURNS) {
        /* The offset becomes the filtered mean, and the defect becomes that less the prediction. */
        nk_multiply(offset.value, 1, offset.map, offset.before, true);
        nk_multiply(path, -1, nk_matrix(args->transition, size, size), offset.before, true);
        nk_assign(path, 1, offset.value, true);
        nk_multiply(back.value, 1, back.map, path, false);
    } else {
        nk_assign(path, 1, offset.value, false);
        nk_assign(path, 1, back.before, true);
    }
}

NESTOR_INLINE void nk_step_variances(const NkStepArgs *args, int step) {
    NkMatrix root = args->ends_window && step == args->steps - 1
                        ? nk_item(&args->tasks, &args->forward, step).value
                        : nk_item(&args->tasks, &args->backward, args->steps - 1 - step).before;
    NK_SHARE (i, args->unknowns) {
        double sum = 0;
        NK_EACH (j, root.columns)
            sum += NK_AT(root, i, j) * NK_AT(root, i, j);
        NK_ROW(args->variance, step, args->unknowns)[i] = sum;
    }
}

NESTOR_INLINE void nk_scan_step(const NkStepArgs *args, int task) {
    int step = args->tasks.first + task;
    if (args->stage <= NK_MAKE_GAINS)
        nk_step_roots(args, step, nk_scan_space(&args->tasks));
    else if (args->stage < NK_MAKE_VARIANCES)
        nk_step_means(args, step, nk_scan_space(&args->tasks));
    else
        nk_step_variances(args, step);
}

#endif
