/* Moves particles between islands, within a rank or across ranks, and sends their gradients back to
 * their parents. */
#ifndef SMC_ISLANDS_MIGRATION_H
#define SMC_ISLANDS_MIGRATION_H

#include "comm/forest.h"
#include "comm/islands.h"
#include "comm/link.h"
#include "smc/islands/smc.h"

/* The part of one step's particle exchange that involves this rank. */
typedef struct ExchangePlan ExchangePlan;

/* A rank receives at most as many rows as it holds, but all ranks' rows may descend from one of its
 * islands. It therefore sends in rounds, through a buffer of fixed size. */
typedef struct {
    const Islands *islands;
    Population *const *population; /* [islands.batches] */
    Link link;
    int parent_slots, slots; /* the slots after parent_slots are for children */
    char *buffer;            /* [slots][packed bytes of a particle] on the device */
    NkRowSlot *row_slots;    /* [slots] on the device */
} Migration;

/* `particle_bytes` is migration_packed_bytes of the populations' fields. */
Migration migration_create(Memory *memory, const Islands *islands, Population *const *population,
                           size_t particle_bytes);

/* The size of one packed particle. Each field is rounded up to 8 bytes. */
size_t migration_packed_bytes(const ParticleField *fields, int count);

/* Call after the populations have resampled at `step` under the forest's plan. */
ExchangePlan *migration_plan(Arena *arena, const Migration *migration, const Forest *forest,
                             int step);

/* Collective. Copies each emigrant's particle fields into the row of the immigrant that it
 * becomes. */
Status migration_send(const Migration *migration, const ExchangePlan *exchange);

/* Collective. The adjoint of migration_send: adds each immigrant's row of fields[batches][count] to
 * its parent's row. */
Status migration_return(const Migration *migration, const ExchangePlan *exchange,
                        const ParticleField *const *fields, int count, NkPackOperation addition);

#endif
