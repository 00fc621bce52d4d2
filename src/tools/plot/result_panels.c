/* Plots the results of `filter`, `smooth` and `fit`. */
#include "base/sorting.h"
#include "tools/plot/panels.h"

#include <string.h>

enum { ESTIMATE_COLOUR, FORECAST_COLOUR, DATA_COLOUR = 3 };
enum {
    MAX_SERIES_DRAWN = PICTURE_COLOURS,
    MAX_CHAINS_DRAWN = 8,
    MAX_PAIRED_PARAMETERS = 4,
    MAX_DOTS = 2000,
    BINS = 40
};

typedef struct {
    Picture *picture;
    Arena *arena;
    H5Reader *reader;
    Values time, level;
    const double *series_index, *is_forecast; /* [times] series_index may be NULL */
    Names series_names;
    bool skip_forecast;
} Timeline;

static const double *read_optional(H5Reader *reader, const char *path, size_t count) {
    return h5_has(reader, path) ? h5_read_exactly(reader, path, count) : NULL;
}

static const char *band_label(Arena *arena, Values level) {
    return arena_printf(arena, "%g%% band", 100 * (level.value[level.count - 1] - level.value[0]));
}

/* The band between the outermost of some quantiles, whose rows are `stride` apart. */
static Series band_of(Arena *arena, Values level, const double *quantile, size_t stride) {
    return (Series){MARK_BAND, ESTIMATE_COLOUR, band_label(arena, level), .y = {quantile, stride},
                    .y_high = {quantile + level.count - 1, stride}};
}

static PlotArray skip_first(PlotArray array, size_t first) {
    return (PlotArray){array.value + first * array.stride, array.stride};
}

/* Styles one part of a plotted series. With one series of data, colour marks the forecast. With
 * several, colour tells them apart, and a forecast is dashed. */
static Series styled(const Timeline *timeline, Series part, int series_index, bool forecast) {
    if (timeline->series_names.count < 2) {
        part.colour = forecast ? FORECAST_COLOUR : part.colour;
        part.label = !forecast ? part.label : part.mark == MARK_LINE ? "forecast" : NULL;
        return part;
    }
    part.colour = series_index;
    part.mark = forecast && part.mark == MARK_LINE ? MARK_DASHES : part.mark;
    part.label = part.mark == MARK_LINE ? timeline->series_names.name[series_index] : NULL;
    return part;
}

/* Splits a plotted series over all times into a part for each series of data and each forecast. */
static void add_by_time(const Timeline *timeline, Series whole) {
    for (size_t first = 0, end = 1; first < timeline->time.count; first = end++) {
        double series_index = timeline->series_index ? timeline->series_index[first] : 0;
        while (end < timeline->time.count &&
               timeline->is_forecast[end] == timeline->is_forecast[first] &&
               (!timeline->series_index || timeline->series_index[end] == series_index))
            end++;
        if (!(series_index >= 0 &&
              series_index < fmin(MAX_SERIES_DRAWN, fmax(timeline->series_names.count, 1))))
            return;
        bool forecast = timeline->is_forecast[first] > 0;
        if (forecast && timeline->skip_forecast)
            continue;
        size_t start = first - (first > 0 && forecast && whole.mark != MARK_DOTS);
        Series part = styled(timeline, whole, (int)series_index, forecast);
        part.count = end - start;
        part.x = (PlotArray){timeline->time.value + start, 1};
        part.y = skip_first(whole.y, start);
        part.y_high = whole.y_high.value ? skip_first(whole.y_high, start) : whole.y_high;
        picture_add_series(timeline->picture, part);
    }
}

static void add_time_panel(const Timeline *timeline, const char *title) {
    picture_add_panel(timeline->picture, title,
                      timeline->series_names.count > MAX_SERIES_DRAWN
                          ? arena_printf(timeline->arena, "time, in the first %d of %d series",
                                         MAX_SERIES_DRAWN, timeline->series_names.count)
                          : "time",
                      false);
}

static void add_bands(const Timeline *timeline, const char *prefix, const char *axis,
                      bool with_data) {
    Names fields = h5_read_labels(timeline->reader, axis);
    size_t width = (size_t)fields.count;
    size_t levels = timeline->level.count;
    size_t cells = timeline->time.count * width;
    const double *mean = read_optional(
        timeline->reader, arena_printf(timeline->arena, "/states/%smean", prefix), cells);
    const double *quantile =
        read_optional(timeline->reader,
                      arena_printf(timeline->arena, "/states/%squantiles", prefix), cells * levels);
    const double *data = with_data ? read_optional(timeline->reader, "/states/data", cells) : NULL;
    for (size_t i = 0; i < width; i++) {
        bool banded = quantile && levels > 1;
        /* With several series the legend holds only their names, so the title names the band. */
        add_time_panel(timeline,
                       banded && timeline->series_names.count > 1
                           ? arena_printf(timeline->arena, "%s, with its %s", fields.name[i],
                                          band_label(timeline->arena, timeline->level))
                           : fields.name[i]);
        if (banded)
            add_by_time(timeline, band_of(timeline->arena, timeline->level, quantile + i * levels,
                                          width * levels));
        if (mean)
            add_by_time(timeline,
                        (Series){MARK_LINE, ESTIMATE_COLOUR, "mean", .y = {mean + i, width}});
        if (data)
            add_by_time(timeline, (Series){MARK_DOTS, DATA_COLOUR, "data", .y = {data + i, width}});
    }
}

void panels_of_states(Picture *picture, Arena *arena, H5Reader *reader) {
    Timeline timeline = {picture, arena, reader, .time = h5_read_values(reader, "/states/time")};
    timeline.level =
        h5_has(reader, "/states/level") ? h5_read_values(reader, "/states/level") : timeline.level;
    timeline.series_index = read_optional(reader, "/states/series_index", timeline.time.count);
    if (timeline.series_index)
        timeline.series_names = h5_read_series_names(reader, "/states/series");
    timeline.is_forecast = read_optional(reader, "/states/is_forecast", timeline.time.count);
    h5_expect(reader, timeline.is_forecast);
    if (!timeline.is_forecast)
        return;
    bool observed = h5_has(reader, "/states/outcome_mean");
    add_bands(&timeline, observed ? "outcome_" : "", "/states/seen", true);
    if (observed && h5_has(reader, "/states/state"))
        add_bands(&timeline, "", "/states/state", false);
    timeline.skip_forecast = true;
    static const char *const paths[] = {"/states/log_likelihood", "/states/ess"};
    static const char *const titles[] = {"log likelihood of each row", "effective sample size"};
    for (int i = 0; i < 2; i++) {
        const double *values = read_optional(reader, paths[i], timeline.time.count);
        if (!values || isnan(values[0]))
            continue;
        add_time_panel(&timeline, titles[i]);
        add_by_time(&timeline, (Series){MARK_LINE, ESTIMATE_COLOUR, .y = {values, 1}});
    }
}

typedef struct {
    Picture *picture;
    Arena *arena;
    Names names;
    size_t chains;
    Values draw;
    const double *value; /* [chains][draws][names] */
    Names functions;     /* Gaussian processes, which are drawn in place of their weights */
} DrawsPlot;

static bool is_weight(const DrawsPlot *draws, int parameter) {
    const char *name = draws->names.name[parameter];
    return names_find(draws->functions, arena_copy(draws->arena, name, strcspn(name, "["))) >= 0;
}

/* Plots a Gaussian process, unless it has three arguments. */
static void add_function(const DrawsPlot *draws, H5Reader *reader, const char *name) {
    enum { X, Y, Z, LEVEL, MEAN, QUANTILES, PARTS };
    static const char *const parts[PARTS] = {"x", "y", "z", "level", "mean", "quantiles"};
    Values part[PARTS] = {{0}};
    for (int i = 0; i < PARTS; i++) {
        const char *path = arena_printf(draws->arena, "/functions/%s/%s", name, parts[i]);
        part[i] = h5_has(reader, path) ? h5_read_values(reader, path) : part[i];
    }
    size_t count = part[X].count;
    size_t levels = part[LEVEL].count;
    if (count == 0 || part[MEAN].count != count * (part[Y].count ? part[Y].count : 1))
        return;
    if (part[Y].count > 0) {
        picture_add_panel(draws->picture, arena_printf(draws->arena, "mean of %s", name),
                          "its second argument", false);
        picture_add_heat_map(draws->picture,
                             (HeatMap){"its first argument", part[Y].count, count, part[Y].value,
                                       part[X].value, part[MEAN].value});
        return;
    }
    Series curve = {MARK_LINE,      ESTIMATE_COLOUR,         "mean",
                    .count = count, .x = {part[X].value, 1}, .y = {part[MEAN].value, 1}};
    picture_add_panel(draws->picture, name, "its argument", false);
    if (levels > 1 && part[QUANTILES].count == count * levels) {
        Series band = band_of(draws->arena, part[LEVEL], part[QUANTILES].value, levels);
        band.count = count;
        band.x = curve.x;
        picture_add_series(draws->picture, band);
    }
    picture_add_series(draws->picture, curve);
}

static void add_trace(const DrawsPlot *draws, const char *title, PlotArray values) {
    picture_add_panel(draws->picture, title, "iteration", false);
    for (size_t chain = 0; chain < draws->chains && chain < MAX_CHAINS_DRAWN; chain++)
        picture_add_series(draws->picture,
                           (Series){draws->draw.count > 500 ? MARK_FAINT_LINE : MARK_LINE,
                                    (int)chain, .count = draws->draw.count,
                                    .x = {draws->draw.value, 1},
                                    .y = skip_first(values, chain * draws->draw.count)});
}

/* Plots a parameter's marginal density, without the outermost 0.2% of draws on each side. */
static void add_histogram(const DrawsPlot *draws, int parameter) {
    size_t count = draws->chains * draws->draw.count;
    double *sorted = ARENA_NEW(draws->arena, double, count);
    double *edge = ARENA_NEW(draws->arena, double, BINS + 1);
    double *density = ARENA_NEW(draws->arena, double, BINS);
    for (size_t i = 0; i < count; i++)
        sorted[i] = NK_ROW(draws->value, i, draws->names.count)[parameter];
    sort_doubles(sorted, count);
    double low = sorted[count / 500];
    double width = fmax((sorted[count - 1 - count / 500] - low) / BINS, 1e-9 * fabs(low) + 1e-300);
    for (int i = 0; i <= BINS; i++)
        edge[i] = low + i * width;
    for (size_t i = count / 500; i < count - count / 500; i++)
        density[(int)fmax(fmin((sorted[i] - low) / width, BINS - 1), 0)] +=
            1 / (width * (double)count);
    picture_add_panel(draws->picture,
                      arena_printf(draws->arena, "posterior of %s", draws->names.name[parameter]),
                      draws->names.name[parameter], false);
    picture_add_series(draws->picture, (Series){MARK_LINE, ESTIMATE_COLOUR, .stepped = true,
                                                .count = BINS, .x = {edge, 1}, .y = {density, 1}});
}

static void add_pairs(const DrawsPlot *draws) {
    size_t count = draws->chains * draws->draw.count;
    size_t thinning = 1 + count / MAX_DOTS;
    size_t stride = thinning * (size_t)draws->names.count;
    for (int i = 1; i < draws->names.count && i < MAX_PAIRED_PARAMETERS; i++) {
        for (int j = 0; j < i; j++) {
            if (is_weight(draws, i) || is_weight(draws, j))
                continue;
            picture_add_panel(draws->picture,
                              arena_printf(draws->arena, "%s against %s", draws->names.name[i],
                                           draws->names.name[j]),
                              draws->names.name[j], false);
            picture_add_series(draws->picture,
                               (Series){MARK_DOTS, ESTIMATE_COLOUR, .count = count / thinning,
                                        .x = {draws->value + j, stride},
                                        .y = {draws->value + i, stride}});
        }
    }
}

void panels_of_draws(Picture *picture, Arena *arena, H5Reader *reader) {
    DrawsPlot draws = {picture, arena, .names = h5_read_labels(reader, "/draws/parameter")};
    draws.chains = h5_read_values(reader, "/draws/chain").count;
    draws.draw = h5_read_values(reader, "/draws/draw");
    if (h5_has(reader, "/draws/function"))
        draws.functions = h5_read_labels(reader, "/draws/function");
    size_t count = draws.chains * draws.draw.count;
    draws.value = read_optional(reader, "/draws/value", count * (size_t)draws.names.count);
    const double *log_density = read_optional(reader, "/draws/log_density", count);
    h5_expect(reader, draws.value && log_density);
    if (!draws.value || !log_density)
        return;
    bool posterior = h5_has(reader, "/posterior");
    for (int i = 0; i < draws.functions.count && i < PICTURE_MAX_PANELS; i++)
        add_function(&draws, reader, draws.functions.name[i]);
    for (int i = 0; posterior && i < draws.names.count; i++)
        if (!is_weight(&draws, i))
            add_histogram(&draws, i);
    /* Traces are only for a method that iterates, and only such a method stores /state. */
    for (int i = 0; h5_has(reader, "/state") && i < draws.names.count; i++)
        if (!is_weight(&draws, i))
            add_trace(&draws, draws.names.name[i],
                      (PlotArray){draws.value + i, (size_t)draws.names.count});
    if (posterior)
        add_pairs(&draws);
    else
        add_trace(&draws, "what is maximised", (PlotArray){log_density, 1});
}
