#include "pde/multistart.h"

#include "base/sorting.h"
#include "kernel/linalg/small_dense.h"
#include "pde/scoring.h"

/* A start is the best of some draws. Unless the whole first batch reaches one optimum, batches
 * follow until ENOUGH_HITS starts have reached the best. */
enum { BATCH = 8, ENOUGH_HITS = 4, MAX_HALVINGS = 6, ITERATIONS_PER_SUBSET = 6 };

/* Thresholds on differences of log densities. */
static const double NEGLIGIBLE_IMPROVEMENT = 5e-3;
static const double SAME_OBJECTIVE = 0.5;
static const double RELEVANT_MARGIN = 10;

static const double INITIAL_DAMPING = 0.01;

static int unknowns_of(const Multistart *search) {
    return search->likelihood->problem->unknowns;
}

static size_t start_length(const Multistart *search) {
    size_t size = (size_t)unknowns_of(search);
    return sizeof(MultistartPoint) / sizeof(double) +
           (size + 1) * (size + 2 * (size_t)search->plan.iterations);
}

MultistartPoint *multistart_start(const Multistart *search, int index) {
    return (MultistartPoint *)NK_ROW(search->starts, index, start_length(search));
}

double *start_unconstrained(MultistartPoint *start) {
    return (double *)(start + 1);
}

double *start_information(const Multistart *search, MultistartPoint *start) {
    return start_unconstrained(start) + unknowns_of(search);
}

double *start_iterates(const Multistart *search, MultistartPoint *start) {
    return NK_ROW(start_unconstrained(start), unknowns_of(search) + 1, unknowns_of(search));
}

void start_record(const Multistart *search, MultistartPoint *start) {
    int size = unknowns_of(search);
    double *iterate = NK_ROW(start_iterates(search, start), start->recorded++, size + 1);
    copy_doubles(iterate, start_unconstrained(start), (size_t)size);
    iterate[size] = start->objective;
}

/* A few measurements may not determine every unknown, so a subset is always fitted with the
 * prior. */
static FitObjective objective_of(const Multistart *search, const MultistartPoint *start) {
    int all = search->likelihood->solver->plan.measurements.count;
    return (FitObjective){search->likelihood, search->scale,
                          (int)ceil(ldexp(all, -(int)start->halvings)),
                          search->plan.with_prior || start->halvings > 0};
}

/* What a batch's tasks share. They do not read each other's starts, so the ranks do not matter. */
typedef struct {
    const Multistart *search;
    int first;
    double best; /* the best objective among the starts that have ended */
    bool explores_nearby;
    double best_unconstrained[PROBLEM_MAX_UNKNOWNS];
} Batch;

/* Every draw from a vague prior may be absurd. So a value of moderate size replaces one, wherever
 * the prior finds it about as likely. */
static double moderate_draw(NestorDistribution prior, double unconstrained, NestorStream *stream) {
    double drawn = nk_constrain(prior, unconstrained);
    double value = copysign(pow(10, 1 - 4 * nestor_random_uniform(stream)), drawn);
    double replaced = nk_unconstrain(prior, value);
    bool extreme = !(fabs(log10(fabs(drawn))) < 12);
    return isfinite(replaced) && !nk_is_count(prior) &&
                   (extreme ||
                    nestor_log_density(prior, value) > nestor_log_density(prior, drawn) - 1)
               ? replaced
               : unconstrained;
}

/* Starts are of four kinds: moderated draws; prior draws; draws with twice the prior's width, which
 * find the lesser modes; and, until the best optimum has enough hits, draws around it. The first
 * start takes the run file's values, and tries the centre of the priors. */
static void draw_start(const Batch *batch, int index, int draw, double *unconstrained) {
    const Problem *problem = batch->search->likelihood->problem;
    NestorStream stream =
        nestor_stream(batch->search->likelihood->solver->plan.seed, UINT32_MAX - 1,
                      (NestorRandomBlock){0, (uint32_t)draw, (uint32_t)index, 0});
    double others[2][PROBLEM_MAX_UNKNOWNS];
    int kind = index % BATCH / 2;
    transform_draw_prior(problem, &stream, unconstrained);
    transform_draw_prior(problem, &stream, others[0]);
    transform_draw_prior(problem, &stream, others[1]);
    for (int i = 0; i < problem->unknowns; i++) {
        NestorDistribution prior = problem->prior[i];
        double centre = batch->best_unconstrained[i];
        double scale = batch->search->scale[i];
        if (kind >= 2)
            unconstrained[i] += 1.2 * (others[0][i] - others[1][i]);
        if (draw % 2 == 0 && (kind == 0 || draw == 0) && !problem_has_joint_prior(problem, i))
            unconstrained[i] = moderate_draw(prior, unconstrained[i], &stream);
        if (kind == 3 && batch->explores_nearby)
            unconstrained[i] =
                centre + nestor_random_normal(&stream) *
                             (nk_has_real_support(prior) ? fmin(scale, fabs(centre)) : scale);
        if (index == 0 && draw == 1 && nestor_is_normal(prior))
            unconstrained[i] = prior.a;
    }
    if (index == 0)
        transform_given_values(problem, unconstrained);
    if (index == 0 && batch->search->hint)
        copy_doubles(unconstrained, batch->search->hint, (size_t)problem->unknowns);
}

/* Every other start fits the earliest measurements first, and then doubles them. A wrong phase of
 * an oscillation makes false optima only over long times. */
static void begin(const Batch *batch, int index, MultistartPoint *start) {
    const Multistart *search = batch->search;
    int size = unknowns_of(search);
    double unconstrained[PROBLEM_MAX_UNKNOWNS];
    double subsets = search->likelihood->solver->plan.measurements.count / (size + 2.0);
    *start =
        (MultistartPoint){-INFINITY, index % 2 * fmax(fmin(floor(log2(subsets)), MAX_HALVINGS), 0),
                          INITIAL_DAMPING, .begun = 1};
    bool given = index == 0 && (search->hint || transform_given_values(search->likelihood->problem,
                                                                       unconstrained) == size);
    /* Modes that the data cannot tell apart get starts in proportion to their prior mass. */
    FitObjective screening = objective_of(search, start);
    screening.with_prior = false;
    for (int draw = 0; draw < (given ? 1 : 2 * size + 2); draw++) {
        draw_start(batch, index, draw, unconstrained);
        double value = scoring_objective(screening, unconstrained, start->objective);
        if (value > start->objective || draw == 0)
            copy_doubles(start_unconstrained(start), unconstrained, (size_t)size);
        start->objective = fmax(start->objective, value);
    }
    start->ended = start->objective == -INFINITY;
}

static void iterate(const Batch *batch, MultistartPoint *start) {
    const Multistart *search = batch->search;
    ScoringStep step = scoring_iterate(objective_of(search, start), start_unconstrained(start),
                                       &start->damping, start_information(search, start));
    start->objective = step.objective;
    start->iterations++;
    if (start->halvings > 0 && step.objective > -INFINITY) {
        if (step.improvement < SAME_OBJECTIVE || start->iterations >= ITERATIONS_PER_SUBSET) {
            start->halvings--;
            start->iterations = 0;
            start->damping = fmin(start->damping, INITIAL_DAMPING);
        }
        return;
    }
    start_record(search, start);
    double remaining = search->plan.iterations - start->iterations;
    bool hopeless = start->iterations >= 4 && step.objective + remaining * step.improvement <
                                                  batch->best - 2 * RELEVANT_MARGIN;
    start->ended = step.improvement < NEGLIGIBLE_IMPROVEMENT || remaining == 0 || hopeless;
}

static void advance(void *context, int index, double *result) {
    const Batch *batch = context;
    MultistartPoint *start = (MultistartPoint *)result;
    if (start->begun == 0)
        begin(batch, batch->first + index, start);
    else if (start->ended == 0)
        iterate(batch, start);
}

/* The best start, the earliest if they tie; NULL if none has ended with a likelihood. */
static MultistartPoint *best_start(const Multistart *search) {
    MultistartPoint *best = NULL;
    for (int i = 0; i < search->state.count; i++) {
        MultistartPoint *start = multistart_start(search, i);
        if (start->ended > 0 && start->objective > (best ? best->objective : -INFINITY))
            best = start;
    }
    return best;
}

/* Whether two starts are within three sds, by the first one's information matrix. */
static bool same_optimum(const Multistart *search, MultistartPoint *start, MultistartPoint *other) {
    int size = unknowns_of(search);
    double difference[PROBLEM_MAX_UNKNOWNS];
    double square = 0;
    for (int i = 0; i < size; i++)
        difference[i] = start_unconstrained(other)[i] - start_unconstrained(start)[i];
    for (int i = 0; i < size; i++)
        square += difference[i] *
                  nk_dot(NK_ROW(start_information(search, start), i, size), difference, size);
    return square < 9;
}

int multistart_optima(const Multistart *search, double margin, double *index) {
    const MultistartPoint *best = best_start(search);
    SCOPED_ARENA(arena);
    IndexedValue *sorted = ARENA_NEW(&arena, IndexedValue, search->plan.starts);
    size_t count = 0;
    for (int i = 0; best && i < search->state.count; i++)
        if (multistart_start(search, i)->objective >= best->objective - margin)
            sorted[count++] = (IndexedValue){-multistart_start(search, i)->objective, (size_t)i};
    sort_indexed(sorted, count);
    int distinct = 0;
    for (size_t i = 0; i < count; i++) {
        bool duplicate = false;
        for (int j = 0; j < distinct; j++)
            duplicate |= same_optimum(search, multistart_start(search, (int)sorted[j].index),
                                      multistart_start(search, (int)sorted[i].index));
        if (!duplicate)
            sorted[distinct++] = sorted[i];
    }
    for (int i = 0; index && i < distinct; i++)
        index[i] = (double)sorted[i].index;
    return distinct;
}

/* How many of the first `count` starts reached the best objective of all. */
static int hits_among(const Multistart *search, int count) {
    const MultistartPoint *best = best_start(search);
    int hits = 0;
    for (int i = 0; best && i < count; i++)
        hits += multistart_start(search, i)->objective > best->objective - SAME_OBJECTIVE;
    return hits;
}

/* A posterior needs its lesser modes too, and where there are several there may be more. Starts are
 * cheap if the unknowns are few. */
static int starts_for_modes(const Multistart *search) {
    int modes = multistart_optima(search, RELEVANT_MARGIN / 2, NULL);
    return modes * BATCH * (unknowns_of(search) <= 3 ? 3 : 2);
}

static bool has_searched_enough(const Multistart *search) {
    int count = (int)search->state.count;
    return count == search->plan.starts ||
           (hits_among(search, count) >= (count > BATCH ? ENOUGH_HITS : BATCH) &&
            (!search->plan.with_prior || count >= starts_for_modes(search)));
}

const char *multistart_warning(const Multistart *search) {
    return search->state.has_warning > 0
               ? "only one start reached the best optimum, late in the search, so there may be a "
                 "better one; raise fit.starts, narrow the priors, or give a start under "
                 "`parameters`"
               : NULL;
}

Status multistart_step(Multistart *search) {
    if (search->state.count == 0)
        search->state.count = fmin(BATCH, search->plan.starts);
    MultistartPoint *best = best_start(search);
    Batch batch = {search, ((int)search->state.count - 1) / BATCH * BATCH, .best = -INFINITY};
    if (best) {
        batch.explores_nearby = batch.first > 0 && hits_among(search, batch.first) < ENOUGH_HITS;
        batch.best = best->objective;
        copy_doubles(batch.best_unconstrained, start_unconstrained(best),
                     (size_t)unknowns_of(search));
    }
    pde_run_tasks(
        search->likelihood,
        (PdeTasks){advance, &batch, (int)search->state.count - batch.first, start_length(search)},
        (double *)multistart_start(search, batch.first));
    for (int i = batch.first; i < search->state.count; i++)
        if (multistart_start(search, i)->ended == 0)
            return STATUS_OK;
    if (!best_start(search) && search->state.count >= fmin(2 * BATCH, search->plan.starts))
        return FAILED(NOWHERE,
                      "the fit has nowhere to start; give the unknowns values under `parameters`, "
                      "within their priors, at which the PDE can be solved. Here: %s",
                      search->likelihood->failure);
    int count = (int)search->state.count;
    search->state.has_warning =
        count > BATCH && hits_among(search, count) == 1 && hits_among(search, count / 2) == 0;
    if (has_searched_enough(search))
        search->state.finished = 1;
    else
        search->state.count = fmin(search->state.count + BATCH, search->plan.starts);
    return STATUS_OK;
}

/* A tight prior must not shorten the steps, since the data may pull far beyond it. */
static const double *search_scales(Arena *arena, const Problem *problem) {
    double *scale = transform_scales(arena, problem);
    double typical[PROBLEM_MAX_UNKNOWNS];
    transform_draw_prior(problem, &(NestorStream){0}, typical);
    for (int i = 0; i < problem->unknowns; i++)
        scale[i] = nk_has_real_support(problem->prior[i]) ? fmax(scale[i], fabs(typical[i])) : 1;
    return scale;
}

/* Both checkpoint fields are optional, since older versions had a single start. */
Multistart *multistart_create(Memory *memory, Resumable *resumable, PdeLikelihood *likelihood,
                              SearchPlan plan) {
    Multistart *search = ARENA_NEW(memory->arena, Multistart, 1);
    *search =
        (Multistart){likelihood, plan, .scale = search_scales(memory->arena, likelihood->problem)};
    search->starts = HOST_ARRAY(memory, double, plan.starts, start_length(search));
    resumable_add_field(resumable, (CheckpointField){"search", (double *)&search->state,
                                                     .count = sizeof search->state / sizeof(double),
                                                     .optional = true});
    resumable_add_field(resumable,
                        (CheckpointField){"starts", search->starts,
                                          .count = (size_t)plan.starts * start_length(search),
                                          .optional = true});
    return search;
}
