#include "io/hdf5/h5_write.h"

#include "base/context.h"
#include "base/seal.h"
#include "comm/comm.h"
#include "comm/handle.h"
#include "comm/interruption.h"
#include "config/yaml.h"
#include "io/output.h"

#include <errno.h>
#include <hdf5.h>
#include <hdf5_hl.h>
#include <string.h>

struct H5Writer {
    Arena *arena;
    const char *path, *draft;
    Status draft_status;
    Status reserve_status; /* of reserving disk space, for a shared file */
    size_t reserved_bytes;
    bool shared, is_checkpoint, failed;
    hid_t file, transfer;
    /* Creation properties without time stamps, so that equal runs give equal files. */
    hid_t group_options, dataset_options;
};

/* Writes a dataset that holds one string. */
static void h5_text(H5Writer *writer, const char *path, const char *text);

static hid_t checked(H5Writer *writer, hid_t result) {
    writer->failed |= result < 0;
    return result;
}

static Status cannot_write(const H5Writer *writer) {
    return FAILED((Location){writer->path, 0}, "cannot write: %s", strerror(errno));
}

static hid_t lockless_access(void) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(access, false, true);
    return access;
}

static hid_t without_timestamps(hid_t class) {
    hid_t options = H5Pcreate(class);
    H5Pset_obj_track_times(options, false);
    return options;
}

/* Collective. HDF5 does not survive a full disk, and MPI may not even report one. So space for a
 * shared file is reserved before it is written, where the file system can do that, with a margin
 * for HDF5's metadata. */
static bool reserve(H5Writer *writer, size_t bytes) {
    enum { METADATA_BYTES = 16 << 10 };
    if (!writer->shared || writer->reserve_status != STATUS_OK)
        return writer->reserve_status == STATUS_OK;
    bool reserved = !comm_is_root() ||
                    file_reserve(writer->draft, writer->reserved_bytes, bytes + METADATA_BYTES);
    writer->reserved_bytes += bytes + METADATA_BYTES;
    writer->reserve_status = comm_agree(reserved ? STATUS_OK : cannot_write(writer));
    return writer->reserve_status == STATUS_OK;
}

/* A file that the root writes alone is small. It is built in memory, where HDF5 cannot meet a full
 * disk. */
static void open_file(H5Writer *writer) {
    enum { ATTRIBUTE_BYTES = 64 << 10 };
    if (!reserve(writer, ATTRIBUTE_BYTES))
        return;
    hid_t creation = without_timestamps(H5P_FILE_CREATE);
    hid_t access = lockless_access();
    if (writer->shared && comm_size() > 1) {
        H5Pset_fapl_mpio(access, comm_handle(), MPI_INFO_NULL);
        H5Pset_dxpl_mpio(writer->transfer, H5FD_MPIO_COLLECTIVE);
    } else if (!writer->shared) {
        H5Pset_fapl_core(access, 1 << 20, false);
    }
    writer->file = checked(writer, H5Fcreate(writer->draft, H5F_ACC_TRUNC, creation, access));
    H5Pclose(access);
    H5Pclose(creation);
    writer->reserved_bytes = 0; /* creating the file has emptied it */
    reserve(writer, ATTRIBUTE_BYTES);
}

H5Writer *h5_create(Arena *arena, const Run *run, const char *path, const char *kind, bool shared) {
    H5Writer *writer = ARENA_NEW(arena, H5Writer, 1);
    *writer = (H5Writer){.arena = arena,
                         .path = path,
                         .is_checkpoint = strcmp(kind, "checkpoint") == 0,
                         .shared = shared,
                         .file = H5I_INVALID_HID,
                         .transfer = H5Pcreate(H5P_DATASET_XFER),
                         .group_options = without_timestamps(H5P_GROUP_CREATE),
                         .dataset_options = without_timestamps(H5P_DATASET_CREATE)};
    Run local = *run;
    local.arena = arena;
    if (comm_is_root())
        writer->draft_status = output_start_draft(arena, path, &writer->draft);
    if (writer->shared) {
        writer->draft_status = comm_agree(writer->draft_status);
        Bytes name = bytes_of(writer->draft ? writer->draft : "");
        comm_broadcast_bytes(arena, &name);
        writer->draft = name.data;
    }
    if (writer->draft_status == STATUS_OK)
        open_file(writer);
    h5_text_attribute(writer, "/", "nestor_kind", kind);
    h5_integer_attribute(writer, "/", "format_version", FORMAT_VERSION);
    h5_text_attribute(writer, "/", "nestor_version", NESTOR_VERSION);
    h5_integer_attribute(writer, "/", "seed", run->settings.seed);
    h5_text_attribute(writer, "/", "model_digest", run->model.digest.hex);
    if (run->files_digest)
        h5_text_attribute(writer, "/", "files_digest", run_files_digest(&local));
    h5_text(writer, "/model_source", run->model.source.text.data);
    h5_text(writer, "/settings", yaml_text(arena, run_full_settings(&local)));
    return writer;
}

static Status save_image(H5Writer *writer) {
    checked(writer, H5Fflush(writer->file, H5F_SCOPE_GLOBAL));
    ssize_t size = (ssize_t)checked(writer, H5Fget_file_image(writer->file, NULL, 0));
    if (writer->failed)
        return STATUS_OK;
    char *image = ARENA_NEW(writer->arena, char, size);
    checked(writer, H5Fget_file_image(writer->file, image, (size_t)size));
    return file_write(writer->draft, (Bytes){image, (size_t)size}) ? STATUS_OK
                                                                   : cannot_write(writer);
}

/* Releases the space that was reserved and not used. HDF5 truncates a file to its logical end after
 * opening it for writing. Under MPI, closing the file has already done so. */
static void release_unused_space(H5Writer *writer) {
    hid_t access = lockless_access();
    checked(writer, H5Fclose(H5Fopen(writer->draft, H5F_ACC_RDWR, access)));
    H5Pclose(access);
}

Status h5_finish(H5Writer *writer, bool replace) {
    H5Pclose(writer->transfer);
    H5Pclose(writer->group_options);
    H5Pclose(writer->dataset_options);
    TRY(writer->draft_status);
    Status status = writer->shared ? STATUS_OK : save_image(writer);
    checked(writer, H5Fclose(writer->file));
    if (writer->shared && comm_size() == 1 && !writer->failed)
        release_unused_space(writer);
    if (writer->reserve_status != STATUS_OK)
        status = writer->reserve_status;
    else if (writer->failed)
        status =
            FAILED((Location){writer->path, 0}, "HDF5 could not write this; is the disk full?");
    if (status == STATUS_OK && context_current()->cancelled)
        status = interruption_poll();
    if (writer->shared)
        status = comm_agree(status);
    if (comm_is_root() && status == STATUS_OK && !seal_append(writer->draft))
        status = cannot_write(writer);
    if (comm_is_root())
        status = output_publish(writer->draft, writer->path, replace, status);
    if (comm_is_root() && status == STATUS_OK && writer->is_checkpoint)
        context_notify(NESTOR_CHECKPOINT_SAVED);
    return writer->shared ? comm_agree(status) : status;
}

/* Makes every group named before a slash in `path`. */
static void make_groups(H5Writer *writer, const char *path) {
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *group = arena_copy(writer->arena, path, (size_t)(slash - path));
        if (slash[-1] != '/' && H5Lexists(writer->file, group, H5P_DEFAULT) <= 0)
            H5Gclose(checked(writer, H5Gcreate2(writer->file, group, H5P_DEFAULT,
                                                writer->group_options, H5P_DEFAULT)));
    }
}

static void write_attribute(H5Writer *writer, const char *group, const char *name, hid_t type,
                            const void *value) {
    make_groups(writer, arena_printf(writer->arena, "%s/", group));
    hid_t space = H5Screate(H5S_SCALAR);
    hid_t attribute = checked(writer, H5Acreate_by_name(writer->file, group, name, type, space,
                                                        H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    checked(writer, H5Awrite(attribute, type, value));
    H5Aclose(attribute);
    H5Sclose(space);
}

/* Parallel HDF5 has no strings of variable length. */
static hid_t string_type(size_t length) {
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, length > 0 ? length : 1);
    H5Tset_strpad(type, H5T_STR_NULLPAD);
    return type;
}

void h5_text_attribute(H5Writer *writer, const char *group, const char *name, const char *text) {
    hid_t type = string_type(strlen(text));
    write_attribute(writer, group, name, type, text);
    H5Tclose(type);
}

void h5_number_attribute(H5Writer *writer, const char *group, const char *name, double number) {
    write_attribute(writer, group, name, H5T_NATIVE_DOUBLE, &number);
}

void h5_integer_attribute(H5Writer *writer, const char *group, const char *name, int64_t number) {
    write_attribute(writer, group, name, H5T_NATIVE_INT64, &number);
}

typedef struct {
    int rank;
    hsize_t length[BOX_MAX_AXES];
} Extent;

/* Returns the open dataset. */
static hid_t write_dataset(H5Writer *writer, const H5Array *array, hid_t type, Extent extent) {
    size_t bytes = H5Tget_size(type);
    for (int i = 0; i < extent.rank; i++)
        bytes *= extent.length[i];
    if (writer->draft_status != STATUS_OK || !reserve(writer, bytes))
        return H5I_INVALID_HID;
    make_groups(writer, array->path);
    hid_t space = H5Screate_simple(extent.rank, extent.length, NULL);
    hid_t dataset = checked(writer, H5Dcreate2(writer->file, array->path, type, space, H5P_DEFAULT,
                                               writer->dataset_options, H5P_DEFAULT));
    hsize_t start[BOX_MAX_AXES] = {array->first};
    if (array->sliced)
        extent.length[0] = array->count;
    for (int i = 0; array->box && i < extent.rank; i++) {
        start[i] = array->box->first[i];
        extent.length[i] = array->box->count[i];
    }
    hsize_t count = array->sliced || (array->box && array->box->distributed) || comm_is_root();
    for (int i = 0; i < extent.rank; i++)
        count *= extent.length[i];
    hsize_t stride = array->stride ? array->stride : 1;
    hid_t memory = H5Screate_simple(1, (hsize_t[]){count > 0 ? count * stride : 1}, NULL);
    if (count == 0) {
        H5Sselect_none(space);
        H5Sselect_none(memory);
    } else if (extent.rank > 0) {
        H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, extent.length, NULL);
        H5Sselect_hyperslab(memory, H5S_SELECT_SET, (hsize_t[]){0}, &stride, &count, NULL);
    }
    checked(writer, H5Dwrite(dataset, type, memory, space, writer->transfer,
                             count > 0 ? array->values : ""));
    H5Sclose(memory);
    H5Sclose(space);
    return dataset;
}

static void h5_text(H5Writer *writer, const char *path, const char *text) {
    hid_t type = string_type(strlen(text));
    H5Dclose(write_dataset(writer, &(H5Array){.path = path, .values = text}, type, (Extent){0}));
    H5Tclose(type);
}

static void write_axis(H5Writer *writer, const H5Array *axis, hid_t type, size_t length) {
    hid_t dataset = write_dataset(writer, axis, type, (Extent){1, {length}});
    checked(writer, H5DSset_scale(dataset, strrchr(axis->path, '/') + 1));
    H5Dclose(dataset);
}

void h5_label_axis(H5Writer *writer, const char *path, Names labels) {
    size_t width = 2; /* netCDF would read shorter strings as characters */
    for (int i = 0; i < labels.count; i++)
        width = strlen(labels.name[i]) > width ? strlen(labels.name[i]) : width;
    char *packed = arena_alloc(writer->arena, (size_t)labels.count, width);
    for (int i = 0; i < labels.count; i++)
        memcpy(NK_ROW(packed, i, width), labels.name[i], strlen(labels.name[i]));
    hid_t type = string_type(width);
    write_axis(writer, &(H5Array){.path = path, .values = packed}, type, (size_t)labels.count);
    H5Tclose(type);
}

/* Each rank writes a slice, so that a long axis is written in parallel. */
void h5_index_axis(H5Writer *writer, const char *path, int64_t first, int64_t step, size_t length) {
    size_t ranks = writer->shared ? (size_t)comm_size() : 1;
    size_t start = length * (size_t)comm_rank() / ranks;
    size_t count = length * ((size_t)comm_rank() + 1) / ranks - start;
    int64_t *values = ARENA_NEW(writer->arena, int64_t, count);
    for (size_t i = 0; i < count; i++)
        values[i] = first + (int64_t)(start + i) * step;
    H5Array axis = {path, .values = values, .sliced = true, .first = start, .count = count};
    write_axis(writer, &axis, H5T_NATIVE_INT64, length);
}

void h5_dataset_units(H5Writer *writer, const char *path, const char *units) {
    checked(writer, H5LTset_attribute_string(writer->file, path, "units", units));
}

const char *h5_variable_name(Arena *arena, const char *name) {
    static const char *const reserved[] = {"chain", "draw", "time", "series", "series_index", NULL};
    return names_find(names_until_null(reserved), name) < 0 ? name
                                                            : arena_printf(arena, "%s_", name);
}

void h5_value_axis(H5Writer *writer, const char *path, const double *values, size_t length) {
    write_axis(writer, &(H5Array){.path = path, .values = values}, H5T_NATIVE_DOUBLE, length);
}

void h5_flat_array(H5Writer *writer, H5Array array, size_t length) {
    write_axis(writer, &array, H5T_NATIVE_DOUBLE, length);
}

void h5_array(H5Writer *writer, H5Array array) {
    Extent extent = {0};
    for (; array.box && extent.rank < array.box->axes; extent.rank++)
        extent.length[extent.rank] = array.box->extent[extent.rank];
    for (; extent.rank < BOX_MAX_AXES && array.axes[extent.rank]; extent.rank++)
        checked(writer, H5LTget_dataset_info(writer->file, array.axes[extent.rank],
                                             &extent.length[extent.rank], NULL, NULL));
    hid_t types[] = {H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE};
    hid_t dataset = write_dataset(writer, &array, types[array.element], extent);
    for (int i = 0; i < extent.rank && array.axes[i]; i++) {
        hid_t axis = H5Dopen2(writer->file, array.axes[i], H5P_DEFAULT);
        checked(writer, H5DSattach_scale(dataset, axis, (unsigned)i));
        H5Dclose(axis);
    }
    H5Dclose(dataset);
}
