#include "smc/islands/migration.h"

#include "comm/comm.h"
#include "comm/meter.h"

#include <stdlib.h>

enum { ROUNDS_FOR_ALL_ROWS = 2 };

/* A flow that starts or ends on this rank. Rows are numbered over all of this rank's islands.
 * `parent` or `child` is NULL if that end is on another rank. */
typedef struct {
    Flow flow;
    int round;
    int *parent, *child; /* [flow.count] */
} Transfer;

struct ExchangePlan {
    int rounds; /* the same on every rank */
    int count;
    Transfer *transfer; /* [count] in the forest's order, so an island's rounds never decrease */
};

size_t migration_packed_bytes(const ParticleField *fields, int count) {
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += (fields[i].bytes + 7) / 8 * 8;
    return bytes;
}

Migration migration_create(Memory *memory, const Islands *islands, Population *const *population,
                           size_t particle_bytes) {
    int max_local_islands = (islands->total + comm_size() - 1) / comm_size();
    int parent_slots =
        (max_local_islands + ROUNDS_FOR_ALL_ROWS - 1) / ROUNDS_FOR_ALL_ROWS * islands->size;
    int slots = parent_slots + islands->local_count * islands->size;
    return (Migration){islands,
                       population,
                       link_create(memory, comm_size() > 1 ? (size_t)slots * particle_bytes : 0),
                       parent_slots,
                       slots,
                       (char *)DEVICE_ARRAY(memory, double, slots, particle_bytes / sizeof(double)),
                       (NkRowSlot *)DEVICE_ARRAY(memory, int, slots, 2)};
}

/* A rank's latest round, and the number of rows that it sends in that round. */
typedef struct {
    int round, sent;
} SendCount;

static int assign_round(const Migration *migration, SendCount *send_counts, Flow flow) {
    int sender = islands_owner(migration->islands, flow.from);
    SendCount *sends = &send_counts[sender];
    int leaving = sender == islands_owner(migration->islands, flow.to) ? 0 : flow.count;
    if (sends->sent + leaving > migration->parent_slots)
        *sends = (SendCount){sends->round + 1, 0};
    sends->sent += leaving;
    return sends->round;
}

/* A host copy of the results of resampling, for all of this rank's rows. */
typedef struct {
    int *ancestor, *emigrants;
    int *cursor; /* [islands] the row that next_rows has reached in each island */
} Resampled;

static Resampled fetch_resampled(Arena *arena, const Migration *migration, int step) {
    const Islands *islands = migration->islands;
    const Backend *backend = migration->link.backend;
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

ExchangePlan *migration_plan(Arena *arena, const Migration *migration, const Forest *forest,
                             int step) {
    const Islands *islands = migration->islands;
    Arena scratch = {0};
    Resampled resampled = fetch_resampled(&scratch, migration, step);
    SendCount *send_counts = ARENA_NEW(&scratch, SendCount, comm_size());
    Transfer *transfers = ARENA_NEW(&scratch, Transfer, forest->flow_count);
    RowKind leaving =
        forest->interaction == INTERACTION_DOUBLE_BOOTSTRAP ? WHOLE_ISLAND : EMIGRANTS;
    ExchangePlan *exchange = ARENA_NEW(arena, ExchangePlan, 1);
    for (const Flow *flow = forest->flow; flow < forest->flow + forest->flow_count; flow++) {
        Transfer transfer = {
            *flow, assign_round(migration, send_counts, *flow),
            next_rows(arena, islands, resampled, leaving, flow->from, flow->count),
            next_rows(arena, islands, resampled, IMMIGRANTS, flow->to, flow->count)};
        exchange->rounds =
            transfer.round < exchange->rounds ? exchange->rounds : transfer.round + 1;
        if (transfer.parent || transfer.child)
            transfers[exchange->count++] = transfer;
    }
    exchange->transfer =
        (Transfer *)arena_copy(arena, transfers, (size_t)exchange->count * sizeof *transfers);
    arena_release(&scratch);
    return exchange;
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

/* The rows that one round packs, or the rows that it unpacks into. */
typedef struct {
    int count;
    SlotEntry *entry; /* [slots] */
} SlotList;

static int by_row(const void *first, const void *second) {
    const SlotEntry *a = first;
    const SlotEntry *b = second;
    return a->row_slot.row != b->row_slot.row ? a->row_slot.row - b->row_slot.row
                                              : a->order - b->order;
}

static void assign_slots(SlotList *list, const int *rows, int count, int first_slot) {
    for (int i = 0; rows && i < count; i++, list->count++)
        list->entry[list->count] = (SlotEntry){{rows[i], first_slot + i}, list->count};
}

static void pack_or_unpack(Arena *arena, const Migration *migration, Payload payload, SlotList list,
                           NkPackOperation operation) {
    const Backend *backend = migration->link.backend;
    int batch_rows = migration->islands->batch_rows;
    NkRowSlot *row_slots = ARENA_NEW(arena, NkRowSlot, list.count);
    qsort(list.entry, (size_t)list.count, sizeof *list.entry, by_row);
    for (int next = 0; next < list.count;) {
        int batch = list.entry[next].row_slot.row / batch_rows;
        int count = 0;
        for (; next < list.count && list.entry[next].row_slot.row / batch_rows == batch; next++)
            row_slots[count++] = (NkRowSlot){list.entry[next].row_slot.row % batch_rows,
                                             list.entry[next].row_slot.slot};
        backend->upload(backend, migration->row_slots, row_slots,
                        (size_t)count * sizeof *row_slots);
        const ParticleField *fields = payload.fields[batch];
        for (int i = 0; i < payload.count; i++)
            launch_pack_rows(backend,
                             &(NkPackArgs){count, operation, migration->row_slots, fields[i].data,
                                           migration->buffer + migration_packed_bytes(fields, i),
                                           fields[i].bytes,
                                           migration_packed_bytes(fields, payload.count)});
    }
}

/* A transfer within this rank needs no message: it is packed into and unpacked from the same
 * slots. */
static Status exchange_round(Arena *arena, const Migration *migration, Payload payload,
                             const ExchangePlan *exchange, int round) {
    bool to_children = payload.unpack_op == NK_UNPACK;
    SlotList parents = {0, ARENA_NEW(arena, SlotEntry, migration->slots)};
    SlotList children = {0, ARENA_NEW(arena, SlotEntry, migration->slots)};
    Message *messages = ARENA_NEW(arena, Message, exchange->count);
    int message_count = 0;
    int parent_slot = 0;
    int child_slot = migration->parent_slots;
    for (const Transfer *transfer = exchange->transfer;
         transfer < exchange->transfer + exchange->count; transfer++) {
        if (transfer->round != round)
            continue;
        Flow flow = transfer->flow;
        size_t stride = migration_packed_bytes(payload.fields[0], payload.count);
        int *slot = transfer->child ? &child_slot : &parent_slot;
        assign_slots(&parents, transfer->parent, flow.count, *slot);
        assign_slots(&children, transfer->child, flow.count, *slot);
        if (!transfer->parent || !transfer->child)
            messages[message_count++] =
                (Message){islands_owner(migration->islands, transfer->child ? flow.from : flow.to),
                          to_children == !transfer->child, NK_ROW(migration->buffer, *slot, stride),
                          (size_t)flow.count * stride};
        *slot += flow.count;
    }
    pack_or_unpack(arena, migration, payload, to_children ? parents : children, NK_PACK);
    TRY(link_exchange(&migration->link, messages, message_count));
    pack_or_unpack(arena, migration, payload, to_children ? children : parents, payload.unpack_op);
    return STATUS_OK;
}

static Status exchange_all_rounds(const Migration *migration, const ExchangePlan *exchange,
                                  Payload payload) {
    for (int round = 0; round < exchange->rounds; round++) {
        Arena arena = {0};
        Status status = exchange_round(&arena, migration, payload, exchange, round);
        arena_release(&arena);
        TRY(status);
    }
    return STATUS_OK;
}

Status migration_send(const Migration *migration, const ExchangePlan *exchange) {
    Arena arena = {0};
    const ParticleField **fields =
        ARENA_NEW(&arena, const ParticleField *, migration->islands->batches);
    int count = 0;
    for (int batch = 0; batch < migration->islands->batches; batch++) {
        fields[batch] = migration->population[batch]->field;
        count = migration->population[batch]->field_count;
    }
    meter_count(COUNT_MIGRATIONS, comm_is_root());
    Status status = exchange_all_rounds(migration, exchange, (Payload){fields, count, NK_UNPACK});
    arena_release(&arena);
    return status;
}

Status migration_return(const Migration *migration, const ExchangePlan *exchange,
                        const ParticleField *const *fields, int count, NkPackOperation addition) {
    return exchange_all_rounds(migration, exchange, (Payload){fields, count, addition});
}
