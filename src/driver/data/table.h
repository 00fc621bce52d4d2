/* A CSV file as people save them, with its cells as text. Errors name the line. */
#ifndef DRIVER_DATA_TABLE_H
#define DRIVER_DATA_TABLE_H

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

#include <stdint.h>

typedef struct {
    Place header;
    Names columns;
    NameIndex by_name, wanted; /* of the columns, and of the names that the reader looks for */
    int rows;
    int *line;      /* [rows] */
    uint32_t *cell; /* [rows][columns] where each starts in `text` */
    char *text;
    char separator;
    bool has_decimal_points; /* false until a column has had to ask */
} Table;

/* Collective. The header is the line near the top that has most of the `wanted` names. Empty rows
 * and those that start with # are left out. Adds the file's hash to *digest. */
Status table_read(Arena *arena, const char *path, Place named_at, Names wanted, uint64_t *digest,
                  Table *table);

const char *table_cell(const Table *table, int row, int column);
Place table_place(const Table *table, int row);

/* The column of that name, in any letter case unless that is another wanted name; else -1. */
Status table_find(const Table *table, const char *name, int *column);

/* The same, but it must be there. `role` says what it is for. */
Status table_require(Arena *arena, const Table *table, const char *name, const char *role,
                     int *column);

#endif
