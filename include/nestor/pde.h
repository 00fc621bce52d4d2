/* The language of a PDE or a system of ODEs, which docs/pdes.md describes. Names that start with
 * nestor_ or nk_, in upper or lower case, are reserved. */
#ifndef NESTOR_PDE_H
#define NESTOR_PDE_H

#include "detail/math.h"
#include "detail/words.h"

struct nestor_FIELDS;
#define FIELDS(...) NESTOR_DECLARE(FIELDS, __VA_ARGS__)

enum { X_LOW, X_HIGH, Y_LOW, Y_HIGH, Z_LOW, Z_HIGH };

#define NESTOR_IF_PDE(...) __VA_ARGS__
#define NESTOR_WRITES(name) struct nestor_FIELDS *name NESTOR_UNUSED
#define NESTOR_COMMON_INPUTS                                                                       \
    NESTOR_READS(PARAMS, p), double t NESTOR_UNUSED, double x NESTOR_UNUSED,                       \
        double y NESTOR_UNUSED, double z NESTOR_UNUSED
#define NESTOR_READS_GRADIENTS                                                                     \
    NESTOR_READS(FIELDS, f), NESTOR_READS(FIELDS, dx), NESTOR_READS(FIELDS, dy),                   \
        NESTOR_READS(FIELDS, dz)

#define NESTOR_INITIAL_AS(name) void name(NESTOR_WRITES(f), NESTOR_COMMON_INPUTS)
#define NESTOR_BOUNDARY_AS(name)                                                                   \
    void name(NESTOR_WRITES(f), int wall NESTOR_UNUSED, NESTOR_COMMON_INPUTS)
#define NESTOR_FLUX_AS(name)                                                                       \
    void name(NESTOR_WRITES(flux_x), NESTOR_WRITES(flux_y), NESTOR_WRITES(flux_z),                 \
              NESTOR_READS_GRADIENTS, NESTOR_COMMON_INPUTS)
#define NESTOR_RATE_AS(name)                                                                       \
    void name(NESTOR_WRITES(rate), NESTOR_READS_GRADIENTS, NESTOR_READS(FIELDS, dxx),              \
              NESTOR_READS(FIELDS, dyy), NESTOR_READS(FIELDS, dzz),                                \
              NESTOR_READS(FIELDS, laplacian), NESTOR_COMMON_INPUTS)

#define NESTOR_INITIAL_ARGUMENTS(context, SET) SET(f), p, t, x, y, z
#define NESTOR_BOUNDARY_ARGUMENTS(context, SET) SET(f), wall, p, t, x, y, z
#define NESTOR_FLUX_ARGUMENTS(context, SET)                                                        \
    SET(flux_x), SET(flux_y), SET(flux_z), f, dx, dy, dz, p, t, x, y, z
#define NESTOR_RATE_ARGUMENTS(context, SET)                                                        \
    SET(rate), f, dx, dy, dz, dxx, dyy, dzz, laplacian, p, t, x, y, z

#define NESTOR_INITIAL_SIGNATURE NESTOR_INLINE NESTOR_INITIAL_AS(nestor_initial)
#define NESTOR_BOUNDARY_SIGNATURE NESTOR_INLINE NESTOR_BOUNDARY_AS(nestor_boundary)
#define NESTOR_FLUX_SIGNATURE NESTOR_INLINE NESTOR_FLUX_AS(nestor_flux)
#define NESTOR_RATE_SIGNATURE NESTOR_INLINE NESTOR_RATE_AS(nestor_rate)

#define INITIAL NESTOR_BLOCK(INITIAL)
#define BOUNDARY NESTOR_BLOCK(BOUNDARY)
#define FLUX NESTOR_BLOCK(FLUX)
#define RATE NESTOR_BLOCK(RATE)

#define sample(field, distribution)                                                                \
    _Static_assert(0, "a PDE has no randomness: its initial values and its rates must be exact")

#endif
