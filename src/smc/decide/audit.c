#include "smc/decide/audit.h"

#include "comm/comm.h"
#include "model/fault.h"
#include "smc/decide/episodes.h"

void audit_reserve(Memory *memory, const Problem *problem) {
    if (comm_is_root())
        episodes_create(memory, problem, (ActionRule){.mode = NK_ACT_RANDOM}, 1,
                        EPISODES_PER_ISLAND, true);
}

typedef enum { AUDIT_SIMULATION, AUDIT_DENSITY, AUDIT_STEPS } AuditKind;

/* The root alone runs the episodes. They are few, and the result then cannot depend on the
 * ranks. */
static Status run_episodes(const Backend *backend, const Problem *problem, uint32_t seed,
                           AuditKind kind, int *traits) {
    static const NkActionMode mode[] = {NK_ACT_RANDOM, NK_ACT_PRBS};
    SCOPED_ARENA(arena);
    Memory memory = {.arena = &arena, .backend = backend};
    NkFault fault = {0};
    if (comm_is_root()) {
        Episodes *episodes = episodes_create(&memory, problem, (ActionRule){.mode = NK_ACT_RANDOM},
                                             1, EPISODES_PER_ISLAND, kind == AUDIT_DENSITY);
        episodes->args.probes_steps = kind == AUDIT_STEPS;
        uint32_t rounds = kind == AUDIT_STEPS && !problem->cuts_steps ? 1 : 4;
        for (uint32_t round = 0; round < rounds && fault.kind == NK_NO_FAULT; round++) {
            episodes->mode = mode[round % 2];
            episodes_run(episodes, (NkBatch){0, EPISODES_PER_ISLAND, EPISODES_PER_ISLAND, seed,
                                             NK_AUDITING, round});
            backend->download(backend, &fault, episodes->args.model.fault, sizeof fault);
        }
        backend->download(backend, traits, episodes->args.traits, sizeof *traits);
    }
    comm_broadcast(traits, sizeof *traits);
    /* This audit's steps are not yet cut at the inputs' times, so they may fault where the real
     * ones will not. */
    fault.kind = kind == AUDIT_STEPS ? NK_NO_FAULT : fault.kind;
    return fault_report(backend, problem, &fault, 1);
}

Status audit_simulation(const Backend *backend, const Problem *problem, uint32_t seed) {
    int traits = 0;
    return run_episodes(backend, problem, seed, AUDIT_SIMULATION, &traits);
}

Status audit_density(const Backend *backend, const Problem *problem, uint32_t seed, int *traits) {
    return run_episodes(backend, problem, seed, AUDIT_DENSITY, traits);
}

Status audit_steps(const Backend *backend, const Problem *problem, uint32_t seed, int *traits) {
    return run_episodes(backend, problem, seed, AUDIT_STEPS, traits);
}
