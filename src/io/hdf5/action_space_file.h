/* The description of the actions, in a policy or an evaluation. */
#ifndef IO_HDF5_ACTION_SPACE_FILE_H
#define IO_HDF5_ACTION_SPACE_FILE_H

#include "io/hdf5/h5_group.h"
#include "io/hdf5/h5_read.h"
#include "model/action_space.h"

/* Also writes the group's axis `action`. */
void action_space_write(H5Group group, Names actions, const ActionSpace *space);

/* What is damaged is reported by h5_intact. */
ActionSpace action_space_read(H5Reader *reader, Arena *arena, const char *group, int size);

#endif
