#include "session/crash_site.h"

#include "base/process.h"
#include "model/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

enum { MAX_FRAMES = 24 };

static bool find_library(const void *address, Dl_info *library) {
    return dladdr(address, library) && starts_with(library->dli_fname, LIBRARY_PREFIX);
}

bool crash_site_is_in_model(const void *address) {
    Dl_info library;
    return find_library(address, &library);
}

/* Parses a line from addr2line: "FUNCTION at FILE:LINE", perhaps after " (inlined by) ". */
static void read_frame(char *text, CrashSite *site) {
    static const char inlined[] = " (inlined by) ";
    static const char body[] = "nk_body_";
    char *function = text + (starts_with(text, inlined) ? strlen(inlined) : 0);
    char *file = strstr(function, " at ");
    char *colon = file ? strrchr(file, ':') : NULL;
    if (!colon)
        return;
    *file = *colon = '\0';
    file += strlen(" at ");
    int line = (int)strtol(colon + 1, NULL, 10);
    bool is_body = starts_with(function, body);
    bool is_internal = starts_with(function, "nk_") || starts_with(function, "nestor_") ||
                       function[0] == '_' || starts_with(file, "/usr/include/");
    if (!site->location.file && line > 0 && (is_body || !is_internal))
        site->location = (Location){file, line};
    if (is_body)
        site->block = function + strlen(body);
}

typedef struct {
    Arena *arena;
    CrashSite *site;
    int frames;
} StackWalk;

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *context) {
    StackWalk *walk = context;
    int ip_is_exact = 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the unwinder gives a number
    const char *address = (const char *)_Unwind_GetIPInfo(frame, &ip_is_exact);
    address -= !ip_is_exact; /* a return address is already past its call */
    Dl_info library;
    if (find_library(address, &library)) {
        walk->site->in_model = true;
        const char *file = arena_printf(walk->arena, "/proc/%d/fd/%s", getpid(),
                                        library.dli_fname + strlen(LIBRARY_PREFIX));
        const char *offset =
            arena_printf(walk->arena, "%tx", address - (const char *)library.dli_fbase);
        Bytes output;
        bool succeeded = false;
        process_output(walk->arena,
                       (const char *const[]){"addr2line", "--functions", "--inlines",
                                             "--pretty-print", "-e", file, offset, NULL},
                       (const char *const[]){NULL}, &output, &succeeded);
        char *rest = arena_copy(walk->arena, output.data, output.size);
        for (char *line = strsep(&rest, "\n"); line; line = strsep(&rest, "\n"))
            read_frame(line, walk->site);
    }
    return walk->site->block || ++walk->frames == MAX_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
}

void crash_site_find(Arena *arena, CrashSite *site) {
    _Unwind_Backtrace(visit_frame, &(StackWalk){arena, site, 0});
}
