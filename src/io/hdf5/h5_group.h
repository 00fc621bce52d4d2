/* Writes arrays in one HDF5 group, naming them and their axes relative to the group. */
#ifndef IO_HDF5_H5_GROUP_H
#define IO_HDF5_H5_GROUP_H

#include "io/hdf5/h5_write.h"

typedef struct {
    H5Writer *writer;
    Arena *arena; /* for paths */
    const char *path;
} H5Group;

/* The full path of a name in the group, or NULL if `name` is NULL. */
static inline const char *h5_path(H5Group group, const char *name) {
    return name ? arena_printf(group.arena, "%s/%s", group.path, name) : NULL;
}

#define AXES(...) ((const char *const[3]){__VA_ARGS__})

/* Writes an array that the root holds, with up to three AXES. */
static inline void h5_doubles(H5Group group, const char *name, const char *const *axes,
                              const double *values) {
    h5_array(group.writer, (H5Array){.path = h5_path(group, name),
                                     .axes = {h5_path(group, axes[0]), h5_path(group, axes[1]),
                                              h5_path(group, axes[2])},
                                     .element = ELEMENT_DOUBLE,
                                     .values = values});
}

#endif
