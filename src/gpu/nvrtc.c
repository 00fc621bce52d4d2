#include "gpu/nvrtc.h"

#include "gpu/api.h"
#include "gpu/ptx.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { CUDA_13_MIN_ARCHITECTURE = 75, MAX_OPTIONS = 16, MAX_UNIT_BYTES = 1 << 20 };

Status nvrtc_load(int newest, int architecture) {
    newest = architecture < CUDA_13_MIN_ARCHITECTURE ? CUDA_OLDEST : newest;
    for (int major = newest; major >= CUDA_OLDEST; major--)
        if (api_load_nvrtc(major))
            return STATUS_OK;
    if (newest == CUDA_NEWEST || !api_load_nvrtc(CUDA_NEWEST))
        return FAILED(NOWHERE, "cannot find NVRTC (libnvrtc.so.12 or .13); load a CUDA toolkit, or "
                               "put its libraries on LD_LIBRARY_PATH");
    return FAILED(NOWHERE, "%s is too old for the CUDA 13 toolkit; load CUDA 12",
                  architecture < CUDA_13_MIN_ARCHITECTURE ? "the GPU" : "the NVIDIA driver");
}

NvrtcVersion nvrtc_version(void) {
    NvrtcVersion version = {0};
    api.nvrtcVersion(&version.major, &version.minor);
    return version;
}

/* The C compiler has accepted the model, so the error comes from C that CUDA C++ lacks. An error
 * reads "FILE(LINE): error: WHAT", and the first one outside Nestor's own sources is reported. */
static Status report_error(Arena *arena, const Recipe *recipe, BuildFolders folders,
                           const char *log) {
    char *rest = arena_printf(arena, "%s", log);
    const char *first = NULL;
    for (char *line = strsep(&rest, "\n"); line; line = strsep(&rest, "\n")) {
        char *word = strstr(line, "error");
        first = first ? first : word;
        char *close = strstr(line, "): ");
        char *open = close ? memrchr(line, '(', (size_t)(close - line)) : NULL;
        char *what = close ? strstr(close, "error: ") : NULL;
        if (!open || !what || starts_with(line, folders.sources))
            continue;
        *open = '\0';
        return BAD_INPUT((Location){line, (int)strtol(open + 1, NULL, 10)},
                         "a GPU cannot run this, as it is not common to C and CUDA C++: %.300s",
                         what + strlen("error: "));
    }
    return BAD_INPUT((Location){recipe->source->path, 0},
                     "%s cannot compile this for a GPU: %.300s", recipe->compiler,
                     first ? first : "it gave no reason");
}

/* ptxas ends a line for each function with "N bytes spill stores, M bytes spill loads". */
static int spilled_bytes(const char *log) {
    static const char marker[] = " bytes spill stores";
    int total = -1;
    for (const char *at = strstr(log, marker); at; at = strstr(at + 1, marker)) {
        const char *number = memrchr(log, ' ', (size_t)(at - log));
        total = (total > 0 ? total : 0) + (int)strtol(number ? number : log, NULL, 10);
    }
    return total;
}

static bool is_recursive(Arena *arena, nvrtcProgram program) {
    size_t size = 0;
    api.nvrtcGetPTXSize(program, &size);
    char *ptx = ARENA_NEW(arena, char, size + 1);
    api.nvrtcGetPTX(program, ptx);
    return ptx_is_recursive(arena, ptx);
}

static Status compile_program(Arena *arena, nvrtcProgram program, const Recipe *recipe,
                              BuildFolders folders, Build *build) {
    Names flags = names_until_null(recipe->flags);
    const char *options[MAX_OPTIONS] = {
        arena_printf(arena, "--include-path=%s/src/gpu/libc", folders.sources),
        arena_printf(arena, "--include-path=%s/include", folders.sources),
        arena_printf(arena, "--include-path=%s/src", folders.sources),
        arena_printf(arena, "--include-path=%s", folders.model)};
    int count = names_until_null(options).count;
    memcpy(options + count, flags.name, (size_t)flags.count * sizeof *options);
    nvrtcResult result = api.nvrtcCompileProgram(program, count + flags.count, options);
    size_t size = 0;
    api.nvrtcGetProgramLogSize(program, &size);
    char *log = ARENA_NEW(arena, char, size + 1);
    api.nvrtcGetProgramLog(program, log);
    if (result == NVRTC_ERROR_INVALID_OPTION)
        return FAILED(NOWHERE, "%s does not know the architecture %s; load a newer CUDA toolkit",
                      recipe->compiler, strchr(flags.name[0], '=') + 1);
    if (result == NVRTC_ERROR_COMPILATION)
        return report_error(arena, recipe, folders, log);
    if (!result && is_recursive(arena, program))
        return BAD_INPUT((Location){recipe->source->path, 0},
                         "a GPU cannot run this, as a function that calls itself could overflow "
                         "its small stack; write it as a loop");

    api.nvrtcGetCUBINSize(program, &size);
    char *image = ARENA_NEW(arena, char, size + 1);
    result = result ? result : api.nvrtcGetCUBIN(program, image);
    if (result)
        return FAILED(NOWHERE, "%s failed (%s): %.*s", recipe->compiler,
                      api.nvrtcGetErrorString(result), (int)strcspn(log, "\n"), log);
    build->library = (Bytes){image, size};
    build->spill_bytes = spilled_bytes(log);
    return STATUS_OK;
}

static Status compile(Arena *arena, const Recipe *recipe, BuildFolders folders, Build *build) {
    const char *unit = arena_printf(arena, "%s/%s", folders.sources, recipe->unit);
    Bytes text;
    if (!file_read(arena, unit, MAX_UNIT_BYTES, &text))
        return FAILED((Location){unit, 0}, "cannot read: %s", strerror(errno));
    nvrtcProgram program = NULL;
    nvrtcResult result = api.nvrtcCreateProgram(&program, text.data, unit, 0, NULL, NULL);
    if (result)
        return FAILED(NOWHERE, "NVRTC cannot start: %s", api.nvrtcGetErrorString(result));
    Status status = compile_program(arena, program, recipe, folders, build);
    api.nvrtcDestroyProgram(&program);
    return status;
}

/* `problem` is NULL for a unit that does not depend on the model. */
static Status build_unit(Arena *arena, const Problem *problem, const char *unit, int architecture,
                         int rejected, Build *build) {
    NvrtcVersion version = nvrtc_version();
    const char *compiler = arena_printf(arena, "NVRTC %d.%d", version.major, version.minor);
    /* Never --use_fast_math: a missing value is NaN, and an impossible one has log density -inf. */
    const char *flags[] = {arena_printf(arena, "--gpu-architecture=sm_%d", architecture),
                           "--std=c++17",
                           "--device-as-default-execution-space",
                           "--ptxas-options=--verbose",
                           "--disable-warnings",
                           NULL,
                           NULL,
                           NULL};
    int count = names_until_null(flags).count;
    /* From 12.9 NVRTC keeps a cache of its own. That starts the driver, and a hit has no report
     * from ptxas. */
    if (version.major > 12 || version.minor >= 9)
        flags[count++] = "--no-cache";
    /* Only on request, since ptxas cannot read a path that has a quote in it. */
    if (getenv("NESTOR_LINE_INFO"))
        flags[count] = "--generate-line-info";
    const ModelSource none = {.path = "kernels", .text = bytes_of("")};
    Recipe recipe = {&none, unit, "", compiler, compile, .flags = flags};
    if (problem) {
        const Model *model = problem->model;
        recipe.source = &model->source;
        recipe.shape =
            arena_printf(arena, "%s%s", problem_shape_header(arena, problem), model->watch_shape);
        recipe.headers = model->headers;
    }
    return cache_build_skipping(arena, &recipe, rejected, build);
}

Status nvrtc_build_kernels(Arena *arena, const Problem *problem, GpuUnit unit, int architecture,
                           int rejected, Build *build) {
    static const char *const paths[] = {[UNIT_SCANS] = "src/gpu/scan_unit.cu",
                                        [UNIT_FIXED] = "src/gpu/fixed_unit.cu",
                                        [UNIT_MODEL] = "src/gpu/model_unit.cu"};
    return build_unit(arena, unit == UNIT_MODEL ? problem : NULL, paths[unit], architecture,
                      rejected, build);
}

Status nvrtc_check_model(Arena *arena, const Problem *problem) {
    enum { COMMON_ARCHITECTURE = 80 };
    TRY(api.nvrtcGetCUBIN ? STATUS_OK : nvrtc_load(CUDA_NEWEST, COMMON_ARCHITECTURE));
    Build build;
    return build_unit(arena, problem, "src/gpu/check_unit.cu", COMMON_ARCHITECTURE, 0, &build);
}
