/* Turns what a solver stores into its outputs: means, sds and samples. The grid error is modelled
 * as a normal multiple of its coherent part, which measurements inform, plus an independent
 * remainder up to the envelope. */
#include "pde/stages.h"

/* Entries of `stored` are `stride` apart. */
static double compute_output(const Solver *solver, int output, const double *stored,
                             size_t stride) {
    /* If the model does not fit the measurements, their variance is inflated to match. */
    double inflation = fmax(solver_misfit(solver), 1);
    double precision = 1 + solver->state.error_square / inflation;
    double coherent = COHERENT_FRACTION * stored[STORED_GRID_ERROR * stride];
    double envelope = stored[STORED_ENVELOPE * stride];
    double remainder = envelope * envelope - coherent * coherent;
    double space_variance = coherent * coherent / precision + remainder;
    double time_variance = stored[STORED_VARIANCE * stride];
    double mean =
        stored[STORED_MEAN * stride] + coherent * solver_error_multiplier(solver, inflation);
    if (output == OUTPUT_MEAN)
        return mean;
    if (output < OUTPUT_SAMPLES)
        return sqrt((output == OUTPUT_SD_TIME ? 0 : space_variance) +
                    (output == OUTPUT_SD_SPACE ? 0 : time_variance));
    int sample = output - OUTPUT_SAMPLES;
    NestorRandomBlock block = nestor_philox((NestorRandomBlock){0, 0, 0, (uint32_t)sample},
                                            solver->plan.seed, UINT32_MAX);
    NestorNormalPair normal = nestor_normal_pair(block.w0, block.w1);
    return mean + stored[(size_t)(STORED_SAMPLES + sample) * stride] +
           normal.first * coherent / sqrt(precision) + normal.second * sqrt(remainder);
}

double solver_probe_output(const Solver *solver, int output, int probe) {
    return compute_output(solver, output, solver_probe_stored(solver, probe), 1);
}

double solver_max_relative_sd(const Solver *solver) {
    const Mesh *mesh = solver->window->mesh;
    double max_sd = 0;
    for (int slot = 0; slot < solver->saved; slot++) {
        const double *variance = solver_stored(solver, STORED_VARIANCE, slot);
        const double *envelope = solver_stored(solver, STORED_ENVELOPE, slot);
        for (int field = 0; field < mesh->fields; field++) {
            double range = solver_range(solver, field);
            for (int i = field; i < mesh->size; i += mesh->fields)
                max_sd = nestor_max(max_sd, sqrt(variance[i] + envelope[i] * envelope[i]) / range);
        }
    }
    mesh_max(mesh, &max_sd, 1);
    /* A mean that has missed its only source has almost no range, so the ratio is capped. */
    return solver->refined.factor > 0 ? fmin(max_sd, 1) : max_sd;
}

const char *solver_warning(const Solver *solver) {
    static const char *const grid_warning[] = {
        [GRID_UNCONVERGED] =
            "the solution still changes as the grid is refined, so sd_space may be "
            "too small; add cells, or smooth the model's jumps",
        [GRID_THIN_FRONT] = "a front is far thinner than a cell, so sd_space may be too small; add "
                            "cells, or diffusion",
        [GRID_FAILED] = "the run could not be checked with finer cells and steps, so its error "
                        "bars may be too small; add cells and lower time.step"};
    if (solver->refined.warning != GRID_OK)
        return grid_warning[(int)solver->refined.warning];
    /* A missed pulse is no sign of chaos, if the finer grids agree on what it does. */
    if (solver->refined.pulsed != 0 && grid_error_is_refined(solver))
        return NULL;
    return solver->refined.step_error > WIDE_FRACTION
               ? "the steps' error is as large as the solution; lower time.step, or if the model "
                 "is chaotic, time.end"
               : NULL;
}

void solver_grid_output(const Solver *solver, int output, int slot, double *with_boundary) {
    const Equation *equation = solver->equation;
    const Mesh *mesh = equation->mesh;
    double *values = solver->step_scratch;
    for (int i = 0; i < mesh->size; i++)
        values[i] = compute_output(solver, output, solver_stored(solver, 0, slot) + i,
                                   (size_t)solver->saved * (size_t)mesh->size);
    mesh_clear_pinned(mesh, values);
    if (output == OUTPUT_MEAN || output >= OUTPUT_SAMPLES)
        equation_pad(equation, plan_time(&solver->plan, solver_saved_step(solver, slot)), values);
    else
        mesh_pad(mesh, values, equation->padded);
    mesh_crop(mesh, equation->padded, with_boundary);
}
