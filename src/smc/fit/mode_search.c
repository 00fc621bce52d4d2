#include "smc/fit/mode_search.h"

#include "base/sorting.h"
#include "comm/comm.h"
#include "kernel/model/unconstrained.h"
#include "smc/fit/laplace.h"
#include "smc/fit/smc2.h"

/* The most points in one scan, and in all together. */
enum { MAX_SCAN = 1024, MAX_EXACT_SCANS = 16384, MAX_NOISY_SCANS = 2048 };

/* A scan's peak counts if its log density is this far above the valley that parts it from the known
 * mode, and it is this many widths from any higher peak. */
static const double MIN_EXACT_PROMINENCE = 1, MIN_NOISY_PROMINENCE = 3, MIN_SEPARATION = 5;

/* A scan follows each tail of a prior for this many doublings, or until the log density has fallen
 * this far below the median's. */
static const double TAIL_DOUBLINGS = 20, MAX_PRIOR_FALL = 50;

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

/* Sets log_density[count] at the known point, with one unknown set to each of coordinate[count]. */
static Status scan(const Search *search, int unknown, const double *coordinate, int count,
                   double *log_density) {
    int size = search->size;
    SCOPED_ARENA(arena);
    double *point = ARENA_NEW(&arena, double, count *size);
    for (int i = 0; i < count; i++) {
        copy_doubles(NK_ROW(point, i, size), search->known, (size_t)size);
        NK_CELL(point, i, size, unknown) = coordinate[i];
    }
    return log_posterior_densities(search->posterior, search->points,
                                   (Draws){point, (size_t)size, count}, log_density, NULL);
}

static double log_prior_at(NestorDistribution prior, double coordinate) {
    return nk_log_prior(prior, coordinate, nk_constrain(prior, coordinate));
}

/* Sets coordinate[] to at most `limit` of value[count], unconstrained, and returns how many. */
static int pick_values(NestorDistribution prior, const double *value, int count, int limit,
                       double *coordinate) {
    /* Steps of the golden ratio cannot fall in with the period of a table's columns. */
    double step = count > limit ? count * (sqrt(5) - 1) / 2 : 1;
    int picked = count < limit ? count : limit;
    for (int i = 0; i < picked; i++)
        coordinate[i] = nk_unconstrain(prior, value[(int)fmod(i * step, count)]);
    return picked;
}

/* A heavy-tailed prior lets the data put a mode where it has no draws. So its sorted draws, in
 * coordinate[draws], are joined by a geometric series in each tail, and by values from the data, at
 * which a location's peak lies however narrow it is. Returns the new count, at most 5/4 of the old.
 */
static int extend_scan(const Problem *problem, int unknown, double *coordinate, int draws) {
    NestorDistribution prior = problem->prior[unknown];
    const TimeSeries *series = problem->series;
    int each = draws / 16;
    int end = draws;
    double median = coordinate[draws / 2];
    for (int i = 1; i <= each; i++) {
        double factor = exp2(TAIL_DOUBLINGS * i / each);
        coordinate[end++] = median + factor * (coordinate[each] - median);
        coordinate[end++] = median + factor * (coordinate[draws - 1 - each] - median);
    }
    end += pick_values(prior, series->observation, series->length * series->observation_size, each,
                       coordinate + end);
    end += pick_values(prior, problem->covariates.value,
                       problem->covariates.count * problem->model->input.elements.count, each,
                       coordinate + end);
    double min_log_prior = log_prior_at(prior, median) - MAX_PRIOR_FALL;
    int count = draws;
    for (int i = draws; i < end; i++)
        if (isfinite(coordinate[i]) && log_prior_at(prior, coordinate[i]) > min_log_prior)
            coordinate[count++] = coordinate[i];
    sort_doubles(coordinate, (size_t)count);
    return count;
}

/* Walks value[] from index `first` up to but not including `end`, in either direction. Appends
 * minus the height of each peak, with its index, to peak[*count]. */
static void find_peaks(const Search *search, const double *value, int first, int end,
                       IndexedValue *peak, int *count) {
    double prominence = inference_is_noisy(search->posterior->inference) ? MIN_NOISY_PROMINENCE
                                                                         : MIN_EXACT_PROMINENCE;
    double valley = INFINITY;
    for (int i = first, step = end > first ? 1 : -1; i != end; i += step) {
        valley = fmin(valley, value[i]);
        if (value[i] > valley + prominence && (i + step == end || value[i] > value[i + step])) {
            peak[(*count)++] = (IndexedValue){-value[i], (size_t)i};
            valley = value[i];
        }
    }
}

/* Noise makes false peaks beside the known point, and beside the starts from index `first` on. */
static bool is_new_peak(const Search *search, int first, int unknown, double coordinate) {
    double distance = fabs(coordinate - search->known[unknown]);
    for (int i = first; i < search->starts; i++)
        distance =
            fmin(distance, fabs(coordinate - NK_CELL(search->start, i, search->size, unknown)));
    return distance > MIN_SEPARATION * search->width[unknown];
}

/* Modes often differ mainly in one unknown, such as a frequency or the time of a change. Draws from
 * the prior seldom show them, since their other unknowns are far out too. So each unknown is
 * scanned by itself, outwards from the known point, and the highest peaks are starts. */
static Status start_from_scans(Search *search, int budget, int max_peaks) {
    int size = search->size;
    int draws = round_up_to_vector(fmin((double)budget / size, MAX_SCAN));
    int length = draws + draws / 4;
    const double *drawn = draw_from_prior(search, draws);
    double *coordinate = ARENA_NEW(search->arena, double, size *length);
    double *log_density = ARENA_NEW(search->arena, double, size *length);
    IndexedValue *peak = ARENA_NEW(search->arena, IndexedValue, size * length);
    int count = 0;
    for (int unknown = 0; unknown < size; unknown++) {
        int first = unknown * length;
        for (int i = 0; i < draws; i++)
            coordinate[first + i] = NK_CELL(drawn, i, size, unknown);
        sort_doubles(coordinate + first, (size_t)draws);
        int end = first + extend_scan(search->posterior->inference->problem, unknown,
                                      coordinate + first, draws);
        int above = first;
        while (above < end && coordinate[above] < search->known[unknown])
            above++;
        TRY(scan(search, unknown, coordinate + first, end - first, log_density + first));
        find_peaks(search, log_density, above, end, peak, &count);
        find_peaks(search, log_density, above - 1, first - 1, peak, &count);
    }
    sort_indexed(peak, (size_t)count);
    int first_start = search->starts;
    for (int i = 0; i < count && search->starts < first_start + max_peaks; i++) {
        int unknown = (int)peak[i].index / length;
        if (is_new_peak(search, first_start, unknown, coordinate[peak[i].index]))
            add_start(search, search->known)[unknown] = coordinate[peak[i].index];
    }
    comm_broadcast(&search->starts, sizeof search->starts);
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
        has_counts |= problem_is_count(inference->problem, i);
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
    /* The draw with the highest likelihood may be alone in its mode. */
    add_start(&search, known);
    if (has_gradient(inference)) {
        int divisor = inference->tape ? 1 : 2;
        TRY(start_from_prior(&search, TAPED_STARTS / divisor - 1));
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
