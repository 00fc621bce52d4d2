/* Parses a line of `act`'s input. docs/deploying.md has the rules. */
#ifndef IO_CSV_ACT_LINE_H
#define IO_CSV_ACT_LINE_H

#include "io/csv/csv_line.h"

typedef struct {
    Names observation_names;
    bool unobserved_start;
    int step; /* observations read in this episode, which ends after horizon + 1 of them */
    int horizon;
} ActEpisode;

typedef enum { ACT_NOTHING, ACT_RESET, ACT_OBSERVATION } ActLine;

/* Reads one line. An observation goes into observation[episode.observation_names.count], which may
 * be partly overwritten even if the line is refused. */
Status act_line_read(Arena *arena, CsvLines *lines, ActEpisode episode, ActLine *line,
                     double *observation);

#endif
