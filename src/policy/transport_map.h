/* The optimal transport map from prior states to posterior states, learnt from simulated pairs of
 * state and observation alone (Al-Jarrah, Jin, Hosseini and Taghvaei, 2024). The map T and a critic
 * f solve
 *
 *   max_f min_T  E f(x, y) + E [ |T(x', y) - x'|^2 / 2 - f(T(x', y), y) ],
 *
 * where (x, y) is a joint draw, and x' is independent of y. A point is y and then x, each scaled to
 * about unit size. Nothing here is collective. */
#ifndef POLICY_TRANSPORT_MAP_H
#define POLICY_TRANSPORT_MAP_H

#include "policy/network.h"

typedef struct {
    Network network;
    NetworkPass pass;
    NkAdamArgs adam;
    int steps;
} TransportNetwork;

/* One worker's map and critic. */
typedef struct {
    const Backend *backend;
    TransportNetwork map, critic;
    NkTransportArgs args;
    float *signs;   /* [2][BATCH] on the device: +1 and -1 */
    float *staging; /* on the host */
} TransportMap;

TransportMap *transport_map_create(Memory *memory, int observation_size, int state_size,
                                   int max_points);

/* The number of weights in both networks. The caller keeps them between time indices. */
size_t transport_map_weight_count(const TransportMap *map);
void transport_map_initialise(const TransportMap *map, NestorStream stream, double *weights);

typedef struct {
    const float *point; /* [count][observation_size + state_size] on the host */
    int count, iterations;
    uint64_t seed;
} TransportTraining;

/* Trains from weights[transport_map_weight_count], and updates them. */
void transport_map_train(TransportMap *map, TransportTraining training, double *weights);

/* Applies the trained map to the states in point[count][observation_size + state_size]. */
void transport_map_apply(TransportMap *map, float *point, int count);

#endif
