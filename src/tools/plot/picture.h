/* A grid of panels, drawn by gnuplot. */
#ifndef TOOLS_PLOT_PICTURE_H
#define TOOLS_PLOT_PICTURE_H

#include "base/arena.h"
#include "base/error.h"
#include "base/text.h"

#include <stdbool.h>

/* The first PICTURE_COLOURS are the easiest to tell apart, and the last of those is black. */
enum { PICTURE_MAX_PANELS = 24, PICTURE_COLOURS = 4, PICTURE_ALL_COLOURS = 9 };

/* How a series is drawn. Bars need a panel to themselves: each is a series of one value, at x = 0,
 * 1 and so on, above its label. */
typedef enum { MARK_LINE, MARK_FAINT_LINE, MARK_DASHES, MARK_DOTS, MARK_BAND, MARK_BAR } Mark;

/* An array whose element i is value[i * stride]. */
typedef struct {
    const double *value;
    size_t stride;
} PlotArray;

static inline double plot_array_at(PlotArray array, size_t index) {
    return array.value[index * array.stride];
}

typedef struct {
    Mark mark;
    int colour;        /* from 0 */
    const char *label; /* or NULL */
    bool stepped;      /* each y holds until the next x, so x has count + 1 values */
    size_t count;
    PlotArray x, y, y_high; /* y_high is only for a band. A NaN in y leaves a gap */
} Series;

/* A value at each node of a uniform grid, drawn as a colour. */
typedef struct {
    const char *y_label;
    size_t columns, rows;
    const double *x, *y, *value; /* [columns], [rows] and [rows][columns] */
} HeatMap;

typedef struct Picture Picture;

Picture *picture_create(Arena *arena, const char *title);

/* Starts a panel for the series that follow. Panels beyond PICTURE_MAX_PANELS are counted, but not
 * drawn. */
void picture_add_panel(Picture *picture, const char *title, const char *x_label, bool log_scale);

/* Labels the current panel's y = 0, 1 and so on with these names, if there are any. */
void picture_name_categories(Picture *picture, Names names);

/* The arrays must last until the picture is drawn. */
void picture_add_series(Picture *picture, Series series);

/* If the current panel's series only take a few whole numbers, draws them as rows of markers, since
 * lines would zigzag. Each series' row lies a little above that of the next. */
void picture_mark_whole_numbers(Picture *picture);

/* Fills the current panel, which must have no series. The arrays must last until it is drawn. */
void picture_add_heat_map(Picture *picture, HeatMap map);

int picture_panel_count(const Picture *picture);

/* Writes the picture, as SVG or else PNG, to the empty file `draft`. */
Status picture_draw(const Picture *picture, const char *draft, bool svg);

#endif
