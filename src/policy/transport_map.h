/* A map that takes states drawn with no regard to some data to states drawn given them, learnt from
 * simulated pairs alone (Al-Jarrah, Jin, Hosseini and Taghvaei, 2024). The map T and a critic f
 * play
 *
 *   max_f min_T  E f(x, y) + E [ |T(x', y) - x'|^2 / 2 - f(T(x', y), y) ],
 *
 * where x goes with y and x' does not. A point is y and then x, each of about unit size. Nothing
 * here is collective. */
#ifndef POLICY_TRANSPORT_MAP_H
#define POLICY_TRANSPORT_MAP_H

#include "policy/network.h"

typedef struct {
    Network network;
    NetworkPass pass;
    NkAdamArgs adam;
    int steps;
} Player;

/* One worker's. */
typedef struct {
    const Backend *backend;
    Player map, critic;
    NkPushArgs push;
    float *signs;   /* [2][batch] on the device: +1 and -1 */
    float *staging; /* on the host */
} TransportMap;

TransportMap *transport_map_create(Memory *memory, int seen, int fields, int most_points);

/* Both networks' weights, which the caller keeps between rows. */
size_t transport_map_size(const TransportMap *map);
void transport_map_start(const TransportMap *map, NestorStream stream, double *weights);

typedef struct {
    const float *point; /* [count][seen + fields] on the host */
    int count, iterations;
    uint64_t seed;
} Lesson;

/* Goes on from weights[transport_map_size], and updates them. */
void transport_map_train(TransportMap *map, Lesson lesson, double *weights);

/* Moves the states of point[count][seen + fields], by the map that was last trained. */
void transport_map_apply(TransportMap *map, float *point, int count);

#endif
