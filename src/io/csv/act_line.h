/* Parses a line of `act`'s input. docs/deploying.md has the rules. */
#ifndef IO_CSV_ACT_LINE_H
#define IO_CSV_ACT_LINE_H

#include "io/csv/csv_line.h"
#include "model/problem.h"

typedef struct {
    Names observation_names;
    bool unobserved_start;
    int step; /* observations read in this episode, which ends after horizon + 1 of them */
    int horizon;
    bool resumed; /* this is the first line since a log was resumed */
} ActEpisode;

/* ACT_EMPTY is an observation of nothing, unless it asks again for a resumed experiment's action.
 */
typedef enum { ACT_NOTHING, ACT_RESET, ACT_EMPTY, ACT_OBSERVATION } ActLine;

/* Reads one line. An observation goes into observation[episode.observation_names.count], which may
 * be partly overwritten even if the line is refused. */
Status act_line_read(Arena *arena, CsvLines *lines, ActEpisode episode, ActLine *line,
                     double *observation);

bool act_is_header(Names cells, Names names);

/* Each reads one value of a line or of a log. A missing observation is NaN. */
Status act_read_observed(const char *cell, const char *name, Location location, double *value);
Status act_read_applied(Arena *arena, const Problem *problem, int action, const char *cell,
                        Location location, double *value);

/* What was really applied may lie outside the action's range, but the model must be able to take
 * it. */
Status act_check_applied(const Problem *problem, int action, double value, Location location);

#endif
