#include "driver/h5_read.h"

#include "comm/comm.h"
#include "driver/input.h"

#include <hdf5.h>
#include <hdf5_hl.h>
#include <limits.h>
#include <string.h>

enum { FILE_LIMIT = 2000000000 };

struct H5Reader {
    Arena *arena;
    const char *path;
    size_t file_size;
    hid_t file;
    bool damaged;
    int version;
};

static void close_reader(void *reader) {
    H5Fclose(((H5Reader *)reader)->file);
}

static Status adopt(Arena *arena, const char *path, const char *kind, hid_t file,
                    H5Reader **opened) {
    Place place = {path, 0};
    const char *wanted = kind ? kind : "result";
    hsize_t size = 0;
    H5Fget_filesize(file, &size);
    if (file < 0)
        return BAD_INPUT(place, "this is not a %s: it is not HDF5, or it is cut short", wanted);
    H5Reader *reader = *opened = ARENA_NEW(arena, H5Reader, 1);
    *reader = (H5Reader){arena, path, size, file, false, 0};
    arena_defer(arena, close_reader, reader);

    const char *found = h5_read_text_attribute(reader, "/", "nestor_kind");
    int version = reader->version = h5_read_integer(reader, "/", "format_version", 1, INT_MAX);
    if (reader->damaged)
        return BAD_INPUT(place, "this is not a %s: Nestor did not write it", wanted);
    if (kind && strcmp(found, kind) != 0)
        return BAD_INPUT(place, "this holds Nestor's '%s', not a %s", found, kind);
    if (version > FORMAT_VERSION)
        return BAD_INPUT(place,
                         "this has format version %d, and this Nestor reads up to %d; upgrade "
                         "Nestor",
                         version, FORMAT_VERSION);
    return STATUS_OK;
}

Status h5_open(Arena *arena, const char *path, const char *kind, H5Reader **opened) {
    Bytes image;
    TRY(input_read(arena, path, NOWHERE, FILE_LIMIT, &image));
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    return adopt(arena, path, kind,
                 image.size > 0 ? H5LTopen_file_image((void *)image.data, image.size, 0) : -1,
                 opened);
}

/* A finished file is never written to again, and cluster file systems often have no locks. */
Status h5_open_in_place(Arena *arena, const char *path, const char *kind, H5Reader **opened) {
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(access, false, true);
    hid_t file = H5Fopen(path, H5F_ACC_RDONLY, access);
    H5Pclose(access);
    return comm_agree(adopt(arena, path, kind, file, opened));
}

Status h5_intact(const H5Reader *reader, const char *advice) {
    return reader->damaged ? BAD_INPUT((Place){reader->path, 0}, "this file is damaged; %s", advice)
                           : STATUS_OK;
}

void h5_expect(H5Reader *reader, bool holds) {
    reader->damaged |= !holds;
}

bool h5_has(const H5Reader *reader, const char *path) {
    return H5Lexists(reader->file, path, H5P_DEFAULT) > 0;
}

bool h5_has_attribute(const H5Reader *reader, const char *group, const char *name) {
    return H5Aexists_by_name(reader->file, group, name, H5P_DEFAULT) > 0;
}

int h5_format_version(const H5Reader *reader) {
    return reader->version;
}

static hssize_t points_in(hid_t space) {
    hssize_t points = H5Sget_simple_extent_npoints(space);
    H5Sclose(space);
    return points;
}

/* Only fixed-length strings that the file could really hold. Returns 0 for any other type. */
static size_t string_length(const H5Reader *reader, hid_t type) {
    bool fixed = H5Tget_class(type) == H5T_STRING && H5Tis_variable_str(type) == 0;
    return fixed && H5Tget_size(type) <= reader->file_size ? H5Tget_size(type) : 0;
}

double h5_read_number(H5Reader *reader, const char *group, const char *name) {
    double number = 0;
    hid_t attribute = H5Aopen_by_name(reader->file, group, name, H5P_DEFAULT, H5P_DEFAULT);
    h5_expect(reader, points_in(H5Aget_space(attribute)) == 1 &&
                          H5Aread(attribute, H5T_NATIVE_DOUBLE, &number) >= 0 && isfinite(number));
    H5Aclose(attribute);
    return number;
}

int h5_read_integer(H5Reader *reader, const char *group, const char *name, int low, int high) {
    double number = h5_read_number(reader, group, name);
    bool within = number >= low && number <= high;
    h5_expect(reader, within);
    return within ? (int)number : low;
}

const char *h5_read_text_attribute(H5Reader *reader, const char *group, const char *name) {
    hid_t attribute = H5Aopen_by_name(reader->file, group, name, H5P_DEFAULT, H5P_DEFAULT);
    hid_t type = H5Aget_type(attribute);
    size_t length = string_length(reader, type);
    char *text = ARENA_NEW(reader->arena, char, length + 1);
    h5_expect(reader, length > 0 && points_in(H5Aget_space(attribute)) == 1 &&
                          H5Aread(attribute, type, text) >= 0);
    H5Tclose(type);
    H5Aclose(attribute);
    return text;
}

Names h5_read_labels(H5Reader *reader, const char *path) {
    hid_t dataset = H5Dopen2(reader->file, path, H5P_DEFAULT);
    hid_t type = H5Dget_type(dataset);
    size_t length = string_length(reader, type);
    hssize_t count = points_in(H5Dget_space(dataset));
    bool sound = length > 0 && count > 0 && count <= MODEL_MOST_ELEMENTS &&
                 (size_t)count * length <= reader->file_size;
    count = sound ? count : 1;
    char *packed = arena_take(reader->arena, (size_t)count, length + 1);
    h5_expect(reader, sound && H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, packed) >= 0);
    H5Tclose(type);
    H5Dclose(dataset);
    const char **labels = ARENA_NEW(reader->arena, const char *, count);
    for (int i = 0; i < count; i++)
        labels[i] = arena_copy(reader->arena, NK_ROW(packed, i, length), length);
    return (Names){(int)count, labels};
}

Values h5_read_values(H5Reader *reader, const char *path) {
    hid_t dataset = H5Dopen2(reader->file, path, H5P_DEFAULT);
    hssize_t count = points_in(H5Dget_space(dataset));
    bool sound = count > 0 && (size_t)count <= reader->file_size;
    double *values = ARENA_NEW(reader->arena, double, sound ? count : 1);
    h5_expect(reader, sound && H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                                       values) >= 0);
    H5Dclose(dataset);
    return (Values){sound ? (size_t)count : 1, values};
}

void h5_read_array(H5Reader *reader, const char *path, Element element, void *values,
                   size_t count) {
    hid_t dataset = H5Dopen2(reader->file, path, H5P_DEFAULT);
    hid_t type = element == ELEMENT_FLOAT ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
    h5_expect(reader, points_in(H5Dget_space(dataset)) == (hssize_t)count &&
                          H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
    H5Dclose(dataset);
    for (size_t i = 0; i < count; i++)
        h5_expect(reader, isfinite(element == ELEMENT_FLOAT ? ((const float *)values)[i]
                                                            : ((const double *)values)[i]));
}

size_t h5_read_length(H5Reader *reader, const char *path) {
    hid_t dataset = H5Dopen2(reader->file, path, H5P_DEFAULT);
    hid_t space = H5Dget_space(dataset);
    bool flat = H5Sget_simple_extent_ndims(space) == 1;
    hssize_t count = points_in(space);
    H5Dclose(dataset);
    h5_expect(reader, flat);
    return flat ? (size_t)count : 0;
}

void h5_read_slice(H5Reader *reader, const char *path, size_t first, size_t count, double *values) {
    Box box = {0};
    box_add_axis(&box, h5_read_length(reader, path), first, count);
    h5_expect(reader, first + count <= box.whole[0]);
    h5_read_box(reader, path, &box, count > 0 ? values : NULL);
}

void h5_read_box(H5Reader *reader, const char *path, const Box *box, double *values) {
    hsize_t whole[H5S_MAX_RANK] = {0};
    hsize_t first[BOX_MOST_AXES];
    hsize_t count[BOX_MOST_AXES];
    hid_t dataset = H5Dopen2(reader->file, path, H5P_DEFAULT);
    hid_t space = H5Dget_space(dataset);
    h5_expect(reader, H5Sget_simple_extent_dims(space, whole, NULL) == box->axes &&
                          (size_t)H5Sget_simple_extent_npoints(space) <= reader->file_size);
    for (int i = 0; i < box->axes; i++) {
        h5_expect(reader, whole[i] == box->whole[i]);
        first[i] = box->first[i];
        count[i] = box->count[i];
    }
    if (values && !reader->damaged) {
        hid_t memory = H5Screate_simple(box->axes, count, NULL);
        H5Sselect_hyperslab(space, H5S_SELECT_SET, first, NULL, count, NULL);
        h5_expect(reader,
                  H5Dread(dataset, H5T_NATIVE_DOUBLE, memory, space, H5P_DEFAULT, values) >= 0);
        H5Sclose(memory);
    }
    H5Sclose(space);
    H5Dclose(dataset);
}
