#include "io/hdf5/h5_read.h"

#include "base/seal.h"
#include "comm/comm.h"
#include "io/input.h"

#include <hdf5.h>
#include <hdf5_hl.h>
#include <limits.h>
#include <string.h>

enum { MAX_FILE_BYTES = 2000000000 };

struct H5Reader {
    Arena *arena;
    const char *path;
    size_t file_size;
    hid_t file;
    hid_t access; /* dataset access properties that refuse links to other files */
    bool damaged;
    int version;
    const H5Constant *substitutes;
};

static void close_reader(void *reader) {
    H5Pclose(((H5Reader *)reader)->access);
    H5Fclose(((H5Reader *)reader)->file);
}

// NOLINTNEXTLINE(readability-non-const-parameter): HDF5 fixes the type
static herr_t refuse_link(const char *file, const char *group, const char *other_file,
                          const char *object, unsigned *flags, hid_t access, void *context) {
    (void)file, (void)group, (void)other_file, (void)object, (void)flags, (void)access,
        (void)context;
    return -1;
}

static Status create_reader(Arena *arena, const char *path, const char *kind, hid_t file,
                            H5Reader **opened) {
    Location location = {path, 0};
    const char *wanted = kind ? kind : "result";
    hsize_t size = 0;
    H5Fget_filesize(file, &size);
    if (file < 0)
        return BAD_INPUT(location, "this is not a %s: it is not HDF5, or it is cut short", wanted);
    H5Reader *reader = *opened = ARENA_NEW(arena, H5Reader, 1);
    *reader = (H5Reader){arena, path, size, file, .access = H5Pcreate(H5P_DATASET_ACCESS)};
    H5Pset_elink_cb(reader->access, refuse_link, NULL);
    arena_defer(arena, close_reader, reader);

    const char *found = h5_read_text_attribute(reader, "/", "nestor_kind");
    int version = reader->version = h5_read_integer(reader, "/", "format_version", 1, INT_MAX);
    if (reader->damaged)
        return BAD_INPUT(location, "this is not a %s: Nestor did not write it", wanted);
    if (kind && strcmp(found, kind) != 0)
        return BAD_INPUT(location, "this holds Nestor's '%.60s', not a %s", found, kind);
    if (version > FORMAT_VERSION)
        return BAD_INPUT(location,
                         "this has format version %d, and this Nestor reads up to %d; upgrade "
                         "Nestor",
                         version, FORMAT_VERSION);
    return STATUS_OK;
}

/* Collective. Closes the root's `file`, which may be NULL. */
static Status check_seal(FILE *file, const char *path) {
    bool broken = file && seal_is_broken(file);
    if (file)
        fclose(file);
    if (comm_any(broken))
        return BAD_INPUT((Location){path, 0},
                         "this file is damaged: its bytes have changed since it "
                         "was written; copy it again, or delete it");
    return STATUS_OK;
}

typedef struct {
    H5E_auto2_t print_errors;
    void *print_argument;
    unsigned plugins;
} H5Settings;

static void restore_settings(void *argument) {
    const H5Settings *saved = argument;
    H5Eset_auto2(H5E_DEFAULT, saved->print_errors, saved->print_argument);
    H5PLset_loading_state(saved->plugins);
}

void h5_configure(Arena *arena) {
    H5Settings *saved = ARENA_NEW(arena, H5Settings, 1);
    H5Eget_auto2(H5E_DEFAULT, &saved->print_errors, &saved->print_argument);
    H5PLget_loading_state(&saved->plugins);
    arena_defer(arena, restore_settings, saved);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    H5PLset_loading_state(0);
}

Status h5_open(Arena *arena, const char *path, const char *kind, H5Reader **opened) {
    Bytes image;
    TRY(input_read(arena, path, NOWHERE, MAX_FILE_BYTES, &image));
    TRY(check_seal(comm_is_root() ? fmemopen((void *)image.data, image.size, "rb") : NULL, path));
    return create_reader(
        arena, path, kind,
        image.size > 0 ? H5LTopen_file_image((void *)image.data, image.size, 0) : -1, opened);
}

/* A finished file is never written to again, and cluster file systems often have no locks. */
Status h5_open_in_place(Arena *arena, const char *path, const char *kind, H5Reader **opened) {
    TRY(check_seal(comm_is_root() ? fopen(path, "rbe") : NULL, path));
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(access, false, true);
    hid_t file = H5Fopen(path, H5F_ACC_RDONLY, access);
    H5Pclose(access);
    return comm_agree(create_reader(arena, path, kind, file, opened));
}

Status h5_intact(const H5Reader *reader, const char *advice) {
    return reader->damaged
               ? BAD_INPUT((Location){reader->path, 0}, "this file is damaged; %s", advice)
               : STATUS_OK;
}

void h5_expect(H5Reader *reader, bool condition) {
    reader->damaged |= !condition;
}

bool h5_has(const H5Reader *reader, const char *path) {
    return H5Lexists(reader->file, path, reader->access) > 0;
}

bool h5_has_attribute(const H5Reader *reader, const char *group, const char *name) {
    return H5Aexists_by_name(reader->file, group, name, reader->access) > 0;
}

int h5_format_version(const H5Reader *reader) {
    return reader->version;
}

void h5_substitute(H5Reader *reader, const H5Constant *constants) {
    reader->substitutes = constants;
}

static const double *substitute_for(const H5Reader *reader, const char *path,
                                    const char *attribute) {
    for (const H5Constant *entry = reader->substitutes; entry && entry->path; entry++)
        if (strcmp(entry->path, path) == 0 &&
            (!entry->attribute || strcmp(entry->attribute, attribute) == 0))
            return &entry->value;
    return NULL;
}

static hssize_t count_and_close(hid_t space) {
    hssize_t points = H5Sget_simple_extent_npoints(space);
    H5Sclose(space);
    return points;
}

/* The length of a fixed-length string type that could fit in the file, or else 0. */
static size_t string_length(const H5Reader *reader, hid_t type) {
    bool fixed = H5Tget_class(type) == H5T_STRING && H5Tis_variable_str(type) == 0;
    return fixed && H5Tget_size(type) <= reader->file_size ? H5Tget_size(type) : 0;
}

double h5_read_any_number(H5Reader *reader, const char *group, const char *name) {
    const double *substitute = substitute_for(reader, group, name);
    if (substitute)
        return *substitute;
    double number = 0;
    hid_t attribute = H5Aopen_by_name(reader->file, group, name, H5P_DEFAULT, reader->access);
    h5_expect(reader, count_and_close(H5Aget_space(attribute)) == 1 &&
                          H5Aread(attribute, H5T_NATIVE_DOUBLE, &number) >= 0);
    H5Aclose(attribute);
    return number;
}

double h5_read_number(H5Reader *reader, const char *group, const char *name) {
    double number = h5_read_any_number(reader, group, name);
    h5_expect(reader, isfinite(number));
    return number;
}

int h5_read_integer(H5Reader *reader, const char *group, const char *name, int low, int high) {
    double number = h5_read_number(reader, group, name);
    bool in_range = number >= low && number <= high && number == floor(number);
    h5_expect(reader, in_range);
    return in_range ? (int)number : low;
}

const char *h5_read_text_attribute(H5Reader *reader, const char *group, const char *name) {
    hid_t attribute = H5Aopen_by_name(reader->file, group, name, H5P_DEFAULT, reader->access);
    hid_t type = H5Aget_type(attribute);
    size_t length = string_length(reader, type);
    char *text = ARENA_NEW(reader->arena, char, length + 1);
    h5_expect(reader, length > 0 && count_and_close(H5Aget_space(attribute)) == 1 &&
                          H5Aread(attribute, type, text) >= 0);
    H5Tclose(type);
    H5Aclose(attribute);
    return text;
}

typedef struct {
    hid_t id;
    size_t count; /* number of values */
} Dataset;

/* Whether a dataset is stored in this file and no other, in chunks that could fit in it. */
static bool is_stored_in_file(const H5Reader *reader, hid_t dataset) {
    hid_t creation = H5Dget_create_plist(dataset);
    H5D_layout_t layout = H5Pget_layout(creation);
    bool in_file =
        layout != H5D_LAYOUT_ERROR && layout != H5D_VIRTUAL && H5Pget_external_count(creation) == 0;
    hsize_t chunk[H5S_MAX_RANK];
    int axes = layout == H5D_CHUNKED ? H5Pget_chunk(creation, H5S_MAX_RANK, chunk) : 0;
    double chunk_values = 1;
    for (int i = 0; i < axes; i++)
        chunk_values *= (double)chunk[i];
    H5Pclose(creation);
    return in_file && chunk_values <= (double)reader->file_size && H5Dget_storage_size(dataset) > 0;
}

/* A dataset can declare any size, so one with more values than the file has bytes is damage. On
 * failure the count is 0. */
static Dataset open_dataset(H5Reader *reader, const char *path) {
    hid_t id = H5Dopen2(reader->file, path, reader->access);
    hssize_t count = is_stored_in_file(reader, id) ? count_and_close(H5Dget_space(id)) : 0;
    if (count > 0 && (size_t)count <= reader->file_size)
        return (Dataset){id, (size_t)count};
    reader->damaged = true;
    H5Dclose(id);
    return (Dataset){H5I_INVALID_HID, 0};
}

/* Reads a dataset if it `fits` in `values`, and closes it. */
static bool read_whole(H5Reader *reader, Dataset dataset, bool fits, hid_t type, void *values) {
    bool done = fits && H5Dread(dataset.id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;
    h5_expect(reader, done);
    H5Dclose(dataset.id);
    return done;
}

static Names read_labels(H5Reader *reader, const char *path, size_t max_count) {
    Dataset dataset = open_dataset(reader, path);
    hid_t type = H5Dget_type(dataset.id);
    size_t length = string_length(reader, type);
    bool valid =
        length > 0 && dataset.count <= max_count && dataset.count * length <= reader->file_size;
    int count = valid ? (int)dataset.count : 1;
    char *packed = arena_alloc(reader->arena, (size_t)count, length + 1);
    read_whole(reader, dataset, valid, type, packed);
    H5Tclose(type);
    const char **labels = ARENA_NEW(reader->arena, const char *, count);
    for (int i = 0; i < count; i++)
        labels[i] = arena_copy(reader->arena, NK_ROW(packed, i, length), length);
    return (Names){count, labels};
}

Names h5_read_labels(H5Reader *reader, const char *path) {
    return read_labels(reader, path, MODEL_MAX_ELEMENTS);
}

Names h5_read_series_names(H5Reader *reader, const char *path) {
    return read_labels(reader, path, INT_MAX);
}

Values h5_read_values(H5Reader *reader, const char *path) {
    Dataset dataset = open_dataset(reader, path);
    size_t count = dataset.count > 0 ? dataset.count : 1;
    double *values = ARENA_NEW(reader->arena, double, count);
    read_whole(reader, dataset, true, H5T_NATIVE_DOUBLE, values);
    return (Values){count, values};
}

const double *h5_read_exactly(H5Reader *reader, const char *path, size_t count) {
    Values values = h5_read_values(reader, path);
    h5_expect(reader, values.count == count);
    return values.count == count ? values.value : NULL;
}

void h5_read_array(H5Reader *reader, const char *path, Element element, void *values,
                   size_t count) {
    values = values ? values : ARENA_NEW(reader->arena, double, count);
    const double *substitute = substitute_for(reader, path, "");
    if (substitute && element == ELEMENT_DOUBLE) {
        nk_fill(values, *substitute, (int)count);
        return;
    }
    Dataset dataset = open_dataset(reader, path);
    hid_t type = element == ELEMENT_FLOAT ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
    bool done = read_whole(reader, dataset, dataset.count == count, type, values);
    for (size_t i = 0; done && i < count; i++)
        h5_expect(reader, isfinite(element == ELEMENT_FLOAT ? ((const float *)values)[i]
                                                            : ((const double *)values)[i]));
}

size_t h5_read_length(H5Reader *reader, const char *path) {
    Dataset dataset = open_dataset(reader, path);
    hid_t space = H5Dget_space(dataset.id);
    hid_t type = H5Dget_type(dataset.id);
    h5_expect(reader, H5Sget_simple_extent_ndims(space) == 1 && H5Tget_class(type) == H5T_FLOAT);
    H5Tclose(type);
    H5Sclose(space);
    H5Dclose(dataset.id);
    return dataset.count;
}

void h5_read_slice(H5Reader *reader, const char *path, size_t first, size_t count, double *values) {
    Box box = {0};
    box_add_axis(&box, h5_read_length(reader, path), first, count);
    h5_expect(reader, first + count <= box.extent[0]);
    h5_read_box(reader, path, &box, count > 0 ? values : NULL);
}

void h5_read_box(H5Reader *reader, const char *path, const Box *box, double *values) {
    hsize_t shape[H5S_MAX_RANK] = {0};
    hsize_t first[BOX_MAX_AXES];
    hsize_t count[BOX_MAX_AXES];
    hid_t dataset = open_dataset(reader, path).id;
    hid_t space = H5Dget_space(dataset);
    h5_expect(reader, H5Sget_simple_extent_dims(space, shape, NULL) == box->axes);
    for (int i = 0; i < box->axes; i++) {
        h5_expect(reader, shape[i] == box->extent[i]);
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
