#include "io/csv/column.h"

#include "base/dates.h"
#include "io/csv/csv_line.h"

#include <math.h>
#include <string.h>

/* Whether `mark` can only be a decimal mark in this cell, as in 1,25 and 0,125. In 1,250 it could
 * also separate thousands. */
static bool has_decimal_mark(const char *cell, char mark) {
    const char *digits = cell + strspn(cell, "+-");
    size_t leading = strspn(digits, "0123456789");
    return digits[leading] == mark && !strchr(digits + leading + 1, mark) &&
           (leading > 3 || leading == 0 || *digits == '0' || strlen(digits + leading + 1) != 3 ||
            strspn(digits + leading + 1, "0123456789") != 3);
}

/* What the cells of one column show about the meaning of a point or a comma in them. */
typedef struct {
    int first_row;           /* the first row with the mark, or -1 */
    bool is_decimal;         /* in some cell it can only be a decimal mark */
    bool suggests_thousands; /* the column's other cells suggest a thousands separator */
} MarkEvidence;

static MarkEvidence mark_evidence(const Table *table, int column, char mark) {
    MarkEvidence evidence = {-1, false, false};
    bool has_three_digit_integer = false;
    bool has_integer = false;
    bool has_trailing_zero = false;
    for (int row = 0; row < table->rows && !evidence.is_decimal; row++) {
        const char *cell = table_cell(table, row, column);
        const char *digits = cell + strspn(cell, "+-");
        size_t length = strspn(digits, "0123456789");
        bool marked = strchr(cell, mark) && cell[1];
        evidence.first_row = evidence.first_row < 0 && marked ? row : evidence.first_row;
        evidence.is_decimal = marked && has_decimal_mark(cell, mark);
        has_trailing_zero |= marked && ends_with(cell, "0");
        has_integer |= length > 0 && !digits[length] && *digits != '0';
        has_three_digit_integer |= length == 3 && !digits[length];
    }
    evidence.suggests_thousands =
        !evidence.is_decimal && (has_three_digit_integer || (has_integer && has_trailing_zero));
    return evidence;
}

static bool has_decimal_commas(const Table *table, int column) {
    return table->decimal == DECIMAL_AUTO ? mark_evidence(table, column, ',').is_decimal &&
                                                mark_evidence(table, column, '.').first_row < 0
                                          : table->decimal == DECIMAL_COMMA;
}

/* Refuses a column in which every point is followed by three digits, if there is reason to think
 * that the points separate thousands. Other columns can give such a reason but cannot rule it out,
 * since they may have come from another program. */
static Status check_decimal_points(const Table *table, int column) {
    static const char *const point_advice[] = {[TABLE_INPUTS] = "set inputs.decimal to point",
                                               [TABLE_DATA] = "set data.decimal to point",
                                               [TABLE_DESIGN] = "add a 0 after the decimals"};
    MarkEvidence points = mark_evidence(table, column, '.');
    if (points.first_row < 0 || points.is_decimal || table->decimal == DECIMAL_POINT)
        return STATUS_OK;
    bool ambiguous = points.suggests_thousands || table->separator == ';';
    for (int other = 0; !ambiguous && other < table->columns.count; other++)
        ambiguous = has_decimal_commas(table, other);
    if (!ambiguous)
        return STATUS_OK;
    return BAD_INPUT(table_location(table, points.first_row),
                     "in '%.60s', in the column %s, the point could mark thousands or decimals; "
                     "remove the marks of thousands, or %s",
                     table_cell(table, points.first_row, column), table->columns.name[column],
                     point_advice[table->role]);
}

/* Refuses fractions, since 1/2 may be a date, and hexadecimal numbers. */
static bool read_number(const char *cell, bool decimal_commas, double *value) {
    char copy[64];
    const char *comma = decimal_commas ? strchr(cell, ',') : NULL;
    if (decimal_commas && strchr(cell, '.') && cell[1])
        return false;
    if (comma && strlen(cell) < sizeof copy) {
        memcpy(copy, cell, strlen(cell) + 1);
        copy[comma - cell] = '.';
        cell = copy;
    }
    return csv_parse_value(cell, value) && (isnan(*value) || !strpbrk(cell, "/xX"));
}

#define AMBIGUOUS_COMMA                                                                            \
    "a comma there could mark thousands or decimals, so remove the marks of thousands, or "

static const char *advice_on(const Table *table, const char *cell) {
    static const char *const comma_advice[] = {
        [TABLE_INPUTS] = AMBIGUOUS_COMMA "set inputs.decimal to comma",
        [TABLE_DATA] = AMBIGUOUS_COMMA "set data.decimal to comma",
        [TABLE_DESIGN] = AMBIGUOUS_COMMA "write decimals with a point"};
    if (table->role == TABLE_DESIGN && !strchr(cell, ','))
        return "write one such as -1.5 or 2e-3";
    if (*cell == '<' || *cell == '>')
        return "a value beyond a limit is not missing: mark its row in an INPUT column, and give "
               "its probability by `factor`";
    if (table->decimal != DECIMAL_AUTO && strchr(cell, table->decimal == DECIMAL_POINT ? ',' : '.'))
        return "remove any marks of thousands, and check the run file's `decimal`";
    if (strchr(cell, ','))
        return comma_advice[table->role];
    return names_find_caseless(&table->by_name, cell).count > 0
               ? "if this line is a second header, remove it"
               : "write one such as -1.5 or 2e-3, or blank, NA or . if it is missing";
}

Status column_numbers(const Table *table, int column, double *values, size_t stride) {
    bool decimal_commas = has_decimal_commas(table, column);
    for (int row = 0; row < table->rows; row++) {
        const char *cell = table_cell(table, row, column);
        if (!read_number(cell, decimal_commas, values + (size_t)row * stride))
            return BAD_INPUT(table_location(table, row),
                             "'%.60s' in the column %s is not a finite number; %s", cell,
                             table->columns.name[column], advice_on(table, cell));
    }
    return check_decimal_points(table, column);
}

Status column_times(const Table *table, int column, double *times, bool *dated) {
    bool decimal_commas = has_decimal_commas(table, column);
    *dated = date_parse(table_cell(table, 0, column), times);
    for (int row = 0; row < table->rows; row++) {
        const char *cell = table_cell(table, row, column);
        if (*dated ? date_parse(cell, times + row)
                   : read_number(cell, decimal_commas, times + row) && !isnan(times[row]))
            continue;
        const char *advice = row == 0 ? "write a number or a date such as 2024-02-29, or name the "
                                        "right column in time.column"
                             : *dated
                                 ? "the rows above have dates such as 2024-02-29"
                                 : "the rows above have plain numbers, and none may be missing";
        return BAD_INPUT(table_location(table, row), "'%.60s' in the column %s is not a time; %s",
                         cell, table->columns.name[column], advice);
    }
    return *dated ? STATUS_OK : check_decimal_points(table, column);
}

Status column_choices(const Table *table, int column, Names choices, double *values,
                      size_t stride) {
    SCOPED_ARENA(arena);
    NameIndex index = names_index(&arena, choices);
    for (int row = 0; row < table->rows; row++) {
        const char *cell = table_cell(table, row, column);
        double *value = &values[(size_t)row * stride];
        NameMatches found = names_find_caseless(&index, cell);
        if (found.count > 0)
            *value = found.index[0];
        else if (!csv_parse_value(cell, value) || !isnan(*value))
            return BAD_INPUT(table_location(table, row),
                             "'%.60s' is not a choice of %s; write one of %.300s", cell,
                             table->columns.name[column], names_join(&arena, choices));
    }
    return STATUS_OK;
}
