/* A whole CSV file, with its cells as text. The reader accepts what spreadsheets commonly write,
 * and its errors name the line. */
#ifndef IO_CSV_TABLE_H
#define IO_CSV_TABLE_H

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

#include <stdint.h>

typedef enum { TABLE_INPUTS, TABLE_DATA, TABLE_DESIGN } TableRole;

typedef enum { DECIMAL_AUTO, DECIMAL_POINT, DECIMAL_COMMA } DecimalMark;

/* The fields whose columns have other names in the file. */
typedef struct {
    Names fields;
    const char *const *column; /* [fields.count] */
} ColumnRenames;

typedef struct {
    /* The caller of table_read sets the first four fields, and header.file. */
    NameIndex wanted; /* the names of the columns that the reader looks for */
    ColumnRenames renames;
    DecimalMark decimal;
    TableRole role;

    Location header;
    Names columns;
    NameIndex by_name;
    int rows;
    int *line;      /* [rows] line numbers in the file */
    uint32_t *cell; /* [rows][columns] offsets into `text` */
    char *text;
    char separator;
} Table;

/* Collective. The header is a line near the top that the rows below it fit, and among several the
 * one with most of the wanted names. Lines above it, empty rows and comments are skipped. Adds the
 * file's hash to *digest. */
Status table_read(Arena *arena, Location named_at, uint64_t *digest, Table *table);

/* As table_read, for columns in memory. Numbers become text that reads back exactly, so that one
 * set of rules serves both. A row's line is its number, from 1. */
Status table_from_columns(Arena *arena, const NestorTable *columns, uint64_t *digest, Table *table);

/* The name of the column that holds a field. */
const char *table_column_name(const Table *table, const char *field);

const char *table_cell(const Table *table, int row, int column);
Location table_location(const Table *table, int row);

/* Sets *column to the column of that name, or to -1. Without an exact match, letter case is
 * ignored, except in columns that have another wanted name exactly. */
Status table_find(const Table *table, const char *name, int *column);

/* As table_find, but the column must exist. `role` says in the message what it is for. */
Status table_require(Arena *arena, const Table *table, const char *name, const char *role,
                     int *column);

#endif
