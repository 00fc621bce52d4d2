/* How a file of data was read, as a summary reports it. */
#ifndef IO_CSV_DESCRIPTION_H
#define IO_CSV_DESCRIPTION_H

#include <stdbool.h>

typedef struct {
    const char *path;
    const char *time_column; /* its name, or NULL if the rows are only counted */
    int rows, series;
    double step;        /* the longest step; infinite for one step per gap, 0 for no transitions */
    bool cut_at_inputs; /* some steps end early, at the times of the inputs file */
} DataDescription;

#endif
