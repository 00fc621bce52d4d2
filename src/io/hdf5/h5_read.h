/* Reads Nestor's own HDF5 files. Anything missing or misshapen is remembered, reads as zeros, and
 * is reported by h5_intact. */
#ifndef IO_HDF5_H5_READ_H
#define IO_HDF5_H5_READ_H

#include "io/hdf5/h5_write.h"

typedef struct H5Reader H5Reader;

/* Collective. Refuses a file that is not a result of `kind` (of any, if that is NULL), is from a
 * later format, or has a broken seal. It stays open as long as the arena. */
Status h5_open(Arena *arena, const char *path, const char *kind, H5Reader **reader);

/* Collective. The same for a file of any size, which every rank reads where it lies. */
Status h5_open_in_place(Arena *arena, const char *path, const char *kind, H5Reader **reader);

/* `advice` says what to do if the file is damaged. */
Status h5_intact(const H5Reader *reader, const char *advice);

/* Records that the file is damaged, unless `holds`. */
void h5_expect(H5Reader *reader, bool holds);

bool h5_has(const H5Reader *reader, const char *path);

bool h5_has_attribute(const H5Reader *reader, const char *group, const char *name);
int h5_format_version(const H5Reader *reader);

/* A figure may be infinite or NaN, and a number may not. */
double h5_read_figure(H5Reader *reader, const char *group, const char *name);
double h5_read_number(H5Reader *reader, const char *group, const char *name);

/* A whole number from `low` to `high`; `low` if it is not. */
int h5_read_integer(H5Reader *reader, const char *group, const char *name, int low, int high);

const char *h5_read_text_attribute(H5Reader *reader, const char *group, const char *name);

/* A label axis, or one string as a list of one. */
Names h5_read_labels(H5Reader *reader, const char *path);

/* The same for the names of series, of which there may be any number. */
Names h5_read_series_names(H5Reader *reader, const char *path);

/* The array must hold exactly `count` finite values. */
void h5_read_array(H5Reader *reader, const char *path, Element element, void *values, size_t count);

typedef struct {
    size_t count;
    const double *value;
} Values;

/* An array of any size, in which values may be missing. */
Values h5_read_values(H5Reader *reader, const char *path);

/* The same, but it must hold `count` of them; NULL if it does not. */
const double *h5_read_exactly(H5Reader *reader, const char *path, size_t count);

/* The length of an array of reals with one axis, and entries [first, first + count) of it. */
size_t h5_read_length(H5Reader *reader, const char *path);
void h5_read_slice(H5Reader *reader, const char *path, size_t first, size_t count, double *values);

/* Part of an array of doubles, which must have the box's whole shape. With no `values`, it only
 * checks that. */
void h5_read_box(H5Reader *reader, const char *path, const Box *box, double *values);

#endif
