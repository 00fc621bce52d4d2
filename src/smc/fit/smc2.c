/* SMC^2 (Chopin, Jacob and Papaspiliopoulos, 2013). With an exact likelihood it is IBIS (Chopin,
 * 2002), and with one block for all times it is the tempered sampler of Del Moral, Doucet and Jasra
 * (2006). The data are added in blocks of times, and each block's likelihood is tempered. */
#include "smc/fit/smc2.h"

static Status step(void *self) {
    Smc2 *sampler = self;
    sampler->fit->resumable.restart_reason = NULL;
    smc2_prepare(sampler);
    return sampler->state.final_move_done > 0 ? smc2_diagnose(sampler) : smc2_advance(sampler);
}

/* A block's cost is proportional to the number of times up to its end, and its exponents grow about
 * geometrically. */
static double progress(const void *self) {
    const Smc2 *sampler = self;
    int block = (int)sampler->state.block;
    if (sampler->extra.verdict != SMC_RUNNING || block == 0)
        return sampler->extra.verdict != SMC_RUNNING;
    double done = 0;
    double total = 0;
    for (int i = 1; i <= sampler->blocks; i++) {
        bool current = i <= block && i >= block - sampler->extra.merged_blocks;
        double fraction = current ? 0.9 / (1 - log10(sampler->state.exponent)) : i < block;
        done += fraction * block_end(sampler, i);
        total += block_end(sampler, i);
    }
    return done / total;
}

static Status conclude(void *self) {
    Smc2 *sampler = self;
    Fit *fit = sampler->fit;
    /* The draws are shuffled, since resampling leaves related particles adjacent. */
    NestorStream stream = inference_stream(fit->inference, 0, -1);
    for (int i = 0; i < sampler->count; i++) {
        double *shuffled = fit_draw(fit, (int)(nestor_random_uniform(&stream) * (i + 1)), 0);
        copy_doubles(fit_draw(fit, i, 0), shuffled, (size_t)sampler->unknowns + 1);
        copy_doubles(shuffled, particle_of(sampler, i), (size_t)sampler->unknowns);
        shuffled[sampler->unknowns] =
            likelihood_of(sampler, i)[UNTEMPERED] + likelihood_of(sampler, i)[TEMPERED];
    }
    arena_release(sampler->posterior.filter_arena);
    fit->acceptance = sampler->state.acceptance;
    fit->state_particles =
        inference_is_noisy(fit->inference) ? (int)sampler->state.inner_particles : 0;
    smc2_report(sampler);
    return STATUS_OK;
}

static void create(Memory *memory, Fit *fit) {
    enum { REFERENCE_DOF = 4 };
    Smc2 *sampler = smc2_create(memory, fit, fit->plan.method == &fit_tempered);
    int size = sampler->unknowns;
    size_t count = (size_t)sampler->count;
    sampler->merges_blocks = fit->plan.method == &fit_smc2 && !inference_is_noisy(fit->inference);
    sampler->reference = student_mixture_create(memory, size, max_known_modes(size));
    if (inference_is_noisy(fit->inference))
        sampler->reference.dof = REFERENCE_DOF;
    Resumable *resumable = &fit->resumable;
    *resumable = (Resumable){.self = sampler, .step = step, .progress = progress};
    RESUMABLE_STATE(resumable, &sampler->state);
    const CheckpointField fields[] = {
        {"particles", sampler->particle, .count = count * sampler->length},
        {"origins", sampler->resampled, .count = count * sampler->length},
        {"log_weight", sampler->log_weight, .count = count},
        {"more", (double *)&sampler->extra, sizeof sampler->extra / sizeof(double), .grows = true,
         .optional = true},
        {"island", sampler->island, count, .optional = true},
        {"anchor", sampler->reference.values, student_mixture_length(sampler->reference),
         .grows = true, .optional = true}};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        resumable_add_field(resumable, fields[i]);
    fit->conclude = conclude;
    fit->draws = sampler->count;
    fit->trace = HOST_ARRAY(memory, double, count, size + 1);
    if (memory->counting && !fit->inference->tape)
        likelihood_create(memory, fit->inference, sampler->count,
                          fit->plan.inner_particles ? fit->plan.inner_particles
                                                    : FIRST_INNER_PARTICLES);
}

/* With no hidden noise, a parameter particle costs as little as it does in IBIS. */
static void choose_sizes(FitPlan *plan, const Inference *inference) {
    if (inference->method->kind != FILTER_NOISELESS)
        return;
    plan->particles = plan->particles ? plan->particles : fit_ibis.defaults.particles;
    plan->iterations = plan->iterations ? plan->iterations : fit_ibis.defaults.iterations;
}

const FitMethod fit_smc2 = {"smc2",
                            FIT_SMC_SAMPLER,
                            create,
                            .defaults = {.particles = 1000, .iterations = 24},
                            .uses_tape = true,
                            .choose_sizes = choose_sizes};

const FitMethod fit_ibis = {"ibis",
                            FIT_SMC_SAMPLER,
                            create,
                            FIT_NEEDS_EXACT_LIKELIHOOD,
                            .defaults = {.particles = 4000, .iterations = 60},
                            .uses_tape = true};

const FitMethod fit_tempered = {"tempered",
                                FIT_SMC_SAMPLER,
                                create,
                                FIT_NEEDS_EXACT_LIKELIHOOD,
                                .defaults = {.particles = 4000, .iterations = 60},
                                .uses_tape = true};
