#include "tools/plot/picture.h"

#include "base/process.h"
#include "model/build.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_SERIES = 24,
    MAX_MARKED_LEVELS = 8,
    MAX_POINTS = 20000,
    MAX_PIXELS = 400,
    MAX_TEXT_BYTES = 200,
    MAX_LABEL_BYTES = 36,
    PANEL_WIDTH = 420,
    PANEL_HEIGHT = 300
};

typedef struct {
    const char *title, *x_label;
    bool log_scale;
    int count;
    Series series[MAX_SERIES];
    HeatMap map;
    Names categories;
    int levels; /* if not 0, the series are markers, at this many whole numbers from `lowest` */
    double lowest;
} Panel;

static const char *const colours[PICTURE_ALL_COLOURS] = {
    "0072b2", "d55e00", "009e73", "222222", "cc79a7", "e69f00", "56b4e9", "999999", "8c510a"};

struct Picture {
    Arena *arena;
    const char *title;
    int count;
    Panel panel[PICTURE_MAX_PANELS];
};

Picture *picture_create(Arena *arena, const char *title) {
    Picture *picture = ARENA_NEW(arena, Picture, 1);
    picture->arena = arena;
    picture->title = title;
    return picture;
}

void picture_add_panel(Picture *picture, const char *title, const char *x_label, bool log_scale) {
    if (picture->count++ < PICTURE_MAX_PANELS)
        picture->panel[picture->count - 1] =
            (Panel){.title = title, .x_label = x_label, .log_scale = log_scale};
}

void picture_name_categories(Picture *picture, Names names) {
    if (picture->count <= PICTURE_MAX_PANELS)
        picture->panel[picture->count - 1].categories = names;
}

void picture_add_series(Picture *picture, Series series) {
    bool visible = false;
    for (size_t i = 0; i < series.count; i++)
        visible |= isfinite(plot_array_at(series.x, i) + plot_array_at(series.y, i));
    if (!visible || picture->count > PICTURE_MAX_PANELS)
        return;
    Panel *panel = &picture->panel[picture->count - 1];
    if (panel->count < MAX_SERIES)
        panel->series[panel->count++] = series;
}

/* The range of a panel's y, and whether it only holds whole numbers. */
typedef struct {
    double low, high;
    bool whole;
} Extent;

static Extent extent_of(const Panel *panel) {
    Extent extent = {INFINITY, -INFINITY, true};
    for (const Series *series = panel->series; series < panel->series + panel->count; series++) {
        for (size_t i = 0; i < series->count; i++) {
            double y = plot_array_at(series->y, i);
            if (!isnan(y))
                extent = (Extent){fmin(extent.low, y), fmax(extent.high, y),
                                  extent.whole && y == floor(y)};
        }
    }
    return extent;
}

void picture_mark_whole_numbers(Picture *picture) {
    if (picture->count > PICTURE_MAX_PANELS)
        return;
    Panel *panel = &picture->panel[picture->count - 1];
    Extent extent = extent_of(panel);
    double levels = extent.high - extent.low + 1;
    if (extent.whole && levels >= 2 && levels <= MAX_MARKED_LEVELS) {
        panel->levels = (int)levels;
        panel->lowest = extent.low;
    }
}

void picture_add_heat_map(Picture *picture, HeatMap map) {
    if (picture->count <= PICTURE_MAX_PANELS)
        picture->panel[picture->count - 1].map = map;
}

int picture_panel_count(const Picture *picture) {
    return picture->count;
}

/* Writes `text` in single quotes, within which gnuplot expands nothing. It misreads some doubled
 * quotes, so a quote becomes an apostrophe. Invalid UTF-8 is replaced, since SVG forbids it. */
static void put_truncated_text(FILE *script, const char *prefix, const char *text,
                               size_t max_bytes) {
    fprintf(script, "%s '", prefix);
    size_t length = strnlen(text, max_bytes);
    for (size_t i = 0, valid = 0; i < length; i++) {
        valid = i < valid ? valid : i + text_valid_length(text + i, length - i);
        if (text[i] == '\'')
            fputs("\u2019", script);
        else if (i == valid)
            fputs("\ufffd", script);
        else
            fputc((unsigned char)text[i] < ' ' ? ' ' : text[i], script);
    }
    fputc('\'', script);
}

static void put_text(FILE *script, const char *prefix, const char *text) {
    put_truncated_text(script, prefix, text, MAX_TEXT_BYTES);
}

static void put_colour_and_label(FILE *script, const Series *series) {
    fprintf(script, " lc rgb '#%s%s'", series->mark == MARK_FAINT_LINE ? "b0" : "",
            colours[series->colour % PICTURE_ALL_COLOURS]);
    put_truncated_text(script, " title", series->label ? series->label : "", MAX_LABEL_BYTES);
}

/* The rows of all the series at one level take up a third of the space to the next level. */
static void put_marker_style(FILE *script, const Panel *panel, int index) {
    int row = panel->count - 1 - index;
    fprintf(script, "'-' using 1:($2+%g) with points pt 7 ps %s",
            row > 0 ? (row + 1) / (3.0 * panel->count) : 0, row > 0 ? "0.5" : "1");
}

/* Whether a value lies between two gaps, where a line would not show it. */
static bool has_isolated_point(const Series *series) {
    for (size_t i = 0; i < series->count; i++)
        if (!isnan(plot_array_at(series->y, i)) &&
            (i == 0 || isnan(plot_array_at(series->y, i - 1))) &&
            (i + 1 == series->count || isnan(plot_array_at(series->y, i + 1))))
            return true;
    return false;
}

static void put_style(FILE *script, const Series *series) {
    const char *line = series->stepped               ? "steps"
                       : series->mark == MARK_DASHES ? "lines dt 2"
                       : has_isolated_point(series)  ? "linespoints pt 7 ps 0.4"
                                                     : "lines";
    const char *style = series->mark == MARK_BAND
                            ? "filledcurves fs transparent solid 0.25 noborder"
                        : series->mark == MARK_DOTS ? "points pt 7 ps 0.5"
                                                    : line;
    fprintf(script, "'-' using %s with %s lw %s", series->mark == MARK_BAND ? "1:2:3" : "1:2",
            style, series->mark == MARK_LINE || series->mark == MARK_DASHES ? "2" : "1");
}

static void put_points(FILE *script, const Series *series) {
    for (size_t i = 0; i < series->count; i += 1 + series->count / MAX_POINTS)
        fprintf(script, "%.9g %.9g %.9g\n", plot_array_at(series->x, i),
                plot_array_at(series->y, i),
                series->mark == MARK_BAND ? plot_array_at(series->y_high, i) : 0);
    if (series->stepped)
        fprintf(script, "%.9g %.9g 0\n", plot_array_at(series->x, series->count),
                plot_array_at(series->y, series->count - 1));
    fputs("e\n", script);
}

static void put_heat_map(FILE *script, HeatMap map) {
    put_text(script, "\nset ylabel", map.y_label);
    fputs("\nunset logscale y\nunset offsets\nset yrange [*:*] noextend\nplot '-' using 1:2:3 with "
          "image notitle\n",
          script);
    for (size_t row = 0; row < map.rows; row += 1 + map.rows / MAX_PIXELS) {
        for (size_t i = 0; i < map.columns; i += 1 + map.columns / MAX_PIXELS)
            fprintf(script, "%.12g %.12g %.6g\n", map.x[i], map.y[row],
                    map.value[row * map.columns + i]);
        fputc('\n', script);
    }
    fputs("e\nunset ylabel\n", script);
}

/* Whether the values come near zero and never pass it, as those of a density do. */
static bool starts_at_zero(const Panel *panel) {
    Extent extent = extent_of(panel);
    return extent.low >= 0 && extent.low < 0.1 * extent.high;
}

static const char *y_axis_commands(const Panel *panel) {
    if (panel->log_scale)
        return "set offsets 0, 0, graph 0.03, graph 0.03\nset yrange [*:*] extend\nset logscale y";
    return starts_at_zero(panel)
               ? "unset logscale y\nset offsets 0, 0, graph 0.05, 0\nset yrange [0:*] noextend"
               : "unset logscale y\nset offsets 0, 0, graph 0.05, graph 0.05\nset yrange [*:*] "
                 "noextend";
}

static void put_bars(FILE *script, const Panel *panel) {
    for (int i = 0; i < panel->count; i++) {
        put_text(script, i == 0 ? "\nset xtics (" : ",", panel->series[i].label);
        fprintf(script, " %g", *panel->series[i].x.value);
    }
    fputs(")\nunset logscale y\nset offsets 0.2, 0.2, 0, 0\nset yrange [*<0:0<*] extend\nplot ",
          script);
    for (int i = 0; i < panel->count; i++)
        fprintf(script,
                "'-' using 1:2:(0.6) with boxes fs solid 0.8 noborder lc rgb '#%s' notitle%s",
                colours[panel->series[i].colour % PICTURE_ALL_COLOURS],
                i + 1 < panel->count ? ", " : "\n");
    for (int i = 0; i < panel->count; i++)
        put_points(script, &panel->series[i]);
    fputs("set xtics autofreq\nset yrange [*:*]\n", script);
}

static void put_panel(FILE *script, const Panel *panel) {
    if (panel->count == 0 && !panel->map.value)
        return;
    put_text(script, "set title", panel->title);
    put_text(script, "\nset xlabel", panel->x_label);
    if (panel->map.value) {
        put_heat_map(script, panel->map);
        return;
    }
    if (panel->series[0].mark == MARK_BAR) {
        put_bars(script, panel);
        return;
    }
    fprintf(script, "\n%s", y_axis_commands(panel));
    int categories = panel->categories.count;
    for (int i = 0; i < categories; i += 1 + categories / 16) {
        put_text(script, i == 0 ? "\nset ytics (" : ",", panel->categories.name[i]);
        fprintf(script, " %d", i);
    }
    if (categories > 0)
        fprintf(script, ")\nset yrange [-0.3:%d.3]", categories - 1);
    else if (panel->levels > 0)
        fputs("\nset ytics 1", script);
    if (panel->levels > 0)
        fprintf(script, "\nset offsets graph 0.03, graph 0.03, 0, 0\nset yrange [%.17g:%.17g]",
                panel->lowest - 0.2, panel->lowest + panel->levels - 0.5);
    fputs("\nplot ", script);
    for (int i = 0; i < panel->count; i++) {
        if (panel->levels > 0)
            put_marker_style(script, panel, i);
        else
            put_style(script, &panel->series[i]);
        put_colour_and_label(script, &panel->series[i]);
        fputs(i + 1 < panel->count ? ", " : "\n", script);
    }
    for (int i = 0; i < panel->count; i++)
        put_points(script, &panel->series[i]);
    if (categories > 0 || panel->levels > 0)
        fputs("set ytics autofreq\n", script);
}

static bool write_script(const Picture *picture, const char *path, bool svg) {
    FILE *script = fopen(path, "we");
    if (!script)
        return false;
    int count = picture->count < PICTURE_MAX_PANELS ? picture->count : PICTURE_MAX_PANELS;
    int columns = count <= 3 ? count : (int)ceil(sqrt(count));
    int rows = (count + columns - 1) / columns;
    fprintf(
        script,
        "set encoding utf8\nset terminal %s size %d,%d noenhanced font 'sans,11' background "
        "'white'\n"
        "set border 3 lc rgb '#666666'\nset tics nomirror\nset grid lc rgb '#dddddd' dt 1\n"
        "set key bmargin center horizontal Left reverse samplen 1.5 width 1 height 0.6\n"
        "set title font 'sans:Bold,11' offset 0,-0.5\nset xlabel offset 0,0.5\n"
        "set palette defined (0 '#1b2a6b', 1 '#0072b2', 2 '#009e73', 3 '#f0e442')\n"
        "set format y '%%g'\nset autoscale xfix\nset autoscale cbfix\nset multiplot layout %d,%d",
        svg ? "svg" : "pngcairo", columns * PANEL_WIDTH, rows * PANEL_HEIGHT + 30, rows, columns);
    put_text(script, " title", picture->title);
    fputc('\n', script);
    for (int i = 0; i < count; i++)
        put_panel(script, &picture->panel[i]);
    fputs("unset multiplot\n", script);
    return file_close(script);
}

Status picture_draw(const Picture *picture, const char *draft, bool svg) {
    Arena *arena = picture->arena;
    const char *folder = NULL;
    TRY(build_temp_folder(arena, &folder));
    const char *script = arena_printf(arena, "%s/script", folder);
    const char *log = arena_printf(arena, "%s/log", folder);
    if (!write_script(picture, script, svg))
        return FAILED(NOWHERE, "cannot write to %s: %s; set TMPDIR", folder, strerror(errno));
    bool succeeded = false;
    int error = process_run((const char *const[]){"gnuplot", "--default-settings", script, NULL},
                            (Streams){"/dev/null", draft, log}, &succeeded);
    if (error)
        return FAILED(NOWHERE, "cannot run gnuplot, which draws the pictures: %s; install it",
                      strerror(error));
    Bytes messages = bytes_of("");
    if (succeeded)
        return STATUS_OK;
    file_read(arena, log, 1 << 20, &messages);
    return FAILED(NOWHERE, "gnuplot failed:\n%.1000s", messages.data);
}
