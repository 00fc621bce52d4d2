#include "driver/data/table.h"

#include "driver/csv_line.h"
#include "driver/data/moment.h"
#include "driver/input.h"

#include <csv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

enum { FILE_LIMIT = 2000000000, LINES_ABOVE_HEADER = 200 };

/* Without its ending, which may be that of any system. */
static Bytes take_line(const char **rest) {
    Bytes line = {*rest, strcspn(*rest, "\r\n")};
    *rest += line.size;
    *rest += starts_with(*rest, "\r\n") ? 2 : **rest != '\0';
    return line;
}

/* Where the parser puts cells: their text one after another, and the starts of the first `room`. */
typedef struct {
    char *text;
    size_t used;
    uint32_t *start;
    int room, count;
    int filled; /* 1 + the index of the last that is not empty */
    bool ended;
} Cells;

static void add_cell(void *bytes, size_t length, void *context) {
    Cells *cells = context;
    const char *text = bytes;
    for (; length > 0 && *text == ' '; length--)
        text++;
    while (length > 0 && text[length - 1] == ' ')
        length--;
    if (cells->count < cells->room) {
        cells->start[cells->count] = (uint32_t)cells->used;
        memcpy(cells->text + cells->used, length ? text : "", length);
        cells->text[cells->used + length] = '\0';
        cells->used += length + 1;
    }
    cells->count++;
    cells->filled = length > 0 ? cells->count : cells->filled;
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    ((Cells *)context)->ended = true;
}

static Names split_line(Arena *arena, Bytes line, char separator) {
    Cells cells = {ARENA_NEW(arena, char, line.size + 2),
                   0,
                   ARENA_NEW(arena, uint32_t, line.size + 1),
                   (int)line.size + 1,
                   0,
                   0,
                   false};
    struct csv_parser parser;
    csv_init(&parser, 0);
    csv_set_delim(&parser, (unsigned char)separator);
    csv_parse(&parser, line.data, line.size, add_cell, NULL, &cells);
    csv_fini(&parser, add_cell, NULL, &cells);
    csv_free(&parser);
    const char **names = ARENA_NEW(arena, const char *, cells.count);
    for (int i = 0; i < cells.count; i++)
        names[i] = cells.text + cells.start[i];
    /* NumPy writes its header as a comment. */
    if (cells.count > 0)
        names[0] += strspn(names[0], "# ");
    return (Names){cells.filled, names};
}

/* More of the wanted names come first. Among lines with as many, a title has fewer cells. */
static int merit_as_header(Names cells, Names wanted) {
    enum { MOST_CELLS = 1 << 16 };
    int merit = cells.count < MOST_CELLS ? cells.count : MOST_CELLS;
    for (int i = 0; i < wanted.count; i++) {
        bool found = false;
        for (int j = 0; j < cells.count && !found; j++)
            found = strcasecmp(cells.name[j], wanted.name[i]) == 0;
        merit += found * MOST_CELLS;
    }
    return merit;
}

/* Leaves *rest after the header. */
static void find_header(Arena *arena, const char **rest, Table *table) {
    const char *next = *rest;
    Bytes header = {next, 0};
    int best = 0;
    for (int number = 1; number <= LINES_ABOVE_HEADER && *next; number++) {
        Bytes line = take_line(&next);
        for (const char *separator = ",;\t"; *separator && line.size < CSV_LONGEST_LINE;
             separator++) {
            Arena scratch = {0};
            int merit = merit_as_header(split_line(&scratch, line, *separator), table->wanted);
            arena_release(&scratch);
            if (merit <= best)
                continue;
            best = merit;
            header = line;
            table->header.line = number;
            table->separator = *separator;
            *rest = next;
        }
    }
    table->columns = split_line(arena, header, table->separator);
}

/* A spreadsheet's #N/A in the first column is none. */
static bool is_comment(Bytes line, int separator) {
    const char *text = line.data + strspn(line.data, " ");
    return *text == '#' && (text[1] == ' ' || !memchr(line.data, separator, line.size));
}

/* A quoted cell may run over several lines. */
static Status read_row(struct csv_parser *parser, const char **rest, Place *place, Cells *cells) {
    Place start = {place->file, place->line + 1};
    do {
        Bytes line = take_line(rest);
        place->line++;
        if (place->line == start.line && is_comment(line, csv_get_delim(parser)))
            return STATUS_OK;
        if (csv_parse(parser, line.data, line.size, add_cell, end_row, cells) != line.size ||
            csv_parse(parser, "\n", 1, add_cell, end_row, cells) != 1)
            break;
    } while (!cells->ended && **rest);
    return cells->ended
               ? STATUS_OK
               : BAD_INPUT(start, "a quote here is not closed, or not around a whole value");
}

static Status read_rows(struct csv_parser *parser, const char *rest, Table *table) {
    int width = table->columns.count;
    Place place = table->header;
    size_t used = 0;
    while (*rest) {
        Cells cells = {table->text, used, table->cell + (size_t)table->rows * (size_t)width,
                       width,       0,    0,
                       false};
        int line = place.line + 1;
        TRY(read_row(parser, &rest, &place, &cells));
        if (cells.filled == 0)
            continue;
        if (cells.count < width || cells.filled > width)
            return BAD_INPUT((Place){place.file, line},
                             "this row has %d value%s, and the header on line %d has %d names; %s",
                             cells.count, cells.count == 1 ? "" : "s", table->header.line, width,
                             cells.count < width
                                 ? "leave a missing value blank, but keep its separator"
                                 : "write numbers with no commas in them, and name every column");
        used = cells.used;
        table->line[table->rows++] = line;
    }
    return table->rows > 0 ? STATUS_OK
                           : BAD_INPUT(table->header, "there are no rows below this header");
}

Status table_read(Arena *arena, const char *path, Place named_at, Names wanted, uint64_t *digest,
                  Table *table) {
    Bytes file;
    TRY(input_read(arena, path, named_at, FILE_LIMIT, &file));
    *digest = XXH3_64bits_withSeed(file.data, file.size, *digest);
    *table = (Table){.header = {path, 1}, .wanted = wanted, .separator = ','};
    if (strlen(file.data) != file.size)
        return BAD_INPUT(
            table->header,
            "this is not plain text; if it is a workbook or UTF-16, save it as CSV in UTF-8");
    const char *rest = without_byte_order_mark(file.data);
    find_header(arena, &rest, table);
    if (table->columns.count == 0)
        return BAD_INPUT(table->header,
                         "this file is empty; it needs a header, and a row for each time");
    size_t lines = 1;
    size_t separators = 0;
    for (const char *at = rest; *at; at++) {
        lines += *at == '\n' || (*at == '\r' && at[1] != '\n');
        separators += *at == table->separator;
    }
    table->line = ARENA_NEW(arena, int, lines);
    table->cell = ARENA_NEW(arena, uint32_t, lines + separators + (size_t)table->columns.count);
    table->text = ARENA_NEW(arena, char, file.size + 2);
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)table->separator);
    Status status = read_rows(&parser, rest, table);
    csv_free(&parser);
    return status;
}

const char *table_cell(const Table *table, int row, int column) {
    return table->text + table->cell[(size_t)row * (size_t)table->columns.count + (size_t)column];
}

Place table_place(const Table *table, int row) {
    return (Place){table->header.file, table->line[row]};
}

Status table_find(const Table *table, const char *name, int *column) {
    bool exact = names_find(table->columns, name) >= 0;
    *column = -1;
    for (int i = 0; i < table->columns.count; i++) {
        const char *own = table->columns.name[i];
        if (exact ? strcmp(own, name) != 0
                  : strcasecmp(own, name) != 0 || names_find(table->wanted, own) >= 0)
            continue;
        if (*column >= 0)
            return BAD_INPUT(table->header, "columns %d and %d are both named '%s'; rename one",
                             *column + 1, i + 1, name);
        *column = i;
    }
    return STATUS_OK;
}

Status table_require(Arena *arena, const Table *table, const char *name, const char *role,
                     int *column) {
    TRY(table_find(table, name, column));
    if (*column >= 0)
        return STATUS_OK;
    return BAD_INPUT(
        table->header, "there is no column '%s' for %s; the header has %.300s%s", name, role,
        names_join(arena, table->columns),
        table->columns.count == 1 ? ". Separate columns with commas, semicolons or tabs" : "");
}

/* 1,250 may be a thousand and more, or one and a quarter. 1,25 and 0,125 can only be decimals. */
static bool has_decimal_mark(const char *cell, char mark) {
    const char *digits = cell + strspn(cell, "+-");
    size_t whole = strspn(digits, "0123456789");
    return digits[whole] == mark && !strchr(digits + whole + 1, mark) &&
           (whole > 3 || whole == 0 || *digits == '0' || strlen(digits + whole + 1) != 3);
}

/* Where semicolons separate, a point may mark thousands, unless some cell shows that it does not.
 */
static Status check_points(const Table *table, int column) {
    int doubtful = -1;
    for (int row = 0; table->separator == ';' && row < table->rows; row++) {
        for (int other = 0; other < table->columns.count; other++)
            if (has_decimal_mark(table_cell(table, row, other), '.'))
                return STATUS_OK;
        doubtful = doubtful < 0 && strchr(table_cell(table, row, column), '.') ? row : doubtful;
    }
    if (doubtful < 0)
        return STATUS_OK;
    return BAD_INPUT(table_place(table, doubtful),
                     "in '%.60s', in the column %s, the point could mark thousands or decimals; "
                     "write 1250 or 1.2500, or separate the columns with commas",
                     table_cell(table, doubtful, column), table->columns.name[column]);
}

static bool uses_decimal_commas(const Table *table, int column) {
    bool certain = false;
    for (int row = 0; row < table->rows; row++) {
        if (strchr(table_cell(table, row, column), '.'))
            return false;
        certain |= has_decimal_mark(table_cell(table, row, column), ',');
    }
    return certain;
}

/* No fractions, since 1/2 may be a date, and nothing in hexadecimal. */
static bool read_number(const char *cell, bool decimal_commas, double *value) {
    char copy[64];
    const char *comma = decimal_commas ? strchr(cell, ',') : NULL;
    if (comma && strlen(cell) < sizeof copy) {
        memcpy(copy, cell, strlen(cell) + 1);
        copy[comma - cell] = '.';
        cell = copy;
    }
    return !strpbrk(cell, "/xX") && csv_value(cell, value);
}

static const char *advice_on(const char *cell) {
    return strchr(cell, ',')
               ? "a comma there could mark thousands or decimals, so write 1250 or 1.25"
               : "write one such as -1.5 or 2e-3, or blank, NA or NaN if it is missing";
}

Status table_numbers(const Table *table, int column, double *values, size_t stride) {
    bool decimal_commas = uses_decimal_commas(table, column);
    for (int row = 0; row < table->rows; row++) {
        const char *cell = table_cell(table, row, column);
        if (!read_number(cell, decimal_commas, values + (size_t)row * stride))
            return BAD_INPUT(table_place(table, row),
                             "'%.60s' in the column %s is not a finite number; %s", cell,
                             table->columns.name[column], advice_on(cell));
    }
    return check_points(table, column);
}

Status table_times(const Table *table, int column, double *times, bool *dated) {
    bool decimal_commas = uses_decimal_commas(table, column);
    *dated = moment_parse(table_cell(table, 0, column), times);
    for (int row = 0; row < table->rows; row++) {
        const char *cell = table_cell(table, row, column);
        if (*dated ? moment_parse(cell, times + row)
                   : read_number(cell, decimal_commas, times + row) && !isnan(times[row]))
            continue;
        const char *advice = row == 0 ? "write a number or a date such as 2024-02-29, or name the "
                                        "right column in time.column"
                             : *dated
                                 ? "the rows above have dates such as 2024-02-29"
                                 : "the rows above have plain numbers, and none may be missing";
        return BAD_INPUT(table_place(table, row), "'%.60s' in the column %s is not a time; %s",
                         cell, table->columns.name[column], advice);
    }
    return *dated ? STATUS_OK : check_points(table, column);
}
