/* Stands in for NVRTC. The script `compile` has the C++ compiler make a shared object. */
#include "stand_in.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORDS = 32 };

/* Nestor's program is a file in a folder of its own, and the results go beside it. */
struct NvrtcProgram {
    char source[4096];
};

/* No real NVRTC has such a version, so the cache never confuses its builds with the stand-in's. */
nvrtcResult nvrtcVersion(int *major, int *minor) {
    *major = 13;
    *minor = 910 + (int)env_number("STAND_IN_UNWATCHED", 0);
    return 0;
}

const char *nvrtcGetErrorString(nvrtcResult error) {
    return error ? "NVRTC_ERROR_COMPILATION" : "NVRTC_SUCCESS";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *text, const char *name,
                               int header_count, const char *const *headers,
                               const char *const *header_names) {
    *program = calloc(1, sizeof **program);
    REQUIRE(*program && *text && header_count == 0 && !headers && !header_names);
    snprintf((*program)->source, sizeof(*program)->source, "%s", name);
    return 0;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
    free(*program);
    *program = NULL;
    return 0;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
    const char *words[MAX_WORDS] = {STAND_IN_COMPILE, program->source};
    REQUIRE(count < MAX_WORDS - 2);
    memcpy(words + 2, options, (size_t)count * sizeof *words);
    /* The kernels link against this library, for the hooks and barriers. */
    Dl_info self;
    REQUIRE(dladdr(&counts, &self));
    setenv("STAND_IN_LIBRARY", self.dli_fname, 1);
    pid_t child = 0;
    int exit_status = 0;
    REQUIRE(posix_spawn(&child, words[0], NULL, NULL, (char *const *)words, environ) == 0);
    waitpid(child, &exit_status, 0);
    return exit_status ? NVRTC_ERROR_COMPILATION : 0;
}

/* Returns the size of the compiler's output file with this suffix, and copies it to `out` if that
 * is not NULL. */
static size_t result(nvrtcProgram program, const char *suffix, char *out) {
    char path[sizeof program->source + 8];
    snprintf(path, sizeof path, "%s.%s", program->source, suffix);
    FILE *file = fopen(path, "re");
    struct stat status;
    REQUIRE(file && fstat(fileno(file), &status) == 0);
    size_t size = out ? fread(out, 1, (size_t)status.st_size, file) : (size_t)status.st_size;
    fclose(file);
    return size;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) {
    *size = result(program, "log", NULL) + 1;
    return 0;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
    log[result(program, "log", log)] = '\0';
    return 0;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *size) {
    REQUIRE(program);
    *size = 1;
    return 0;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *text) {
    REQUIRE(program);
    *text = '\0';
    return 0;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) {
    *size = result(program, "so", NULL);
    return 0;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *image) {
    result(program, "so", image);
    return 0;
}
