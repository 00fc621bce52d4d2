#include "smc/decide/information_bounds.h"

static const SampleSizes sizes_if_exact[SIZE_LEVELS] = {
    {512, 0, 0.03}, {2048, 0, 0.03}, {4096, 0, 0.03}, {8192, 0, 0}};
static const SampleSizes sizes_if_filtered[SIZE_LEVELS] = {
    {128, 16, 0.1}, {128, 64, 0.15}, {128, 256, INFINITY}, {128, 256, 0}};

SampleSizes bounds_sizes_at(const Problem *problem, const EvaluatorSettings *settings, int level) {
    bool hidden = problem_hidden_size(problem) > 0 && !settings->deterministic_state;
    SampleSizes sizes = (hidden ? sizes_if_filtered : sizes_if_exact)[level];
    sizes.samples = settings->samples > 0 ? settings->samples : sizes.samples;
    sizes.particles = hidden && settings->particles > 0 ? settings->particles : sizes.particles;
    return sizes;
}

/* The samplers to which the proposal is fitted. */
typedef struct {
    InnerSetSize set;
    int runs;
} Samplers;

/* The effort grows with the samples: first in one larger sampler, and then in several thorough
 * ones. A deterministic hidden state never gets the smallest, since it is followed step by step. */
static Samplers samplers_for(const Problem *problem, SampleSizes sizes) {
    int particles = 32 * (problem->unknowns > 4 ? problem->unknowns : 4);
    if (sizes.particles > 0)
        return (Samplers){{particles, (int)nestor_clamp(sizes.particles / 4.0, 8, 64)},
                          sizes.particles >= 256 ? 2 : 1};
    if (sizes.samples >= 4096)
        return (Samplers){{2 * particles, 1},
                          sizes.samples < 8192 ? 2 : (int)fmin(sizes.samples / 1024.0, 64)};
    int growth =
        problem_hidden_size(problem) > 0 ? 4 : (int)nestor_clamp(sizes.samples / 512.0, 1, 4);
    return (Samplers){{growth * particles, 1}, 1};
}

/* The cuts are closer together at the start, where the curve bends most and they cost least. Their
 * stride divides an island, so that the same episodes are cut on any number of ranks. */
NkCuts bounds_cuts(const Problem *problem, const EvaluatorSettings *settings) {
    enum { MIN_EPISODES = 8, AMPLE_EPISODES = 64 };
    NkCuts cuts = {.stride = EPISODES_PER_ISLAND};
    while (cuts.stride > NK_MAX_CUTS && settings->episodes / cuts.stride < AMPLE_EPISODES)
        cuts.stride /= 2;
    if (settings->with_curve && settings->goal != GOAL_REWARD &&
        settings->episodes / cuts.stride >= MIN_EPISODES)
        cuts.count = problem->horizon < NK_MAX_CUTS ? problem->horizon : NK_MAX_CUTS;
    for (int i = 0; i < cuts.count; i++)
        cuts.step[i] = (int)fmax(i, round(problem->horizon * pow((double)i / NK_MAX_CUTS, 1.5)));
    return cuts;
}

InformationBounds bounds_create(Memory *memory, const Problem *problem,
                                const EvaluatorSettings *settings, const NkEpisodeArgs *episodes,
                                int rows, int estimands) {
    SampleSizes largest = bounds_sizes_at(problem, settings, SIZE_LEVELS - 1);
    InnerSetSize size = samplers_for(problem, largest).set;
    size.particles = (int)fmax(
        size.particles, samplers_for(problem, bounds_sizes_at(problem, settings, 1)).set.particles);
    NkScratch scratch = problem_scratch(problem, memory, size, rows);
    NkBoundsArgs args = {.scratch = scratch,
                         .contrasts = settings->contrasts,
                         .unconstrained = episodes->unconstrained,
                         .parameters = episodes->parameters,
                         .set = DEVICE_SCRATCH(memory, double, scratch.teams,
                                               2 * problem_inner_set_length(problem, size)),
                         .bounds = DEVICE_ARRAY(memory, NkBounds, 1, rows),
                         .estimates = DEVICE_ARRAY(memory, NkEstimate, rows, estimands),
                         .deviations =
                             DEVICE_SCRATCH(memory, NkDeviations, scratch.teams, estimands),
                         .replay_state = inner_filter_replay_scratch(memory, problem, &scratch),
                         .hidden = episodes->hidden};
    if (largest.particles > 0) {
        InnerSetSize states = {NK_TRUTH_FILTER_FACTOR * largest.particles, 1};
        args.state_scratch = problem_scratch(problem, memory, states, scratch.teams);
        args.scratch.teams = args.state_scratch.teams;
        args.state_set = DEVICE_SCRATCH(memory, double, args.scratch.teams,
                                        problem_inner_set_length(problem, states));
    }
    return (InformationBounds){memory->backend, problem, episodes, estimands, args};
}

static NkBoundsArgs args_for(const InformationBounds *bounds, SampleSizes sizes) {
    NkBoundsArgs args = bounds->args;
    args.model = bounds->episodes->model;
    args.samples = sizes.samples;
    args.state_particles = sizes.particles;
    Samplers samplers = samplers_for(bounds->problem, sizes);
    args.particles = samplers.set.particles;
    args.scratch.replicas = samplers.set.replicas;
    args.runs = samplers.runs;
    args.moves = samplers.runs > 1 ? 16 : 8;
    return args;
}

/* `estimates` may be NULL. */
static void launch(const InformationBounds *bounds, NkBoundsArgs args, NkBounds *terms,
                   NkEstimate *estimates) {
    const Backend *backend = bounds->backend;
    size_t rows = (size_t)args.model.batch.rows;
    args.estimates = estimates ? args.estimates : NULL;
    launch_episode_bounds(backend, &args);
    if (estimates)
        backend->download(backend, estimates, args.estimates,
                          rows * (size_t)bounds->estimands * sizeof *estimates);
    args.estimates = NULL;
    args.given_targets = true;
    args.model.filter = INNER_FILTER_SLOT_FOLLOWER;
    if (problem_has_nuisance(bounds->problem))
        launch_episode_bounds(backend, &args);
    backend->download(backend, terms, args.bounds, rows * sizeof *terms);
}

void bounds_compute(const InformationBounds *bounds, SampleSizes sizes, NkBounds *terms,
                    NkEstimate *estimates) {
    launch(bounds, args_for(bounds, sizes), terms, estimates);
}

/* A quarter of the samples loosen the bound by far less than its standard error, whereas fewer
 * samplers would lose modes. */
void bounds_compute_cuts(const InformationBounds *bounds, SampleSizes sizes, NkCuts cuts,
                         NkBounds *terms) {
    NkBoundsArgs args = args_for(bounds, sizes);
    args.cuts = cuts;
    args.contrasts = 0;
    args.samples = (args.samples + 3) / 4;
    launch(bounds, args, terms, NULL);
}
