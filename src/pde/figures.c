/* Turns what a solver stores into its outputs: means, sds and samples. The grid error is modelled
 * as a normal multiple of its coherent part, which measurements inform, plus an independent
 * remainder up to the envelope. */
#include "pde/stages.h"

/* Entries of `stored` are `stride` apart. */
static double figure_of(const Solver *solver, int figure, const double *known, size_t stride) {
    /* If the model does not fit the measurements, their variance is inflated to match. */
    double noisier = fmax(solver_misfit(solver), 1);
    double precision = 1 + solver->tally.bias_bias / noisier;
    double coherent = COHERENT_SHARE * known[KNOWN_BIAS * stride];
    double peak = known[KNOWN_PEAK * stride];
    double remainder = peak * peak - coherent * coherent;
    double of_space = coherent * coherent / precision + remainder;
    double of_time = known[KNOWN_VARIANCE * stride];
    double mean = known[KNOWN_MEAN * stride] + coherent * solver_multiple(solver, noisier);
    if (figure == FIGURE_MEAN)
        return mean;
    if (figure < FIGURE_SAMPLES)
        return sqrt((figure == FIGURE_SD_TIME ? 0 : of_space) +
                    (figure == FIGURE_SD_SPACE ? 0 : of_time));
    int sample = figure - FIGURE_SAMPLES;
    NestorRandomBlock block = nestor_philox((NestorRandomBlock){0, 0, 0, (uint32_t)sample},
                                            solver->plan.seed, UINT32_MAX);
    NestorNormalPair normal = nestor_normal_pair(block.w0, block.w1);
    return mean + known[(size_t)(KNOWN_SAMPLES + sample) * stride] +
           normal.first * coherent / sqrt(precision) + normal.second * sqrt(remainder);
}

double solver_probe_figure(const Solver *solver, int figure, int probe) {
    return figure_of(solver, figure,
                     NK_ROW(solver->probe_known, probe, KNOWN_SAMPLES + solver->plan.samples), 1);
}

double solver_widest_band(const Solver *solver) {
    const Mesh *mesh = solver->window->mesh;
    double widest = 0;
    for (int slot = 0; slot < solver->saved; slot++) {
        const double *variance = solver_known(solver, KNOWN_VARIANCE, slot);
        const double *peak = solver_known(solver, KNOWN_PEAK, slot);
        for (int field = 0; field < mesh->fields; field++) {
            double range = solver_range(solver, field);
            for (int i = field; i < mesh->size; i += mesh->fields)
                widest = nestor_max(widest, sqrt(variance[i] + peak[i] * peak[i]) / range);
        }
    }
    mesh_greatest(mesh, &widest, 1);
    /* A mean that has missed its only source has almost no range, so the ratio is capped. */
    return solver->refined.factor > 0 ? fmin(widest, 1) : widest;
}

const char *solver_doubt(const Solver *solver) {
    static const char *const of_grid[] = {
        [GRID_UNSETTLED] = "the solution still changes as the grid is refined, so sd_space may be "
                           "too small; add cells, or smooth the model's jumps",
        [GRID_JUMPS] = "a front is far thinner than a cell, so sd_space may be too small; add "
                       "cells, or diffusion",
        [GRID_UNSOLVED] = "the run could not be checked with finer cells and steps, so its error "
                          "bars may be too small; add cells and lower time.step"};
    if (solver->refined.doubt != GRID_SOUND)
        return of_grid[(int)solver->refined.doubt];
    /* A missed pulse is no sign of chaos, if the finer grids agree on what it does. */
    if (solver->refined.pulsed != 0 && spatial_is_compared(solver))
        return NULL;
    return solver->refined.step_error > WIDE_SHARE
               ? "the steps' error is as large as the solution; lower time.step, or if the model "
                 "is "
                 "chaotic, time.end"
               : NULL;
}

void solver_figures(const Solver *solver, int figure, int slot, double *with_walls) {
    const Equation *equation = solver->equation;
    const Mesh *mesh = equation->mesh;
    double *values = solver->by_step;
    for (int i = 0; i < mesh->size; i++)
        values[i] = figure_of(solver, figure, solver_known(solver, 0, slot) + i,
                              (size_t)solver->saved * (size_t)mesh->size);
    mesh_clear_pinned(mesh, values);
    if (figure == FIGURE_MEAN || figure >= FIGURE_SAMPLES)
        equation_pad(equation, plan_time(&solver->plan, solver_saved_step(solver, slot)), values);
    else
        mesh_pad(mesh, values, equation->padded);
    mesh_crop(mesh, equation->padded, with_walls);
}
