/* Writes HDF5 that xarray opens with named dimensions.
 *
 * A failure is remembered and reported at the end. Later calls are still made, so that the ranks of
 * a shared file stay in step. Paths are from the root of the file, and groups appear as needed. */
#ifndef IO_HDF5_H5_WRITE_H
#define IO_HDF5_H5_WRITE_H

#include "base/box.h"
#include "config/run.h"

/* Stored files of every earlier version must stay readable. See io/format_migration.h. */
enum { FORMAT_VERSION = 2 };

typedef enum { ELEMENT_FLOAT, ELEMENT_DOUBLE } Element;

typedef struct H5Writer H5Writer;

/* With `shared`, this and every call on the writer are collective, and all ranks write their slices
 * in parallel. Otherwise only the root may call. Writes what every result holds: its kind, the
 * versions, the seed, the model's source and the full settings. */
H5Writer *h5_create(Arena *arena, const Run *run, const char *path, const char *kind, bool shared);

/* Closes the file, renames it atomically to its path, and reports any earlier failure. */
Status h5_finish(H5Writer *writer, bool replace);

void h5_text_attribute(H5Writer *writer, const char *group, const char *name, const char *text);
void h5_number_attribute(H5Writer *writer, const char *group, const char *name, double number);
void h5_integer_attribute(H5Writer *writer, const char *group, const char *name, int64_t number);

/* Axes, which are HDF5 dimension scales. They must be written before the arrays that use them, and
 * not be empty. */
void h5_label_axis(H5Writer *writer, const char *path, Names labels);
void h5_index_axis(H5Writer *writer, const char *path, int64_t first, int64_t step, size_t length);

/* Sets netCDF's `units` attribute. */
void h5_dataset_units(H5Writer *writer, const char *path, const char *units);

/* A field's name, with an underscore appended if it would clash with an axis of the results. */
const char *h5_variable_name(Arena *arena, const char *name);

/* An axis whose values the root holds. */
void h5_value_axis(H5Writer *writer, const char *path, const double *values, size_t length);

typedef struct {
    const char *path;
    const char *axes[BOX_MAX_AXES]; /* paths, then NULL */
    Element element;
    const void *values;
    size_t stride; /* between values, in elements; 0 means 1 */
    /* If `sliced`, each rank has entries [first, first + count) of the first axis. Otherwise the
     * root has them all. */
    bool sliced;
    size_t first, count;
    const Box *box; /* if set, each rank has this box instead, and `axes` may be omitted */
} H5Array;

void h5_array(H5Writer *writer, H5Array array);

/* Writes an array with one axis, which the root holds. */
static inline void h5_vector(H5Writer *writer, const char *path, const char *axis, Element element,
                             const void *values) {
    h5_array(writer, (H5Array){path, {axis}, element, .values = values});
}

/* Writes a one-dimensional array of doubles as its own axis. */
void h5_flat_array(H5Writer *writer, H5Array array, size_t length);

#endif
