/* Plots a PDE's measurements beside its solution. */
#include "tools/plot/panels.h"

enum { MAX_AXES = 4, MAX_DOTS = 2000, MAX_TIMES = 200 };

/* The measurements of one field. Axis 0 is time, and then come x, y and z. */
typedef struct {
    const FieldPlot *plot;
    int axes;
    size_t count;
    size_t *index; /* [count] this field's indices among all measurements */
    const double *value, *coordinate[MAX_AXES];
} MeasuredField;

static const char AXIS_LETTERS[] = "txyz";

static size_t node_before(Values nodes, double position) {
    size_t low = 0;
    for (size_t high = nodes.count - 1; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(nodes.value[middle] <= position ? &low : &high) = middle;
    }
    return low;
}

/* Interpolates the saved mean multilinearly, at `time` and the site of measurement `index`. */
static double interpolate_mean(const MeasuredField *measured, size_t index, double time) {
    Box box = measured->plot->box;
    double fraction[MAX_AXES] = {0};
    double corner[1 << MAX_AXES] = {0};
    for (int axis = 0; axis < measured->axes; axis++) {
        Values nodes = axis > 0 ? measured->plot->coordinates[axis - 1] : measured->plot->time;
        double position = axis > 0 ? measured->coordinate[axis][index] : time;
        int box_axis = axis > 0 ? measured->axes - axis : 0;
        if (nodes.count < 2)
            return NAN;
        box.first[box_axis] = node_before(nodes, position);
        box.count[box_axis] = 2;
        const double *node = nodes.value + box.first[box_axis];
        fraction[box_axis] = (position - node[0]) / (node[1] - node[0]);
    }
    h5_read_box(measured->plot->reader, "/solution/mean", &box, corner);
    for (int box_axis = MAX_AXES - 1; box_axis >= 0; box_axis--)
        for (size_t i = 0; box_axis < measured->axes && i < (size_t)1 << box_axis; i++)
            corner[i] =
                (1 - fraction[box_axis]) * corner[2 * i] + fraction[box_axis] * corner[2 * i + 1];
    return corner[0];
}

static bool same_site(const MeasuredField *measured, size_t first, size_t second) {
    for (int axis = 1; axis < measured->axes; axis++)
        if (measured->coordinate[axis][first] != measured->coordinate[axis][second])
            return false;
    return true;
}

static const char *site_label(const MeasuredField *measured, size_t index) {
    const char *name = measured->axes > 1 ? "" : "solution";
    for (int axis = 1; axis < measured->axes; axis++)
        name = arena_printf(measured->plot->arena, "%s%s%c = %.4g", name, axis > 1 ? ", " : "",
                            AXIS_LETTERS[axis], measured->coordinate[axis][index]);
    return name;
}

static void add_points(const MeasuredField *measured, Series series, const double *points) {
    series.x = (PlotArray){points, 2};
    series.y = (PlotArray){points + 1, 2};
    picture_add_series(measured->plot->picture, series);
}

static void add_site(const MeasuredField *measured, size_t site, int colour) {
    Values time = measured->plot->time;
    size_t times = time.count < MAX_TIMES ? time.count : MAX_TIMES;
    double *curve = ARENA_NEW(measured->plot->arena, double, 2 * times);
    for (size_t i = 0; i < times; i++) {
        curve[2 * i] = time.value[i > 0 ? i * (time.count - 1) / (times - 1) : 0];
        curve[2 * i + 1] = interpolate_mean(measured, site, curve[2 * i]);
    }
    add_points(measured, (Series){MARK_LINE, colour, site_label(measured, site), .count = times},
               curve);
    Series dots = {MARK_DOTS, .colour = colour};
    double *points = ARENA_NEW(measured->plot->arena, double, 2 * measured->count);
    for (size_t i = 0; i < measured->count; i++) {
        points[2 * dots.count] = measured->coordinate[0][measured->index[i]];
        points[2 * dots.count + 1] = measured->value[measured->index[i]];
        dots.count += same_site(measured, site, measured->index[i]);
    }
    add_points(measured, dots, points);
}

static void add_sites(const MeasuredField *measured) {
    size_t site[PICTURE_COLOURS + 1];
    int sites = 0;
    for (size_t i = 0; i < measured->count && sites <= PICTURE_COLOURS; i++) {
        int j = 0;
        while (j < sites && !same_site(measured, site[j], measured->index[i]))
            j++;
        if (j == sites)
            site[sites++] = measured->index[i];
    }
    const FieldPlot *plot = measured->plot;
    const char *title = arena_printf(plot->arena, "%s, with its measurements", plot->name);
    const char *first = arena_printf(plot->arena, "time, at the first %d places", PICTURE_COLOURS);
    picture_add_panel(plot->picture, title, sites > PICTURE_COLOURS ? first : "time", false);
    for (int i = 0; i < sites && i < PICTURE_COLOURS; i++)
        add_site(measured, site[i], i);
}

static void add_residuals(const MeasuredField *measured) {
    const FieldPlot *plot = measured->plot;
    size_t count = measured->count < MAX_DOTS ? measured->count : MAX_DOTS;
    double *points = ARENA_NEW(plot->arena, double, 2 * count);
    for (size_t i = 0; i < count; i++) {
        size_t index = measured->index[i * measured->count / count];
        points[2 * i] = measured->coordinate[0][index];
        points[2 * i + 1] =
            measured->value[index] - interpolate_mean(measured, index, points[2 * i]);
    }
    double *zero = ARENA_NEW(plot->arena, double, 4);
    zero[0] = plot->time.value[0];
    zero[2] = plot->time.value[plot->time.count - 1];
    picture_add_panel(plot->picture,
                      arena_printf(plot->arena, "measured %s, less the saved solution", plot->name),
                      "time", false);
    add_points(measured, (Series){MARK_FAINT_LINE, PICTURE_COLOURS - 1, .count = 2}, zero);
    add_points(measured, (Series){MARK_DOTS, PICTURE_COLOURS - 1, .count = count}, points);
}

void panels_of_measurements(const FieldPlot *plot) {
    H5Reader *reader = plot->reader;
    Values all = h5_read_values(reader, "/measurements/value");
    const double *field_index = h5_read_exactly(reader, "/measurements/field_index", all.count);
    MeasuredField measured = {plot, plot->box.axes - 1, .value = all.value};
    measured.index = ARENA_NEW(plot->arena, size_t, all.count);
    for (int axis = 0; axis < measured.axes; axis++)
        measured.coordinate[axis] = h5_read_exactly(
            reader, arena_printf(plot->arena, "/measurements/%c", AXIS_LETTERS[axis]), all.count);
    if (!measured.coordinate[0] || h5_intact(reader, "") != STATUS_OK)
        return;
    for (size_t i = 0; i < all.count; i++)
        if (field_index[i] == (double)plot->box.first[measured.axes])
            measured.index[measured.count++] = i;
    if (measured.count == 0)
        return;
    add_sites(&measured);
    add_residuals(&measured);
}
