/* The words of a PDE, or of a system of ODEs. docs/pdes.md is their manual.
 * Names that start with nestor_ or nk_, in any case, are reserved. */
#ifndef NESTOR_PDE_H
#define NESTOR_PDE_H

#include "detail/math.h"
#include "detail/words.h"

struct nestor_FIELDS;
#define FIELDS(...) NESTOR_DECLARE(FIELDS, __VA_ARGS__)

enum { X_LOW, X_HIGH, Y_LOW, Y_HIGH, Z_LOW, Z_HIGH };

#define NESTOR_SETS(name) struct nestor_FIELDS *name NESTOR_UNUSED
#define NESTOR_ALWAYS_SEEN                                                                         \
    NESTOR_SEES(PARAMS, p), double t NESTOR_UNUSED, double x NESTOR_UNUSED,                        \
        double y NESTOR_UNUSED, double z NESTOR_UNUSED
#define NESTOR_SEES_SLOPES                                                                         \
    NESTOR_SEES(FIELDS, f), NESTOR_SEES(FIELDS, dx), NESTOR_SEES(FIELDS, dy),                      \
        NESTOR_SEES(FIELDS, dz)

#define NESTOR_INITIAL_SIGNATURE                                                                   \
    NESTOR_INLINE void nestor_initial(NESTOR_SETS(f), NESTOR_ALWAYS_SEEN)
#define NESTOR_BOUNDARY_SIGNATURE                                                                  \
    NESTOR_INLINE void nestor_boundary(NESTOR_SETS(f), int wall NESTOR_UNUSED, NESTOR_ALWAYS_SEEN)
#define NESTOR_FLUX_SIGNATURE                                                                      \
    NESTOR_INLINE void nestor_flux(NESTOR_SETS(flux_x), NESTOR_SETS(flux_y), NESTOR_SETS(flux_z),  \
                                   NESTOR_SEES_SLOPES, NESTOR_ALWAYS_SEEN)
#define NESTOR_RATE_SIGNATURE                                                                      \
    NESTOR_INLINE void nestor_rate(                                                                \
        NESTOR_SETS(rate), NESTOR_SEES_SLOPES, NESTOR_SEES(FIELDS, dxx), NESTOR_SEES(FIELDS, dyy), \
        NESTOR_SEES(FIELDS, dzz), NESTOR_SEES(FIELDS, laplacian), NESTOR_ALWAYS_SEEN)

#define INITIAL NESTOR_DESCRIBE_BLOCK(INITIAL) NESTOR_INITIAL_SIGNATURE
#define BOUNDARY NESTOR_DESCRIBE_BLOCK(BOUNDARY) NESTOR_BOUNDARY_SIGNATURE
#define FLUX NESTOR_DESCRIBE_BLOCK(FLUX) NESTOR_FLUX_SIGNATURE
#define RATE NESTOR_DESCRIBE_BLOCK(RATE) NESTOR_RATE_SIGNATURE

#define sample(field, law)                                                                         \
    _Static_assert(0, "a PDE has no randomness: its initial values and its rates must be exact")

#endif
