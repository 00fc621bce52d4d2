/* A small run of the SMC sampler that tempers all of the rows at once, so that their order cannot
 * hide a mode from it. */
#include "smc/fit/smc2.h"

enum { PILOT_PARTICLES = 512, PILOT_SWEEPS = 2 };

/* The pilot stops once its exponent has passed this. Its modes then have about their final places,
 * and the noise of its small filters is still tempered. */
static const double PILOT_EXPONENT = 0.25;

Status smc2_pilot(Inference *inference, int state_particles, StudentMixture modes) {
    SCOPED_ARENA(arena);
    Fit fit = {.arena = &arena,
               .inference = inference,
               .plan = {.particles = PILOT_PARTICLES,
                        .inner_particles = state_particles,
                        .iterations = PILOT_SWEEPS}};
    Smc2 *pilot =
        smc2_create(&(Memory){.arena = &arena, .backend = inference->backend}, &fit, true);
    Status status = STATUS_OK;
    do {
        smc2_prepare(pilot);
        status = smc2_advance(pilot);
    } while (status == STATUS_OK &&
             (pilot->state.sweeps > 0 || pilot->state.exponent < PILOT_EXPONENT));
    if (status == STATUS_OK) {
        smc2_draw_ancestors(pilot, pilot->count);
        smc2_fit_mixture(pilot, (NkRange){0, pilot->count}, modes);
    }
    /* Filters this small may all fail, and the pilot has then found nothing. */
    bool all_failed = pilot->state.exponent == 0 && status == STATUS_FAILED;
    return all_failed ? STATUS_OK : status;
}
