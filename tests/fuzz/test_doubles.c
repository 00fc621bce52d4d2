#include "test_doubles.h"

#include "base/progress.h"
#include "comm/comm.h"
#include "comm/cores.h"
#include "model/boundary_needs.h"
#include "session/run_reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static Files current_files;

__attribute__((constructor)) static void bind_context(void) {
    static Context context;
    nestor_private_thread_state()->context = &context;
}

void fail_at(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: not true: %s\nthe last message: %s\n", file, line, condition,
            error_message());
    abort();
}

bool accepted(Status status) {
    REQUIRE(status == STATUS_OK || (status == STATUS_BAD_INPUT && strstr(error_message(), ": ")));
    error_replace("");
    return status == STATUS_OK;
}

Bytes next_part(Arena *arena, Bytes *rest) {
    static const char separator[] = "\n%%\n";
    const char *end = memmem(rest->data, rest->size, separator, strlen(separator));
    size_t size = end ? (size_t)(end - rest->data) : rest->size;
    Bytes part = {arena_copy(arena, rest->data, size), size};
    size += end ? strlen(separator) : 0;
    *rest = (Bytes){rest->data + size, rest->size - size};
    return part;
}

Status read_run(Arena *arena, const char *command, Files files, Names assignments, Run *run) {
    const char **set = ARENA_NEW(arena, const char *, assignments.count + 1);
    for (int i = 0; i < assignments.count; i++)
        set[i] = assignments.name[i];
    context_current()->command = command;
    NestorOptions *options = ARENA_NEW(arena, NestorOptions, 1);
    *options = (NestorOptions){.run_file = "run.yaml", .set = set};
    current_files = files;
    return run_read(arena, options, run);
}

static FieldGroup group_of(const char *const *fields, const int *offset,
                           const char *const *elements) {
    return (FieldGroup){1, names_until_null(fields), offset, names_until_null(elements)};
}

/* A declaration of one or two scalar fields. */
static FieldGroup scalars(const char *const *fields) {
    static const int offset[] = {0, 1, 2};
    return group_of(fields, offset, fields);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker fixes these
// names
/* libfyaml 0.7 loses a buffer over a text with many escapes. */
const char *__lsan_default_suppressions(void) {
    return "leak:libfyaml.so";
}

bool __wrap_file_read(Arena *arena, const char *path, size_t limit, Bytes *contents) {
    (void)arena, (void)limit;
    *contents = !strcmp(path, "run.yaml")     ? current_files.run
                : !strcmp(path, "data.csv")   ? current_files.data
                : !strcmp(path, "inputs.csv") ? current_files.inputs
                : ends_with(path, ".c")       ? bytes_of("")
                                              : (Bytes){0};
    errno = ENOENT;
    return contents->data;
}

Status __wrap_model_describe(Arena *arena, ModelSource source, Model *model) {
    static const char *const params[] = {"rate", "gain", NULL};
    static const char *const elements[] = {"rate", "gain[0]", "gain[1]", NULL};
    static const int offset[] = {0, 1, 3};
    static const char *const state[] = {"u", "v", NULL};
    static const char *const observation[] = {"meter", "Meter", NULL};
    static const char *const action[] = {"push", "wait", NULL};
    static const char *const input[] = {"rain", NULL};
    static const char *const counters[] = {"u", NULL};
    bool is_ledger = !strcmp(source.path, "ledger.c");
    *model = (Model){.source = source,
                     .params = group_of(params, offset, elements),
                     .function = ARENA_NEW(arena, const NkFunctionOutline *, 2),
                     .is_pde = !strcmp(source.path, "rod.c")};
    if (is_ledger || model->is_pde)
        model->state = scalars(state);
    if (model->is_pde)
        return STATUS_OK;
    model->observation = scalars(observation);
    model->action = scalars(action);
    model->input = scalars(input);
    model->counters = is_ledger ? scalars(counters) : model->counters;
    model->block_line[NK_TRANSITION] = is_ledger;
    model->block_line[NK_OBSERVE] = 1;
    return STATUS_OK;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

Status posterior_read(Arena *arena, const char *path, Location named_at, const Model *model,
                      uint64_t *digest, StoredPosterior *posterior) {
    (void)arena, (void)model, (void)digest, (void)posterior;
    return BAD_INPUT(named_at, "cannot read %s", path);
}

/* One field diffuses, and the other stays where it is. */
Status boundary_needs_prove(Arena *arena, const Problem *problem, const BoundaryNeeds **needs) {
    static const BoundaryNeeds fields[] = {{.may_propagate = {true, true, true}},
                                           {.set_by_boundary = false}};
    (void)arena, (void)problem;
    *needs = fields;
    return STATUS_OK;
}

bool comm_is_root(void) {
    return true;
}

Status comm_agree(Status status) {
    return status;
}

int comm_rank(void) {
    return 0;
}

void comm_broadcast(void *data, size_t size) {
    (void)data, (void)size;
}

void comm_broadcast_bytes(Arena *arena, Bytes *bytes) {
    (void)arena, (void)bytes;
}

int cores_of_rank(void) {
    return 1;
}

CpuTarget kernels_common_target(void) {
    return TARGET_BASELINE;
}
