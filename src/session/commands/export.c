/* `export`: writes a policy as C source, or its fixed design or a result's states as CSV. */
#include "policy/export.h"
#include "base/progress.h"
#include "comm/comm.h"
#include "io/csv/design_table.h"
#include "io/csv/states_table.h"
#include "io/hdf5/policy_file.h"
#include "io/output.h"
#include "session/commands/commands.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static const char *identifier(Arena *arena, const char *file_name) {
    char *name = arena_printf(arena, "%s%.*s", isalpha((unsigned char)*file_name) ? "" : "policy_",
                              (int)strlen(file_name) - 2, file_name);
    for (char *letter = name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? *letter : '_';
    return name;
}

static Status close_draft(FILE *file, const char *path) {
    return file_close(file) ? STATUS_OK
                            : FAILED((Location){path, 0}, "cannot write: %s", strerror(errno));
}

static Status write_draft(const char *draft, const char *path, const PolicyExport *exported,
                          void (*write_part)(FILE *, const PolicyExport *)) {
    FILE *file = fopen(draft, "we");
    if (file)
        write_part(file, exported);
    return close_draft(file, path);
}

/* Neither file appears until both are written. */
static Status write_both(Arena *arena, const PolicyExport *exported, const char *source,
                         const char *header, bool force) {
    const char *source_draft = NULL;
    const char *header_draft = NULL;
    TRY(output_start_draft(arena, source, &source_draft));
    Status status = write_draft(source_draft, source, exported, export_source);
    if (status == STATUS_OK)
        status = output_start_draft(arena, header, &header_draft);
    if (status == STATUS_OK)
        status = output_publish(header_draft, header, force,
                                write_draft(header_draft, header, exported, export_header));
    return output_publish(source_draft, source, force, status);
}

typedef void TableWriter(FILE *file, const void *table);

static Status write_table(Arena *arena, const char *path, bool force, TableWriter *write,
                          const void *table) {
    const char *draft = NULL;
    TRY(output_start_draft(arena, path, &draft));
    FILE *file = fopen(draft, "we");
    if (file)
        write(file, table);
    return output_publish(draft, path, force, close_draft(file, path));
}

static Status export_table(Arena *arena, const NestorOptions *options, Summary *summary,
                           const char *output, TableWriter *write, const void *table) {
    TRY(output_claim_path(arena, options, output));
    TRY(comm_agree(comm_is_root() ? write_table(arena, output, options->force, write, table)
                                  : STATUS_OK));
    summary_text(summary, "output", output);
    summary_line(summary, "Wrote %s.", output);
    summary_finish(summary, NULL, NULL);
    return STATUS_OK;
}

static void write_design(FILE *file, const void *stored_policy) {
    SCOPED_ARENA(arena);
    const StoredPolicy *stored = stored_policy;
    const Policy *fixed = candidates_fixed_design(&stored->candidates, stored->policy);
    design_table_write(file, stored->actions, &fixed->spec.actions, policy_design(&arena, fixed),
                       fixed->spec.horizon);
}

static Status export_design(Arena *arena, const NestorOptions *options, Summary *summary,
                            const StoredPolicy *stored) {
    if (!candidates_fixed_design(&stored->candidates, stored->policy))
        return BAD_INPUT((Location){options->file, 0},
                         "this file has no fixed design; train with train.policy.kind: static");
    if (stored->candidates.winner != POLICY_STATIC)
        progress_note("%s: its %s policy was chosen over this fixed design", options->file,
                      policy_kind_names[stored->candidates.winner]);
    return export_table(arena, options, summary, options->output, write_design, stored);
}

static Status export_policy(Arena *arena, const NestorOptions *options, Summary *summary,
                            const char *path) {
    StoredPolicy stored;
    TRY(policy_read(arena, path, &stored));
    if (options->output && ends_with(options->output, ".csv"))
        return export_design(arena, options, summary, &stored);
    const Policy *policy = NULL;
    TRY(policy_without_model(path, &stored, &policy));
    if (policy->spec.kind == POLICY_ATTENTION)
        return BAD_INPUT(
            (Location){path, 0},
            "this policy reads a belief, which needs the model, so it cannot be exported; "
            "use `nestor act --run`, or train a recurrent policy");
    const char *source = output_path(arena, options, path, "c");
    if (!ends_with(source, ".c") || strpbrk(path_name(source), "\"\\\n\r?"))
        return BAD_INPUT(
            (Location){source, 0},
            "the output must end in .c, or in .csv for the fixed design, and its name may not hold "
            "a quote, a backslash, a ? or a line break");
    const char *header = arena_printf(arena, "%.*sh", (int)strlen(source) - 1, source);
    TRY(output_claim_path(arena, options, source));
    TRY(output_claim_path(arena, options, header));
    PolicyExport exported = {policy, identifier(arena, path_name(source)), path_name(header),
                             stored.observations, stored.actions};
    TRY(comm_agree(comm_is_root() ? write_both(arena, &exported, source, header, options->force)
                                  : STATUS_OK));

    summary_text(summary, "output", source);
    summary_text(summary, "header", header);
    summary_text(summary, "prefix", exported.name);
    summary_line(summary, "Wrote %s and %s. Call %s_reset, and then %s_act at each step.", source,
                 header, exported.name, exported.name);
    summary_finish(summary, NULL, NULL);
    return STATUS_OK;
}

static void write_states(FILE *file, const void *table) {
    states_table_write(file, table);
}

static Status export_states(Arena *arena, const NestorOptions *options, Summary *summary,
                            const char *path, H5Reader *reader) {
    const char *output = output_path(arena, options, path, "csv");
    if (!ends_with(output, ".csv"))
        return BAD_INPUT((Location){output, 0},
                         "states are exported as a table, whose name must end in .csv");
    const StatesTable *table = states_table_read(arena, reader);
    TRY(h5_intact(reader, "copy it again"));
    return export_table(arena, options, summary, output, write_states, table);
}

Status command_export(Arena *arena, const NestorOptions *options, Summary *summary) {
    const char *path = options->file;
    if (!path)
        return BAD_INPUT(NOWHERE, "`export` needs a policy, or a result with states");
    H5Reader *reader = NULL;
    bool has_states =
        h5_open_in_place(arena, path, NULL, &reader) == STATUS_OK && h5_has(reader, "/states");
    return has_states ? export_states(arena, options, summary, path, reader)
                      : export_policy(arena, options, summary, path);
}
