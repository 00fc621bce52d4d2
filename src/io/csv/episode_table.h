/* Writes simulated episodes as CSV, laid out so that one episode is a valid data file. */
#ifndef IO_CSV_EPISODE_TABLE_H
#define IO_CSV_EPISODE_TABLE_H

#include "smc/decide/episodes.h"

#include <stdio.h>

/* Refuses a field that has the name of one of the table's own columns. */
Status episode_table_check(const Problem *problem);

void episode_table_write_header(FILE *file, const Problem *problem);

/* Numbers the episodes from `first`. */
void episode_table_write_rows(FILE *file, const Problem *problem, const HostEpisodes *episodes,
                              int first);

#endif
