/* Plots the CSV file of episodes that `simulate` writes. */
#include "io/csv/csv_line.h"
#include "model/action_space.h"
#include "tools/plot/panels.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { TIME, EPISODE, FIRST_FIELD };

/* A column holds numbers, or else the names of choices, which are numbered as they appear. */
typedef struct {
    bool has_numbers;
    int choices;
    const char **choice; /* [ACTION_MAX_OPTIONS] */
} Column;

/* The first EPISODES_DRAWN episodes of the file. */
typedef struct {
    Names columns;
    double *value;  /* [rows][columns] */
    Column *column; /* [columns] */
    Arena *arena;
    size_t rows, capacity;
    int episodes;
    size_t start[EPISODES_DRAWN + 1]; /* each episode's first row */
} Table;

static void free_values(void *table) {
    free(((Table *)table)->value);
}

static bool read_cell(Table *table, size_t index, const char *cell, double *value) {
    Column *column = &table->column[index];
    if (csv_parse_value(cell, value)) {
        column->has_numbers |= !isnan(*value);
        return column->choices == 0 || isnan(*value);
    }
    if (index < FIRST_FIELD || column->has_numbers || !action_is_choice_name(cell))
        return false;
    int choice = names_find((Names){column->choices, column->choice}, cell);
    if (choice < 0 && column->choices < ACTION_MAX_OPTIONS) {
        if (column->choices == 0)
            column->choice = ARENA_NEW(table->arena, const char *, ACTION_MAX_OPTIONS);
        choice = column->choices++;
        column->choice[choice] = arena_copy(table->arena, cell, strlen(cell));
    }
    *value = choice;
    return choice >= 0;
}

/* Sets lines->ended on reaching an episode beyond EPISODES_DRAWN. */
static Status read_row(Arena *scratch, CsvLines *lines, Table *table) {
    Names cells;
    TRY(csv_next(scratch, lines, &cells));
    size_t width = (size_t)table->columns.count;
    if (cells.count == 0)
        return STATUS_OK;
    if (cells.count != table->columns.count)
        return BAD_INPUT(lines->location, "this row has %d values, and the header %zu", cells.count,
                         width);
    if (table->rows == table->capacity) {
        table->capacity = 2 * table->capacity + 64;
        table->value =
            check_allocation(reallocarray(table->value, table->capacity, width * sizeof(double)));
    }
    double *row = NK_ROW(table->value, table->rows, width);
    for (size_t i = 0; i < width; i++)
        if (!read_cell(table, i, cells.name[i], &row[i]))
            return BAD_INPUT(lines->location, "'%.60s' is not %s, in the column %s", cells.name[i],
                             table->column[i].choices ? "a name like those above it" : "a number",
                             table->columns.name[i]);
    if (isnan(row[TIME] + row[EPISODE]))
        return STATUS_OK;
    bool new_episode = table->rows == 0 || row[EPISODE] != (row - width)[EPISODE];
    lines->ended = new_episode && table->episodes == EPISODES_DRAWN;
    if (!lines->ended) {
        table->episodes += new_episode;
        table->start[table->episodes] = ++table->rows;
    }
    return STATUS_OK;
}

static Status read_table(Arena *arena, CsvLines *lines, Table *table) {
    while (table->columns.count == 0 && !lines->ended)
        TRY(csv_next(arena, lines, &table->columns));
    const char *const *name = table->columns.name;
    if (table->columns.count <= FIRST_FIELD || strcasecmp(name[TIME], "time") != 0 ||
        strcasecmp(name[EPISODE], "episode") != 0)
        return BAD_INPUT(lines->location,
                         "a table to plot starts with the columns time and episode, "
                         "separated by commas, as `simulate` writes it");
    table->arena = arena;
    table->column = ARENA_NEW(arena, Column, table->columns.count);
    Status status = STATUS_OK;
    while (!lines->ended && status == STATUS_OK) {
        SCOPED_ARENA(scratch);
        status = read_row(&scratch, lines, table);
    }
    if (status == STATUS_OK && table->rows == 0)
        return BAD_INPUT((Location){lines->location.file, 0}, "this table has no rows");
    return status;
}

Status panels_of_table(Picture *picture, Arena *arena, const char *path) {
    FILE *file = fopen(path, "re");
    if (!file)
        return BAD_INPUT(NOWHERE, "cannot read %s: %s", path, strerror(errno));
    CsvLines lines = csv_lines(arena, file, path);
    Table *table = ARENA_NEW(arena, Table, 1);
    arena_defer(arena, free_values, table);
    Status status = read_table(arena, &lines, table);
    fclose(file);
    TRY(status);
    size_t width = (size_t)table->columns.count;
    for (size_t column = FIRST_FIELD; column < width; column++) {
        picture_add_panel(picture, table->columns.name[column], "time", false);
        picture_name_categories(
            picture, (Names){table->column[column].choices, table->column[column].choice});
        for (int episode = table->episodes - 1; episode >= 0; episode--) {
            const double *first = NK_ROW(table->value, table->start[episode], width);
            size_t rows = table->start[episode + 1] - table->start[episode];
            picture_add_series(picture, (Series){.mark = rows < 3      ? MARK_DOTS
                                                         : episode > 0 ? MARK_FAINT_LINE
                                                                       : MARK_LINE,
                                                 .count = rows,
                                                 .x = {first + TIME, width},
                                                 .y = {first + column, width}});
        }
        picture_mark_whole_numbers(picture);
    }
    return STATUS_OK;
}
