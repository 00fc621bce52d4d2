/* A fixed design as CSV: a row for each step, and a column for each action. */
#ifndef IO_CSV_DESIGN_TABLE_H
#define IO_CSV_DESIGN_TABLE_H

#include "model/problem.h"

#include <stdio.h>

/* Collective. Sets *design to [horizon][actions], and refuses what the problem does not allow. */
Status design_table_read(Arena *arena, const Problem *problem, const char *path,
                         const double **design);

/* `design` is [steps][names.count]. */
void design_table_write(FILE *file, Names names, const ActionSpace *actions, const double *design,
                        int steps);

#endif
