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
} Leg;

struct Itinerary {
    int rounds; /* the same on every rank */
    int count;
    Leg *leg; /* [count] in the forest's order, so an island's rounds never decrease */
};

size_t migration_bytes(const ParticleField *cargo, int count) {
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += (cargo[i].bytes + 7) / 8 * 8;
    return bytes;
}

Migration migration_create(Memory *memory, const Islands *islands, Population *const *population,
                           size_t particle_bytes) {
    int most_owned = (islands->total + comm_size() - 1) / comm_size();
    int parent_slots = (most_owned + ROUNDS_FOR_ALL_ROWS - 1) / ROUNDS_FOR_ALL_ROWS * islands->size;
    int slots = parent_slots + islands->owned * islands->size;
    return (Migration){islands,
                       population,
                       link_create(memory, comm_size() > 1 ? (size_t)slots * particle_bytes : 0),
                       parent_slots,
                       slots,
                       (char *)DEVICE_ARRAY(memory, double, slots, particle_bytes / sizeof(double)),
                       (NkSeat *)DEVICE_ARRAY(memory, int, slots, 2)};
}

/* A rank's latest round, and the number of rows that it sends in that round. */
typedef struct {
    int round, leaving;
} Booking;

static int book(const Migration *migration, Booking *bookings, Flow flow) {
    int sender = islands_owner(migration->islands, flow.from);
    Booking *booking = &bookings[sender];
    int leaving = sender == islands_owner(migration->islands, flow.to) ? 0 : flow.count;
    if (booking->leaving + leaving > migration->parent_slots)
        *booking = (Booking){booking->round + 1, 0};
    booking->leaving += leaving;
    return booking->round;
}

/* A host copy of the results of resampling, for all of this rank's rows. */
typedef struct {
    int *ancestor, *emigrants;
    int *cursor; /* [islands] the row that next_rows has reached in each island */
} Outcome;

static Outcome fetch_outcome(Arena *arena, const Migration *migration, int step) {
    const Islands *islands = migration->islands;
    const Backend *backend = migration->link.backend;
    size_t rows = (size_t)islands->owned * (size_t)islands->size;
    Outcome outcome = {ARENA_NEW(arena, int, rows), ARENA_NEW(arena, int, rows),
                       ARENA_NEW(arena, int, islands->owned)};
    for (int batch = 0; batch < islands->batches; batch++) {
        const Population *own = migration->population[batch];
        size_t bytes = (size_t)own->batch.rows * sizeof(int);
        backend->download(backend, NK_ROW(outcome.ancestor, batch, islands->batch_rows),
                          NK_ROW(own->ancestor, step, own->batch.rows), bytes);
        backend->download(backend, NK_ROW(outcome.emigrants, batch, islands->batch_rows),
                          own->emigrants, bytes);
    }
    return outcome;
}

typedef enum { EMIGRANTS, WHOLE_ISLAND, IMMIGRANTS } Travellers;

/* Returns an island's next `count` rows that emigrate or await an immigrant, or NULL if another
 * rank holds the island. No island both sends and receives. The search stays within the island,
 * even on the zeros that a failed device gives. */
static int *next_rows(Arena *arena, const Islands *islands, Outcome outcome, Travellers who,
                      int island, int count) {
    if (islands_owner(islands, island) != comm_rank())
        return NULL;
    int first = (island - islands->first) * islands->size;
    int *at = &outcome.cursor[island - islands->first];
    int *rows = ARENA_NEW(arena, int, count);
    for (int i = 0; i < count; i++) {
        while (*at < islands->size - 1 &&
               (who == IMMIGRANTS ? outcome.ancestor[first + *at] != NK_IMMIGRANT
                                  : outcome.emigrants[first + *at] <= 0))
            (*at)++;
        rows[i] = first + (who == WHOLE_ISLAND ? i : *at);
        outcome.emigrants[rows[i]]--;
        outcome.ancestor[rows[i]] = 0;
    }
    return rows;
}

Itinerary *migration_plan(Arena *arena, const Migration *migration, const Forest *forest,
                          int step) {
    const Islands *islands = migration->islands;
    Arena scratch = {0};
    Outcome outcome = fetch_outcome(&scratch, migration, step);
    Booking *bookings = ARENA_NEW(&scratch, Booking, comm_size());
    Leg *legs = ARENA_NEW(&scratch, Leg, forest->flow_count);
    Travellers leaving =
        forest->interaction == INTERACTION_DOUBLE_BOOTSTRAP ? WHOLE_ISLAND : EMIGRANTS;
    Itinerary *itinerary = ARENA_NEW(arena, Itinerary, 1);
    for (const Flow *flow = forest->flow; flow < forest->flow + forest->flow_count; flow++) {
        Leg leg = {*flow, book(migration, bookings, *flow),
                   next_rows(arena, islands, outcome, leaving, flow->from, flow->count),
                   next_rows(arena, islands, outcome, IMMIGRANTS, flow->to, flow->count)};
        itinerary->rounds = leg.round < itinerary->rounds ? itinerary->rounds : leg.round + 1;
        if (leg.parent || leg.child)
            legs[itinerary->count++] = leg;
    }
    itinerary->leg = (Leg *)arena_copy(arena, legs, (size_t)itinerary->count * sizeof *legs);
    arena_release(&scratch);
    return itinerary;
}

/* The fields that an exchange moves, and what is done with them on arrival. */
typedef struct {
    const ParticleField *const *arrays; /* [batches][count] */
    int count;
    /* NK_UNPACK sends from parent to child, and an addition from child to parent. */
    NkTransit arrival;
} Freight;

/* A row and its buffer slot. `order` follows the transfers, and so fixes an order of additions that
 * does not depend on the ranks. */
typedef struct {
    NkSeat seat;
    int order;
} Ticket;

/* The rows that one round packs, or the rows that it unpacks into. */
typedef struct {
    int count;
    Ticket *ticket; /* [slots] */
} Side;

static int by_row(const void *first, const void *second) {
    const Ticket *a = first;
    const Ticket *b = second;
    return a->seat.row != b->seat.row ? a->seat.row - b->seat.row : a->order - b->order;
}

static void take_seats(Side *side, const int *rows, int count, int first_slot) {
    for (int i = 0; rows && i < count; i++, side->count++)
        side->ticket[side->count] = (Ticket){{rows[i], first_slot + i}, side->count};
}

static void transit(Arena *arena, const Migration *migration, Freight freight, Side side,
                    NkTransit what) {
    const Backend *backend = migration->link.backend;
    int batch_rows = migration->islands->batch_rows;
    NkSeat *seats = ARENA_NEW(arena, NkSeat, side.count);
    qsort(side.ticket, (size_t)side.count, sizeof *side.ticket, by_row);
    for (int next = 0; next < side.count;) {
        int batch = side.ticket[next].seat.row / batch_rows;
        int count = 0;
        for (; next < side.count && side.ticket[next].seat.row / batch_rows == batch; next++)
            seats[count++] =
                (NkSeat){side.ticket[next].seat.row % batch_rows, side.ticket[next].seat.slot};
        backend->upload(backend, migration->seats, seats, (size_t)count * sizeof *seats);
        const ParticleField *arrays = freight.arrays[batch];
        for (int i = 0; i < freight.count; i++)
            launch_pack_rows(backend, &(NkPackArgs){count, what, migration->seats, arrays[i].data,
                                                    migration->buffer + migration_bytes(arrays, i),
                                                    arrays[i].bytes,
                                                    migration_bytes(arrays, freight.count)});
    }
}

/* A transfer within this rank needs no message: it is packed into and unpacked from the same
 * slots. */
static Status travel_round(Arena *arena, const Migration *migration, Freight freight,
                           const Itinerary *itinerary, int round) {
    bool outward = freight.arrival == NK_UNPACK;
    Side parents = {0, ARENA_NEW(arena, Ticket, migration->slots)};
    Side children = {0, ARENA_NEW(arena, Ticket, migration->slots)};
    Message *parcels = ARENA_NEW(arena, Message, itinerary->count);
    int parcel_count = 0;
    int parent_slot = 0;
    int child_slot = migration->parent_slots;
    for (const Leg *leg = itinerary->leg; leg < itinerary->leg + itinerary->count; leg++) {
        if (leg->round != round)
            continue;
        Flow flow = leg->flow;
        size_t stride = migration_bytes(freight.arrays[0], freight.count);
        int *slot = leg->child ? &child_slot : &parent_slot;
        take_seats(&parents, leg->parent, flow.count, *slot);
        take_seats(&children, leg->child, flow.count, *slot);
        if (!leg->parent || !leg->child)
            parcels[parcel_count++] =
                (Message){islands_owner(migration->islands, leg->child ? flow.from : flow.to),
                          outward == !leg->child, NK_ROW(migration->buffer, *slot, stride),
                          (size_t)flow.count * stride};
        *slot += flow.count;
    }
    transit(arena, migration, freight, outward ? parents : children, NK_PACK);
    TRY(link_exchange(&migration->link, parcels, parcel_count));
    transit(arena, migration, freight, outward ? children : parents, freight.arrival);
    return STATUS_OK;
}

static Status travel(const Migration *migration, const Itinerary *itinerary, Freight freight) {
    for (int round = 0; round < itinerary->rounds; round++) {
        Arena arena = {0};
        Status status = travel_round(&arena, migration, freight, itinerary, round);
        arena_release(&arena);
        TRY(status);
    }
    return STATUS_OK;
}

Status migration_send(const Migration *migration, const Itinerary *itinerary) {
    Arena arena = {0};
    const ParticleField **cargo =
        ARENA_NEW(&arena, const ParticleField *, migration->islands->batches);
    int count = 0;
    for (int batch = 0; batch < migration->islands->batches; batch++) {
        cargo[batch] = migration->population[batch]->cargo;
        count = migration->population[batch]->cargo_count;
    }
    meter_count(COUNT_MIGRATIONS, comm_is_root());
    Status status = travel(migration, itinerary, (Freight){cargo, count, NK_UNPACK});
    arena_release(&arena);
    return status;
}

Status migration_return(const Migration *migration, const Itinerary *itinerary,
                        const ParticleField *const *arrays, int count, NkTransit addition) {
    return travel(migration, itinerary, (Freight){arrays, count, addition});
}
