#include "comm/exchange.h"

#include "comm/comm.h"

Exchange exchange_create(Memory *memory, const Islands *islands, int island_size,
                         size_t particle_bytes) {
    int max_local_islands = (islands->total + comm_size() - 1) / comm_size();
    int outbox_slots = comm_size() > 1 ? (max_local_islands + 1) / 2 * island_size : 0;
    int slots = outbox_slots + islands->local_count * island_size;
    return (Exchange){islands,
                      link_create(memory, comm_size() > 1 ? (size_t)slots * particle_bytes : 0),
                      outbox_slots, slots,
                      (char *)DEVICE_ARRAY(memory, double, slots, particle_bytes / sizeof(double))};
}

ExchangePlan exchange_plan(Arena *arena, const Exchange *exchange, const Flow *flow, int count) {
    SCOPED_ARENA(scratch);
    int *round = ARENA_NEW(&scratch, int, comm_size()); /* each rank's latest */
    int *sent = ARENA_NEW(&scratch, int, comm_size());  /* in that round */
    Transfer *transfer = ARENA_NEW(&scratch, Transfer, count);
    ExchangePlan plan = {0, 0, NULL};
    for (int i = 0, arrival_slot = exchange->outbox_slots; i < count; i++) {
        int sender = islands_owner(exchange->islands, flow[i].from);
        int receiver = islands_owner(exchange->islands, flow[i].to);
        int leaving = sender == receiver ? 0 : flow[i].count;
        if (sent[sender] + leaving > exchange->outbox_slots) {
            round[sender]++;
            sent[sender] = 0;
        }
        bool to_here = receiver == comm_rank();
        if (to_here || sender == comm_rank())
            transfer[plan.count++] = (Transfer){flow[i],
                                                i,
                                                round[sender],
                                                to_here ? arrival_slot : sent[sender],
                                                sender == comm_rank(),
                                                to_here};
        arrival_slot += to_here ? flow[i].count : 0;
        sent[sender] += leaving;
        plan.rounds = round[sender] < plan.rounds ? plan.rounds : round[sender] + 1;
    }
    plan.transfer = (Transfer *)arena_copy(arena, transfer, (size_t)plan.count * sizeof *transfer);
    return plan;
}

/* A transfer within this rank needs no message: it is packed into and unpacked from the same
 * slots. */
Status exchange_round(const Exchange *exchange, ExchangePlan plan, int round, size_t particle_bytes,
                      bool reverse) {
    SCOPED_ARENA(arena);
    Message *message = ARENA_NEW(&arena, Message, plan.count);
    int count = 0;
    for (const Transfer *transfer = plan.transfer; transfer < plan.transfer + plan.count;
         transfer++)
        if (transfer->round == round && transfer->from_here != transfer->to_here)
            message[count++] =
                (Message){islands_owner(exchange->islands, transfer->to_here ? transfer->flow.from
                                                                             : transfer->flow.to),
                          transfer->from_here != reverse,
                          NK_ROW(exchange->buffer, transfer->slot, particle_bytes),
                          (size_t)transfer->flow.count * particle_bytes};
    return link_exchange(&exchange->link, message, count);
}
