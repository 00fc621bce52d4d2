#include "driver/data/column.h"

#include "driver/csv_line.h"
#include "driver/data/moment.h"

#include <math.h>
#include <string.h>

/* 1,250 may be a thousand and more, or one and a quarter. 1,25 and 0,125 can only be decimals. */
static bool has_decimal_mark(const char *cell, char mark) {
    const char *digits = cell + strspn(cell, "+-");
    size_t whole = strspn(digits, "0123456789");
    return digits[whole] == mark && !strchr(digits + whole + 1, mark) &&
           (whole > 3 || whole == 0 || *digits == '0' || strlen(digits + whole + 1) != 3);
}

/* Where semicolons separate, a point may mark thousands, unless some cell shows that it does not.
 */
static Status check_points(Table *table, int column) {
    int doubtful = -1;
    for (int row = 0; table->separator == ';' && row < table->rows && doubtful < 0; row++)
        doubtful = strchr(table_cell(table, row, column), '.') ? row : -1;
    for (int row = 0; doubtful >= 0 && row < table->rows && !table->has_decimal_points; row++)
        for (int other = 0; other < table->columns.count; other++)
            table->has_decimal_points |= has_decimal_mark(table_cell(table, row, other), '.');
    if (doubtful < 0 || table->has_decimal_points)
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
    return csv_value(cell, value) && (isnan(*value) || !strpbrk(cell, "/xX"));
}

static const char *advice_on(const char *cell) {
    return strchr(cell, ',')
               ? "a comma there could mark thousands or decimals, so write 1250 or 1.25"
               : "write one such as -1.5 or 2e-3, or blank, NA or NaN if it is missing";
}

Status column_numbers(Table *table, int column, double *values, size_t stride) {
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

Status column_times(Table *table, int column, double *times, bool *dated) {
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
