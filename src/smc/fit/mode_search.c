#include "smc/fit/mode_search.h"

#include "base/sorting.h"
#include "comm/comm.h"
#include "kernel/model/unconstrained.h"
#include "smc/fit/laplace.h"
#include "smc/fit/smc2.h"

/* A scan has POINTS_PER_WIDTH points for each width of the known mode in the prior's scale, within
 * these limits for one scan and for all together. */
enum { POINTS_PER_WIDTH = 4, MIN_SCAN = 16, MAX_SCAN = 2048 };
enum { MAX_EXACT_SCANS = 16384, MAX_NOISY_SCANS = 2048 };

/* A scan's peak counts if its log density is this far above the valley that parts it from the known
 * mode. */
static const double MIN_PROMINENCE = 3;

/* A gradient by differences costs more than a tape's, so it gets half of the starts. */
enum { SCREENED_DRAWS = 1024, TAPED_STARTS = 64, TAPED_PEAKS = 32 };

enum { NOISY_PEAKS = 4, GENERATIONS = 4, OFFSPRING = 64, PARENTS = 8 };

typedef struct {
    Arena *arena;
    LogPosterior *posterior;
    PointGroup *points;
    int size;
    const double *known;
    double *width; /* [size] the known mode's sd in each unknown, with the others fixed */
    int starts;
    double *start; /* [starts][size] */
} Search;

static double *draw_from_prior(const Search *search, int count) {
    const Inference *inference = search->posterior->inference;
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    double *point = ARENA_NEW(search->arena, double, count * search->size);
    for (int i = 0; i < count; i++)
        transform_draw_prior(inference->problem, &stream, NK_ROW(point, i, search->size));
    return point;
}

/* Sets ranked[count] to minus the log densities of point[count][size], in ascending order. */
static Status rank_points(const Search *search, const double *point, int count,
                          IndexedValue *ranked) {
    SCOPED_ARENA(arena);
    double *value = ARENA_NEW(&arena, double, count);
    TRY(log_posterior_densities(search->posterior, search->points,
                                (Draws){point, (size_t)search->size, count}, value, NULL));
    for (int i = 0; i < count; i++)
        ranked[i] = (IndexedValue){-value[i], (size_t)i};
    sort_indexed(ranked, (size_t)count);
    return STATUS_OK;
}

static double *add_start(Search *search, const double *point) {
    double *start = NK_ROW(search->start, search->starts++, search->size);
    copy_doubles(start, point, (size_t)search->size);
    return start;
}

/* A quarter of the starts are the best of many draws, which finds a narrow peak among many. The
 * rest are evenly spaced in rank, since the best may all lie under the same mode. */
static Status start_from_prior(Search *search, int starts) {
    const double *point = draw_from_prior(search, SCREENED_DRAWS);
    IndexedValue *ranked = ARENA_NEW(search->arena, IndexedValue, SCREENED_DRAWS);
    TRY(rank_points(search, point, SCREENED_DRAWS, ranked));
    int possible = SCREENED_DRAWS;
    while (possible > starts && isinf(ranked[possible - 1].value))
        possible--;
    for (int i = 0, best = starts / 4; i < starts; i++) {
        int rank = i < best ? i : best + (i - best) * (possible - best) / (starts - best);
        add_start(search, NK_ROW(point, ranked[rank].index, search->size));
    }
    return STATUS_OK;
}

/* The points of the scans, one scan after another. Each is the known point with one unknown
 * changed. */
typedef struct {
    int *first; /* [size + 1] the index of each unknown's first point */
    double *coordinate, *log_density;
} Scans;

/* A scan's coordinates are draws from the prior, in ascending order. */
static Scans plan_scans(const Search *search, int budget) {
    int size = search->size;
    const double *scale = search->posterior->inference->typical_scale;
    double wanted[PROBLEM_MAX_UNKNOWNS];
    double total = 0;
    for (int i = 0; i < size; i++)
        total += wanted[i] = fmin(POINTS_PER_WIDTH * scale[i] / search->width[i], MAX_SCAN);
    Scans scans = {.first = ARENA_NEW(search->arena, int, size + 1)};
    int longest = 0;
    for (int i = 0; i < size; i++) {
        int count = (int)fmax(wanted[i] * fmin(budget / total, 1), MIN_SCAN);
        scans.first[i + 1] = scans.first[i] + count;
        longest = count > longest ? count : longest;
    }
    scans.coordinate = ARENA_NEW(search->arena, double, scans.first[size]);
    scans.log_density = ARENA_NEW(search->arena, double, scans.first[size]);
    const double *drawn = draw_from_prior(search, longest);
    for (int i = 0; i < size; i++) {
        int count = scans.first[i + 1] - scans.first[i];
        for (int k = 0; k < count; k++)
            scans.coordinate[scans.first[i] + k] = NK_CELL(drawn, k, size, i);
        sort_doubles(scans.coordinate + scans.first[i], (size_t)count);
    }
    return scans;
}

static Status evaluate_scans(const Search *search, Scans scans) {
    int size = search->size;
    int total = scans.first[size];
    double *point = ARENA_NEW(search->arena, double, MAX_SCAN *size);
    for (int batch = 0, unknown = 0; batch * MAX_SCAN < total; batch++) {
        NkRange range = nk_subrange(batch, MAX_SCAN, total);
        for (int i = 0; i < range.count; i++) {
            unknown += range.first + i == scans.first[unknown + 1];
            copy_doubles(NK_ROW(point, i, size), search->known, (size_t)size);
            NK_CELL(point, i, size, unknown) = scans.coordinate[range.first + i];
        }
        TRY(log_posterior_densities(search->posterior, search->points,
                                    (Draws){point, (size_t)size, range.count},
                                    scans.log_density + range.first, NULL));
    }
    return STATUS_OK;
}

/* Walks one scan away from the known point, in `direction` 1 or -1. Appends minus the log density
 * of each peak to peak[*count]. */
static void find_peaks(Scans scans, int unknown, double known, int direction, IndexedValue *peak,
                       int *count) {
    const double *value = scans.log_density;
    int last = direction > 0 ? scans.first[unknown + 1] - 1 : scans.first[unknown];
    int first = scans.first[unknown] + scans.first[unknown + 1] - 1 - last;
    double valley = INFINITY;
    for (int i = first; i != last + direction; i += direction) {
        if ((scans.coordinate[i] - known) * direction <= 0)
            continue;
        valley = fmin(valley, value[i]);
        if (value[i] > valley + MIN_PROMINENCE && (i == last || value[i] > value[i + direction])) {
            peak[(*count)++] = (IndexedValue){-value[i], (size_t)i};
            valley = value[i];
        }
    }
}

/* Modes often differ mainly in one unknown, such as a frequency or the time of a change. Draws from
 * the prior seldom show them, since their other unknowns are far out too. So each unknown is
 * scanned by itself, and the highest peaks are starts. */
static Status start_from_scans(Search *search, int budget, int max_peaks) {
    Scans scans = plan_scans(search, budget);
    TRY(evaluate_scans(search, scans));
    IndexedValue *peak = ARENA_NEW(search->arena, IndexedValue, scans.first[search->size]);
    int count = 0;
    for (int i = 0; i < 2 * search->size; i++)
        find_peaks(scans, i / 2, search->known[i / 2], i % 2 ? 1 : -1, peak, &count);
    sort_indexed(peak, (size_t)count);
    comm_broadcast(&count, sizeof count);
    for (int i = 0; i < count && i < max_peaks; i++) {
        int unknown = 0;
        while (scans.first[unknown + 1] <= (int)peak[i].index)
            unknown++;
        add_start(search, search->known)[unknown] = scans.coordinate[peak[i].index];
    }
    return STATUS_OK;
}

/* Climbs without gradients, by an evolution strategy whose steps are twice the known mode's widths.
 * The mode that it reaches is taken to have about that shape too. */
static Status climb(const Search *search, double *mean, double min_log_mass, StudentMixture modes) {
    const Inference *inference = search->posterior->inference;
    int size = search->size;
    double *point = ARENA_NEW(search->arena, double, OFFSPRING *size);
    IndexedValue ranked[OFFSPRING];
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    for (int generation = 0; generation < GENERATIONS; generation++) {
        for (int i = 0; i < OFFSPRING * size; i++)
            point[i] = mean[i % size] + 2 * search->width[i % size] * nestor_random_normal(&stream);
        TRY(rank_points(search, point, OFFSPRING, ranked));
        clear_doubles(mean, (size_t)size);
        for (int i = 0; i < PARENTS; i++)
            add_doubles(mean, 1.0 / PARENTS, NK_ROW(point, ranked[i].index, size), (size_t)size);
    }
    double *covariance = ARENA_NEW(search->arena, double, size *size);
    double log_mass = -ranked[0].value;
    for (int i = 0; i < size; i++) {
        NK_CELL(covariance, i, size, i) = 2 * search->width[i] * search->width[i];
        log_mass += 0.5 * log(2 * M_PI * NK_CELL(covariance, i, size, i));
    }
    if (comm_any(log_mass > min_log_mass))
        student_mixture_add(modes, mean, covariance);
    return STATUS_OK;
}

static bool has_gradient(const Inference *inference) {
    bool has_counts = false;
    for (int i = 0; i < inference->problem->unknowns; i++)
        has_counts |= nk_is_count(inference->problem->prior[i]);
    return !has_counts && !inference_is_noisy(inference);
}

Status mode_search(LogPosterior *posterior, PointGroup *points, const double *known,
                   double min_log_mass, StudentMixture modes) {
    Inference *inference = posterior->inference;
    int size = inference->problem->unknowns;
    SCOPED_ARENA(arena);
    Search search = {&arena,
                     posterior,
                     points,
                     size,
                     known,
                     ARENA_NEW(&arena, double, size),
                     .start = ARENA_NEW(&arena, double, (TAPED_STARTS + TAPED_PEAKS) * size)};
    TRY(likelihood_widths(inference, known, posterior->particles, search.width));
    for (int i = 0; i < size; i++)
        search.width[i] = fmin(search.width[i], inference->typical_scale[i]);
    comm_broadcast(search.width, (size_t)size * sizeof *search.width);
    if (has_gradient(inference)) {
        int divisor = inference->tape ? 1 : 2;
        TRY(start_from_prior(&search, TAPED_STARTS / divisor));
        TRY(start_from_scans(&search, MAX_EXACT_SCANS / divisor, TAPED_PEAKS / divisor));
        return laplace_find_modes(posterior, points,
                                  (Draws){search.start, (size_t)size, search.starts}, search.width,
                                  min_log_mass, modes);
    }
    TRY(smc2_pilot(inference, posterior->particles, modes));
    TRY(start_from_scans(&search, MAX_NOISY_SCANS, NOISY_PEAKS));
    for (int i = 0; i < search.starts; i++)
        TRY(climb(&search, NK_ROW(search.start, i, size), min_log_mass, modes));
    return STATUS_OK;
}
