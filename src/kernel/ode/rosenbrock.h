/* One step of the Rosenbrock method Rodas5P (Steinebach, 2023), for stiff equations. It needs no
 * Newton iterations, whose number would differ between lanes. */
#ifndef NK_ODE_ROSENBROCK_H
#define NK_ODE_ROSENBROCK_H

#include "kernel/ode/rate_lanes.h"

/* The dense Jacobian is on the stack, of which every thread of a GPU has its own. A larger system
 * has only the explicit method. */
#ifdef __CUDACC__
enum { NK_HAS_STIFF_METHOD = NK_ODE_SIZE <= (int)NK_MAX_STIFF_SIZE_ON_GPU };
#else
enum { NK_HAS_STIFF_METHOD = NK_ODE_SIZE <= (int)NK_MAX_STIFF_SIZE };
#endif

enum { NK_RODAS_STAGES = 8, NK_JACOBIAN_COLUMNS = NK_HAS_STIFF_METHOD ? NK_ODE_SIZE : 1 };

#define NK_RODAS_GAMMA 0.21193756319429014

static const double nk_rodas_nodes[NK_RODAS_STAGES] = {
    0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1};

static const double nk_rodas_time_weights[NK_RODAS_STAGES] = {NK_RODAS_GAMMA,
                                                              -0.42387512638858027,
                                                              -0.3384627126235924,
                                                              1.8046452872882734,
                                                              2.325825639765069,
                                                              0,
                                                              0,
                                                              0};

/* The weights of the earlier stages in each stage's state. The last row gives the solution. */
static const double nk_rodas_state_weights[NK_RODAS_STAGES + 1][NK_RODAS_STAGES] = {
    {0},
    {3},
    {2.849394379747939, 0.45842242204463923},
    {-6.954028509809101, 2.489845061869568, -10.358996098473584},
    {2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641},
    {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
     0.030198172008377946},
    {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
     0.030198172008377946, 1},
    {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
     0.030198172008377946, 1, 1},
    {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
     0.030198172008377946, 1, 1, 1}};

/* The weights of the earlier stages in each stage's right-hand side. */
static const double nk_rodas_stage_weights[NK_RODAS_STAGES][NK_RODAS_STAGES] = {
    {0},
    {-14.155112264123755},
    {-17.97296035885952, -2.859693295451294},
    {147.12150275711716, -1.41221402718213, 71.68940251302358},
    {165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306},
    {24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
     -0.6610691825249471},
    {30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
     -19.097331116725623, -28.087943162872662},
    {37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
     -40.06618937091002, -54.66780262877968, -9.48861652309627}};

/* A one-sided difference of order 2, from a function's values at 0, 1 and 2 steps. With order 1,
 * the rounding in the fast rates would swamp the slow eigenvalues of a very stiff system. */
NESTOR_INLINE double nk_one_sided_difference(double at_zero, double at_one, double at_two) {
    return 2 * (at_one - at_zero) - 0.5 * (at_two - at_zero);
}

/* Sets matrix[j] to minus the derivative of `centre`, the rate's increment, by field j. A field
 * moves away from 0, where the rate may be undefined. */
NESTOR_INLINE void nk_negated_jacobian(const NkOde *ode, NkOdeStep *step, const double *change,
                                       const double *centre, NkOdeVector *matrix) {
    NK_ODE_ALIGNED NkOdeVector far;
    NK_ODE_ALIGNED NkOdeLanes origin;
    NK_ODE_ALIGNED NkOdeLanes delta;
    for (int j = 0; j < NK_JACOBIAN_COLUMNS; j++) {
        double *field = NK_FIELD(step->state, j);
        NK_ODE_LANES (lane) {
            origin[lane] = field[lane];
            double size = fabs(origin[lane]) + fabs(NK_FIELD(change, j)[lane]) +
                          step->absolute_tolerance[lane];
            field[lane] += 1e-5 * (origin[lane] < 0 ? -size : size);
            delta[lane] = field[lane] - origin[lane];
        }
        nk_rate_increment(ode, step, 0, step->state, matrix[j]);
        NK_ODE_LANES (lane) {
            field[lane] += delta[lane];
        }
        nk_rate_increment(ode, step, 0, step->state, far);
        NK_ODE_LANES (lane) {
            field[lane] = origin[lane];
            delta[lane] = -1 / delta[lane];
        }
        for (int i = 0; i < NK_ODE_SIZE; i++) {
            double *entry = NK_FIELD(matrix[j], i);
            NK_ODE_LANES (lane) {
                entry[lane] =
                    delta[lane] * nk_one_sided_difference(NK_FIELD(centre, i)[lane], entry[lane],
                                                          NK_FIELD(far, i)[lane]);
            }
        }
    }
}

/* Sets `out` to the derivative of `centre` by the fraction of the step. */
NESTOR_INLINE void nk_time_derivative(const NkOde *ode, const NkOdeStep *step, const double *centre,
                                      double *out) {
    const double fraction = 1e-3;
    NK_ODE_ALIGNED NkOdeVector far;
    nk_rate_increment(ode, step, fraction, step->state, out);
    nk_rate_increment(ode, step, 2 * fraction, step->state, far);
    NK_SIMD (i, NK_ODE_SIZE * NK_ODE_WIDTH) {
        out[i] = nk_one_sided_difference(centre[i], out[i], far[i]) * (1 / fraction);
    }
}

/* An upper bound on the trace of the matrix's square, and so roughly the square of its largest
 * eigenvalue. Unlike a norm, it does not depend on the fields' units. */
NESTOR_INLINE void nk_squared_stiffness(NkOdeVector *matrix, double *sum) {
    NK_ODE_LANES (lane) {
        sum[lane] = 0;
    }
    for (int j = 0; j < NK_JACOBIAN_COLUMNS; j++) {
        for (int i = 0; i < NK_JACOBIAN_COLUMNS; i++) {
            NK_ODE_LANES (lane) {
                sum[lane] += fabs(NK_FIELD(matrix[j], i)[lane] * NK_FIELD(matrix[i], j)[lane]);
            }
        }
    }
}

/* column[first, end) -= factor x pivot_column[first, end) */
NESTOR_INLINE void nk_eliminate(double *column, const double *factor, const double *pivot_column,
                                int first, int end) {
    for (int i = first; i < end; i++) {
        NK_ODE_LANES (lane) {
            NK_FIELD(column, i)[lane] -= factor[lane] * NK_FIELD(pivot_column, i)[lane];
        }
    }
}

/* Factors I / gamma + matrix into L U in place, with the diagonal of U inverted. There is no
 * pivoting, as is usual in chemical kinetics: a poor pivot shows in the step's error, and a shorter
 * step makes the diagonal dominate. */
NESTOR_INLINE void nk_factor_in_lanes(NkOdeVector *matrix) {
    for (int k = 0; k < NK_JACOBIAN_COLUMNS; k++) {
        double *pivot = NK_FIELD(matrix[k], k);
        NK_ODE_LANES (lane) {
            pivot[lane] = 1 / (pivot[lane] + 1 / NK_RODAS_GAMMA);
        }
        for (int i = k + 1; i < NK_JACOBIAN_COLUMNS; i++) {
            NK_ODE_LANES (lane) {
                NK_FIELD(matrix[k], i)[lane] *= pivot[lane];
            }
        }
        for (int j = k + 1; j < NK_JACOBIAN_COLUMNS; j++)
            if (NK_ODE_WIDTH > 1 || NK_FIELD(matrix[j], k)[0] != 0)
                nk_eliminate(matrix[j], NK_FIELD(matrix[j], k), matrix[k], k + 1,
                             NK_JACOBIAN_COLUMNS);
    }
}

NESTOR_NOINLINE void nk_solve_in_lanes(NkOdeVector *factors, double *vector) {
    NK_ODE_ALIGNED NkOdeLanes known;
    for (int k = 0; k < NK_JACOBIAN_COLUMNS; k++) {
        NK_ODE_LANES (lane) {
            known[lane] = NK_FIELD(vector, k)[lane];
        }
        nk_eliminate(vector, known, factors[k], k + 1, NK_JACOBIAN_COLUMNS);
    }
    for (int k = NK_JACOBIAN_COLUMNS - 1; k >= 0; k--) {
        NK_ODE_LANES (lane) {
            known[lane] = NK_FIELD(vector, k)[lane] *= NK_FIELD(factors[k], k)[lane];
        }
        nk_eliminate(vector, known, factors[k], 0, k);
    }
}

/* Sets step->candidate and step->error, and `stiffness` to about (length x largest eigenvalue)^2.
 * `change` is the last step's change of the state, which scales the differences. */
NESTOR_NOINLINE void nk_rosenbrock_step(const NkOde *ode, NkOdeStep *step, const double *change,
                                        double *stiffness) {
    NK_ODE_ALIGNED NkOdeVector matrix[NK_JACOBIAN_COLUMNS];
    NK_ODE_ALIGNED NkOdeVector increment[NK_RODAS_STAGES];
    NK_ODE_ALIGNED NkOdeVector rate;
    NK_ODE_ALIGNED NkOdeVector drift;
    nk_rate_increment(ode, step, 0, step->state, rate);
    nk_time_derivative(ode, step, rate, drift);
    nk_negated_jacobian(ode, step, change, rate, matrix);
    nk_squared_stiffness(matrix, stiffness);
    nk_factor_in_lanes(matrix);
#pragma GCC unroll 8
    for (int stage = 0; stage < NK_RODAS_STAGES; stage++) {
        if (stage > 0)
            nk_rate_increment(ode, step, nk_rodas_nodes[stage], step->candidate, rate);
        NK_SIMD (i, nk_rodas_time_weights[stage] != 0 ? NK_ODE_SIZE * NK_ODE_WIDTH : 0) {
            rate[i] += nk_rodas_time_weights[stage] * drift[i];
        }
        nk_combine_stages(increment[stage], rate, nk_rodas_stage_weights[stage], increment, stage);
        nk_solve_in_lanes(matrix, increment[stage]);
        nk_combine_stages(step->candidate, step->state, nk_rodas_state_weights[stage + 1],
                          increment, stage + 1);
    }
    nk_scaled_squares(step, increment[NK_RODAS_STAGES - 1], step->error);
}

#endif
