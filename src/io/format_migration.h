/* Makes the files of every released version read as this version's do, so that no reader knows an
 * older layout or an older default. tests/stored has files of each release.
 *
 * The one exception is an array that a method has gained. It is declared where the method adds it,
 * as an optional CheckpointField. */
#ifndef IO_FORMAT_MIGRATION_H
#define IO_FORMAT_MIGRATION_H

#include "io/hdf5/h5_read.h"

/* Call after opening a policy or a checkpoint. Supplies what its format lacks. */
void migrate_layout(H5Reader *reader);

/* The observations behind a stored posterior, whether or not it has /used_data. */
UsedData migrate_used_data(Arena *arena, H5Reader *reader, const Model *model);

/* Rewrites a stored run's settings and model digest as this version would have stored them, so that
 * they can be compared with those of `run`. */
Status migrate_settings(const Run *run, Tree *stored);
const char *migrate_model_digest(const Run *run, const char *stored);

/* A run goes on as it began. Where the stored run took a default that has since changed, and the
 * run file is silent, sets it as if the run file did. */
void migrate_defaults(Run *run, const H5Reader *reader, const Tree *stored);

#endif
