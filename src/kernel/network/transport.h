/* The kernels that connect the two networks of the optimal transport filter (Al-Jarrah, Jin,
 * Hosseini and Taghvaei, 2024): the map and the critic. Both read a point, which is an observation
 * followed by a state. The map's output is a shift of that state. */
#ifndef NK_NETWORK_TRANSPORT_H
#define NK_NETWORK_TRANSPORT_H

#include "kernel/lanes.h"

typedef struct {
    int rows, observation_size, fields;
    float *map_input, *critic_input; /* [rows][observation_size + fields] */

    /* transport_sample draws points for the critic. The map gets the same observations, each paired
     * with the state of an independent point. */
    const float *point; /* [points][observation_size + fields] */
    int points;
    uint64_t seed;

    /* transport_apply sets the critic's input states to the map's input states plus the shift. */
    const float *shift; /* [rows][fields] */

    /* transport_gradient differentiates the critic's output minus half the squared shift, with
     * respect to the shift. */
    const float *critic_gradient; /* [rows][observation_size + fields] */
    float *shift_gradient;        /* [rows][fields] */
} NkTransportArgs;

NESTOR_INLINE void nk_transport_sample(const NkTransportArgs *args, int row) {
    int width = args->observation_size + args->fields;
    uint64_t sequence = args->seed + (uint64_t)row * NESTOR_SPLITMIX_STEP;
    uint64_t word = nestor_splitmix(&sequence);
    const float *joint = NK_ROW(args->point, (word >> 32) * (uint64_t)args->points >> 32, width);
    const float *other =
        NK_ROW(args->point, (word & 0xFFFFFFFFU) * (uint64_t)args->points >> 32, width);
    NK_SCALAR_LANES (i, width) {
        args->critic_input[row * width + i] = joint[i];
        args->map_input[row * width + i] = i < args->observation_size ? joint[i] : other[i];
    }
}

NESTOR_INLINE void nk_transport_apply(const NkTransportArgs *args, int row) {
    int first = row * (args->observation_size + args->fields) + args->observation_size;
    NK_SCALAR_LANES (i, args->fields) {
        args->critic_input[first + i] =
            args->map_input[first + i] + args->shift[row * args->fields + i];
    }
}

NESTOR_INLINE void nk_transport_gradient(const NkTransportArgs *args, int row) {
    int first = row * (args->observation_size + args->fields) + args->observation_size;
    NK_SCALAR_LANES (i, args->fields) {
        args->shift_gradient[row * args->fields + i] =
            args->critic_gradient[first + i] - args->shift[row * args->fields + i];
    }
}

#endif
