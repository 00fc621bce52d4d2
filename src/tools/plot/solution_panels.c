/* Plots the results of `solve`. */
#include "tools/plot/panels.h"

enum { TIMES_DRAWN = 4, MAX_FIELDS_DRAWN = PICTURE_MAX_PANELS };

static const double *read_statistic(const FieldPlot *plot, const char *statistic) {
    double *values = ARENA_NEW(plot->arena, double, box_local_size(&plot->box));
    h5_read_box(plot->reader, arena_printf(plot->arena, "/solution/%s", statistic), &plot->box,
                values);
    return values;
}

static void add_band(const FieldPlot *plot, Values x, int colour, const char *label) {
    const double *mean = read_statistic(plot, "mean");
    const double *sd = read_statistic(plot, "sd");
    double *edge = ARENA_NEW(plot->arena, double, 2 * x.count);
    for (size_t i = 0; i < x.count; i++) {
        edge[2 * i] = mean[i] - 1.96 * sd[i];
        edge[2 * i + 1] = mean[i] + 1.96 * sd[i];
    }
    picture_add_series(plot->picture,
                       (Series){MARK_BAND, colour, .count = x.count, .x = {x.value, 1},
                                .y = {edge, 2}, .y_high = {edge + 1, 2}});
    picture_add_series(plot->picture, (Series){MARK_LINE, colour, label, .count = x.count,
                                               .x = {x.value, 1}, .y = {mean, 1}});
}

static void add_sds(const FieldPlot *plot, Values x, const char *label, const char *when) {
    static const char *const statistics[] = {"sd_time", "sd_space"};
    static const char *const causes[] = {"from the steps", "from the grid"};
    picture_add_panel(plot->picture, arena_printf(plot->arena, "sd of %s%s", plot->name, when),
                      label, true);
    for (int i = 0; i < 2; i++) {
        double *sd = (double *)read_statistic(plot, statistics[i]);
        for (size_t j = 0; j < x.count; j++)
            sd[j] = sd[j] > 0 ? sd[j] : NAN;
        picture_add_series(plot->picture, (Series){MARK_LINE, i, causes[i], .count = x.count,
                                                   .x = {x.value, 1}, .y = {sd, 1}});
    }
}

static const char *choose_time(FieldPlot *plot, int index, int count) {
    plot->box.first[0] = (plot->time.count - 1) * (size_t)index / (size_t)(count - 1);
    plot->box.count[0] = 1;
    return arena_printf(plot->arena, "t = %g", plot->time.value[plot->box.first[0]]);
}

static void add_heat_map(const FieldPlot *plot, const char *statistic, const char *title,
                         Values rows, const char *y_label) {
    picture_add_panel(plot->picture, title, "x", false);
    picture_add_heat_map(plot->picture, (HeatMap){y_label, plot->coordinates[0].count, rows.count,
                                                  plot->coordinates[0].value, rows.value,
                                                  read_statistic(plot, statistic)});
}

static void draw_field(FieldPlot plot, int dimensions) {
    Arena *arena = plot.arena;
    const char *band_title = arena_printf(arena, "%s, with its 95%% band", plot.name);
    if (dimensions == 0) {
        picture_add_panel(plot.picture, band_title, "time", false);
        add_band(&plot, plot.time, 0, NULL);
        add_sds(&plot, plot.time, "time", "");
    } else if (dimensions == 1) {
        const char *when = "";
        add_heat_map(&plot, "mean", plot.name, plot.time, "time");
        picture_add_panel(plot.picture, band_title, "x", false);
        for (int i = 0; i < TIMES_DRAWN; i++) {
            when = choose_time(&plot, i, TIMES_DRAWN);
            add_band(&plot, plot.coordinates[0], i, when);
        }
        add_sds(&plot, plot.coordinates[0], "x", arena_printf(arena, " at %s", when));
    } else {
        const char *slice = "";
        if (dimensions == 3) {
            plot.box.first[1] = plot.coordinates[2].count / 2;
            plot.box.count[1] = 1;
            slice = arena_printf(arena, ", z = %g", plot.coordinates[2].value[plot.box.first[1]]);
        }
        for (int i = 0; i < 3; i++) {
            const char *when = choose_time(&plot, i > 0, 2);
            add_heat_map(
                &plot, i < 2 ? "mean" : "sd",
                arena_printf(arena, "%s%s at %s%s", i < 2 ? "" : "sd of ", plot.name, when, slice),
                plot.coordinates[1], "y");
        }
    }
}

void panels_of_solution(Picture *picture, Arena *arena, H5Reader *reader) {
    static const char *const paths[] = {"/solution/x", "/solution/y", "/solution/z"};
    FieldPlot plot = {picture, arena, reader, .time = h5_read_values(reader, "/solution/time")};
    Names fields = h5_read_labels(reader, "/solution/field");
    int dimensions = 0;
    for (; dimensions < 3 && h5_has(reader, paths[dimensions]); dimensions++)
        plot.coordinates[dimensions] = h5_read_values(reader, paths[dimensions]);
    box_add_axis(&plot.box, plot.time.count, 0, plot.time.count);
    for (int axis = dimensions - 1; axis >= 0; axis--)
        box_add_axis(&plot.box, plot.coordinates[axis].count, 0, plot.coordinates[axis].count);
    box_add_axis(&plot.box, (size_t)fields.count, 0, 1);
    h5_read_box(reader, "/solution/mean", &plot.box, NULL);
    for (int i = 0; i < fields.count && i < MAX_FIELDS_DRAWN && h5_intact(reader, "") == STATUS_OK;
         i++) {
        plot.name = fields.name[i];
        plot.box.first[dimensions + 1] = (size_t)i;
        draw_field(plot, dimensions);
        if (h5_has(reader, "/measurements") && picture_panel_count(picture) < PICTURE_MAX_PANELS)
            panels_of_measurements(&plot);
    }
}
