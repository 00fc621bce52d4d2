/* A grid of panels, drawn by gnuplot. */
#ifndef TOOLS_PLOT_PICTURE_H
#define TOOLS_PLOT_PICTURE_H

#include "base/arena.h"
#include "base/error.h"

#include <stdbool.h>

enum { PICTURE_MAX_PANELS = 24, PICTURE_COLOURS = 4 };

/* Bars have a panel to themselves. Each is one value, at x = 0, 1 and so on, over its label. */
typedef enum { MARK_LINE, MARK_FAINT_LINE, MARK_DASHES, MARK_DOTS, MARK_BAND, MARK_BAR } Mark;

/* Every `stride`th value. */
typedef struct {
    const double *value;
    size_t stride;
} Column;

typedef struct {
    Mark mark;
    int colour;        /* from 0 */
    const char *label; /* or NULL */
    bool held;         /* each value lasts until the next x, of which there is one more */
    size_t count;
    Column x, y, top; /* `top` only for a band. A NaN in y leaves a gap */
} Series;

/* A colour for each node of an even grid. */
typedef struct {
    const char *y_label;
    size_t columns, rows;
    const double *x, *y, *value; /* [columns], [rows] and [rows][columns] */
} Map;

typedef struct Picture Picture;

Picture *picture_create(Arena *arena, const char *title);

/* Later series go in this panel. Panels past the most are counted, and left out. */
void picture_panel(Picture *picture, const char *title, const char *x_label, bool log_scale);

/* The arrays must last until the picture is drawn. */
void picture_add(Picture *picture, Series series);

/* The same, for a panel that has no series. */
void picture_map(Picture *picture, Map map);

int picture_panels(const Picture *picture);

/* Fills the empty file `draft`. */
Status picture_draw(const Picture *picture, const char *draft, bool svg);

#endif
