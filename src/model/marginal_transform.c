#include "model/marginal_transform.h"

#include "base/arena.h"
#include "base/doubles.h"
#include "base/sorting.h"
#include "base/statistics.h"

/* A count with at most this many values gets a knot at both edges of each value's cell. */
enum { MAX_CELLS = NK_MAX_KNOTS / 2 };

/* In standard errors of a quantile: how far a marginal must be from normal to get a nonlinear
 * spline, and how closely its knots must then fit. */
static const double NONNORMAL_THRESHOLD = 3.5;
static const double KNOT_TOLERANCE = 2;

/* Inserts a knot in order. Returns false, and skips it, if the spline would not be increasing. */
static bool add_knot(NkSpline *spline, double score, double value) {
    int index = 0;
    while (index < spline->count && spline->knot[index].score < score)
        index++;
    const NkKnot *knot = spline->knot;
    if (!isfinite(value) || (index > 0 && value <= knot[index - 1].value) ||
        (index < spline->count && (value >= knot[index].value || score == knot[index].score)))
        return false;
    for (int i = spline->count++; i > index; i--)
        spline->knot[i] = spline->knot[i - 1];
    spline->knot[index] = (NkKnot){score, value, 1};
    return true;
}

/* Each slope is the harmonic mean of the adjacent secants, which stays low beside a gap between
 * modes. */
static void set_slopes(NkSpline *spline) {
    NkKnot *knot = spline->knot;
    for (int i = 0; spline->count > 1 && i < spline->count; i++) {
        const NkKnot *before = &knot[i > 0 ? i - 1 : 0];
        const NkKnot *after = &knot[i < spline->count - 1 ? i : i - 1];
        knot[i].derivative =
            2 / ((before[1].score - before[0].score) / (before[1].value - before[0].value) +
                 (after[1].score - after[0].score) / (after[1].value - after[0].value));
    }
}

/* The inverse of nk_spline_value, with the spline's slope there. */
static NkKnot spline_inverse(const NkSpline *spline, double value) {
    int knots_below = 0;
    while (knots_below < spline->count && spline->knot[knots_below].value < value)
        knots_below++;
    NkKnot left = spline->knot[knots_below > 0 ? knots_below - 1 : 0];
    if (knots_below == 0 || knots_below == spline->count)
        return (NkKnot){left.score + (value - left.value) / left.derivative, value,
                        left.derivative};
    NkKnot right = spline->knot[knots_below];
    double secant = (right.value - left.value) / (right.score - left.score);
    double fraction = (value - left.value) / (right.value - left.value);
    double left_ratio = left.derivative / secant;
    double right_ratio = right.derivative / secant;
    double excess = left_ratio + right_ratio - 2;
    double b = left_ratio - fraction * excess;
    double t = 2 * fraction / (b + sqrt(fmax(b * b + 4 * (1 - b) * fraction, 0)));
    double denominator = 1 + excess * t * (1 - t);
    return (NkKnot){left.score + t * (right.score - left.score), value,
                    secant *
                        (right_ratio * t * t + 2 * t * (1 - t) + left_ratio * (1 - t) * (1 - t)) /
                        (denominator * denominator)};
}

typedef struct {
    double value, score, score_error;
} Quantile;

/* The quantiles at the distinct values of sorted[count], except for a few noisy ones at each end.
 * Returns their number. */
static int find_quantiles(const double *sorted, int count, double distinct_fraction,
                          Quantile *quantile) {
    double effective = count * distinct_fraction;
    int found = 0;
    for (int first = 0, end = 1; first < count; first = end++) {
        while (end < count && sorted[end] == sorted[first])
            end++;
        double level = 0.5 * (first + end) / count;
        if (fmin(level, 1 - level) * effective < 5)
            continue;
        double score = normal_quantile(level);
        double error = sqrt(2 * M_PI * level * (1 - level) / effective) * exp(0.5 * score * score);
        quantile[found++] = (Quantile){sorted[first], score, error};
    }
    return found;
}

/* The quantile that the spline fits worst, or NULL if none is off by more than `threshold` standard
 * errors. */
static const Quantile *worst_quantile(const NkSpline *spline, const Quantile *quantile, int count,
                                      double threshold) {
    const Quantile *worst = NULL;
    for (int i = 0; i < count; i++) {
        double residual = fabs(spline_inverse(spline, quantile[i].value).score - quantile[i].score);
        if (residual > threshold * quantile[i].score_error) {
            threshold = residual / quantile[i].score_error;
            worst = &quantile[i];
        }
    }
    return worst;
}

/* Adds knots one by one at the worst-fitted quantile, unless the linear spline fits well enough. */
static void fit_knots(Arena *arena, MarginalDraws draws, const double *unconstrained,
                      NkSpline *spline) {
    double *sorted = ARENA_NEW(arena, double, draws.training);
    Quantile *quantile = ARENA_NEW(arena, Quantile, draws.training);
    copy_doubles(sorted, unconstrained, (size_t)draws.training);
    sort_doubles(sorted, (size_t)draws.training);
    int count = find_quantiles(sorted, draws.training, draws.distinct_fraction, quantile);
    if (count < 2 || !worst_quantile(spline, quantile, count, NONNORMAL_THRESHOLD))
        return;
    spline->count = 0;
    add_knot(spline, quantile[0].score, quantile[0].value);
    const Quantile *next = &quantile[count - 1];
    while (next && spline->count < NK_MAX_KNOTS && add_knot(spline, next->score, next->value)) {
        set_slopes(spline);
        next = worst_quantile(spline, quantile, count, KNOT_TOLERANCE);
    }
}

/* A draw that has rounded onto the edge of its support is clamped to the range of the others. */
static void unconstrain(MarginalDraws draws, NestorStream *stream, double *result) {
    double low = INFINITY;
    double high = -INFINITY;
    for (int i = 0; i < draws.count; i++) {
        double jitter = nk_is_count(draws.support) ? nestor_random_uniform(stream) - 0.5 : 0;
        result[i] = nk_unconstrain(draws.support, draws.value[i] + jitter);
        result[i] = fabs(result[i]) > 1e150 ? result[i] * INFINITY : result[i];
        low = isfinite(result[i]) ? fmin(low, result[i]) : low;
        high = isfinite(result[i]) ? fmax(high, result[i]) : high;
    }
    for (int i = 0; i < draws.count; i++)
        result[i] = low <= high ? fmin(fmax(result[i], low), high) : copysign(700, result[i]);
}

static double fit_continuous(Arena *arena, MarginalDraws draws, ScoreKind kind,
                             NestorStream *stream, NkSpline *spline, double *score) {
    unconstrain(draws, stream, score);
    MeanSd moments = sample_mean_sd((Sample){score, (size_t)draws.count, 1});
    *spline = (NkSpline){1, {{0, moments.mean, moments.sd}}};
    if (!(moments.sd > 0)) {
        for (int i = 0; i < draws.count; i++)
            score[i] = nestor_random_normal(stream);
        return 0;
    }
    if (kind == SCORES_NORMAL)
        fit_knots(arena, draws, score, spline);
    double log_jacobian = 0;
    for (int i = 0; i < draws.count; i++) {
        NkKnot point = spline_inverse(spline, score[i]);
        score[i] = point.score;
        log_jacobian -= i < draws.training ? 0 : log(point.derivative);
    }
    return log_jacobian;
}

/* The draws in which a count has one particular value. */
typedef struct {
    double value;
    int below, count; /* the numbers of draws with a smaller value, and with this one */
} Cell;

/* Returns the number of cells, or 0 if there are more than MAX_CELLS. */
static int find_cells(Arena *arena, MarginalDraws draws, Cell *cell) {
    double *sorted = ARENA_NEW(arena, double, draws.count);
    copy_doubles(sorted, draws.value, (size_t)draws.count);
    sort_doubles(sorted, (size_t)draws.count);
    int cells = 0;
    for (int i = 0; i < draws.count; i++) {
        if (i == 0 || sorted[i] != sorted[i - 1]) {
            if (cells == MAX_CELLS)
                return 0;
            cell[cells++] = (Cell){sorted[i], i, 0};
        }
        cell[cells - 1].count++;
    }
    return cells;
}

/* The score at `fraction` of the way through a cell. Linear scores make each cell 2 wide. A small
 * margin is left for values that no draw had. */
static double cell_score(const Cell *cell, int index, ScoreKind kind, int draws, double fraction) {
    if (kind == SCORES_LINEAR)
        return 2 * index + 0.001 + 1.998 * fraction;
    return normal_quantile((cell[index].below + 0.25 + (cell[index].count - 0.5) * fraction) /
                           draws);
}

/* Normal scores fill each cell. Linear scores keep to its middle, so that each value can have
 * mixture components of its own that do not spill into the next cell. */
static double fit_cells(MarginalDraws draws, ScoreKind kind, const Cell *cell, int cells,
                        NestorStream *stream, NkSpline *spline, double *score) {
    static const double SD_IN_CELLS = 1 / 7.0;
    *spline = (NkSpline){0};
    for (int i = 0; i < cells; i++)
        for (int edge = 0; edge < 2; edge++)
            add_knot(spline, cell_score(cell, i, kind, draws.count, edge),
                     nk_unconstrain(draws.support, cell[i].value + edge - 0.5));
    set_slopes(spline);
    double log_jacobian = 0;
    for (int i = 0; i < draws.count; i++) {
        int index = 0;
        while (cell[index].value != draws.value[i])
            index++;
        double noise = nestor_random_normal(stream);
        double fraction =
            kind == SCORES_LINEAR ? 0.5 + SD_IN_CELLS * noise : 0.5 * erfc(-noise * M_SQRT1_2);
        score[i] = cell_score(cell, index, kind, draws.count, fraction);
        double log_jitter_density =
            kind == SCORES_LINEAR
                ? -0.5 * noise * noise - log(2 * SD_IN_CELLS)
                : -0.5 * score[i] * score[i] - log((double)cell[index].count / draws.count);
        log_jacobian -= i < draws.training ? 0 : log_jitter_density;
    }
    return log_jacobian;
}

double marginal_fit(MarginalDraws draws, ScoreKind kind, NestorStream *stream, NkSpline *spline,
                    double *score) {
    SCOPED_ARENA(arena);
    Cell cell[MAX_CELLS];
    int cells = nk_is_count(draws.support) ? find_cells(&arena, draws, cell) : 0;
    return cells > 0 ? fit_cells(draws, kind, cell, cells, stream, spline, score)
                     : fit_continuous(&arena, draws, kind, stream, spline, score);
}
