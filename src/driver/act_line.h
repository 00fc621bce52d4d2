/* What a line of `act`'s input asks for. docs/deploying.md has the rules. */
#ifndef DRIVER_ACT_LINE_H
#define DRIVER_ACT_LINE_H

#include "io/csv/csv_line.h"

typedef struct {
    Names seen;
    bool blind_start;
    int step; /* observations taken in this episode, which is over after horizon + 1 of them */
    int horizon;
} ActMoment;

typedef enum { ACT_NOTHING, ACT_RESET, ACT_OBSERVATION } ActLine;

/* Reads one line. An observation goes into seen[moment.seen.count], which a refusal may spoil. */
Status act_line_read(Arena *arena, CsvLines *lines, ActMoment moment, ActLine *line, double *seen);

#endif
