#include "io/csv/states_table.h"

#include "base/dates.h"

#include <string.h>

static const struct {
    const char *name, *axis;
    const char *level_prefix; /* set if the array has a column for each quantile level */
} arrays[] = {
    {"mean", "/states/state", NULL},      {"mean_stderr", "/states/state", NULL},
    {"sd", "/states/state", NULL},        {"quantiles", "/states/state", "q"},
    {"data", "/states/seen", NULL},       {"outcome_mean", "/states/seen", NULL},
    {"outcome_sd", "/states/seen", NULL}, {"outcome_quantiles", "/states/seen", "outcome_q"}};

enum { ARRAYS = sizeof arrays / sizeof *arrays };

/* The columns that one array gives. `width` is 0 if the result lacks the array. */
typedef struct {
    Names fields;
    size_t width;
    const double *value; /* [times][width] */
} ArrayColumns;

struct StatesTable {
    Values time, level;
    bool dated;
    Names series_names;
    const double *series_index, *is_forecast; /* [times] series_index may be NULL */
    ArrayColumns columns[ARRAYS];
};

const StatesTable *states_table_read(Arena *arena, H5Reader *reader) {
    StatesTable *table = ARENA_NEW(arena, StatesTable, 1);
    table->time = h5_read_values(reader, "/states/time");
    table->dated = h5_has_attribute(reader, "/states/time", "units");
    size_t rows = table->time.count;
    table->is_forecast = h5_read_exactly(reader, "/states/is_forecast", rows);
    if (h5_has(reader, "/states/level"))
        table->level = h5_read_values(reader, "/states/level");
    if (h5_has(reader, "/states/series")) {
        table->series_names = h5_read_series_names(reader, "/states/series");
        table->series_index = h5_read_exactly(reader, "/states/series_index", rows);
    }
    for (size_t row = 0; table->series_index && row < rows; row++)
        h5_expect(reader, table->series_index[row] >= 0 &&
                              table->series_index[row] < table->series_names.count);
    for (int i = 0; i < ARRAYS; i++) {
        const char *path = arena_printf(arena, "/states/%s", arrays[i].name);
        if (!h5_has(reader, path))
            continue;
        ArrayColumns *array = &table->columns[i];
        array->fields = h5_read_labels(reader, arrays[i].axis);
        array->width =
            (size_t)array->fields.count * (arrays[i].level_prefix ? table->level.count : 1);
        array->value = h5_read_exactly(reader, path, rows * array->width);
    }
    return table;
}

/* Starts a quoted cell, and leaves the quote open. An apostrophe keeps a spreadsheet from running
 * the text as a formula. */
static void open_text_cell(FILE *file, const char *text) {
    double number = 0;
    bool formula = *text && strchr("=+-@\t\r", *text) && !text_to_number(text, &number);
    fputs(formula ? ",\"'" : ",\"", file);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', file);
        fputc(*text, file);
    }
}

static void put_header(FILE *file, const StatesTable *table) {
    fputs("time", file);
    fputs(table->series_index ? ",series,is_forecast" : ",is_forecast", file);
    for (int i = 0; i < ARRAYS; i++) {
        const ArrayColumns *array = &table->columns[i];
        for (size_t column = 0; column < array->width; column++) {
            size_t levels = array->width / (size_t)array->fields.count;
            open_text_cell(file, array->fields.name[column / levels]);
            if (arrays[i].level_prefix)
                fprintf(file, ".%s%s\"", arrays[i].level_prefix,
                        text_of_number(table->level.value[column % levels]).text);
            else
                fprintf(file, ".%s\"", arrays[i].name);
        }
    }
    fputc('\n', file);
}

static void put_row(FILE *file, const StatesTable *table, size_t row) {
    double time = table->time.value[row];
    fputs(table->dated ? date_text(time).text : text_of_number(time).text, file);
    if (table->series_index) {
        open_text_cell(file, table->series_names.name[(int)table->series_index[row]]);
        fputc('"', file);
    }
    fprintf(file, ",%d", table->is_forecast[row] > 0);
    for (const ArrayColumns *array = table->columns; array < table->columns + ARRAYS; array++) {
        for (size_t column = 0; column < array->width; column++) {
            double value = NK_ROW(array->value, row, array->width)[column];
            fprintf(file, ",%s", isnan(value) ? "" : text_of_number(value).text);
        }
    }
    fputc('\n', file);
}

void states_table_write(FILE *file, const StatesTable *table) {
    put_header(file, table);
    for (size_t row = 0; row < table->time.count; row++)
        put_row(file, table, row);
}
