/* Reads CSV a line at a time, for input that arrives that way. */
#ifndef IO_CSV_CSV_LINE_H
#define IO_CSV_CSV_LINE_H

#include "base/error.h"
#include "base/text.h"

#include <stdio.h>

enum { CSV_LONGEST_LINE = 1 << 20 };

typedef struct {
    FILE *file;
    Place place; /* of the last line read; the caller sets its file's name */
    bool ended;
    char *line; /* [CSV_LONGEST_LINE] */
} CsvLines;

CsvLines csv_lines(Arena *arena, FILE *file, const char *name);

/* The next line's cells, separated by commas or else by semicolons or tabs, without quotes or the
 * spaces around them. An empty line has none. After an error, the next call reads the next line. */
Status csv_next(Arena *arena, CsvLines *lines, Names *cells);

/* A finite number; or NaN for a blank, NA, NaN or a spreadsheet's #N/A. */
bool csv_value(const char *cell, double *value);

#endif
