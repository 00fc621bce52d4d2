/* Moves particles between islands, on one rank or several, and brings their gradients back. */
#ifndef SMC_ISLANDS_MIGRATION_H
#define SMC_ISLANDS_MIGRATION_H

#include "comm/forest.h"
#include "comm/islands.h"
#include "comm/link.h"
#include "smc/islands/smc.h"

/* One step's moves, as far as they concern this rank. */
typedef struct Itinerary Itinerary;

/* A rank takes in at most its own number of rows, but all may descend from one of its islands. So
 * it sends in rounds, through a buffer of a fixed size. */
typedef struct {
    const Islands *islands;
    Population *const *population; /* [islands.batches] */
    Link link;
    int parent_slots, slots; /* the rest are for children */
    char *buffer;            /* [slots][a particle's cargo] on the device */
    NkSeat *seats;           /* [slots] on the device */
} Migration;

/* `particle_bytes` is what a particle's cargo adds up to, each part rounded up to 8 bytes. */
Migration migration_create(Memory *memory, const Islands *islands, Population *const *population,
                           size_t particle_bytes);

size_t migration_bytes(const ParticleField *cargo, int count);

/* After the populations have resampled at `step`, under the forest's orders. */
Itinerary *migration_plan(Arena *arena, const Migration *migration, const Forest *forest, int step);

/* Collective. Fills the immigrants' rows with the populations' cargo. */
Status migration_send(const Migration *migration, const Itinerary *itinerary);

/* Collective. Adds each immigrant's row to that of its parent. arrays[batch] holds `count` of them.
 */
Status migration_return(const Migration *migration, const Itinerary *itinerary,
                        const ParticleField *const *arrays, int count, NkTransit addition);

#endif
