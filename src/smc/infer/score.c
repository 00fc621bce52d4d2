#include "smc/infer/score.h"

#include "smc/infer/ellipsoid.h"
#include "smc/infer/summit.h"

enum { PILOT_PARTICLES = 2048 };

static void scaled_widths(const Score *score, double scale, double *step) {
    for (int i = 0; i < score->size; i++)
        step[i] = scale * score->width[i];
}

/* Fisher's identity for the score, and Louis's for the information. */
static void take_paths(Arena *arena, const Score *score, const double *step, const double *density,
                       int paths, double *estimate) {
    int size = score->size;
    double *height = ARENA_NEW(arena, double, stencil_points(size));
    double *slope = ARENA_NEW(arena, double, (size_t)paths *(size_t)size);
    for (int i = 0; i < stencil_points(size); i++)
        for (int path = 0; path < paths; path++)
            height[i] += (NK_ROW(density, i, paths)[path] - density[path]) / paths;
    stencil_information(size, step, height, estimate + size);
    for (int path = 0; path < paths; path++)
        stencil_slope(size, step, density + path, (size_t)paths, NK_ROW(slope, path, size));
    ellipsoid_add(size, slope, (size_t)size, paths, -1.0 / paths, estimate, estimate + size);
}

static Status by_fisher(Memory *memory, const Score *score, NkRun wave) {
    int points = stencil_points(score->size);
    int paths = score->plan.particles;
    Swarms *swarms = swarms_create(memory, score->inference,
                                   (SwarmShape){.count = wave.count,
                                                .size = paths,
                                                .depth = score->inference->record->rows,
                                                .paths = paths,
                                                .probes = points});
    double *density = HOST_ARRAY(memory, double, (size_t)wave.count *(size_t)points, paths);
    if (memory->counting)
        return STATUS_OK;
    double step[PROBLEM_MOST_UNKNOWNS];
    double point[PROBLEM_MOST_UNKNOWNS];
    scaled_widths(score, 3e-3, step);
    for (int i = 0; i < wave.count * points; i++) {
        stencil_point(score->size, score->position, step, i % points, point);
        swarms_place(swarms, i / points, i % points, point);
    }
    swarms->args.moves = 3;
    swarms_name(swarms, 0, wave.first);
    TRY(swarms_draw_paths(swarms, KERNEL_swarm_filter));
    TRY(swarms_score_paths(swarms, density));
    for (int i = 0; i < wave.count; i++)
        take_paths(memory->arena, score, step, NK_ROW(density, i * points, paths), paths,
                   score_estimate(score, wave.first + i));
    return STATUS_OK;
}

static Status by_exact_differences(Memory *memory, const Score *score) {
    Climb climb = climb_create(memory, score->inference->problem->unknowns, score->inference->unit);
    double unit[PROBLEM_MOST_UNKNOWNS];
    if (memory->counting)
        return STATUS_OK;
    for (int i = 0; i < score->size; i++)
        unit[i] = fmax(score->inference->unit[i], score->width[i]);
    climb.unit = unit;
    climb_set_axes(&climb, score->width);
    TRY(climb_settle(&climb, summit_surface(&(Landscape){score->inference, 0, 1}), score->position,
                     12));
    climb_derivatives(&climb, score->estimate);
    return STATUS_OK;
}

static Status by_differences(Memory *memory, const Score *score, NkRun wave) {
    if (!inference_is_noisy(score->inference))
        return by_exact_differences(memory, score);
    int size = score->size;
    int points = stencil_points(size);
    Likelihood likelihood =
        likelihood_create(memory, score->inference, wave.count * points, score->plan.particles);
    double *point = HOST_ARRAY(memory, double, likelihood.count, size);
    if (memory->counting)
        return STATUS_OK;
    double step[PROBLEM_MOST_UNKNOWNS];
    scaled_widths(score, 0.4, step);
    for (int i = 0; i < likelihood.count; i++)
        stencil_point(size, score->position, step, i % points, NK_ROW(point, i, size));
    likelihood_place(&likelihood, point);
    /* A replicate's filters share their random numbers, which cancels some of the noise. */
    for (int i = 0; i < likelihood.count; i++)
        likelihood.cue[i] = (NkCue){0, wave.first + i / points};
    TRY(likelihood_run(&likelihood, 0, score->inference->record->rows));
    for (int i = 0; i < wave.count; i++) {
        double *estimate = score_estimate(score, wave.first + i);
        stencil_slope(size, step, NK_ROW(likelihood.value, i, points), 1, estimate);
        stencil_information(size, step, NK_ROW(likelihood.value, i, points), estimate + size);
    }
    return STATUS_OK;
}

static const struct {
    Status (*run)(Memory *, const Score *, NkRun);
    int particles,
        replicates; /* the defaults. Few large swarms keep a covariance's bias below its noise */
} methods[SCORE_METHODS] = {{by_fisher, 4096, 32},
                            {score_by_filtering, 131072, 8},
                            {score_by_smoothing, 131072, 8},
                            {by_differences, 16384, 32}};

ScorePlan score_complete_plan(ScorePlan plan, const Inference *inference) {
    bool once = plan.method == SCORE_FINITE_DIFFERENCES && !inference_is_noisy(inference);
    plan.particles =
        whole_vectors(plan.particles ? plan.particles : methods[plan.method].particles);
    plan.replicates = once              ? 1
                      : plan.replicates ? plan.replicates
                                        : methods[plan.method].replicates;
    return plan;
}

/* Perturbations must keep clear of values that the model cannot take. */
static Status keep_clear(const Score *score, double sds) {
    int size = score->size;
    for (int i = 0; i < size; i++) {
        LogMean height[2] = {{-INFINITY, 0}, {0, 0}};
        for (int tries = 0; tries < 30 && isinf(height[0].value + height[1].value); tries++) {
            double point[2 * PROBLEM_MOST_UNKNOWNS];
            score->width[i] *= tries > 0 ? 0.7 : 1;
            for (int j = 0; j < 2 * size; j++)
                point[j] = score->position[j % size] + (j == i          ? sds
                                                        : j == size + i ? -sds
                                                                        : 0) *
                                                           score->width[i];
            TRY(likelihood_mean(score->inference, (Trials){point, 2, PILOT_PARTICLES, 1, 0},
                                height));
        }
    }
    return STATUS_OK;
}

/* The values themselves must be sound, as they must for `filter`. */
static Status begin(Score *score) {
    Inference *inference = score->inference;
    score->tally.begun = 1;
    inference->common.strict = true;
    Status status =
        likelihood_mean(inference, (Trials){score->position, 1, score->plan.particles, 8, 0},
                        &score->log_likelihood);
    inference->common.strict = false;
    TRY(status);
    if (score->log_likelihood.value == -INFINITY)
        return inference_hopeless(inference, "there, so it has no slope");
    TRY(likelihood_widths(inference, score->position, PILOT_PARTICLES, score->width));
    if (score->plan.method == SCORE_FISHER || score->plan.method == SCORE_FINITE_DIFFERENCES)
        return STATUS_OK;
    /* Iterated smoothing perturbs each row by itself, so its scale is what one row can tell. */
    scaled_widths(
        score,
        score->plan.method == SCORE_ITERATED_FILTERING ? 0.5 : 0.09 * sqrt(inference->record->rows),
        score->width);
    return keep_clear(score, 4);
}

static Status step(void *self) {
    Score *score = self;
    if (score->tally.begun == 0) {
        TRY(begin(score));
        /* The pilot has gone looking for bad values. */
        score->inference->setbacks = (Setbacks){0};
        return STATUS_OK;
    }
    int done = (int)score->tally.done;
    NkRun wave = {done,
                  (int)fmin(inference_width(score->inference), score->plan.replicates - done)};
    Arena arena = {0};
    Status status = methods[score->plan.method].run(
        &(Memory){.arena = &arena, .backend = score->inference->backend}, score, wave);
    arena_release(&arena);
    score->tally.done += wave.count;
    return status;
}

static double progress(const void *self) {
    const Score *score = self;
    return score->tally.done / score->plan.replicates;
}

Status score_conclude(const Score *score) {
    int size = score->size;
    int replicates = score->plan.replicates;
    size_t length = (size_t)size * (size_t)(size + 1);
    for (size_t i = 0; i < length; i++) {
        Spread spread = sample_spread((Sample){score->estimate + i, (size_t)replicates, length});
        score->mean[i] = spread.mean;
        score->error[i] = inference_is_noisy(score->inference) || replicates > 1
                              ? spread.sd / sqrt(replicates)
                              : 0;
        if (!isfinite(spread.mean))
            return FAILED(NOWHERE,
                          "the likelihood is 0 at values near these, or some filter lost all of "
                          "its particles; %s",
                          score->plan.method == SCORE_FISHER
                              ? "if a parameter moves the edge of some law, use score.method "
                                "finite_differences, and otherwise raise score.particles"
                              : "raise score.particles, or give priors to just the parameters that "
                                "the score is wanted for");
    }
    /* One filter's paths are related, and so miss the part of their variance that lies between
     * filters. */
    if (score->plan.method == SCORE_FISHER)
        ellipsoid_add(size, score->estimate, length, replicates, -1.0 / replicates, score->mean,
                      score->mean + size);
    return STATUS_OK;
}

Score *score_create(Memory *memory, Inference *inference, ScorePlan plan) {
    Score *score = ARENA_NEW(memory->arena, Score, 1);
    int size = inference->problem->unknowns;
    *score = (Score){{.self = score, .step = step, .progress = progress},
                     inference,
                     plan,
                     size,
                     .position = ARENA_NEW(memory->arena, double, size),
                     .mean = HOST_ARRAY(memory, double, size + 1, size),
                     .error = HOST_ARRAY(memory, double, size + 1, size)};
    position_take_values(inference->problem, score->position);
    Course *course = &score->course;
    COURSE_TALLY(course, &score->tally);
    course_keep(course, (Kept){"log_likelihood", &score->log_likelihood.value, .count = 2});
    score->width = course_array(course, memory, "width", (size_t)size);
    score->estimate = course_array(course, memory, "estimate",
                                   (size_t)plan.replicates * (size_t)size * (size_t)(size + 1));
    if (memory->counting)
        methods[plan.method].run(
            memory, score, (NkRun){0, (int)fmin(inference_width(inference), plan.replicates)});
    return score;
}
