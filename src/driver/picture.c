#include "driver/picture.h"

#include "base/process.h"
#include "model/build.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_SERIES = 24,
    MOST_POINTS = 20000,
    MOST_PIXELS = 400,
    LONGEST_TEXT = 200,
    PANEL_WIDTH = 460,
    PANEL_HEIGHT = 290
};

typedef struct {
    const char *title, *x_label;
    bool log_scale;
    int count;
    Series series[MOST_SERIES];
    Map map;
} Panel;

struct Picture {
    Arena *arena;
    const char *title;
    int count;
    Panel panel[PICTURE_MOST_PANELS];
};

Picture *picture_create(Arena *arena, const char *title) {
    Picture *picture = ARENA_NEW(arena, Picture, 1);
    picture->arena = arena;
    picture->title = title;
    return picture;
}

void picture_panel(Picture *picture, const char *title, const char *x_label, bool log_scale) {
    if (picture->count++ < PICTURE_MOST_PANELS)
        picture->panel[picture->count - 1] =
            (Panel){.title = title, .x_label = x_label, .log_scale = log_scale};
}

static double value_of(Column column, size_t index) {
    return column.value[index * column.stride];
}

void picture_add(Picture *picture, Series series) {
    bool visible = false;
    for (size_t i = 0; i < series.count; i++)
        visible |= isfinite(value_of(series.x, i) + value_of(series.y, i));
    if (!visible || picture->count > PICTURE_MOST_PANELS)
        return;
    Panel *panel = &picture->panel[picture->count - 1];
    if (panel->count < MOST_SERIES)
        panel->series[panel->count++] = series;
}

void picture_map(Picture *picture, Map map) {
    if (picture->count <= PICTURE_MOST_PANELS)
        picture->panel[picture->count - 1].map = map;
}

int picture_panels(const Picture *picture) {
    return picture->count;
}

/* Within single quotes gnuplot expands nothing. It misreads some doubled ones, so none goes in. An
 * SVG file must be UTF-8 throughout. */
static void put_text(FILE *script, const char *before, const char *text) {
    fprintf(script, "%s '", before);
    size_t length = strnlen(text, LONGEST_TEXT);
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

static void put_style(FILE *script, const Series *series) {
    static const char *const colours[] = {"0072b2", "d55e00", "009e73", "222222"};
    static const char *const fading[] = {
        [MARK_LINE] = "", [MARK_FAINT_LINE] = "b0", [MARK_DOTS] = "", [MARK_BAND] = ""};
    const char *line = series->held ? "steps" : "lines";
    const char *style = series->mark == MARK_BAND
                            ? "filledcurves fs transparent solid 0.25 noborder"
                        : series->mark == MARK_DOTS ? "points pt 7 ps 0.5"
                                                    : line;
    fprintf(script, "'-' using %s with %s lw %s lc rgb '#%s%s'",
            series->mark == MARK_BAND ? "1:2:3" : "1:2", style,
            series->mark == MARK_LINE ? "2" : "1", fading[series->mark],
            colours[series->colour % 4]);
    put_text(script, " title", series->label ? series->label : "");
}

static void put_points(FILE *script, const Series *series) {
    for (size_t i = 0; i < series->count; i += 1 + series->count / MOST_POINTS)
        fprintf(script, "%.9g %.9g %.9g\n", value_of(series->x, i), value_of(series->y, i),
                series->mark == MARK_BAND ? value_of(series->top, i) : 0);
    if (series->held)
        fprintf(script, "%.9g %.9g 0\n", value_of(series->x, series->count),
                value_of(series->y, series->count - 1));
    fputs("e\n", script);
}

static void put_map(FILE *script, Map map) {
    put_text(script, "\nset ylabel", map.y_label);
    fputs("\nunset logscale y\nunset offsets\nset autoscale yfix\nplot '-' using 1:2:3 with image "
          "notitle\n",
          script);
    for (size_t row = 0; row < map.rows; row += 1 + map.rows / MOST_PIXELS) {
        for (size_t i = 0; i < map.columns; i += 1 + map.columns / MOST_PIXELS)
            fprintf(script, "%.12g %.12g %.6g\n", map.x[i], map.y[row],
                    map.value[row * map.columns + i]);
        fputc('\n', script);
    }
    fputs("e\nunset ylabel\nset autoscale y\n", script);
}

static void put_panel(FILE *script, const Panel *panel) {
    if (panel->count == 0 && !panel->map.value)
        return;
    put_text(script, "set title", panel->title);
    put_text(script, "\nset xlabel", panel->x_label);
    if (panel->map.value) {
        put_map(script, panel->map);
        return;
    }
    fprintf(script, "\nset offsets 0, 0, graph 0.03, graph 0.03\n%sset logscale y\nplot ",
            panel->log_scale ? "" : "un");
    for (int i = 0; i < panel->count; i++) {
        put_style(script, &panel->series[i]);
        fputs(i + 1 < panel->count ? ", " : "\n", script);
    }
    for (int i = 0; i < panel->count; i++)
        put_points(script, &panel->series[i]);
}

static bool write_script(const Picture *picture, const char *path, bool svg) {
    FILE *script = fopen(path, "we");
    if (!script)
        return false;
    int count = picture->count < PICTURE_MOST_PANELS ? picture->count : PICTURE_MOST_PANELS;
    int columns = count <= 3 ? count : (int)ceil(sqrt(count));
    int rows = (count + columns - 1) / columns;
    fprintf(
        script,
        "set encoding utf8\nset terminal %s size %d,%d noenhanced font 'sans,10' background "
        "'white'\n"
        "set border 3 lc rgb '#666666'\nset tics nomirror\nset grid lc rgb '#dddddd' dt 1\nset key "
        "top right opaque samplen 2\n"
        "set palette defined (0 '#1b2a6b', 1 '#0072b2', 2 '#009e73', 3 '#f0e442')\n"
        "set format y '%%g'\nset autoscale xfix\nset multiplot layout %d,%d",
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
    TRY(build_folder(arena, &folder));
    const char *script = arena_print(arena, "%s/script", folder);
    const char *log = arena_print(arena, "%s/log", folder);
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
