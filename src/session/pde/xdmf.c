/* Writes the XDMF file that describes a solution to ParaView. There is a mesh for each saved time,
 * or with fewer than two space dimensions a single mesh with time as an axis. */
#include "comm/comm.h"
#include "io/output.h"
#include "session/pde/solution_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const char XML_HEADER[] =
    "<?xml version=\"1.0\"?>\n<!-- nestor solve rewrites this file. -->\n";

typedef struct {
    FILE *file;
    Arena *arena;
    const Solver *solver;
    const char *result;               /* the HDF5 file's name, XML-escaped */
    const char *nodes, *zeros, *ones; /* a list entry per space axis: its node count, 0 and 1 */
} Xdmf;

const char *xdmf_path(Arena *arena, const char *result) {
    int length = (int)strlen(result) - (ends_with(result, ".h5") ? (int)strlen(".h5") : 0);
    return arena_printf(arena, "%.*s.xdmf", length, result);
}

/* XDMF takes a colon as the end of the file's name, and XML cannot hold control characters or
 * invalid UTF-8. */
static bool can_refer_to(const char *name) {
    for (const char *letter = name; *letter; letter++)
        if (*letter == ':' || ((unsigned char)*letter < ' ' && !strchr("\t\n\r", *letter)))
            return false;
    return text_valid_length(name, strlen(name)) == strlen(name);
}

Status xdmf_claim(const Run *run, const char *result) {
    if (!can_refer_to(path_name(result)))
        return BAD_INPUT((Location){result, 0},
                         "XDMF cannot refer to a file with a colon in its name, or a control "
                         "character, or one that is not UTF-8; choose another with -o");
    const char *path = xdmf_path(run->arena, result);
    char start[sizeof XML_HEADER] = "";
    FILE *file = comm_is_root() ? fopen(path, "re") : NULL;
    bool is_ours =
        file && fread(start, 1, sizeof start - 1, file) > 0 && strcmp(start, XML_HEADER) == 0;
    if (file)
        fclose(file);
    NestorOptions options = *run->options;
    options.force |= comm_any(is_ours);
    return output_claim_path(run->arena, &options, path);
}

static const char *escaped(Arena *arena, const char *text) {
    const char *safe = "";
    for (; *text; text++)
        safe = arena_printf(arena, strchr("<>&\"'\t\n\r", *text) ? "%s&#%d;" : "%s%c", safe, *text);
    return safe;
}

static void put_dataset(const Xdmf *xdmf, const char *dimensions, const char *name) {
    fprintf(xdmf->file,
            "<DataItem Format=\"HDF\" NumberType=\"Float\" Precision=\"8\" "
            "Dimensions=\"%s\">%s:/solution/%s</DataItem>\n",
            dimensions, xdmf->result, name);
}

/* Writes the mesh of one saved time, or of all times if `slot` is negative. */
static void put_mesh(const Xdmf *xdmf, int slot) {
    const Solver *solver = xdmf->solver;
    const NkGrid *grid = &solver->plan.grid;
    Names fields = solver->equation->model->state.elements;
    Arena *arena = xdmf->arena;
    const char *times = arena_printf(arena, "%d", solver->saved);
    const char *shape =
        slot < 0 ? arena_printf(arena, "1 %s %s", times, grid->dimensions ? xdmf->nodes : "1")
                 : arena_printf(arena, "%s%s", grid->dimensions == 2 ? "1 " : "", xdmf->nodes);
    fputs("<Grid GridType=\"Uniform\">\n", xdmf->file);
    if (slot >= 0)
        fprintf(xdmf->file, "<Time Value=\"%s\"/>\n",
                text_of_number(plan_time(&solver->plan, solver_saved_step(solver, slot))).text);
    fprintf(xdmf->file,
            "<Topology TopologyType=\"3DRectMesh\" Dimensions=\"%s\"/>\n<Geometry "
            "GeometryType=\"VXVYVZ\">\n",
            shape);
    for (int axis = 0; axis < NK_AXES; axis++) {
        if (axis < grid->dimensions)
            put_dataset(xdmf, arena_printf(arena, "%d", grid->axis[axis].cells + 1),
                        axis_names[axis]);
        else if (axis == 1)
            put_dataset(xdmf, times, "time");
        else
            fputs("<DataItem Format=\"XML\" Dimensions=\"1\">0</DataItem>\n", xdmf->file);
    }
    fputs("</Geometry>\n", xdmf->file);
    for (int i = 0; i < fields.count * OUTPUT_SAMPLES; i++) {
        int output = i % OUTPUT_SAMPLES;
        fprintf(xdmf->file,
                "<Attribute Name=\"%s%s%s\" Center=\"Node\">\n<DataItem ItemType=\"HyperSlab\" "
                "Dimensions=\"%s\">\n"
                "<DataItem Format=\"XML\" Dimensions=\"3 %d\">%d %s%d  1 %s1  %s %s1</DataItem>\n",
                fields.name[i / OUTPUT_SAMPLES], output ? "_" : "",
                output ? solution_output_names[output] : "", shape, grid->dimensions + 2,
                slot < 0 ? 0 : slot, xdmf->zeros, i / OUTPUT_SAMPLES, xdmf->ones,
                slot < 0 ? times : "1", xdmf->nodes);
        put_dataset(xdmf, arena_printf(arena, "%s %s%d", times, xdmf->nodes, fields.count),
                    solution_output_names[output]);
        fputs("</DataItem>\n</Attribute>\n", xdmf->file);
    }
    fputs("</Grid>\n", xdmf->file);
}

static void put_document(Xdmf xdmf) {
    const NkGrid *grid = &xdmf.solver->plan.grid;
    for (int axis = grid->dimensions - 1; axis >= 0; axis--) {
        xdmf.nodes = arena_printf(xdmf.arena, "%s%d ", xdmf.nodes, grid->axis[axis].cells + 1);
        xdmf.zeros = arena_printf(xdmf.arena, "0 %s", xdmf.zeros);
        xdmf.ones = arena_printf(xdmf.arena, "1 %s", xdmf.ones);
    }
    fputs(XML_HEADER, xdmf.file);
    fputs("<Xdmf Version=\"2.0\">\n<Domain>\n", xdmf.file);
    if (grid->dimensions < 2) {
        put_mesh(&xdmf, -1);
    } else {
        fputs("<Grid GridType=\"Collection\" CollectionType=\"Temporal\">\n", xdmf.file);
        for (int slot = 0; slot < xdmf.solver->saved; slot++)
            put_mesh(&xdmf, slot);
        fputs("</Grid>\n", xdmf.file);
    }
    fputs("</Domain>\n</Xdmf>\n", xdmf.file);
}

Status xdmf_write(const Run *run, const Solver *solver, const char *result) {
    const char *path = xdmf_path(run->arena, result);
    const char *draft = NULL;
    TRY(output_start_draft(run->arena, path, &draft));
    FILE *file = fopen(draft, "we");
    if (file)
        put_document(
            (Xdmf){file, run->arena, solver, escaped(run->arena, path_name(result)), "", "", ""});
    return output_publish(draft, path, true,
                          file_close(file)
                              ? STATUS_OK
                              : FAILED((Location){path, 0}, "cannot write: %s", strerror(errno)));
}
