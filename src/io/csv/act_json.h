/* Parses a line of `act --json`'s input. docs/deploying.md has the rules. */
#ifndef IO_CSV_ACT_JSON_H
#define IO_CSV_ACT_JSON_H

#include "io/csv/act_line.h"

/* The values of one line. Those that it leaves out are NaN. */
typedef struct {
    double *observation; /* [observed fields] */
    double *applied;     /* [actions] */
} ActValues;

/* `problem` may be NULL, and no action may then be reported as applied. */
Status act_json_read(Arena *arena, CsvLines *lines, const Problem *problem, Names observed,
                     ActLine *line, ActValues values);

#endif
