/* Moves particles between islands, within a rank or across ranks, and sends their gradients back to
 * their parents. */
#ifndef SMC_ISLANDS_MIGRATION_H
#define SMC_ISLANDS_MIGRATION_H

#include "comm/exchange.h"
#include "smc/islands/smc.h"

/* The part of one step's migration that involves this rank. */
typedef struct MigrationPlan MigrationPlan;

typedef struct {
    Exchange exchange;
    Population *const *population; /* [islands.batches] */
    NkRowSlot *row_slots; /* [exchange.slots] on the device: each particle's row, and its slot */
} Migration;

/* `particle_bytes` is migration_packed_bytes of the populations' fields. */
Migration migration_create(Memory *memory, const Islands *islands, Population *const *population,
                           size_t particle_bytes);

/* The size of one packed particle. Each field is rounded up to 8 bytes. */
size_t migration_packed_bytes(const ParticleField *fields, int count);

/* Call after the populations have resampled at `step`. `forest` says how many particles each
 * island sends to each other. */
MigrationPlan *migration_plan(Arena *arena, const Migration *migration, const Forest *forest,
                              int step);

/* Collective. Copies each emigrant's particle fields into the row of the immigrant that it
 * becomes. */
Status migration_send(const Migration *migration, const MigrationPlan *plan);

/* Collective. The adjoint of migration_send: adds each immigrant's row of fields[batches][count] to
 * its parent's row. `addition` is NK_ADD_FLOATS or NK_ADD_DOUBLES. */
Status migration_return(const Migration *migration, const MigrationPlan *plan,
                        const ParticleField *const *fields, int count, NkPackOperation addition);

#endif
