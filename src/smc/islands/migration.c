#include "smc/islands/migration.h"

#include "comm/comm.h"
#include "comm/meter.h"

#include <stdlib.h>

struct MigrationPlan {
    ExchangePlan exchange;
    /* [exchange.count][flow.count] each transfer's rows, numbered over all of this rank's islands;
     * NULL if that end is on another rank. */
    int **parent, **child;
};

size_t migration_packed_bytes(const ParticleField *fields, int count) {
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += (fields[i].bytes + 7) / 8 * 8;
    return bytes;
}

Migration migration_create(Memory *memory, const Islands *islands, Population *const *population,
                           size_t particle_bytes) {
    Exchange exchange = exchange_create(memory, islands, islands->size, particle_bytes);
    return (Migration){exchange, population,
                       (NkRowSlot *)DEVICE_ARRAY(memory, int, exchange.slots, 2)};
}

/* A host copy of the results of resampling, for all of this rank's rows. */
typedef struct {
    int *ancestor, *emigrants;
    int *cursor; /* [islands] the row that next_rows has reached in each island */
} Resampled;

static Resampled fetch_resampled(Arena *arena, const Migration *migration, int step) {
    const Islands *islands = migration->exchange.islands;
    const Backend *backend = migration->exchange.link.backend;
    size_t rows = (size_t)islands->local_count * (size_t)islands->size;
    Resampled resampled = {ARENA_NEW(arena, int, rows), ARENA_NEW(arena, int, rows),
                           ARENA_NEW(arena, int, islands->local_count)};
    for (int batch = 0; batch < islands->batches; batch++) {
        const Population *population = migration->population[batch];
        size_t bytes = (size_t)population->batch.rows * sizeof(int);
        backend->download(backend, NK_ROW(resampled.ancestor, batch, islands->batch_rows),
                          NK_ROW(population->ancestor, step, population->batch.rows), bytes);
        backend->download(backend, NK_ROW(resampled.emigrants, batch, islands->batch_rows),
                          population->emigrants, bytes);
    }
    return resampled;
}

typedef enum { EMIGRANTS, WHOLE_ISLAND, IMMIGRANTS } RowKind;

/* Returns an island's next `count` rows that emigrate or await an immigrant, or NULL if another
 * rank holds the island. No island both sends and receives. The search stays within the island,
 * even on the zeros that a failed device gives. */
static int *next_rows(Arena *arena, const Islands *islands, Resampled resampled, RowKind kind,
                      int island, int count) {
    if (islands_owner(islands, island) != comm_rank())
        return NULL;
    int first = (island - islands->first) * islands->size;
    int *cursor = &resampled.cursor[island - islands->first];
    int *rows = ARENA_NEW(arena, int, count);
    for (int i = 0; i < count; i++) {
        while (*cursor < islands->size - 1 &&
               (kind == IMMIGRANTS ? resampled.ancestor[first + *cursor] != NK_IMMIGRANT
                                   : resampled.emigrants[first + *cursor] <= 0))
            (*cursor)++;
        rows[i] = first + (kind == WHOLE_ISLAND ? i : *cursor);
        resampled.emigrants[rows[i]]--;
        resampled.ancestor[rows[i]] = 0;
    }
    return rows;
}

MigrationPlan *migration_plan(Arena *arena, const Migration *migration, const Forest *forest,
                              int step) {
    const Islands *islands = migration->exchange.islands;
    SCOPED_ARENA(scratch);
    Resampled resampled = fetch_resampled(&scratch, migration, step);
    RowKind leaving =
        forest->interaction == INTERACTION_DOUBLE_BOOTSTRAP ? WHOLE_ISLAND : EMIGRANTS;
    ExchangePlan exchange =
        exchange_plan(arena, &migration->exchange, forest->flow, forest->flow_count);
    MigrationPlan *plan = ARENA_NEW(arena, MigrationPlan, 1);
    *plan = (MigrationPlan){exchange, ARENA_NEW(arena, int *, exchange.count),
                            ARENA_NEW(arena, int *, exchange.count)};
    for (int i = 0; i < exchange.count; i++) {
        Flow flow = exchange.transfer[i].flow;
        plan->parent[i] = next_rows(arena, islands, resampled, leaving, flow.from, flow.count);
        plan->child[i] = next_rows(arena, islands, resampled, IMMIGRANTS, flow.to, flow.count);
    }
    return plan;
}

/* The fields that an exchange moves, and what is done with them on arrival. */
typedef struct {
    const ParticleField *const *fields; /* [batches][count] */
    int count;
    /* NK_UNPACK sends from parent to child, and an addition from child to parent. */
    NkPackOperation unpack_op;
} Payload;

/* A row and its buffer slot. `order` follows the transfers, and so fixes an order of additions that
 * does not depend on the ranks. */
typedef struct {
    NkRowSlot row_slot;
    int order;
} SlotEntry;

static int by_row(const void *first, const void *second) {
    const SlotEntry *a = first;
    const SlotEntry *b = second;
    return a->row_slot.row != b->row_slot.row ? a->row_slot.row - b->row_slot.row
                                              : a->order - b->order;
}

/* Packs or unpacks the rows of one round. `rows` is the plan's parents or its children. */
static void pack_or_unpack(const Migration *migration, ExchangePlan plan, int round,
                           int *const *rows, Payload payload, NkPackOperation operation) {
    const Backend *backend = migration->exchange.link.backend;
    int batch_rows = migration->exchange.islands->batch_rows;
    SCOPED_ARENA(arena);
    SlotEntry *entry = ARENA_NEW(&arena, SlotEntry, migration->exchange.slots);
    int entries = 0;
    for (int i = 0; i < plan.count; i++) {
        Transfer transfer = plan.transfer[i];
        for (int j = 0; rows[i] && transfer.round == round && j < transfer.flow.count;
             j++, entries++)
            entry[entries] = (SlotEntry){{rows[i][j], transfer.slot + j}, entries};
    }
    NkRowSlot *row_slots = ARENA_NEW(&arena, NkRowSlot, entries);
    qsort(entry, (size_t)entries, sizeof *entry, by_row);
    for (int next = 0; next < entries;) {
        int batch = entry[next].row_slot.row / batch_rows;
        int count = 0;
        for (; next < entries && entry[next].row_slot.row / batch_rows == batch; next++)
            row_slots[count++] =
                (NkRowSlot){entry[next].row_slot.row % batch_rows, entry[next].row_slot.slot};
        backend->upload(backend, migration->row_slots, row_slots,
                        (size_t)count * sizeof *row_slots);
        const ParticleField *fields = payload.fields[batch];
        for (int i = 0; i < payload.count; i++)
            launch_pack_rows(
                backend,
                &(NkPackArgs){count, operation, migration->row_slots, fields[i].data,
                              migration->exchange.buffer + migration_packed_bytes(fields, i),
                              fields[i].bytes, migration_packed_bytes(fields, payload.count)});
    }
}

static Status move_rows(const Migration *migration, const MigrationPlan *plan, Payload payload) {
    bool reverse = payload.unpack_op != NK_UNPACK;
    size_t bytes =
        plan->exchange.count > 0 ? migration_packed_bytes(payload.fields[0], payload.count) : 0;
    for (int round = 0; round < plan->exchange.rounds; round++) {
        pack_or_unpack(migration, plan->exchange, round, reverse ? plan->child : plan->parent,
                       payload, NK_PACK);
        TRY(exchange_round(&migration->exchange, plan->exchange, round, bytes, reverse));
        pack_or_unpack(migration, plan->exchange, round, reverse ? plan->parent : plan->child,
                       payload, payload.unpack_op);
    }
    return STATUS_OK;
}

Status migration_send(const Migration *migration, const MigrationPlan *plan) {
    SCOPED_ARENA(arena);
    const ParticleField **fields =
        ARENA_NEW(&arena, const ParticleField *, migration->exchange.islands->batches);
    int count = 0;
    for (int batch = 0; batch < migration->exchange.islands->batches; batch++) {
        fields[batch] = migration->population[batch]->field;
        count = migration->population[batch]->field_count;
    }
    meter_count(COUNT_MIGRATIONS, comm_is_root());
    return move_rows(migration, plan, (Payload){fields, count, NK_UNPACK});
}

Status migration_return(const Migration *migration, const MigrationPlan *plan,
                        const ParticleField *const *fields, int count, NkPackOperation addition) {
    return move_rows(migration, plan, (Payload){fields, count, addition});
}
