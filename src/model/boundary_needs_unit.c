/* Has the optimiser prove which fields of a PDE do not propagate in space. This unit is compiled at
 * run time, and never run. Each query is a call of an undefined function, which the optimiser drops
 * if the answer is no, so the library's imports hold the answers. model/boundary_needs.c reads
 * them. */
#include "model_shape.h"

#include <nestor/pde.h>

NESTOR_BOUNDARY_SIGNATURE;
NESTOR_FLUX_SIGNATURE; // NOLINT(readability-function-size)
NESTOR_RATE_SIGNATURE; // NOLINT(readability-function-size)

#define NK_EACH_AXIS(X, field) X(field, 0) X(field, 1) X(field, 2)
#define NK_AS_FIELDS(values) ((struct nestor_FIELDS *)(values))
#define NK_COMPONENTS(vector)                                                                      \
    NK_AS_FIELDS((vector)[0]), NK_AS_FIELDS((vector)[1]), NK_AS_FIELDS((vector)[2])

#define NK_DECLARE_AXIS(field, axis)                                                               \
    __attribute__((const, weak)) double nk_derivative_##field##_##axis(int which);                 \
    __attribute__((weak)) void nk_flux_##field##_##axis(void);
#define NK_DECLARE(field)                                                                          \
    NK_EACH_AXIS (NK_DECLARE_AXIS, field)                                                          \
        __attribute__((const, weak)) double nk_in_flux_##field(void);                              \
    __attribute__((const, weak))                                                                   \
    const struct nestor_FIELDS *nk_derivative_in_rate_##field(int which);                          \
    __attribute__((weak)) void nk_boundary_sets_##field(void), nk_no_velocity_##field(void);

#pragma GCC visibility push(default)
NK_EACH_FIELD(NK_DECLARE)
__attribute__((const, weak)) double nk_time_of_boundary(double t);
#pragma GCC visibility pop

#define NK_SET_AXIS_INPUTS(field, axis)                                                            \
    first[axis][field] = nk_derivative_##field##_##axis(0);                                        \
    second[axis][field] = nk_derivative_##field##_##axis(1);                                       \
    laplacian[field] += nk_derivative_##field##_##axis(2);
#define NK_SET_INPUTS(field)                                                                       \
    NK_EACH_AXIS (NK_SET_AXIS_INPUTS, field)                                                       \
        in_flux[field] = nk_in_flux_##field();                                                     \
    values[field] = boundary[field] = input[field];

#define NK_QUERY_AXIS(field, axis)                                                                 \
    if (flux[axis][field] != 0)                                                                    \
        nk_flux_##field##_##axis();                                                                \
    results[(axis) + 2][field] = flux[axis][field];
#define NK_QUERY(field)                                                                            \
    NK_EACH_AXIS (NK_QUERY_AXIS, field)                                                            \
        if (boundary[field] != values[field])                                                      \
            nk_boundary_sets_##field();                                                            \
    if (!nk_is_rate_of_another(values, rate, field))                                               \
        nk_no_velocity_##field();                                                                  \
    results[0][field] = rate[field];                                                               \
    results[1][field] = boundary[field];

#define NK_QUERY_RATE(field)                                                                       \
    {                                                                                              \
        double rates[NK_FIELDS] = {0};                                                             \
        const struct nestor_FIELDS *(*derivative)(int) = nk_derivative_in_rate_##field;            \
        nestor_rate(NK_AS_FIELDS(rates), NK_AS_FIELDS(input), derivative(0), derivative(1),        \
                    derivative(2), derivative(3), derivative(4), derivative(5), derivative(6), p,  \
                    at[0], at[1], at[2], at[3]);                                                   \
        results[5][field] = rates[field];                                                          \
    }

NESTOR_INLINE bool nk_is_rate_of_another(const double *values, const double *rate, int field) {
    bool found = false;
    for (int other = 0; other < NK_FIELDS; other++)
        found |= other != field && rate[other] == values[field];
    return found;
}

#define NK_SET_ZERO(element) parameters[element] = 0;

__attribute__((visibility("default"), flatten)) void
nk_query_blocks(const double *input, const double *at, int wall, double results[][NK_FIELDS]) {
    double parameters[NK_PARAMETERS + 1];
    __builtin_memcpy(parameters, input + NK_FIELDS, sizeof parameters);
    NK_EACH_ZERO_PARAMETER(NK_SET_ZERO)
    const struct nestor_PARAMS *p = (const struct nestor_PARAMS *)parameters;
    double values[NK_FIELDS], first[3][NK_FIELDS], second[3][NK_FIELDS], boundary[NK_FIELDS];
    double laplacian[NK_FIELDS] = {0}, rate[NK_FIELDS] = {0}, flux[3][NK_FIELDS] = {0};
    double in_flux[NK_FIELDS];
    NK_EACH_FIELD(NK_SET_INPUTS)
    nestor_boundary(NK_AS_FIELDS(boundary), wall, p, nk_time_of_boundary(at[0]), at[1], at[2],
                    at[3]);
    nestor_flux(NK_COMPONENTS(flux), NK_AS_FIELDS(in_flux), NK_COMPONENTS(first), p, at[0], at[1],
                at[2], at[3]);
    nestor_rate(NK_AS_FIELDS(rate), NK_AS_FIELDS(values), NK_COMPONENTS(first),
                NK_COMPONENTS(second), NK_AS_FIELDS(laplacian), p, at[0], at[1], at[2], at[3]);
    NK_EACH_FIELD(NK_QUERY)
#if NK_HAS_FLUX && NK_HAS_RATE
    NK_EACH_FIELD(NK_QUERY_RATE)
#endif
}

#include "kernel/model/absent_blocks.h"

#include "nestor_model/nestor_model.h"
