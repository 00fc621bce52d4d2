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

/* A rank receives at most as many particles as it holds, but may hold the parents of every rank's.
 * It therefore sends in rounds, through a buffer of fixed size. */
typedef struct {
    const Islands *islands;
    Population *const *population; /* [islands.batches] */
    Link link;
    /* The first parent_slots of the buffer hold particles that leave this rank. The rest hold those
     * that arrive, or that move within it. */
    int parent_slots, slots;
    char *buffer;         /* [slots][packed bytes of a particle] on the device */
    NkRowSlot *row_slots; /* [slots] on the device: each particle's row, and its slot */
} Migration;

/* `particle_bytes` is migration_packed_bytes of the populations' fields. */
Migration migration_create(Memory *memory, const Islands *islands, Population *const *population,
                           size_t particle_bytes);

/* The size of one packed particle. Each field is rounded up to 8 bytes. */
size_t migration_packed_bytes(const ParticleField *fields, int count);

/* Call after the populations have resampled at `step`. `forest` says how many particles each
 * island sends to each other. */
ExchangePlan *migration_plan(Arena *arena, const Migration *migration, const Forest *forest,
                             int step);

/* Collective. Copies each emigrant's particle fields into the row of the immigrant that it
 * becomes. */
Status migration_send(const Migration *migration, const ExchangePlan *exchange);

/* Collective. The adjoint of migration_send: adds each immigrant's row of fields[batches][count] to
 * its parent's row. `addition` is NK_ADD_FLOATS or NK_ADD_DOUBLES. */
Status migration_return(const Migration *migration, const ExchangePlan *exchange,
                        const ParticleField *const *fields, int count, NkPackOperation addition);

#endif
