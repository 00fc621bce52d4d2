#include "io/hdf5/checkpoint_fields.h"

#include "comm/comm.h"

/* This rank's slice of a checkpoint field, and the field's length over all ranks. */
typedef struct {
    const char *path;
    size_t first, count, length;
} Slice;

static Slice slice_of(const Run *run, CheckpointField field) {
    const char *path = arena_printf(run->arena, "/state/%s", field.name);
    if (field.islands)
        return (Slice){path, field.count * (size_t)field.islands->first,
                       field.count * (size_t)field.islands->local_count,
                       field.count * (size_t)field.islands->total};
    Slice slice = {path, 0, field.count, field.count};
    comm_broadcast(&slice.length, sizeof slice.length);
    return slice;
}

void checkpoint_fields_write(H5Writer *writer, const Run *run, const Resumable *resumable) {
    if (run->problem.cuts_steps)
        h5_integer_attribute(writer, "/", "cuts", run->problem.series->cuts);
    for (const CheckpointField *field = resumable->field;
         field < resumable->field + resumable->field_count; field++) {
        Arena arena = {0};
        Slice slice = slice_of(run, *field);
        if (field->box.axes > 0)
            h5_array(writer, (H5Array){.path = slice.path,
                                       .element = ELEMENT_DOUBLE,
                                       .values = field->values,
                                       .box = &field->box});
        double *values = field->islands && run->backend->free_bytes
                             ? ARENA_NEW(&arena, double, slice.count)
                             : field->values;
        if (values != field->values)
            run->backend->download(run->backend, values, field->values,
                                   slice.count * sizeof *values);
        if (slice.length > 0)
            h5_flat_array(writer,
                          (H5Array){.path = slice.path,
                                    .values = values,
                                    .sliced = field->islands,
                                    .first = slice.first,
                                    .count = slice.count},
                          slice.length);
        arena_release(&arena);
    }
}

void checkpoint_fields_read(H5Reader *reader, const Run *run, const Resumable *resumable,
                            bool check_only) {
    for (const CheckpointField *field = resumable->field;
         field < resumable->field + resumable->field_count; field++) {
        Slice slice = slice_of(run, *field);
        if (field->optional && !h5_has(reader, slice.path))
            continue;
        if (field->box.axes > 0)
            h5_read_box(reader, slice.path, &field->box, check_only ? NULL : field->values);
        size_t length = slice.length > 0 ? h5_read_length(reader, slice.path) : 0;
        h5_expect(reader, length == slice.length || (field->grows && length < slice.length));
        if (check_only || slice.length == 0)
            continue;
        Arena arena = {0};
        double *values = field->islands && run->backend->free_bytes
                             ? ARENA_NEW(&arena, double, slice.count)
                             : field->values;
        h5_read_slice(reader, slice.path, slice.first, field->grows ? length : slice.count, values);
        if (values != field->values)
            run->backend->upload(run->backend, field->values, values, slice.count * sizeof *values);
        arena_release(&arena);
    }
}
