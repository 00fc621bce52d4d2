#include "io/csv/column.h"

#include "io/csv/csv_line.h"
#include "io/csv/dates.h"

#include <math.h>
#include <string.h>

/* Whether `mark` can only be a decimal mark in this cell, as in 1,25 and 0,125. In 1,250 it could
 * also separate thousands. */
static bool has_decimal_mark(const char *cell, char mark) {
    const char *digits = cell + strspn(cell, "+-");
    size_t whole = strspn(digits, "0123456789");
    return digits[whole] == mark && !strchr(digits + whole + 1, mark) &&
           (whole > 3 || whole == 0 || *digits == '0' || strlen(digits + whole + 1) != 3 ||
            strspn(digits + whole + 1, "0123456789") != 3);
}

/* What the cells of one column show about the meaning of a point or a comma in them. */
typedef struct {
    int first;      /* the first row with the mark, or -1 */
    bool decimal;   /* in some cell it can only be a decimal mark */
    bool thousands; /* the column's other cells suggest a thousands separator */
} Marks;

static Marks find_marks(const Table *table, int column, char mark) {
    Marks marks = {-1, false, false};
    bool hundreds = false;
    bool whole = false;
    bool padded = false;
    for (int row = 0; row < table->rows && !marks.decimal; row++) {
        const char *cell = table_cell(table, row, column);
        const char *digits = cell + strspn(cell, "+-");
        size_t length = strspn(digits, "0123456789");
        bool marked = strchr(cell, mark) && cell[1];
        marks.first = marks.first < 0 && marked ? row : marks.first;
        marks.decimal = marked && has_decimal_mark(cell, mark);
        padded |= marked && ends_with(cell, "0");
        whole |= length > 0 && !digits[length] && *digits != '0';
        hundreds |= length == 3 && !digits[length];
    }
    marks.thousands = !marks.decimal && (hundreds || (whole && padded));
    return marks;
}

static bool has_decimal_commas(const Table *table, int column) {
    return table->decimal == DECIMAL_AUTO
               ? find_marks(table, column, ',').decimal && find_marks(table, column, '.').first < 0
               : table->decimal == DECIMAL_COMMA;
}

/* Refuses a column in which every point is followed by three digits, if there is reason to think
 * that the points separate thousands. Other columns can give such a reason but cannot rule it out,
 * since they may have come from another program. */
static Status check_points(const Table *table, int column) {
    Marks points = find_marks(table, column, '.');
    if (points.first < 0 || points.decimal || table->decimal == DECIMAL_POINT)
        return STATUS_OK;
    bool doubtful = points.thousands || table->separator == ';';
    for (int other = 0; !doubtful && other < table->columns.count; other++)
        doubtful = has_decimal_commas(table, other);
    if (!doubtful)
        return STATUS_OK;
    return BAD_INPUT(table_place(table, points.first),
                     "in '%.60s', in the column %s, the point could mark thousands or decimals; "
                     "remove the marks of thousands, or set %s.decimal to point",
                     table_cell(table, points.first, column), table->columns.name[column],
                     table->is_data ? "data" : "inputs");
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
    return csv_value(cell, value) && (isnan(*value) || !strpbrk(cell, "/xX"));
}

static const char *advice_on(const Table *table, const char *cell) {
    if (*cell == '<' || *cell == '>')
        return "a value beyond a limit is not missing: mark its row in an INPUT column, and give "
               "its probability by `factor`";
    if (table->decimal != DECIMAL_AUTO && strchr(cell, table->decimal == DECIMAL_POINT ? ',' : '.'))
        return "remove any marks of thousands, and check the run file's `decimal`";
    if (strchr(cell, ','))
        return table->is_data ? "a comma there could mark thousands or decimals, so remove the "
                                "marks of thousands, or set data.decimal to comma"
                              : "a comma there could mark thousands or decimals, so remove the "
                                "marks of thousands, or set inputs.decimal to comma";
    return names_like(&table->by_name, cell).count > 0
               ? "if this line is a second header, remove it"
               : "write one such as -1.5 or 2e-3, or blank, NA or . if it is missing";
}

Status column_numbers(const Table *table, int column, double *values, size_t stride) {
    bool decimal_commas = has_decimal_commas(table, column);
    for (int row = 0; row < table->rows; row++) {
        const char *cell = table_cell(table, row, column);
        if (!read_number(cell, decimal_commas, values + (size_t)row * stride))
            return BAD_INPUT(table_place(table, row),
                             "'%.60s' in the column %s is not a finite number; %s", cell,
                             table->columns.name[column], advice_on(table, cell));
    }
    return check_points(table, column);
}

Status column_times(const Table *table, int column, double *times, bool *dated) {
    bool decimal_commas = has_decimal_commas(table, column);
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
