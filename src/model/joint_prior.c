#include "model/joint_prior.h"

#include "base/doubles.h"
#include "base/sorting.h"
#include "base/statistics.h"
#include "kernel/linalg/matrix.h"
#include "kernel/linalg/small_dense.h"
#include "model/marginal_transform.h"
#include "model/normal_mixture.h"

/* Successive draws are correlated, so whole batches of them are held out. */
enum { MAX_DRAWS = 8192, BATCHES = 32, HELD_OUT_EVERY = 4 };

/* The draws in use: the training draws first, and then the held-out ones. */
typedef struct {
    int count, training;
    size_t *source;         /* [count] indices among all the draws */
    double *inverse_copies; /* [count] 1 / the number of copies of each */
    double distinct_fraction;
} Selection;

/* Thins the draws and splits them into training and held-out sets. Copies of a draw, which
 * resampling and rejected moves leave, go to the same set. They are recognised by their continuous
 * parameters, since counts can agree by chance. */
static Selection select_draws(Arena *arena, const NkJointPrior *joint, const double *value,
                              size_t draws) {
    int count = (int)(draws < MAX_DRAWS ? draws : MAX_DRAWS);
    IndexedValue *sorted = ARENA_NEW(arena, IndexedValue, count);
    for (int n = 0; n < count; n++) {
        size_t source = (size_t)n * draws / (size_t)count;
        uint64_t hash = 0;
        for (int i = 0; i < joint->count; i++)
            if (!nk_is_count(joint->support[i]))
                hash = nk_splitmix_at(hash ^ nestor_bits(NK_ROW(value, i, draws)[source]), 0);
        sorted[n] = (IndexedValue){hash ? (double)hash : n, source};
    }
    sort_indexed(sorted, (size_t)count);
    Selection selection = {count, 0, ARENA_NEW(arena, size_t, count),
                           ARENA_NEW(arena, double, count), 0};
    for (int first = 0, end = 1, last = count; first < count; first = end++) {
        while (end < count && sorted[end].value == sorted[first].value)
            end++;
        size_t earliest = sorted[first].index;
        bool held_out = earliest * BATCHES / draws % HELD_OUT_EVERY == HELD_OUT_EVERY - 1;
        for (int n = first; n < end; n++) {
            int index = held_out ? --last : selection.training++;
            selection.source[index] = sorted[n].index;
            selection.inverse_copies[index] = 1.0 / (end - first);
        }
        selection.distinct_fraction += 1.0 / count;
    }
    return selection;
}

typedef struct {
    NkSpline *marginal; /* [joint->count] */
    PointSet scores;
    double log_jacobian;
} ScoreTransform;

static ScoreTransform find_scores(Arena *arena, const NkJointPrior *joint, const double *value,
                                  size_t draws, Selection selection, ScoreKind kind) {
    int count = selection.count;
    double *values = ARENA_NEW(arena, double, count);
    double *score = ARENA_NEW(arena, double, joint->count *count);
    ScoreTransform transform = {ARENA_NEW(arena, NkSpline, joint->count),
                                {joint->count, count, count, score, selection.inverse_copies},
                                0};
    NestorStream stream = {0};
    for (int i = 0; i < joint->count; i++) {
        for (int n = 0; n < count; n++)
            values[n] = NK_ROW(value, i, draws)[selection.source[n]];
        MarginalDraws marginal = {joint->support[i], count, selection.training, values,
                                  selection.distinct_fraction};
        transform.log_jacobian +=
            marginal_fit(marginal, kind, &stream, &transform.marginal[i], NK_ROW(score, i, count));
    }
    return transform;
}

/* Stores the mixture in `joint`, with its coordinates changed from scores to unconstrained
 * parameters, which are the scores whitened by `overall`. The fraction `tail` of each component's
 * weight goes to its wide tail. */
static void store_whitened_mixture(Arena *arena, NkNormalMixture mixture, NkNormalMixture overall,
                                   const NkSpline *marginal, double tail, NkJointPrior *joint) {
    int size = joint->count;
    NkMatrix cholesky = nk_matrix(ARENA_NEW(arena, double, size *size), size, size);
    double *mean = ARENA_NEW(arena, double, size);
    NkSpline *shifted = ARENA_NEW(arena, NkSpline, size);
    copy_doubles(mean, overall.offset, (size_t)size);
    nk_whiten(overall.factor, mean, size);
    nk_set_scaled_identity(cholesky, 1);
    nk_triangular_solve(nk_matrix(overall.factor, size, size), true, cholesky);
    for (int i = 0; i < size; i++) {
        shifted[i] = marginal[i];
        for (int j = 0; j < shifted[i].count; j++)
            shifted[i].knot[j].score -= mean[i];
    }
    NkNormalMixture result = mixture_create(arena, size, mixture.count);
    for (int k = 0; k < result.count; k++) {
        double weight = mixture.component[k].weight;
        double log_peak = log(weight);
        NkMatrix factor = nk_matrix(NK_ROW(result.factor, k * size, size), size, size);
        NkMatrix old = nk_matrix(NK_ROW(mixture.factor, k * size, size), size, size);
        if (mixture.count == 1)
            nk_set_scaled_identity(factor, 1);
        else
            nk_multiply(factor, 1, old, cholesky, false);
        for (int i = 0, row = k * size; mixture.count > 1 && i < size; i++, row++) {
            result.offset[row] = mixture.offset[row] - nk_dot(&NK_AT(old, i, 0), mean, i + 1);
            log_peak += log(NK_AT(factor, i, i));
        }
        result.component[k] =
            (NkMixtureComponent){weight, log_peak + log1p(-tail), tail,
                                 log_peak + log(tail) - size * log(NK_TAIL_SCALE)};
    }
    *joint = (NkJointPrior){size, joint->member, joint->support, cholesky.data, shifted, result};
}

/* The effective sample size by batch means, averaged over the whitened coordinates. */
static double effective_draws(Selection selection, size_t draws, PointSet whitened) {
    double squares = 0;
    for (int i = 0; i < whitened.dimension; i++) {
        double sum[BATCHES] = {0};
        for (int n = 0; n < whitened.count; n++)
            sum[selection.source[n] * BATCHES / draws] +=
                NK_ROW(whitened.value, i, whitened.stride)[n];
        squares += nk_dot(sum, sum, BATCHES) / whitened.dimension;
    }
    double count = whitened.count;
    return fmin(count * count / squares, count * selection.distinct_fraction);
}

static double nearest_distance(PointSet points, const double *query, double *distance) {
    int count = points.count;
    clear_doubles(distance, (size_t)count);
    for (int i = 0; i < points.dimension; i++) {
        const double *value = NK_ROW(points.value, i, points.stride);
        double coordinate = *NK_ROW(query, i, points.stride);
        for (int n = 0; n < count; n++)
            distance[n] += (value[n] - coordinate) * (value[n] - coordinate);
    }
    double min_distance = INFINITY;
    for (int n = 0; n < count; n++)
        min_distance = distance[n] < min_distance ? distance[n] : min_distance;
    return min_distance;
}

/* A nearest-neighbour two-sample test (Schilling, 1986). If the prior fits, a held-out draw is no
 * more often nearest to a training draw than to one of equally many distinct draws from the prior.
 * A fraction of 0.6 means that the prior is about two and a half times too wide across a ridge. The
 * test is weak in high dimensions, so it takes a block of coordinates at a time. */
static bool passes_neighbour_test(Arena *arena, const NkJointPrior *joint, Selection selection,
                                  PointSet whitened, double scale) {
    enum { MAX_QUERIES = 512, BLOCK = 8 };
    int size = joint->count;
    int held_out = selection.count - selection.training;
    int queries = held_out < MAX_QUERIES ? held_out : MAX_QUERIES;
    int count = (int)(selection.training * selection.distinct_fraction);
    double *simulated = ARENA_NEW(arena, double, size *whitened.stride);
    double *distance = ARENA_NEW(arena, double, selection.training);
    int *member = ARENA_NEW(arena, int, size);
    NkJointPrior standalone = *joint;
    standalone.member = member;
    for (int i = 0; i < size; i++)
        member[i] = i;
    NestorStream stream = {.key0 = 1};
    for (int n = 0; n < count; n++) {
        for (int i = 0; i < size; i++)
            NK_ROW(simulated, i, whitened.stride)[n] = scale * nestor_random_normal(&stream);
        nk_joint_draw(&standalone, &stream, simulated + n, whitened.stride);
    }
    double independent = fmin(queries, held_out * selection.distinct_fraction);
    double max_nearer = queries * fmax(0.6, 0.5 + 2 / sqrt(independent));
    for (int first = 0; queries > 0 && first < size; first += BLOCK) {
        PointSet real = {nk_subrange(first / BLOCK, BLOCK, size).count, selection.training,
                         whitened.stride, NK_ROW(whitened.value, first, whitened.stride), NULL};
        PointSet prior = {real.dimension, count, real.stride, NK_ROW(simulated, first, real.stride),
                          NULL};
        int nearer = 0;
        for (int i = 0; i < queries; i++) {
            const double *query = real.value + real.count + i * held_out / queries;
            nearer +=
                nearest_distance(real, query, distance) < nearest_distance(prior, query, distance);
        }
        if (nearer > max_nearer)
            return false;
    }
    return true;
}

/* Each draw's squared Mahalanobis distance, divided by the dimension, from a component that is
 * chosen at random by its responsibility. */
static double *mahalanobis_distances(Arena *arena, NkNormalMixture mixture, PointSet points,
                                     const double *responsibility) {
    int count = points.count;
    double *distance = ARENA_NEW(arena, double, count);
    double *uniform = ARENA_NEW(arena, double, count);
    double *residual = ARENA_NEW(arena, double, points.dimension *count);
    for (int n = 0; n < count; n++)
        uniform[n] = nestor_uniform64(nk_splitmix_at(0, n));
    for (int k = 0; k < mixture.count; k++) {
        mixture_whiten(mixture, k, points, residual);
        for (int n = 0; n < count; n++) {
            if (uniform[n] < 0)
                continue;
            uniform[n] -= NK_CELL(responsibility, k, count, n);
            distance[n] = 0;
            for (int i = 0; i < points.dimension; i++)
                distance[n] += pow(NK_CELL(residual, i, count, n), 2) / points.dimension;
        }
    }
    return distance;
}

/* In high dimensions, normal draws lie in a thin shell: the cube roots of their squared distances
 * are nearly normal (Wilson and Hilferty, 1931). Tests that few lie outside it. */
static bool passes_shell_test(const double *distance, PointSet points, double mean) {
    double variance = 2 / (9.0 * points.dimension);
    int outside = 0;
    for (int n = 0; n < points.count; n++)
        outside += fabs(cbrt(distance[n] / mean) - (1 - variance)) > 3 * sqrt(variance);
    return outside < 0.1 * points.count + 3;
}

/* The prior allows for its own estimation error, and so is a little wider than the draws that it
 * was fitted to. In high dimensions that would dominate the comparisons, so each corrects for
 * it. */
static JointQuality assess_fit(Arena *arena, const NkJointPrior *joint, Selection selection,
                               size_t draws, PointSet whitened) {
    int count = whitened.count;
    double *responsibility = ARENA_NEW(arena, double, joint->mixture.count *count);
    double *log_density = ARENA_NEW(arena, double, count);
    mixture_e_step(joint->mixture, whitened, responsibility, log_density);
    sort_doubles(log_density, (size_t)count);
    const double *distance = mahalanobis_distances(arena, joint->mixture, whitened, responsibility);
    double mean = sample_mean_sd((Sample){distance, (size_t)count, 1}).mean;
    return (JointQuality){effective_draws(selection, draws, whitened),
                          log_density[count / 1000] - 0.5 * joint->count * (1 - mean),
                          passes_shell_test(distance, whitened, mean) &&
                              passes_neighbour_test(arena, joint, selection, whitened, sqrt(mean)),
                          NULL};
}

static JointRange *find_ranges(Arena *arena, PointSet points) {
    JointRange *range = ARENA_NEW(arena, JointRange, points.dimension);
    for (int i = 0; i < points.dimension; i++) {
        const double *value = NK_ROW(points.value, i, points.stride);
        for (int n = 0; n < points.count; n++)
            range[i] = (JointRange){fmin(range[i].low, value[n]), fmax(range[i].high, value[n])};
    }
    return range;
}

JointQuality joint_prior_fit(Arena *arena, const double *value, size_t draws, NkJointPrior *joint) {
    SCOPED_ARENA(scratch);
    Selection selection = select_draws(&scratch, joint, value, draws);
    ScoreTransform best = find_scores(&scratch, joint, value, draws, selection, SCORES_LINEAR);
    ScoreTransform other = find_scores(&scratch, joint, value, draws, selection, SCORES_NORMAL);
    double log_likelihood = 0;
    NkNormalMixture mixture =
        mixture_select(&scratch, best.scores, selection.training, &log_likelihood);
    if (other.log_jacobian != best.log_jacobian) {
        double other_log_likelihood = 0;
        NkNormalMixture other_mixture =
            mixture_select(&scratch, other.scores, selection.training, &other_log_likelihood);
        if (other_log_likelihood + other.log_jacobian > log_likelihood + best.log_jacobian) {
            best = other;
            mixture = other_mixture;
        }
    }
    mixture_refine(&mixture, best.scores);
    NkNormalMixture overall = mixture_fit_single(&scratch, best.scores);
    store_whitened_mixture(arena, mixture, overall, best.marginal,
                           1 / (1 + selection.count * selection.distinct_fraction), joint);

    PointSet whitened = best.scores;
    double *values = ARENA_NEW(&scratch, double, joint->count *selection.count);
    mixture_whiten(overall, 0, best.scores, values);
    whitened.value = values;
    JointQuality quality = assess_fit(&scratch, joint, selection, draws, whitened);
    quality.range = find_ranges(arena, whitened);
    return quality;
}

/* The squared length, in the Fisher metric, of the gradient of the log evidence with respect to one
 * component's log weight, mean and covariance. */
static double component_sensitivity(Arena *arena, NkNormalMixture mixture, int component,
                                    PointSet points, const double *responsibility) {
    int count = points.count;
    double *residual = ARENA_NEW(arena, double, points.dimension *count);
    double *weighted = ARENA_NEW(arena, double, count);
    mixture_whiten(mixture, component, points, residual);
    double mass = 0;
    for (int n = 0; n < count; n++)
        mass += responsibility[n] / count;
    double squares = mass * mass;
    for (int i = 0; i < points.dimension; i++) {
        const double *z = NK_ROW(residual, i, count);
        for (int n = 0; n < count; n++)
            weighted[n] = responsibility[n] * z[n] / count;
        squares += pow(nk_dot(responsibility, z, count) / count, 2) +
                   0.5 * pow(nk_dot(weighted, z, count) - mass, 2);
        for (int j = 0; j < i; j++)
            squares += pow(nk_dot(weighted, NK_ROW(residual, j, count), count), 2);
    }
    return squares;
}

/* The squared length, in the Fisher metric, of the gradient of the log evidence with respect to the
 * masses between one member's knots. It assumes normal scores. A count is left out, as its knots
 * are the edges of cells, and its scores need not be normal. */
static double spline_sensitivity(const NkJointPrior *joint, int member, PointSet points) {
    const NkSpline *spline = &joint->marginal[member];
    if (spline->count == 1 || nk_is_count(joint->support[member]))
        return 0;
    double mass[NK_MAX_KNOTS + 1] = {0};
    for (int n = 0; n < points.count; n++) {
        double score = 0;
        for (int j = 0; j <= member; j++)
            score += NK_CELL(joint->cholesky, member, points.dimension, j) *
                     NK_CELL(points.value, j, points.stride, n);
        mass[nk_knots_below(spline, score)] += 1.0 / points.count;
    }
    double squares = -1;
    double cdf = 0;
    for (int i = 0; i <= spline->count; i++) {
        double next_cdf = i < spline->count ? 0.5 * erfc(-spline->knot[i].score * M_SQRT1_2) : 1;
        squares += mass[i] * mass[i] / fmax(next_cdf - cdf, 1.0 / MAX_DRAWS);
        cdf = next_cdf;
    }
    return squares;
}

/* In high dimensions one extreme coordinate hardly lowers the density, so each coordinate is also
 * compared with its range. */
static double extrapolated_fraction(JointQuality quality, PointSet points,
                                    const double *log_density) {
    int max_beyond = 0;
    for (int i = 0; i < points.dimension; i++) {
        const double *value = NK_ROW(points.value, i, points.stride);
        int beyond = 0;
        for (int n = 0; n < points.count; n++)
            beyond += log_density[n] < quality.min_log_density || value[n] < quality.range[i].low ||
                      value[n] > quality.range[i].high;
        max_beyond = beyond > max_beyond ? beyond : max_beyond;
    }
    return (double)max_beyond / points.count;
}

/* The error is by the delta method, from each component's effective number of draws. The variance
 * is doubled, since a mixture whose size is chosen on held-out draws has about as much bias as
 * noise. */
JointEffect joint_prior_effect(const NkJointPrior *joint, JointQuality quality,
                               const double *unconstrained, size_t draws, size_t stride) {
    enum { MAX_POINTS = 2048 };
    NkNormalMixture mixture = joint->mixture;
    int count = (int)(draws < MAX_POINTS ? draws : MAX_POINTS);
    SCOPED_ARENA(arena);
    double *value = ARENA_NEW(&arena, double, joint->count *count);
    double *responsibility = ARENA_NEW(&arena, double, mixture.count *count);
    double *log_density = ARENA_NEW(&arena, double, count);
    for (int n = 0; n < count; n++)
        for (int i = 0; i < joint->count; i++)
            NK_CELL(value, i, count, n) =
                NK_CELL(unconstrained, (size_t)n * draws / (size_t)count, stride, joint->member[i]);
    PointSet points = {joint->count, count, count, value, NULL};
    mixture_e_step(mixture, points, responsibility, log_density);
    double variance = -1 / quality.effective_draws; /* the weights' sum is fixed */
    for (int k = 0; k < mixture.count; k++) {
        SCOPED_ARENA(scratch);
        variance +=
            component_sensitivity(&scratch, mixture, k, points, NK_ROW(responsibility, k, count)) /
            fmax(mixture.component[k].weight * quality.effective_draws, 1);
    }
    for (int i = 0; i < joint->count; i++)
        variance += spline_sensitivity(joint, i, points) / quality.effective_draws;
    JointEffect effect = {sqrt(2 * fmax(variance, 0)),
                          extrapolated_fraction(quality, points, log_density)};
    return effect;
}
