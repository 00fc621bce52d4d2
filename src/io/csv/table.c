#include "io/csv/table.h"

#include "io/csv/csv_line.h"
#include "io/input.h"
#include "model/time_series.h"

#include <csv.h>
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { MAX_FILE_BYTES = 2000000000, MAX_HEADER_LINE = 200 };
enum { SAMPLED_ROWS = 10 }; /* below a line, to judge whether it is the header */

static const char SEPARATORS[] = ",;\t";

/* Returns the next line without its ending, which may be LF, CR or CRLF, and advances *rest. */
static Bytes next_line(const char **rest) {
    Bytes line = {*rest, strcspn(*rest, "\r\n")};
    *rest += line.size;
    *rest += starts_with(*rest, "\r\n") ? 2 : **rest != '\0';
    return line;
}

/* The parser's output for one row: the text of the first `capacity` cells, and their offsets. */
typedef struct {
    char *text;
    size_t used;
    uint32_t *start;
    int capacity, count;
    int filled; /* 1 + the index of the last cell that is not empty */
    bool ended;
} Cells;

static void add_cell(void *bytes, size_t length, void *context) {
    Cells *cells = context;
    const char *text = bytes;
    for (; length > 0 && *text == ' '; length--)
        text++;
    while (length > 0 && text[length - 1] == ' ')
        length--;
    if (cells->count < cells->capacity) {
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
    Cells cells = {.text = ARENA_NEW(arena, char, line.size + 2),
                   .start = ARENA_NEW(arena, uint32_t, line.size + 1),
                   .capacity = (int)line.size + 1};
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

/* A spreadsheet's errors, such as #N/A and #DIV/0!, are values even in the first column. */
static bool is_comment(Bytes line, int separator) {
    const char *text = line.data + strspn(line.data, " ");
    if (*text != '#' || text[1] == ' ')
        return *text == '#';
    size_t length = strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    bool is_error = length > 0 && (starts_with(text, "#N/A") || text[1 + length] == '!' ||
                                   text[1 + length] == '?');
    return !is_error && !memchr(line.data, separator, line.size);
}

/* A quoted cell may run over several lines. */
static Status read_row(struct csv_parser *parser, const char **rest, Location *location,
                       Cells *cells) {
    Location start = {location->file, location->line + 1};
    do {
        Bytes line = next_line(rest);
        location->line++;
        if (location->line == start.line && is_comment(line, csv_get_delim(parser)))
            return STATUS_OK;
        if (csv_parse(parser, line.data, line.size, add_cell, end_row, cells) != line.size ||
            csv_parse(parser, "\n", 1, add_cell, end_row, cells) != 1)
            break;
    } while (!cells->ended && **rest);
    return cells->ended
               ? STATUS_OK
               : BAD_INPUT(start, "a quote here is not closed, or not around a whole value");
}

static void open_row_parser(struct csv_parser *parser, char separator) {
    csv_init(parser, CSV_STRICT | CSV_REPALL_NL);
    csv_set_delim(parser, (unsigned char)separator);
    csv_set_blk_size(parser, 1 << 16);
}

static bool has_width(const Cells *row, int width) {
    return row->count >= width && row->filled <= width;
}

static Status read_rows(struct csv_parser *parser, const char *rest, Table *table) {
    int width = table->columns.count;
    Location location = table->header;
    size_t used = 0;
    while (*rest) {
        Cells cells = {table->text, used, NK_ROW(table->cell, table->rows, width),
                       .capacity = width};
        int line = location.line + 1;
        TRY(read_row(parser, &rest, &location, &cells));
        if (cells.filled == 0)
            continue;
        if (!has_width(&cells, width))
            return BAD_INPUT((Location){location.file, line},
                             "this row has %d value%s, and the header on line %d has %d names; %s",
                             cells.count, cells.count == 1 ? "" : "s", table->header.line, width,
                             cells.count < width
                                 ? "leave a missing value blank, but keep its separator"
                                 : "write numbers with no commas in them, and name every column");
        if (table->rows == MAX_TIME_POINTS)
            return BAD_INPUT((Location){location.file, line}, "a table may have at most %d rows",
                             MAX_TIME_POINTS);
        used = cells.used;
        table->line[table->rows++] = line;
    }
    return table->rows > 0 ? STATUS_OK
                           : BAD_INPUT(table->header, "there are no rows below this header");
}

/* Whether a cell looks like a number or a date, in any format. */
static bool is_numeric(const char *cell) {
    const char *digits = cell + strspn(cell, "+-.,");
    return isdigit((unsigned char)*digits) && !digits[strspn(digits, "0123456789+-.,:/ eETZ")];
}

/* Whether a cell is neither numeric nor a missing value. */
static bool is_word(const char *cell) {
    double value = 0;
    return !is_numeric(cell) && !csv_parse_value(cell, &value);
}

/* A line that may be the header, as one separator splits it. */
typedef struct {
    Bytes text;
    const char *below;
    int line;
    char separator;
    int cells, wanted; /* the numbers of its cells, and of the wanted names among them */
    double fit;        /* see fit_of_rows */
    bool complete;     /* it has every wanted name, and no number */
} Candidate;

/* The fraction of the next few rows that have the line's width, and a value below one of its
 * labels; or 0 unless most of them do. It uses table->text as scratch. */
static double fit_of_rows(Arena *arena, Candidate header, const bool *is_label, Table *table) {
    uint32_t *start = ARENA_NEW(arena, uint32_t, header.cells);
    Location location = {table->header.file, header.line};
    struct csv_parser parser;
    open_row_parser(&parser, header.separator);
    int rows = 0;
    int fitting = 0;
    while (*header.below && rows < SAMPLED_ROWS && location.line < 2 * MAX_HEADER_LINE) {
        Cells row = {.text = table->text, .start = start, .capacity = header.cells};
        if (read_row(&parser, &header.below, &location, &row) != STATUS_OK)
            break;
        if (row.filled == 0)
            continue;
        bool fits = false;
        for (int i = 0; has_width(&row, header.cells) && !fits && i < header.cells; i++)
            fits = is_label[i] && !is_word(row.text + start[i]);
        fitting += fits;
        rows++;
    }
    csv_free(&parser);
    return 2 * fitting > rows ? (double)fitting / rows : 0;
}

/* A line's labels are the wanted names in it, and its words unless half of its cells are numeric.
 */
static void assess_candidate(Candidate *header, Table *table) {
    SCOPED_ARENA(arena);
    Names cells = split_line(&arena, header->text, header->separator);
    bool *is_label = ARENA_NEW(&arena, bool, cells.count);
    bool *found = ARENA_NEW(&arena, bool, table->wanted.names.count);
    int numeric = 0;
    for (int i = 0; i < cells.count; i++)
        numeric += is_numeric(cells.name[i]);
    bool has_label = false;
    for (int i = 0; i < cells.count; i++) {
        NameMatches matches = names_find_caseless(&table->wanted, cells.name[i]);
        is_label[i] = matches.count > 0 || (2 * numeric < cells.count && is_word(cells.name[i]));
        has_label |= is_label[i];
        if (matches.count > 0 && !found[matches.index[0]]) {
            found[matches.index[0]] = true;
            header->wanted += matches.count;
        }
    }
    header->cells = cells.count;
    header->complete =
        numeric == 0 && header->wanted > 0 && header->wanted >= table->wanted.names.count;
    header->fit = has_label ? fit_of_rows(&arena, *header, is_label, table) : 0;
}

/* A line with every name is the header even above faulty rows, unless it is as narrow as a title.
 */
static bool outnames(Candidate line, Candidate other) {
    return line.complete && other.wanted == 0 && line.cells >= other.cells;
}

/* Otherwise the layout counts before the names, since the user may have got those wrong. */
static bool is_better_header(Candidate later, Candidate best) {
    if (outnames(later, best) || outnames(best, later))
        return later.complete;
    if ((later.fit > 0) != (best.fit > 0))
        return later.fit > 0;
    if (later.wanted != best.wanted)
        return later.wanted > best.wanted;
    if (later.fit != best.fit)
        return later.fit > best.fit;
    if (later.wanted > 0)
        return later.cells > best.cells; /* a title has few cells */
    /* The first line is kept, and a semicolon or tab in it outranks what may be a decimal comma. */
    return best.cells == 0 || later.line == best.line;
}

/* Chooses the header line and the separator, and leaves *rest after the header. */
static Status find_header(Arena *arena, const char **rest, Table *table) {
    Candidate best = {0};
    int too_long = 0; /* the number of the first line that is too long, or 0 */
    for (int line_number = 1; line_number <= MAX_HEADER_LINE && **rest; line_number++) {
        Bytes line = next_line(rest);
        too_long = too_long || line.size < CSV_MAX_LINE ? too_long : line_number;
        for (const char *separator = SEPARATORS; *separator && line.size < CSV_MAX_LINE;
             separator++) {
            if (*separator != ',' && !memchr(line.data, *separator, line.size))
                continue;
            Candidate candidate = {line, *rest, line_number, .separator = *separator};
            assess_candidate(&candidate, table);
            best = is_better_header(candidate, best) ? candidate : best;
        }
    }
    if (too_long && best.wanted == 0 && best.fit == 0)
        return BAD_INPUT((Location){table->header.file, too_long},
                         "a header may hold at most %d bytes", CSV_MAX_LINE - 1);
    if (best.cells == 0)
        return BAD_INPUT(table->header,
                         "this file is empty; it needs a header, and a row for each time");
    *rest = best.below;
    table->header.line = best.line;
    table->separator = best.separator;
    table->columns = split_line(arena, best.text, best.separator);
    table->by_name = names_index(arena, table->columns);
    return STATUS_OK;
}

/* Whether a line has only numeric and missing values, or is numeric in just the columns where the
 * table's first row is. */
static bool looks_like_data(Names cells, const Table *table) {
    int numeric_cells = 0;
    int words = 0;
    bool same_pattern = cells.count <= table->columns.count;
    for (int i = 0; i < cells.count; i++) {
        bool numeric = is_numeric(cells.name[i]);
        bool word = is_word(cells.name[i]);
        const char *below = same_pattern ? table_cell(table, 0, i) : "";
        numeric_cells += numeric;
        words += word;
        same_pattern &= !(numeric || word) || !*below || numeric == is_numeric(below);
    }
    return numeric_cells >= (table->columns.count > 1 && cells.count == 1 ? 2 : 1) &&
           (words == 0 || same_pattern);
}

/* A title may stand above the header, but data there would be lost, as when two exports with
 * different columns have been joined. */
static Status check_lines_above(const char *rest, const Table *table) {
    for (int line_number = 1; line_number < table->header.line; line_number++) {
        Bytes line = next_line(&rest);
        bool data = false;
        for (const char *separator = SEPARATORS;
             *separator && line.size < CSV_MAX_LINE && *line.data != '#'; separator++) {
            SCOPED_ARENA(scratch);
            data |= looks_like_data(split_line(&scratch, line, *separator), table);
        }
        if (data)
            return BAD_INPUT((Location){table->header.file, line_number},
                             "this line looks like data, but the header is on line %d. Keep one "
                             "header, above all the rows, or start this line with '# '",
                             table->header.line);
    }
    return STATUS_OK;
}

Status table_read(Arena *arena, Location named_at, uint64_t *digest, Table *table) {
    Bytes file;
    TRY(input_read(arena, table->header.file, named_at, MAX_FILE_BYTES, &file));
    *digest = XXH3_64bits_withSeed(file.data, file.size, *digest);
    if (strlen(file.data) != file.size)
        return BAD_INPUT(
            table->header,
            "this is not plain text; if it is a workbook or UTF-16, save it as CSV in UTF-8");
    const char *rest = without_byte_order_mark(file.data);
    table->text = ARENA_NEW(arena, char, file.size + 2);
    TRY(find_header(arena, &rest, table));
    size_t lines = 1;
    size_t separators = 0;
    for (const char *at = rest; *at; at++) {
        lines += *at == '\n' || (*at == '\r' && at[1] != '\n');
        separators += *at == table->separator;
    }
    table->line = ARENA_NEW(arena, int, lines);
    table->cell = ARENA_NEW(arena, uint32_t, lines + separators + (size_t)table->columns.count);
    struct csv_parser parser;
    open_row_parser(&parser, table->separator);
    Status status = read_rows(&parser, rest, table);
    csv_free(&parser);
    TRY(status);
    return check_lines_above(without_byte_order_mark(file.data), table);
}

static Status write_cell(FILE *text, const NestorColumn *column, size_t row, Location location) {
    if (column->numbers && isinf(column->numbers[row]))
        return BAD_INPUT(location, "the column %s is infinite here", column->name);
    if (column->numbers && !isnan(column->numbers[row]))
        fputs(text_of_number(column->numbers[row]).text, text);
    else if (!column->numbers && column->text[row])
        fputs(column->text[row], text);
    fputc('\0', text);
    if (ftell(text) > MAX_FILE_BYTES)
        return BAD_INPUT(location, "as text, this table is over the limit of %s",
                         text_of_bytes(MAX_FILE_BYTES).text);
    return STATUS_OK;
}

static Status write_cells(FILE *text, const NestorTable *columns, Table *table) {
    uint32_t *cell = table->cell;
    for (int row = 0; row < table->rows; row++) {
        table->line[row] = row + 1;
        for (int i = 0; i < columns->columns; i++) {
            *cell++ = (uint32_t)ftell(text);
            TRY(write_cell(text, &columns->column[i], (size_t)row, table_location(table, row)));
        }
    }
    return STATUS_OK;
}

Status table_from_columns(Arena *arena, const NestorTable *columns, uint64_t *digest,
                          Table *table) {
    table->header.line = 0;
    if (columns->columns < 1 || columns->rows < 1 || columns->rows > MAX_TIME_POINTS)
        return BAD_INPUT(table->header, "a table needs a column, and from 1 to %d rows",
                         MAX_TIME_POINTS);
    const char **names = ARENA_NEW(arena, const char *, columns->columns);
    for (int i = 0; i < columns->columns; i++) {
        const NestorColumn *column = &columns->column[i];
        if (!column->name || (!column->numbers && !column->text))
            return BAD_INPUT(table->header, "column %d needs a name, and numbers or text", i + 1);
        names[i] = column->name;
        *digest = XXH3_64bits_withSeed(names[i], strlen(names[i]), *digest);
    }
    table->columns = (Names){columns->columns, names};
    table->by_name = names_index(arena, table->columns);
    table->separator = *SEPARATORS;
    table->decimal = DECIMAL_POINT;
    table->rows = (int)columns->rows;
    table->line = ARENA_NEW(arena, int, table->rows);
    table->cell = ARENA_NEW(arena, uint32_t, columns->rows * (size_t)columns->columns);
    size_t size = 0;
    FILE *text = check_allocation(open_memstream(&table->text, &size));
    Status status = write_cells(text, columns, table);
    check_allocation(file_close(text) ? table->text : NULL);
    arena_defer(arena, free, table->text);
    *digest = XXH3_64bits_withSeed(table->text, size, *digest);
    return status;
}

const char *table_column_name(const Table *table, const char *field) {
    int index = names_find(table->renames.fields, field);
    return index < 0 ? field : table->renames.column[index];
}

const char *table_cell(const Table *table, int row, int column) {
    return table->text + table->cell[(size_t)row * (size_t)table->columns.count + (size_t)column];
}

Location table_location(const Table *table, int row) {
    return (Location){table->header.file, table->line[row]};
}

static bool is_listed(const NameIndex *index, const char *name) {
    NameMatches matches = names_find_caseless(index, name);
    bool listed = false;
    for (int i = 0; i < matches.count && !listed; i++)
        listed = strcmp(index->names.name[matches.index[i]], name) == 0;
    return listed;
}

Status table_find(const Table *table, const char *name, int *column) {
    bool exact = is_listed(&table->by_name, name);
    NameMatches matches = names_find_caseless(&table->by_name, name);
    *column = -1;
    for (const int *index = matches.index; index < matches.index + matches.count; index++) {
        const char *candidate = table->columns.name[*index];
        if (exact ? strcmp(candidate, name) != 0 : is_listed(&table->wanted, candidate))
            continue;
        if (*column >= 0)
            return BAD_INPUT(table->header, "columns %d and %d are both named '%s'; rename one",
                             *column + 1, *index + 1, name);
        *column = *index;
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
