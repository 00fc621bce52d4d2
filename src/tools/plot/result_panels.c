/* Plots the results of `filter`, `smooth` and `fit`. */
#include "base/sorting.h"
#include "tools/plot/panels.h"

#include <string.h>

enum { ESTIMATE_COLOUR, FORECAST_COLOUR, DATA_COLOUR = 3 };
enum {
    MAX_SERIES_DRAWN = PICTURE_COLOURS,
    MAX_CHAINS_DRAWN = 8,
    MAX_IN_PAIRS = 4,
    MAX_DOTS = 2000,
    BARS = 40
};

typedef struct {
    Picture *picture;
    Arena *arena;
    H5Reader *reader;
    Values time, level;
    const double *series, *forecast; /* [times] series_index may be NULL */
    Names names;
    bool past_only;
} Timeline;

static const double *array_of(H5Reader *reader, const char *path, size_t count) {
    return h5_has(reader, path) ? h5_read_exactly(reader, path, count) : NULL;
}

static const char *band_label(Arena *arena, Values level) {
    return arena_print(arena, "%g%% band", 100 * (level.value[level.count - 1] - level.value[0]));
}

static Column from(Column column, size_t first) {
    return (Column){column.value + first * column.stride, column.stride};
}

/* Styles one part of a plotted series. With one series of data, colour marks the forecast. With
 * several, colour tells them apart, and a forecast is dashed. */
static Series styled(const Timeline *timeline, Series part, int series, bool forecast) {
    if (timeline->names.count < 2) {
        part.colour = forecast ? FORECAST_COLOUR : part.colour;
        part.label = !forecast ? part.label : part.mark == MARK_LINE ? "forecast" : NULL;
        return part;
    }
    part.colour = series;
    part.mark = forecast && part.mark == MARK_LINE ? MARK_DASHES : part.mark;
    part.label = part.mark == MARK_LINE ? timeline->names.name[series] : NULL;
    return part;
}

/* Splits a plotted series over all times into a part for each series of data and each forecast. */
static void add_by_time(const Timeline *timeline, Series whole) {
    for (size_t first = 0, end = 1; first < timeline->time.count; first = end++) {
        double series = timeline->series ? timeline->series[first] : 0;
        while (end < timeline->time.count && timeline->forecast[end] == timeline->forecast[first] &&
               (!timeline->series || timeline->series[end] == series))
            end++;
        if (!(series >= 0 && series < fmin(MAX_SERIES_DRAWN, fmax(timeline->names.count, 1))))
            return;
        bool forecast = timeline->forecast[first] > 0;
        if (forecast && timeline->past_only)
            continue;
        size_t start = first - (first > 0 && forecast && whole.mark != MARK_DOTS);
        Series part = styled(timeline, whole, (int)series, forecast);
        part.count = end - start;
        part.x = (Column){timeline->time.value + start, 1};
        part.y = from(whole.y, start);
        part.top = whole.top.value ? from(whole.top, start) : whole.top;
        picture_add(timeline->picture, part);
    }
}

static void add_time_panel(const Timeline *timeline, const char *title) {
    picture_panel(timeline->picture, title,
                  timeline->names.count > MAX_SERIES_DRAWN
                      ? arena_print(timeline->arena, "time, in the first %d of %d series",
                                    MAX_SERIES_DRAWN, timeline->names.count)
                      : "time",
                  false);
}

static void add_bands(const Timeline *timeline, const char *prefix, const char *axis,
                      bool with_data) {
    Names fields = h5_read_labels(timeline->reader, axis);
    size_t width = (size_t)fields.count;
    size_t levels = timeline->level.count;
    size_t cells = timeline->time.count * width;
    const double *mean =
        array_of(timeline->reader, arena_print(timeline->arena, "/states/%smean", prefix), cells);
    const double *quantile =
        array_of(timeline->reader, arena_print(timeline->arena, "/states/%squantiles", prefix),
                 cells * levels);
    const double *data = with_data ? array_of(timeline->reader, "/states/data", cells) : NULL;
    for (size_t i = 0; i < width; i++) {
        bool banded = quantile && levels > 1;
        /* With several series the legend holds only their names, so the title names the band. */
        add_time_panel(timeline,
                       banded && timeline->names.count > 1
                           ? arena_print(timeline->arena, "%s, with its %s", fields.name[i],
                                         band_label(timeline->arena, timeline->level))
                           : fields.name[i]);
        if (banded) {
            add_by_time(timeline,
                        (Series){MARK_BAND, ESTIMATE_COLOUR,
                                 band_label(timeline->arena, timeline->level),
                                 .y = {quantile + i * levels, width * levels},
                                 .top = {quantile + (i + 1) * levels - 1, width * levels}});
        }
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
    timeline.series = array_of(reader, "/states/series_index", timeline.time.count);
    if (timeline.series)
        timeline.names = h5_read_series_names(reader, "/states/series");
    timeline.forecast = array_of(reader, "/states/is_forecast", timeline.time.count);
    h5_expect(reader, timeline.forecast);
    if (!timeline.forecast)
        return;
    bool observed = h5_has(reader, "/states/outcome_mean");
    add_bands(&timeline, observed ? "outcome_" : "", "/states/seen", true);
    if (observed && h5_has(reader, "/states/state"))
        add_bands(&timeline, "", "/states/state", false);
    timeline.past_only = true;
    static const char *const paths[] = {"/states/log_likelihood", "/states/ess"};
    static const char *const titles[] = {"log likelihood of each row", "effective sample size"};
    for (int i = 0; i < 2; i++) {
        const double *values = array_of(reader, paths[i], timeline.time.count);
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
} Draws;

static bool is_weight(const Draws *draws, int parameter) {
    const char *name = draws->names.name[parameter];
    return names_find(draws->functions, arena_copy(draws->arena, name, strcspn(name, "["))) >= 0;
}

/* Plots a Gaussian process, unless it has three arguments. */
static void add_function(const Draws *draws, H5Reader *reader, const char *name) {
    enum { X, Y, Z, LEVEL, MEAN, QUANTILES, PARTS };
    static const char *const parts[PARTS] = {"x", "y", "z", "level", "mean", "quantiles"};
    Values part[PARTS] = {{0}};
    for (int i = 0; i < PARTS; i++) {
        const char *path = arena_print(draws->arena, "/functions/%s/%s", name, parts[i]);
        part[i] = h5_has(reader, path) ? h5_read_values(reader, path) : part[i];
    }
    size_t count = part[X].count;
    size_t levels = part[LEVEL].count;
    if (count == 0 || part[MEAN].count != count * (part[Y].count ? part[Y].count : 1))
        return;
    if (part[Y].count > 0) {
        picture_panel(draws->picture, arena_print(draws->arena, "mean of %s", name),
                      "its second argument", false);
        picture_map(draws->picture, (Map){"its first argument", part[Y].count, count, part[Y].value,
                                          part[X].value, part[MEAN].value});
        return;
    }
    Series curve = {MARK_LINE,          ESTIMATE_COLOUR,           "mean", false, count,
                    {part[X].value, 1}, .y = {part[MEAN].value, 1}};
    picture_panel(draws->picture, name, "its argument", false);
    if (levels > 1 && part[QUANTILES].count == count * levels)
        picture_add(draws->picture, (Series){MARK_BAND,
                                             ESTIMATE_COLOUR,
                                             band_label(draws->arena, part[LEVEL]),
                                             false,
                                             count,
                                             curve.x,
                                             {part[QUANTILES].value, levels},
                                             {part[QUANTILES].value + levels - 1, levels}});
    picture_add(draws->picture, curve);
}

static void add_trace(const Draws *draws, const char *title, Column values) {
    picture_panel(draws->picture, title, "iteration", false);
    for (size_t chain = 0; chain < draws->chains && chain < MAX_CHAINS_DRAWN; chain++)
        picture_add(draws->picture,
                    (Series){draws->draw.count > 500 ? MARK_FAINT_LINE : MARK_LINE, (int)chain,
                             .count = draws->draw.count, .x = {draws->draw.value, 1},
                             .y = from(values, chain * draws->draw.count)});
}

/* Plots a parameter's marginal density, without the outermost 0.2% of draws on each side. */
static void add_marginal(const Draws *draws, int parameter) {
    size_t count = draws->chains * draws->draw.count;
    double *sorted = ARENA_NEW(draws->arena, double, count);
    double *edge = ARENA_NEW(draws->arena, double, BARS + 1);
    double *density = ARENA_NEW(draws->arena, double, BARS);
    for (size_t i = 0; i < count; i++)
        sorted[i] = NK_ROW(draws->value, i, draws->names.count)[parameter];
    sort_doubles(sorted, count);
    double low = sorted[count / 500];
    double width = fmax((sorted[count - 1 - count / 500] - low) / BARS, 1e-9 * fabs(low) + 1e-300);
    for (int i = 0; i <= BARS; i++)
        edge[i] = low + i * width;
    for (size_t i = count / 500; i < count - count / 500; i++)
        density[(int)fmax(fmin((sorted[i] - low) / width, BARS - 1), 0)] +=
            1 / (width * (double)count);
    picture_panel(draws->picture,
                  arena_print(draws->arena, "posterior of %s", draws->names.name[parameter]),
                  draws->names.name[parameter], false);
    picture_add(draws->picture, (Series){MARK_LINE, ESTIMATE_COLOUR, .held = true, .count = BARS,
                                         .x = {edge, 1}, .y = {density, 1}});
}

static void add_pairs(const Draws *draws) {
    size_t count = draws->chains * draws->draw.count;
    size_t thinning = 1 + count / MAX_DOTS;
    size_t stride = thinning * (size_t)draws->names.count;
    for (int i = 1; i < draws->names.count && i < MAX_IN_PAIRS; i++) {
        for (int j = 0; j < i; j++) {
            if (is_weight(draws, i) || is_weight(draws, j))
                continue;
            picture_panel(draws->picture,
                          arena_print(draws->arena, "%s against %s", draws->names.name[i],
                                      draws->names.name[j]),
                          draws->names.name[j], false);
            picture_add(draws->picture,
                        (Series){MARK_DOTS, ESTIMATE_COLOUR, .count = count / thinning,
                                 .x = {draws->value + j, stride}, .y = {draws->value + i, stride}});
        }
    }
}

void panels_of_draws(Picture *picture, Arena *arena, H5Reader *reader) {
    Draws draws = {picture,
                   arena,
                   h5_read_labels(reader, "/draws/parameter"),
                   h5_read_values(reader, "/draws/chain").count,
                   h5_read_values(reader, "/draws/draw"),
                   NULL,
                   h5_has(reader, "/draws/function") ? h5_read_labels(reader, "/draws/function")
                                                     : (Names){0}};
    size_t count = draws.chains * draws.draw.count;
    draws.value = array_of(reader, "/draws/value", count * (size_t)draws.names.count);
    const double *height = array_of(reader, "/draws/log_density", count);
    h5_expect(reader, draws.value && height);
    if (!draws.value || !height)
        return;
    bool posterior = h5_has(reader, "/posterior");
    for (int i = 0; i < draws.functions.count && i < PICTURE_MAX_PANELS; i++)
        add_function(&draws, reader, draws.functions.name[i]);
    for (int i = 0; posterior && i < draws.names.count; i++)
        if (!is_weight(&draws, i))
            add_marginal(&draws, i);
    /* Traces are only for a method that iterates, and only such a method stores /state. */
    for (int i = 0; h5_has(reader, "/state") && i < draws.names.count; i++)
        if (!is_weight(&draws, i))
            add_trace(&draws, draws.names.name[i],
                      (Column){draws.value + i, (size_t)draws.names.count});
    if (posterior)
        add_pairs(&draws);
    else
        add_trace(&draws, "what is maximised", (Column){height, 1});
}
