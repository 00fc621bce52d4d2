#include "model/joint_prior.h"

#include "base/doubles.h"
#include "base/sorting.h"
#include "base/statistics.h"
#include "kernel/linalg/algebra.h"
#include "model/marginal.h"
#include "model/normal_mixture.h"

/* Successive draws are correlated, so whole batches of them are held out. */
enum { MAX_DRAWS = 8192, BATCHES = 32, HELD_OUT_EVERY = 4 };

/* The draws in use: the training draws first, and then the held-out ones. */
typedef struct {
    int count, training;
    size_t *source;   /* [count] indices among all the draws */
    double *distinct; /* [count] 1 / the number of copies of each */
    double efficiency;
} Selection;

/* Thins the draws and splits them into training and held-out sets. Copies of a draw, which
 * resampling and rejected moves leave, go to the same set. They are recognised by their continuous
 * parameters, since counts can agree by chance. */
static Selection select_draws(Arena *arena, const NkJoint *joint, const double *value,
                              size_t draws) {
    int count = (int)(draws < MAX_DRAWS ? draws : MAX_DRAWS);
    struct {
        double key;
        size_t source;
    } *sorted = arena_take(arena, (size_t)count, sizeof *sorted);
    for (int n = 0; n < count; n++) {
        size_t source = (size_t)n * draws / (size_t)count;
        uint64_t hash = 0;
        for (int i = 0; i < joint->count; i++)
            if (!nk_is_count(joint->support[i]))
                hash = nk_word(hash ^ nestor_bits(NK_ROW(value, i, draws)[source]), 0);
        sorted[n].key = hash ? (double)hash : n;
        sorted[n].source = source;
    }
    qsort(sorted, (size_t)count, sizeof *sorted, compare_doubles);
    Selection selection = {count, 0, ARENA_NEW(arena, size_t, count),
                           ARENA_NEW(arena, double, count), 0};
    for (int first = 0, end = 1, last = count; first < count; first = end++) {
        size_t earliest = sorted[first].source;
        for (; end < count && sorted[end].key == sorted[first].key; end++)
            earliest = sorted[end].source < earliest ? sorted[end].source : earliest;
        bool held_out = earliest * BATCHES / draws % HELD_OUT_EVERY == HELD_OUT_EVERY - 1;
        for (int n = first; n < end; n++) {
            int place = held_out ? --last : selection.training++;
            selection.source[place] = sorted[n].source;
            selection.distinct[place] = 1.0 / (end - first);
        }
        selection.efficiency += 1.0 / count;
    }
    return selection;
}

typedef struct {
    NkSpline *marginal; /* [joint->count] */
    Points scores;
    double log_jacobian;
} Transform;

static Transform find_scores(Arena *arena, const NkJoint *joint, const double *value, size_t draws,
                             Selection selection, ScoreKind kind) {
    int count = selection.count;
    double *own = ARENA_NEW(arena, double, count);
    double *score = ARENA_NEW(arena, double, joint->count *count);
    Transform transform = {ARENA_NEW(arena, NkSpline, joint->count),
                           {joint->count, count, count, score, selection.distinct},
                           0};
    NestorStream stream = {0};
    for (int i = 0; i < joint->count; i++) {
        for (int n = 0; n < count; n++)
            own[n] = NK_ROW(value, i, draws)[selection.source[n]];
        MarginalDraws marginal = {joint->support[i], count, selection.training, own,
                                  selection.efficiency};
        transform.log_jacobian +=
            marginal_fit(marginal, kind, &stream, &transform.marginal[i], NK_ROW(score, i, count));
    }
    return transform;
}

/* Stores the mixture in `joint`, with its coordinates changed from scores to unconstrained
 * parameters, which are the scores whitened by `overall`. The fraction `tail` of each component's
 * weight goes to its wide tail. */
static void take_mixture(Arena *arena, NkNormalMixture mixture, NkNormalMixture overall,
                         const NkSpline *marginal, double tail, NkJoint *joint) {
    int size = joint->count;
    double *root = ARENA_NEW(arena, double, size *size);
    double *mean = ARENA_NEW(arena, double, size);
    NkSpline *shifted = ARENA_NEW(arena, NkSpline, size);
    copy_doubles(mean, overall.offset, (size_t)size);
    nk_whiten(overall.factor, mean, size);
    for (int i = 0; i < size; i++) {
        const double *factor = NK_ROW(overall.factor, i, size);
        double *row = NK_ROW(root, i, size);
        row[i] = 1;
        for (int j = 0; j < i; j++)
            add_doubles(row, -factor[j], NK_ROW(root, j, size), (size_t)j + 1);
        scale_doubles(row, 1 / factor[i], (size_t)i + 1);
        shifted[i] = marginal[i];
        for (int j = 0; j < shifted[i].count; j++)
            shifted[i].knot[j].score -= mean[i];
    }
    NkNormalMixture taken = mixture_create(arena, size, mixture.count);
    for (int k = 0; k < taken.count; k++) {
        double weight = mixture.component[k].weight;
        double log_peak = log(weight);
        for (int i = 0, row = k * size; i < size; i++, row++) {
            double *factor = NK_ROW(taken.factor, row, size);
            const double *own = NK_ROW(mixture.factor, row, size);
            if (mixture.count == 1) {
                factor[i] = 1;
                continue;
            }
            for (int j = 0; j <= i; j++)
                add_doubles(factor, own[j], NK_ROW(root, j, size), (size_t)j + 1);
            taken.offset[row] = mixture.offset[row] - nk_dot(own, mean, i + 1);
            log_peak += log(factor[i]);
        }
        taken.component[k] = (NkComponent){weight, log_peak + log1p(-tail), tail,
                                           log_peak + log(tail) - size * log(NK_TAIL_WIDTH)};
    }
    *joint = (NkJoint){size, joint->member, joint->support, root, shifted, taken};
}

/* The effective sample size by batch means, averaged over the whitened coordinates. */
static double effective_draws(Selection selection, size_t draws, Points positions) {
    double squares = 0;
    for (int i = 0; i < positions.size; i++) {
        double sum[BATCHES] = {0};
        for (int n = 0; n < positions.count; n++)
            sum[selection.source[n] * BATCHES / draws] +=
                NK_ROW(positions.value, i, positions.stride)[n];
        squares += nk_dot(sum, sum, BATCHES) / positions.size;
    }
    double count = positions.count;
    return fmin(count * count / squares, count * selection.efficiency);
}

static double nearest_distance(Points points, const double *query, double *distance) {
    int count = points.count;
    clear_doubles(distance, (size_t)count);
    for (int i = 0; i < points.size; i++) {
        const double *value = NK_ROW(points.value, i, points.stride);
        double own = *NK_ROW(query, i, points.stride);
        for (int n = 0; n < count; n++)
            distance[n] += (value[n] - own) * (value[n] - own);
    }
    double least = INFINITY;
    for (int n = 0; n < count; n++)
        least = distance[n] < least ? distance[n] : least;
    return least;
}

/* A nearest-neighbour two-sample test (Schilling, 1986). If the prior fits, a held-out draw is no
 * more often nearest to a training draw than to one of equally many distinct draws from the prior.
 * A fraction of 0.6 means that the prior is about two and a half times too wide across a ridge. The
 * test is weak in high dimensions, so it takes a block of coordinates at a time. */
static bool draws_look_alike(Arena *arena, const NkJoint *joint, Selection selection,
                             Points positions, double spread) {
    enum { MAX_QUERIES = 512, BLOCK = 8 };
    int size = joint->count;
    int held_out = selection.count - selection.training;
    int queries = held_out < MAX_QUERIES ? held_out : MAX_QUERIES;
    int count = (int)(selection.training * selection.efficiency);
    double *simulated = ARENA_NEW(arena, double, size *positions.stride);
    double *distance = ARENA_NEW(arena, double, selection.training);
    int *member = ARENA_NEW(arena, int, size);
    NkJoint alone = *joint;
    alone.member = member;
    for (int i = 0; i < size; i++)
        member[i] = i;
    NestorStream stream = {.key0 = 1};
    for (int n = 0; n < count; n++) {
        for (int i = 0; i < size; i++)
            NK_ROW(simulated, i, positions.stride)[n] = spread * nestor_random_normal(&stream);
        nk_joint_draw(&alone, &stream, simulated + n, positions.stride);
    }
    double independent = fmin(queries, held_out * selection.efficiency);
    double most = queries * fmax(0.6, 0.5 + 2 / sqrt(independent));
    for (int first = 0; queries > 0 && first < size; first += BLOCK) {
        Points real = {nk_piece(first / BLOCK, BLOCK, size).count, selection.training,
                       positions.stride, NK_ROW(positions.value, first, positions.stride), NULL};
        Points prior = {real.size, count, real.stride, NK_ROW(simulated, first, real.stride), NULL};
        int nearer = 0;
        for (int i = 0; i < queries; i++) {
            const double *query = real.value + real.count + i * held_out / queries;
            nearer +=
                nearest_distance(real, query, distance) < nearest_distance(prior, query, distance);
        }
        if (nearer > most)
            return false;
    }
    return true;
}

/* Each draw's squared Mahalanobis distance, divided by the dimension, from a component that is
 * chosen at random by its responsibility. */
static double *distances(Arena *arena, NkNormalMixture mixture, Points points,
                         const double *share) {
    int count = points.count;
    double *distance = ARENA_NEW(arena, double, count);
    double *unit = ARENA_NEW(arena, double, count);
    double *residual = ARENA_NEW(arena, double, points.size *count);
    for (int n = 0; n < count; n++)
        unit[n] = nestor_long_unit(nk_word(0, n));
    for (int k = 0; k < mixture.count; k++) {
        mixture_whiten(mixture, k, points, residual);
        for (int n = 0; n < count; n++) {
            if (unit[n] < 0)
                continue;
            unit[n] -= NK_CELL(share, k, count, n);
            distance[n] = 0;
            for (int i = 0; i < points.size; i++)
                distance[n] += pow(NK_CELL(residual, i, count, n), 2) / points.size;
        }
    }
    return distance;
}

/* In high dimensions, normal draws lie in a thin shell: the cube roots of their squared distances
 * are nearly normal (Wilson and Hilferty, 1931). Tests that few lie outside it. */
static bool distances_look_normal(const double *distance, Points points, double mean) {
    double variance = 2 / (9.0 * points.size);
    int outside = 0;
    for (int n = 0; n < points.count; n++)
        outside += fabs(cbrt(distance[n] / mean) - (1 - variance)) > 3 * sqrt(variance);
    return outside < 0.1 * points.count + 3;
}

/* The prior allows for its own estimation error, and so is a little wider than the draws that it
 * was fitted to. In high dimensions that would dominate the comparisons, so each corrects for
 * it. */
static JointQuality judge(Arena *arena, const NkJoint *joint, Selection selection, size_t draws,
                          Points positions) {
    int count = positions.count;
    double *share = ARENA_NEW(arena, double, joint->mixture.count *count);
    double *log_density = ARENA_NEW(arena, double, count);
    mixture_assign(joint->mixture, positions, share, log_density);
    sort_doubles(log_density, (size_t)count);
    const double *distance = distances(arena, joint->mixture, positions, share);
    double mean = sample_spread((Sample){distance, (size_t)count, 1}).mean;
    return (JointQuality){effective_draws(selection, draws, positions),
                          log_density[count / 1000] - 0.5 * joint->count * (1 - mean),
                          distances_look_normal(distance, positions, mean) &&
                              draws_look_alike(arena, joint, selection, positions, sqrt(mean)),
                          NULL};
}

static NkSupport *find_ranges(Arena *arena, Points points) {
    NkSupport *range = ARENA_NEW(arena, NkSupport, points.size);
    for (int i = 0; i < points.size; i++) {
        const double *value = NK_ROW(points.value, i, points.stride);
        for (int n = 0; n < points.count; n++)
            range[i] = (NkSupport){fmin(range[i].low, value[n]), fmax(range[i].high, value[n])};
    }
    return range;
}

JointQuality joint_prior_fit(Arena *arena, const double *value, size_t draws, NkJoint *joint) {
    Arena scratch = {0};
    Selection selection = select_draws(&scratch, joint, value, draws);
    Transform best = find_scores(&scratch, joint, value, draws, selection, SCORES_STRAIGHT);
    Transform other = find_scores(&scratch, joint, value, draws, selection, SCORES_NORMAL);
    double fit = 0;
    NkNormalMixture mixture = mixture_select(&scratch, best.scores, selection.training, &fit);
    if (other.log_jacobian != best.log_jacobian) {
        double other_fit = 0;
        NkNormalMixture rival =
            mixture_select(&scratch, other.scores, selection.training, &other_fit);
        if (other_fit + other.log_jacobian > fit + best.log_jacobian) {
            best = other;
            mixture = rival;
        }
    }
    mixture_refine(&mixture, best.scores);
    NkNormalMixture overall = mixture_fit_single(&scratch, best.scores);
    take_mixture(arena, mixture, overall, best.marginal,
                 1 / (1 + selection.count * selection.efficiency), joint);

    Points positions = best.scores;
    double *whitened = ARENA_NEW(&scratch, double, joint->count *selection.count);
    mixture_whiten(overall, 0, best.scores, whitened);
    positions.value = whitened;
    JointQuality quality = judge(&scratch, joint, selection, draws, positions);
    quality.range = find_ranges(arena, positions);
    arena_release(&scratch);
    return quality;
}

/* The squared length, in the Fisher metric, of the gradient of the log evidence with respect to one
 * component's log weight, mean and covariance. */
static double component_sensitivity(Arena *arena, NkNormalMixture mixture, int component,
                                    Points points, const double *share) {
    int count = points.count;
    double *residual = ARENA_NEW(arena, double, points.size *count);
    double *weighted = ARENA_NEW(arena, double, count);
    mixture_whiten(mixture, component, points, residual);
    double mass = 0;
    for (int n = 0; n < count; n++)
        mass += share[n] / count;
    double squares = mass * mass;
    for (int i = 0; i < points.size; i++) {
        const double *own = NK_ROW(residual, i, count);
        for (int n = 0; n < count; n++)
            weighted[n] = share[n] * own[n] / count;
        squares += pow(nk_dot(share, own, count) / count, 2) +
                   0.5 * pow(nk_dot(weighted, own, count) - mass, 2);
        for (int j = 0; j < i; j++)
            squares += pow(nk_dot(weighted, NK_ROW(residual, j, count), count), 2);
    }
    return squares;
}

/* The squared length, in the Fisher metric, of the gradient of the log evidence with respect to the
 * masses between one member's knots. It assumes normal scores. A count is left out, as its knots
 * are the edges of cells, and its scores need not be normal. */
static double spline_sensitivity(const NkJoint *joint, int member, Points points) {
    const NkSpline *spline = &joint->marginal[member];
    if (spline->count == 1 || nk_is_count(joint->support[member]))
        return 0;
    double mass[NK_MAX_KNOTS + 1] = {0};
    for (int n = 0; n < points.count; n++) {
        double score = 0;
        for (int j = 0; j <= member; j++)
            score += NK_CELL(joint->root, member, points.size, j) *
                     NK_CELL(points.value, j, points.stride, n);
        mass[nk_knots_below(spline, score)] += 1.0 / points.count;
    }
    double squares = -1;
    double below = 0;
    for (int i = 0; i <= spline->count; i++) {
        double next = i < spline->count ? 0.5 * erfc(-spline->knot[i].score * M_SQRT1_2) : 1;
        squares += mass[i] * mass[i] / fmax(next - below, 1.0 / MAX_DRAWS);
        below = next;
    }
    return squares;
}

/* In high dimensions one extreme coordinate hardly lowers the density, so each coordinate is also
 * compared with its range. */
static double share_beyond(JointQuality quality, Points points, const double *log_density) {
    int most = 0;
    for (int i = 0; i < points.size; i++) {
        const double *value = NK_ROW(points.value, i, points.stride);
        int beyond = 0;
        for (int n = 0; n < points.count; n++)
            beyond += log_density[n] < quality.edge_log_density ||
                      value[n] < quality.range[i].low || value[n] > quality.range[i].high;
        most = beyond > most ? beyond : most;
    }
    return (double)most / points.count;
}

/* The error is by the delta method, from each component's effective number of draws. The variance
 * is doubled, since a mixture whose size is chosen on held-out draws has about as much bias as
 * noise. */
JointEffect joint_prior_effect(const NkJoint *joint, JointQuality quality, const double *position,
                               size_t draws, size_t stride) {
    enum { MAX_POINTS = 2048 };
    NkNormalMixture mixture = joint->mixture;
    int count = (int)(draws < MAX_POINTS ? draws : MAX_POINTS);
    Arena arena = {0};
    double *value = ARENA_NEW(&arena, double, joint->count *count);
    double *share = ARENA_NEW(&arena, double, mixture.count *count);
    double *log_density = ARENA_NEW(&arena, double, count);
    for (int n = 0; n < count; n++)
        for (int i = 0; i < joint->count; i++)
            NK_CELL(value, i, count, n) =
                NK_CELL(position, (size_t)n * draws / (size_t)count, stride, joint->member[i]);
    Points points = {joint->count, count, count, value, NULL};
    mixture_assign(mixture, points, share, log_density);
    double variance = -1 / quality.effective_draws; /* the weights' sum is fixed */
    for (int k = 0; k < mixture.count; k++) {
        Arena scratch = {0};
        variance += component_sensitivity(&scratch, mixture, k, points, NK_ROW(share, k, count)) /
                    fmax(mixture.component[k].weight * quality.effective_draws, 1);
        arena_release(&scratch);
    }
    for (int i = 0; i < joint->count; i++)
        variance += spline_sensitivity(joint, i, points) / quality.effective_draws;
    JointEffect effect = {sqrt(2 * fmax(variance, 0)), share_beyond(quality, points, log_density)};
    arena_release(&arena);
    return effect;
}
