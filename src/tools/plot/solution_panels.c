/* Plots the results of `solve`. */
#include "tools/plot/panels.h"

enum { TIMES_DRAWN = 4, MAX_FIELDS_DRAWN = PICTURE_MAX_PANELS };

/* What is needed to plot one field of the solution. */
typedef struct {
    Picture *picture;
    Arena *arena;
    H5Reader *reader;
    const char *name;
    Box box;              /* the part of the /solution arrays to read */
    Values time, axis[3]; /* coordinates are from x on */
} Drawing;

static const double *figure_of(const Drawing *drawing, const char *figure) {
    double *values = ARENA_NEW(drawing->arena, double, box_values(&drawing->box));
    h5_read_box(drawing->reader, arena_print(drawing->arena, "/solution/%s", figure), &drawing->box,
                values);
    return values;
}

static void add_band(const Drawing *drawing, Values along, int colour, const char *label) {
    const double *mean = figure_of(drawing, "mean");
    const double *sd = figure_of(drawing, "sd");
    double *edge = ARENA_NEW(drawing->arena, double, 2 * along.count);
    for (size_t i = 0; i < along.count; i++) {
        edge[2 * i] = mean[i] - 1.96 * sd[i];
        edge[2 * i + 1] = mean[i] + 1.96 * sd[i];
    }
    picture_add(drawing->picture,
                (Series){MARK_BAND, colour, .count = along.count, .x = {along.value, 1},
                         .y = {edge, 2}, .top = {edge + 1, 2}});
    picture_add(drawing->picture, (Series){MARK_LINE, colour, label, .count = along.count,
                                           .x = {along.value, 1}, .y = {mean, 1}});
}

static void add_sds(const Drawing *drawing, Values along, const char *label, const char *when) {
    static const char *const figures[] = {"sd_time", "sd_space"};
    static const char *const causes[] = {"from the steps", "from the grid"};
    picture_panel(drawing->picture, arena_print(drawing->arena, "sd of %s%s", drawing->name, when),
                  label, true);
    for (int i = 0; i < 2; i++) {
        double *sd = (double *)figure_of(drawing, figures[i]);
        for (size_t j = 0; j < along.count; j++)
            sd[j] = sd[j] > 0 ? sd[j] : NAN;
        picture_add(drawing->picture, (Series){MARK_LINE, i, causes[i], .count = along.count,
                                               .x = {along.value, 1}, .y = {sd, 1}});
    }
}

static const char *choose_time(Drawing *drawing, int index, int count) {
    drawing->box.first[0] = (drawing->time.count - 1) * (size_t)index / (size_t)(count - 1);
    drawing->box.count[0] = 1;
    return arena_print(drawing->arena, "t = %g", drawing->time.value[drawing->box.first[0]]);
}

static void add_map(const Drawing *drawing, const char *figure, const char *title, Values rows,
                    const char *y_label) {
    picture_panel(drawing->picture, title, "x", false);
    picture_map(drawing->picture,
                (Map){y_label, drawing->axis[0].count, rows.count, drawing->axis[0].value,
                      rows.value, figure_of(drawing, figure)});
}

static void draw_field(Drawing drawing, int dimensions) {
    Arena *arena = drawing.arena;
    const char *banded = arena_print(arena, "%s, with its 95%% band", drawing.name);
    if (dimensions == 0) {
        picture_panel(drawing.picture, banded, "time", false);
        add_band(&drawing, drawing.time, 0, NULL);
        add_sds(&drawing, drawing.time, "time", "");
    } else if (dimensions == 1) {
        const char *when = "";
        add_map(&drawing, "mean", drawing.name, drawing.time, "time");
        picture_panel(drawing.picture, banded, "x", false);
        for (int i = 0; i < TIMES_DRAWN; i++) {
            when = choose_time(&drawing, i, TIMES_DRAWN);
            add_band(&drawing, drawing.axis[0], i, when);
        }
        add_sds(&drawing, drawing.axis[0], "x", arena_print(arena, " at %s", when));
    } else {
        const char *slice = "";
        if (dimensions == 3) {
            drawing.box.first[1] = drawing.axis[2].count / 2;
            drawing.box.count[1] = 1;
            slice = arena_print(arena, ", z = %g", drawing.axis[2].value[drawing.box.first[1]]);
        }
        for (int i = 0; i < 3; i++) {
            const char *when = choose_time(&drawing, i > 0, 2);
            add_map(&drawing, i < 2 ? "mean" : "sd",
                    arena_print(arena, "%s%s at %s%s", i < 2 ? "" : "sd of ", drawing.name, when,
                                slice),
                    drawing.axis[1], "y");
        }
    }
}

void panels_of_solution(Picture *picture, Arena *arena, H5Reader *reader) {
    static const char *const paths[] = {"/solution/x", "/solution/y", "/solution/z"};
    Drawing drawing = {picture, arena, reader, .time = h5_read_values(reader, "/solution/time")};
    Names fields = h5_read_labels(reader, "/solution/field");
    int dimensions = 0;
    for (; dimensions < 3 && h5_has(reader, paths[dimensions]); dimensions++)
        drawing.axis[dimensions] = h5_read_values(reader, paths[dimensions]);
    box_add_axis(&drawing.box, drawing.time.count, 0, drawing.time.count);
    for (int axis = dimensions - 1; axis >= 0; axis--)
        box_add_axis(&drawing.box, drawing.axis[axis].count, 0, drawing.axis[axis].count);
    box_add_axis(&drawing.box, (size_t)fields.count, 0, 1);
    h5_read_box(reader, "/solution/mean", &drawing.box, NULL);
    for (int i = 0; i < fields.count && i < MAX_FIELDS_DRAWN && h5_intact(reader, "") == STATUS_OK;
         i++) {
        drawing.name = fields.name[i];
        drawing.box.first[dimensions + 1] = (size_t)i;
        draw_field(drawing, dimensions);
        if (h5_has(reader, "/measurements") && picture_panels(picture) < PICTURE_MAX_PANELS)
            panels_of_measurements(
                picture, arena, reader,
                &(SolvedField){drawing.name, drawing.box, drawing.time, drawing.axis});
    }
}
