/* Reads CSV one line at a time, for input that is streamed. */
#ifndef IO_CSV_CSV_LINE_H
#define IO_CSV_CSV_LINE_H

#include "base/error.h"
#include "base/text.h"

#include <stdio.h>

enum { CSV_MAX_LINE = 1 << 20 };

typedef struct {
    FILE *file;
    Location location; /* file name, and number of the last line read */
    bool ended;
    char *line; /* [CSV_MAX_LINE] */
} CsvLines;

CsvLines csv_lines(Arena *arena, FILE *file, const char *name);

/* Reads the next line, which lasts until the one after. */
Status csv_next_text(CsvLines *lines, const char **line);

/* Reads the next line's cells, without quotes or surrounding spaces. The separator is a comma, or
 * else a semicolon or a tab. An empty line has no cells. After an error, the next call reads the
 * next line. */
Status csv_next(Arena *arena, CsvLines *lines, Names *cells);

/* Parses a finite number. A blank, a dot, NA, NaN or a spreadsheet's #N/A gives NaN. Returns false
 * for any other text. */
bool csv_parse_value(const char *cell, double *value);

#endif
