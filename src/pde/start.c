/* Completes Gauss-Newton's starting point: the higher derivatives, and the prior's scales. */
#include "base/doubles.h"
#include "base/lapack.h"
#include "pde/stages.h"

enum { POINTS = 7 };

/* The fraction of a step over which the rates are sampled. */
static const double SAMPLED_FRACTION = 0.25;

/* Part m + 1 is h / (m + 1) times the mth Taylor coefficient of the rates along the parts up to m.
 * The coefficient comes from a polynomial through times just after the start, as the model need not
 * be defined before it. */
void start_derivatives(const Solver *solver) {
    const Window *window = solver->window;
    size_t size = (size_t)window->mesh->size;
    double *state = solver->mean;
    double *point = solver->predictor->base;
    double *rates = solver->predictor->residual;
    double weight[POINTS][POINTS];
    for (int i = 0; i < POINTS; i++)
        for (int power = 0; power < POINTS; power++)
            weight[i][power] = pow(i / (POINTS - 1.0), power);
    invert_matrix(POINTS, weight[0]);
    window_set_rates(window, 0, state);
    for (int degree = 1; degree < window->process.order; degree++) {
        double *part = NK_ROW(state, degree + 1, size);
        clear_doubles(part, size);
        for (int i = 1; i < POINTS; i++) {
            double steps = SAMPLED_FRACTION * i / (POINTS - 1);
            clear_doubles(point, size);
            for (int power = degree; power >= 0; power--)
                add_doubles(point, pow(steps, power), NK_ROW(state, power, size), size);
            equation_rates(solver->equation, window_time(window, steps), point, rates);
            double factor = weight[degree][i] / (pow(SAMPLED_FRACTION, degree) * (degree + 1));
            for (size_t k = 0; k < size; k++)
                part[k] += factor * (window->step * rates[k] - state[size + k]);
        }
        for (size_t k = 0; k < size; k++)
            part[k] = isfinite(part[k]) ? part[k] : 0;
    }
}

/* A field whose scale is below rounding error, or far below those of the fields that drive it,
 * would make the window singular. */
static void floor_scales(const Solver *solver) {
    const Window *window = solver->window;
    const Predictor *predictor = solver->predictor;
    for (int i = 0; i < window->mesh->fields; i++)
        solver->scale[i] =
            fmax(solver->scale[i], 1e-13 * predictor_local_range(predictor, i, 0, window->steps));
    jacobian_cross_bound(window->jacobian, window_jacobian(window, window->steps), solver->scale,
                         predictor->scratch);
    for (int i = 0; i < window->mesh->fields; i++)
        solver->scale[i] = fmax(solver->scale[i], 1e-5 * predictor->scratch[i]);
}

/* Runs an independent Kalman filter for each unknown, which observes the predictor's rates. */
void start_prior(const Solver *solver) {
    const Window *window = solver->window;
    const Process *process = &window->process;
    const Mesh *mesh = window->mesh;
    size_t size = (size_t)mesh->size;
    size_t length = window_state_length(window);
    double *predicted = solver->delta;
    SmallMatrix covariance = {0};
    clear_doubles(solver->scale, (size_t)mesh->fields);
    for (int step = 1; step <= window->steps; step++) {
        double gain[PROCESS_MAX_PARTS];
        double *state = NK_ROW(solver->mean, step, length);
        double precision = 1 / process_observe(process, 1, &covariance, gain);
        clear_doubles(predicted, length);
        process_multiply(process, 1, &process->transition, state - length, predicted, size);
        for (size_t k = 0; k < size; k++) {
            double innovation = state[size + k] - predicted[size + k];
            solver->scale[(int)k % mesh->fields] += precision * innovation * innovation;
            for (int i = 2; i < process->parts; i++)
                NK_ROW(state, i, size)[k] = NK_ROW(predicted, i, size)[k] + gain[i] * innovation;
        }
    }
    mesh_sum(mesh, solver->scale, mesh->fields);
    for (int i = 0; i < mesh->fields; i++)
        solver->scale[i] = sqrt(solver->scale[i] * mesh->fields / mesh->total / window->steps);
    if (isnan(solver->plan.scale))
        floor_scales(solver);
    else
        nk_fill(solver->scale, solver->plan.scale * pow(window->step, process->order + 0.5),
                mesh->fields);
}
