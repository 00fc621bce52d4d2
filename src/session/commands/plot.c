/* `plot`: draws a result file or a CSV table as PNG or SVG. */
#include "base/progress.h"
#include "comm/comm.h"
#include "io/output.h"
#include "session/commands/commands.h"
#include "tools/plot/panels.h"

#include <string.h>
#include <strings.h>

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path_name(path), '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

static Status add_panels(Arena *arena, const char *path, Picture *picture) {
    if (has_extension(path, "csv"))
        return comm_agree(comm_is_root() ? panels_of_table(picture, arena, path) : STATUS_OK);
    H5Reader *reader = NULL;
    /* A solution may be too large to read whole. */
    if (h5_open_in_place(arena, path, "solve", &reader) != STATUS_OK)
        TRY(h5_open(arena, path, NULL, &reader));
    const char *kind = h5_read_text_attribute(reader, "/", "nestor_kind");
    if (strcmp(kind, "evaluation") == 0)
        panels_of_evaluation(picture, arena, reader);
    else if (h5_has(reader, "/training"))
        panels_of_training(picture, reader);
    if (h5_has(reader, "/draws"))
        panels_of_draws(picture, arena, reader);
    if (h5_has(reader, "/states"))
        panels_of_states(picture, arena, reader);
    if (h5_has(reader, "/solution"))
        panels_of_solution(picture, arena, reader);
    if (picture_panel_count(picture) == 0 && h5_intact(reader, "") == STATUS_OK)
        return BAD_INPUT((Location){path, 0}, "this %s holds nothing to draw", kind);
    return h5_intact(reader, "copy it again");
}

static Status draw(Arena *arena, const Picture *picture, const char *output, bool force) {
    const char *draft = NULL;
    TRY(output_start_draft(arena, output, &draft));
    return output_publish(draft, output, force,
                          picture_draw(picture, draft, has_extension(output, "svg")));
}

Status command_plot(Arena *arena, const NestorOptions *options, Summary *summary) {
    const char *path = options->file;
    if (!path)
        return BAD_INPUT(NOWHERE, "`plot` needs a file to draw");
    const char *output = output_path(arena, options, path, "png");
    if (!has_extension(output, "png") && !has_extension(output, "svg"))
        return BAD_INPUT((Location){output, 0}, "a picture's name must end in .png or .svg");
    Picture *picture = picture_create(arena, path_name(path));
    TRY(add_panels(arena, path, picture));
    TRY(output_claim_path(arena, options, output));
    TRY(comm_agree(comm_is_root() ? draw(arena, picture, output, options->force) : STATUS_OK));
    if (picture_panel_count(picture) > PICTURE_MAX_PANELS)
        progress_note("only the first %d of %d panels are drawn", PICTURE_MAX_PANELS,
                      picture_panel_count(picture));

    summary_text(summary, "output", output);
    summary_line(summary, "Wrote %s.", output);
    summary_finish(summary, NULL, NULL);
    return STATUS_OK;
}
