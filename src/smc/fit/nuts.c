/* The No-U-Turn sampler (Hoffman and Gelman, 2014), with multinomial sampling along a trajectory
 * (Betancourt, 2017). A chain is a vector lane, and the chains of a group double their trajectories
 * in step. All chains share one metric, which the warm-up fits to their pooled draws. */
#include "smc/fit/fit.h"
#include "smc/fit/hamiltonian.h"

enum { MAX_DEPTH = 10, MAX_METRIC_DRAWS = 4096 };

/* The fractions of the warm-up at which the metric is refitted, to the draws since the last fit. */
static const double WINDOW_ENDS[] = {0.04, 0.08, 0.14, 0.22, 0.34, 0.52, 0.8};

/* The first and the highest target acceptance rates, and the gain of the step's adaptation. */
static const double FIRST_TARGET = 0.8, MAX_TARGET = 0.99, STEP_GAIN = 0.6;

/* A larger fraction of divergent transitions raises the target, and fails the fit once that can
 * rise no further. */
static const double MAX_DIVERGENT_FRACTION = 2e-4;

/* A chain whose estimated log mass is below the best by this much, plus 1 for each unknown, is in a
 * mode of negligible mass. */
static const double MAX_LOG_MASS_GAP = 8;

/* What follows a chain's unconstrained parameters. CROSSINGS counts how often its acceptance has
 * crossed the target, which sets the gain of the step's adaptation (Kesten, 1958). */
enum { LOG_LIKELIHOOD, ACCEPTANCE, DIVERGED, LOG_STEP, CROSSINGS, LAST_ERROR, CHAIN_VALUES };

/* A tree's arrays, each [unknowns]. The sums are of momenta. For the U-turn tests inside a subtree,
 * the momentum and the sum are checkpointed at the first leaf of each of its own subtrees. */
enum {
    FAR_POSITION,
    FAR_MOMENTUM,
    FAR_FORCE,
    CHOSEN,
    CANDIDATE,
    MOMENTUM_SUM,
    SUBTREE_SUM,
    CHECKPOINT_MOMENTUM,
    CHECKPOINT_SUM = CHECKPOINT_MOMENTUM + MAX_DEPTH,
    TREE_ARRAYS = CHECKPOINT_SUM + MAX_DEPTH
};

/* The trajectories of one group. Each is oriented so that it grows forwards from its near end,
 * which is in the group's PointGroup and Trajectory. Weights are relative to the starting
 * point's. */
typedef struct {
    Lanes start_log_weight, weight, subtree_weight;
    Lanes chosen_log_likelihood, candidate_log_likelihood;
    Lanes acceptance, leaves, diverged;
    Lanes *arrays; /* [TREE_ARRAYS][unknowns] */
    NestorStream stream;
} Tree;

typedef struct {
    Fit *fit;
    int size, chains;
    size_t length; /* of one chain's row */
    struct {
        double done, window_start, target;
        double accepted, divergent; /* sums since the window's start */
    } state;
    double *chain; /* [chains][length] */
    double *metric;
    double *trace; /* [warmup + iterations][chains][unknowns + 1] */
    uint32_t round;
    LogPosterior posterior;
    PointGroup *points;
    Trajectory *trajectories;
    Tree *trees;
    Lanes *arrays;
} Nuts;

static Lanes *array_of(const Nuts *nuts, const Tree *tree, int array) {
    return NK_ROW(tree->arrays, array, nuts->size);
}

static double *chain_values(const Nuts *nuts, int chain) {
    return NK_ROW(nuts->chain, chain, nuts->length) + nuts->size;
}

static double *trace_of(const Nuts *nuts, double iteration, int chain) {
    return NK_ROW(nuts->trace, iteration * nuts->chains + chain, nuts->size + 1);
}

static void load_chains(const Nuts *nuts, int workspace, int group) {
    NkRange range = nk_subrange(group, NK_VECTOR, nuts->chains);
    Tree *tree = nuts->trees + workspace;
    Trajectory *trajectory = nuts->trajectories + workspace;
    *tree = (Tree){.weight = lanes_of(1),
                   .arrays = NK_ROW(nuts->arrays, workspace * TREE_ARRAYS, nuts->size),
                   .stream = inference_stream(nuts->fit->inference, nuts->round, group)};
    lanes_load(nuts->size, NK_ROW(nuts->chain, range.first, nuts->length), nuts->length,
               range.count, nuts->points[workspace].unconstrained);
    /* The step is jittered, since at some step sizes the U-turns of a normal posterior are
     * missed. */
    double jitter = 0.85 + 0.3 * nestor_random_uniform(&tree->stream);
    for (int lane = 0; lane < NK_VECTOR; lane++) {
        nuts->points[workspace].active.at[lane] = lane < range.count;
        trajectory->step.at[lane] = jitter * exp(chain_values(nuts, range.first + lane)[LOG_STEP]);
    }
    trajectory->metric = nuts->metric;
    lanes_normal(nuts->size, &tree->stream, trajectory->momentum);
}

static void start_tree(const Nuts *nuts, int workspace) {
    Tree *tree = nuts->trees + workspace;
    const PointGroup *points = nuts->points + workspace;
    const Trajectory *trajectory = nuts->trajectories + workspace;
    tree->start_log_weight = hamiltonian_log_weight(&nuts->posterior, points, trajectory);
    tree->chosen_log_likelihood = points->log_likelihood.tempered;
    lanes_copy(nuts->size, points->unconstrained, array_of(nuts, tree, CHOSEN));
    lanes_copy(nuts->size, points->unconstrained, array_of(nuts, tree, FAR_POSITION));
    lanes_copy(nuts->size, trajectory->force, array_of(nuts, tree, FAR_FORCE));
    lanes_copy(nuts->size, trajectory->momentum, array_of(nuts, tree, FAR_MOMENTUM));
    lanes_copy(nuts->size, trajectory->momentum, array_of(nuts, tree, MOMENTUM_SUM));
}

NESTOR_INLINE void swap_if(int size, const Lanes *mask, double sign, Lanes *first, Lanes *second) {
    for (int i = 0; i < size; i++) {
        EACH_LANE(lane) {
            double a = first[i].at[lane];
            double b = second[i].at[lane];
            first[i].at[lane] = mask->at[lane] < 0.5 ? sign * b : a;
            second[i].at[lane] = mask->at[lane] < 0.5 ? sign * a : b;
        }
    }
}

/* Reverses each trajectory with probability 1/2, so that it grows backwards in time. */
CPU_DISPATCH static void choose_directions(const Nuts *nuts, int workspace) {
    Tree *tree = nuts->trees + workspace;
    const Trajectory *trajectory = nuts->trajectories + workspace;
    const Lanes uniform = lanes_uniform(&tree->stream);
    swap_if(nuts->size, &uniform, 1, nuts->points[workspace].unconstrained,
            array_of(nuts, tree, FAR_POSITION));
    swap_if(nuts->size, &uniform, 1, trajectory->force, array_of(nuts, tree, FAR_FORCE));
    swap_if(nuts->size, &uniform, -1, trajectory->momentum, array_of(nuts, tree, FAR_MOMENTUM));
    swap_if(nuts->size, &uniform, -1, array_of(nuts, tree, MOMENTUM_SUM),
            array_of(nuts, tree, MOMENTUM_SUM));
    for (int i = 0; i < nuts->size; i++)
        array_of(nuts, tree, SUBTREE_SUM)[i] = lanes_of(0);
    tree->subtree_weight = lanes_of(0);
}

/* Deactivates the trajectories that have made a U-turn between the momenta `first` and `last`. The
 * momenta from first to last add up to sum + sign x other. */
NESTOR_INLINE void stop_at_u_turn(int size, const Lanes *first, const Lanes *last, const Lanes *sum,
                                  double sign, const Lanes *other, Lanes *active) {
    Lanes along_first = lanes_of(0);
    Lanes along_last = lanes_of(0);
    for (int i = 0; i < size; i++) {
        EACH_LANE(lane) {
            double rho = sum[i].at[lane] + sign * other[i].at[lane] -
                         0.5 * (first[i].at[lane] + last[i].at[lane]);
            along_first.at[lane] += rho * first[i].at[lane];
            along_last.at[lane] += rho * last[i].at[lane];
        }
    }
    EACH_LANE(lane) {
        active->at[lane] =
            nestor_and(along_first.at[lane] > 0, along_last.at[lane] > 0) ? active->at[lane] : 0;
    }
}

/* Adds the point that a leapfrog step has reached to the subtree, as leaf number `leaf`. A subtree
 * that diverges or contains a U-turn is rejected whole. */
CPU_DISPATCH static void add_leaf(const Nuts *nuts, int workspace, unsigned leaf) {
    Tree *tree = nuts->trees + workspace;
    PointGroup *points = nuts->points + workspace;
    const Lanes *momentum = nuts->trajectories[workspace].momentum;
    Lanes *sum = array_of(nuts, tree, SUBTREE_SUM);
    const Lanes log_weight =
        hamiltonian_log_weight(&nuts->posterior, points, nuts->trajectories + workspace);
    const Lanes uniform = lanes_uniform(&tree->stream);
    Lanes selected;
    EACH_LANE(lane) {
        double active = points->active.at[lane];
        double log_ratio = log_weight.at[lane] - tree->start_log_weight.at[lane];
        double weight = nestor_and(active > 0, log_ratio > -MAX_ENERGY_ERROR)
                            ? nestor_exp(nestor_min(log_ratio, 600))
                            : 0;
        tree->acceptance.at[lane] += nestor_min(weight, 1);
        tree->leaves.at[lane] += active;
        /* Meeting a point of zero density does not count as a divergence. */
        tree->diverged.at[lane] +=
            nestor_and(-MAX_ENERGY_ERROR > log_ratio, log_ratio > -INFINITY) ? active : 0;
        tree->subtree_weight.at[lane] += weight;
        selected.at[lane] = weight - uniform.at[lane] * tree->subtree_weight.at[lane];
        points->active.at[lane] = log_ratio > -MAX_ENERGY_ERROR ? active : 0;
    }
    lanes_copy_if(nuts->size, &selected, points->unconstrained, array_of(nuts, tree, CANDIDATE));
    lanes_copy_if(1, &selected, &points->log_likelihood.tempered, &tree->candidate_log_likelihood);
    int checkpoint = __builtin_popcount(leaf >> 1);
    if (leaf % 2 == 0) {
        lanes_copy(nuts->size, momentum, array_of(nuts, tree, CHECKPOINT_MOMENTUM + checkpoint));
        lanes_copy(nuts->size, sum, array_of(nuts, tree, CHECKPOINT_SUM + checkpoint));
    }
    lanes_axpy(nuts->size, (Lanes[]){lanes_of(1)}, momentum, sum);
    for (; leaf % 2 == 1; leaf /= 2, checkpoint--)
        stop_at_u_turn(nuts->size, array_of(nuts, tree, CHECKPOINT_MOMENTUM + checkpoint), momentum,
                       sum, -1, array_of(nuts, tree, CHECKPOINT_SUM + checkpoint), &points->active);
}

CPU_DISPATCH static void join_subtree(const Nuts *nuts, int workspace) {
    Tree *tree = nuts->trees + workspace;
    PointGroup *points = nuts->points + workspace;
    const Lanes uniform = lanes_uniform(&tree->stream);
    Lanes selected;
    EACH_LANE(lane) {
        selected.at[lane] = points->active.at[lane] * (tree->subtree_weight.at[lane] -
                                                       uniform.at[lane] * tree->weight.at[lane]);
        tree->weight.at[lane] += tree->subtree_weight.at[lane];
    }
    lanes_copy_if(nuts->size, &selected, array_of(nuts, tree, CANDIDATE),
                  array_of(nuts, tree, CHOSEN));
    lanes_copy_if(1, &selected, &tree->candidate_log_likelihood, &tree->chosen_log_likelihood);
    stop_at_u_turn(nuts->size, array_of(nuts, tree, FAR_MOMENTUM),
                   nuts->trajectories[workspace].momentum, array_of(nuts, tree, MOMENTUM_SUM), 1,
                   array_of(nuts, tree, SUBTREE_SUM), &points->active);
    lanes_axpy(nuts->size, (Lanes[]){lanes_of(1)}, array_of(nuts, tree, SUBTREE_SUM),
               array_of(nuts, tree, MOMENTUM_SUM));
}

static void store_chains(const Nuts *nuts, int workspace, int group) {
    NkRange range = nk_subrange(group, NK_VECTOR, nuts->chains);
    const Tree *tree = nuts->trees + workspace;
    lanes_store(nuts->size, array_of(nuts, tree, CHOSEN),
                NK_ROW(nuts->chain, range.first, nuts->length), nuts->length, range.count);
    for (int lane = 0; lane < range.count; lane++) {
        double *values = chain_values(nuts, range.first + lane);
        values[LOG_LIKELIHOOD] = tree->chosen_log_likelihood.at[lane];
        values[ACCEPTANCE] = tree->acceptance.at[lane] / tree->leaves.at[lane];
        values[DIVERGED] = tree->diverged.at[lane];
    }
}

static bool any_active(const Nuts *nuts, int workspace, int count) {
    double active = 0;
    for (int i = workspace; i < workspace + count; i++)
        for (int lane = 0; lane < NK_VECTOR; lane++)
            active += nuts->points[i].active.at[lane];
    return log_posterior_any(&nuts->posterior, active > 0);
}

static Status transition(void *context, int workspace, NkRange groups) {
    Nuts *nuts = context;
    int end = workspace + groups.count;
    /* Until the metric has been fitted a few times, long trajectories would only waste time. */
    int max_depth = nuts->state.done < 0.14 * nuts->fit->plan.warmup ? MAX_DEPTH - 4 : MAX_DEPTH;
    for (int i = 0; i < groups.count; i++)
        load_chains(nuts, workspace + i, groups.first + i);
    TRY(hamiltonian_evaluate(&nuts->posterior, nuts->points, nuts->trajectories, workspace,
                             groups.count));
    for (int i = workspace; i < end; i++)
        start_tree(nuts, i);
    bool growing = true;
    for (int depth = 0; depth < max_depth && growing; depth++) {
        for (int i = workspace; i < end; i++)
            choose_directions(nuts, i);
        for (unsigned leaf = 0; leaf < 1U << depth && growing; leaf++) {
            TRY(hamiltonian_leapfrog(&nuts->posterior, nuts->points, nuts->trajectories, workspace,
                                     groups.count));
            for (int i = workspace; i < end; i++)
                add_leaf(nuts, i, leaf);
            growing = any_active(nuts, workspace, groups.count);
        }
        for (int i = workspace; i < end; i++)
            join_subtree(nuts, i);
        growing = any_active(nuts, workspace, groups.count);
    }
    for (int i = 0; i < groups.count; i++)
        store_chains(nuts, workspace + i, groups.first + i);
    return STATUS_OK;
}

/* Replaces starts by plain draws from the prior. The best of many draws all lie in the highest
 * mode, and would not reveal the others. */
static Status disperse_starts(Arena *arena, Inference *inference, int count,
                              double *unconstrained) {
    int size = inference->problem->unknowns;
    double *drawn = ARENA_NEW(arena, double, (size_t)count *(size_t)size);
    double *value = ARENA_NEW(arena, double, count);
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    for (int i = 0; i < count; i++)
        transform_draw_prior(inference->problem, &stream, NK_ROW(drawn, i, size));
    TRY(likelihood_replicates(inference, (LikelihoodRequest){drawn, count, 0, 1, 0}, value));
    for (int i = 0; i < count; i++)
        if (isfinite(value[i]))
            copy_doubles(NK_ROW(unconstrained, i, size), NK_ROW(drawn, i, size), (size_t)size);
    return STATUS_OK;
}

static Status begin(Nuts *nuts) {
    Inference *inference = nuts->fit->inference;
    double width[PROBLEM_MAX_UNKNOWNS];
    SCOPED_ARENA(arena);
    double *unconstrained = ARENA_NEW(&arena, double, (size_t)nuts->chains *(size_t)nuts->size);
    TRY(likelihood_starts(inference, 0, 1, nuts->chains, unconstrained));
    int from_prior = 3 * nuts->chains / 4;
    if (from_prior > 0)
        TRY(disperse_starts(&arena, inference, from_prior,
                            NK_ROW(unconstrained, nuts->chains - from_prior, nuts->size)));
    for (int i = 0; i < nuts->chains; i++)
        copy_doubles(NK_ROW(nuts->chain, i, nuts->length), NK_ROW(unconstrained, i, nuts->size),
                     (size_t)nuts->size);
    TRY(likelihood_widths(inference, nuts->chain, 0, width));
    for (int i = 0; i < nuts->size; i++) {
        NK_CELL(nuts->metric, i, nuts->size, i) = fmin(width[i], inference->typical_scale[i]);
        nuts->posterior.difference_step[i] = 1e-6 * fmin(width[i], inference->typical_scale[i]);
    }
    nuts->state.target = FIRST_TARGET;
    return STATUS_OK;
}

static void adapt_steps(const Nuts *nuts) {
    for (int i = 0; i < nuts->chains; i++) {
        double *values = chain_values(nuts, i);
        double error = values[ACCEPTANCE] - nuts->state.target;
        values[CROSSINGS] += error * values[LAST_ERROR] < 0;
        values[LAST_ERROR] = error;
        values[LOG_STEP] +=
            STEP_GAIN * error / sqrt((1 - nuts->state.target) * (1 + values[CROSSINGS]));
        values[LOG_STEP] = fmin(values[LOG_STEP], 3);
    }
}

/* A chain's own step reflects only where it has been lately, so all take the mean log step. */
static void pool_steps(const Nuts *nuts) {
    double mean = sample_mean_sd((Sample){chain_values(nuts, 0) + LOG_STEP, (size_t)nuts->chains,
                                          nuts->length})
                      .mean;
    for (int i = 0; i < nuts->chains; i++)
        chain_values(nuts, i)[LOG_STEP] = mean;
}

/* The log of the mass around a chain, up to a constant: its log density plus its entropy over the
 * window, as if it were normal. The density alone would favour a narrow mode over a wide one. */
static double log_mass(const Nuts *nuts, int chain) {
    double sum = chain_values(nuts, chain)[LOG_LIKELIHOOD] +
                 transform_log_prior(nuts->fit->inference->problem,
                                     NK_ROW(nuts->chain, chain, nuts->length));
    for (int i = 0; i < nuts->size; i++)
        sum += log(sample_mean_sd((Sample){trace_of(nuts, nuts->state.window_start, chain) + i,
                                           (size_t)(nuts->state.done - nuts->state.window_start),
                                           (size_t)nuts->chains * (size_t)(nuts->size + 1)})
                       .sd);
    return fmax(sum, -INFINITY);
}

static void replace_stuck_chains(const Nuts *nuts) {
    SCOPED_ARENA(arena);
    double *mass = ARENA_NEW(&arena, double, nuts->chains);
    int best = 0;
    for (int i = 0; i < nuts->chains; i++) {
        mass[i] = log_mass(nuts, i);
        best = mass[i] > mass[best] ? i : best;
    }
    for (int i = 0; i < nuts->chains; i++)
        if (mass[i] < mass[best] - MAX_LOG_MASS_GAP - nuts->size)
            copy_doubles(NK_ROW(nuts->chain, i, nuts->length),
                         NK_ROW(nuts->chain, best, nuts->length), nuts->length);
}

/* Cuts the rate of rejections to a third. */
static void raise_target(Nuts *nuts) {
    nuts->state.target = fmin(1 - (1 - nuts->state.target) / 3, MAX_TARGET);
}

/* Discards the draws since the warm-up. The rate of rejections goes as the square of the step. */
static void restart_with_shorter_steps(Nuts *nuts) {
    double rejected = 1 - nuts->state.target;
    raise_target(nuts);
    for (int i = 0; i < nuts->chains; i++)
        chain_values(nuts, i)[LOG_STEP] += 0.5 * log((1 - nuts->state.target) / rejected);
    nuts->state.done = nuts->fit->plan.warmup;
    nuts->state.accepted = nuts->state.divergent = 0;
    nuts->fit->resumable.restart_reason =
        "some transitions diverged, so the chains are drawn again with shorter steps";
}

static bool are_coprime(size_t a, size_t b) {
    while (b > 0) {
        size_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a == 1;
}

static Status end_window(Nuts *nuts) {
    double iterations = nuts->state.done - nuts->state.window_start;
    double draws = iterations * nuts->chains;
    bool last = nuts->state.done == nuts->fit->plan.warmup;
    /* A step that is still adapting overshoots now and then, and less often at a higher target. */
    double tolerated = fmax(MAX_DIVERGENT_FRACTION, 0.1 * (1 - nuts->state.target));
    if (!last && nuts->state.done > 0.3 * nuts->fit->plan.warmup &&
        nuts->state.divergent > tolerated * draws)
        raise_target(nuts);
    /* A stride that is coprime to the number of chains visits all of them. */
    size_t stride = 1;
    while (draws / (double)stride > MAX_METRIC_DRAWS || !are_coprime(stride, (size_t)nuts->chains))
        stride += 2;
    Draws window = {trace_of(nuts, nuts->state.window_start, 0), stride * (size_t)(nuts->size + 1),
                    (int)(draws / (double)stride)};
    if (last)
        pool_steps(nuts);
    else if (fabs(nuts->state.done / nuts->fit->plan.warmup - 0.35) < 0.2)
        replace_stuck_chains(nuts);
    nuts->state.window_start = nuts->state.done;
    nuts->state.accepted = nuts->state.divergent = 0;
    for (int i = 0; i < nuts->chains; i++)
        chain_values(nuts, i)[CROSSINGS] = 0;
    return last || iterations < 2
               ? STATUS_OK
               : metric_fit(&nuts->posterior, nuts->points, window, nuts->metric);
}

static Status step(void *self) {
    Nuts *nuts = self;
    const Fit *fit = nuts->fit;
    if (nuts->state.target == 0)
        return begin(nuts);
    nuts->round = inference_next_round(fit->inference);
    TRY(log_posterior_for_groups(&nuts->posterior, lanes_groups(nuts->chains), transition, nuts,
                                 nuts->chain, NK_VECTOR * nuts->length * sizeof(double)));
    for (int i = 0; i < nuts->chains; i++) {
        copy_doubles(trace_of(nuts, nuts->state.done, i), NK_ROW(nuts->chain, i, nuts->length),
                     (size_t)nuts->size + 1);
        nuts->state.accepted += chain_values(nuts, i)[ACCEPTANCE];
        nuts->state.divergent += chain_values(nuts, i)[DIVERGED];
    }
    if (++nuts->state.done > fit->plan.warmup) {
        if (fit->plan.until_converged && nuts->state.target < MAX_TARGET &&
            nuts->state.divergent > MAX_DIVERGENT_FRACTION * fit->draws * fit->chains)
            restart_with_shorter_steps(nuts);
        return STATUS_OK;
    }
    adapt_steps(nuts);
    bool due = nuts->state.done == fit->plan.warmup;
    for (size_t i = 0; i < sizeof WINDOW_ENDS / sizeof *WINDOW_ENDS; i++)
        due |= nuts->state.done == floor(WINDOW_ENDS[i] * fit->plan.warmup);
    return due ? end_window(nuts) : STATUS_OK;
}

static double progress(const void *self) {
    const Nuts *nuts = self;
    return nuts->state.done / ((double)nuts->fit->plan.warmup + nuts->fit->plan.iterations);
}

static Status conclude(void *self) {
    Nuts *nuts = self;
    Fit *fit = nuts->fit;
    double transitions = (double)fit->draws * fit->chains;
    fit->acceptance = nuts->state.accepted / transitions;
    fit->divergences = nuts->state.divergent;
    if (nuts->state.divergent > MAX_DIVERGENT_FRACTION * transitions)
        fit->warning =
            arena_printf(fit->arena,
                         "%.0f transitions diverged, so the chains may avoid a narrow part "
                         "of the posterior; raise fit.warmup, write the model in non-centred "
                         "form, or use smc2",
                         nuts->state.divergent);
    return STATUS_OK;
}

static void create(Memory *memory, Fit *fit) {
    Nuts *nuts = ARENA_NEW(memory->arena, Nuts, 1);
    int size = fit->inference->problem->unknowns;
    int groups = lanes_groups(fit->chains);
    *nuts = (Nuts){fit, size, fit->chains, .length = (size_t)size + CHAIN_VALUES};
    nuts->posterior = log_posterior_create(memory, fit->inference, groups);
    nuts->points = log_posterior_points(memory, &nuts->posterior);
    nuts->trajectories = trajectories_create(memory, &nuts->posterior);
    nuts->trees = HOST_ARRAY(memory, Tree, 1, nuts->posterior.workspaces);
    nuts->arrays = HOST_ARRAY(memory, Lanes, nuts->posterior.workspaces * TREE_ARRAYS, size);
    Resumable *resumable = &fit->resumable;
    *resumable = (Resumable){.self = nuts, .step = step, .progress = progress};
    fit->conclude = conclude;
    RESUMABLE_STATE(resumable, &nuts->state);
    nuts->chain =
        resumable_array(resumable, memory, "chains", (size_t)groups * NK_VECTOR * nuts->length);
    nuts->metric = resumable_array(resumable, memory, "metric", metric_length(size));
    resumable_add_field(resumable,
                        (CheckpointField){"difference_step", nuts->posterior.difference_step,
                                          .count = (size_t)size});
    nuts->trace = resumable_trace(resumable, memory,
                                  ((size_t)fit->plan.warmup + (size_t)fit->plan.iterations) *
                                      (size_t)fit->chains * (size_t)(size + 1));
    fit->draws = fit->plan.iterations;
    fit->trace = memory->counting ? NULL : trace_of(nuts, fit->plan.warmup, 0);
}

const FitMethod fit_nuts = {"nuts",
                            FIT_MCMC,
                            create,
                            FIT_NEEDS_EXACT_LIKELIHOOD | FIT_NEEDS_CONTINUOUS_UNKNOWNS,
                            .defaults = {.iterations = 500, .chains = NK_VECTOR, .warmup = 200},
                            .uses_tape = true,
                            .bridges_chains = true};
