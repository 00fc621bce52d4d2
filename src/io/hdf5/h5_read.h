/* Reads Nestor's own HDF5 files. Anything that is missing or has the wrong shape reads as zeros and
 * marks the file as damaged, which h5_intact then reports. */
#ifndef IO_HDF5_H5_READ_H
#define IO_HDF5_H5_READ_H

#include "io/hdf5/h5_write.h"

typedef struct H5Reader H5Reader;

/* Until the arena is released, stops HDF5 from printing errors, and from loading the plugins that a
 * file may name. Those settings belong to the whole process. */
void h5_configure(Arena *arena);

/* Collective. Refuses a file that is not a result of `kind` (of any kind, if that is NULL), has a
 * newer format, or fails its checksum (base/seal.h). The file stays open as long as the arena. */
Status h5_open(Arena *arena, const char *path, const char *kind, H5Reader **reader);

/* Collective. As h5_open, for a file of any size. Every rank reads it from the file system, instead
 * of receiving the root's copy. */
Status h5_open_in_place(Arena *arena, const char *path, const char *kind, H5Reader **reader);

/* Returns an error if any read so far has found damage. `advice` tells the user what to do. */
Status h5_intact(const H5Reader *reader, const char *advice);

/* Marks the file as damaged, unless `condition` holds. */
void h5_expect(H5Reader *reader, bool condition);

bool h5_has(const H5Reader *reader, const char *path);

bool h5_has_attribute(const H5Reader *reader, const char *group, const char *name);

/* A number that stands in for an attribute of the group at `path`. If `attribute` is NULL, it
 * stands in for all of them, or for every value of the array at `path`. */
typedef struct {
    const char *path, *attribute;
    double value;
} H5Constant;

/* For format_migration.c. After h5_substitute, h5_read_number, its variants and h5_read_array (of
 * doubles) give these constants in place of the file's contents. The list ends with a NULL path. */
int h5_format_version(const H5Reader *reader);
void h5_substitute(H5Reader *reader, const H5Constant *constants);

/* Scalar attributes. Only h5_read_any_number accepts an infinity or a NaN. */
double h5_read_any_number(H5Reader *reader, const char *group, const char *name);
double h5_read_number(H5Reader *reader, const char *group, const char *name);

/* An integer from `low` to `high`. Anything else is damage, and gives `low`. */
int h5_read_integer(H5Reader *reader, const char *group, const char *name, int low, int high);

const char *h5_read_text_attribute(H5Reader *reader, const char *group, const char *name);

/* Reads a label axis, or a single string as a list of one. */
Names h5_read_labels(H5Reader *reader, const char *path);

/* As h5_read_labels, but with no limit on the number of labels. */
Names h5_read_series_names(H5Reader *reader, const char *path);

/* The array must hold exactly `count` finite values. If `values` is NULL, only checks that. */
void h5_read_array(H5Reader *reader, const char *path, Element element, void *values, size_t count);

typedef struct {
    size_t count;
    const double *value;
} Values;

/* Reads an array of any size, which may hold NaNs. A damaged one gives a single value. */
Values h5_read_values(H5Reader *reader, const char *path);

/* As h5_read_values, but an array that does not hold `count` values is damage, and gives NULL. */
const double *h5_read_exactly(H5Reader *reader, const char *path, size_t count);

/* The length of a one-dimensional floating-point array, and its entries [first, first + count). */
size_t h5_read_length(H5Reader *reader, const char *path);
void h5_read_slice(H5Reader *reader, const char *path, size_t first, size_t count, double *values);

/* Reads a box of an array of doubles, which must have the box's global shape. If `values` is NULL,
 * only checks the shape. */
void h5_read_box(H5Reader *reader, const char *path, const Box *box, double *values);

#endif
