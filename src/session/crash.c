/* Traces a signal to the line of the model that caused it.
 *
 * This calls functions that are not async-signal-safe. That is acceptable, because the thread was
 * in the model and holds none of their locks. If the model has corrupted what they need,
 * context_try catches the second fault. */
#include "base/context.h"
#include "base/process.h"
#include "model/build.h"
#include "model/library.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

enum { MAX_FRAMES = 24 };

typedef struct {
    Arena arena;
    const siginfo_t *signal;
    double timeout;
    NkWatch watch;
    /* The site, which is found from the stack. */
    int frames;
    bool in_model;     /* some frame is in a model's library */
    const char *block; /* NULL if it is not known */
    Location location; /* the innermost line of the user's code, or NOWHERE */
} Crash;

static bool find_library(const void *address, Dl_info *library) {
    return dladdr(address, library) && starts_with(library->dli_fname, LIBRARY_PREFIX);
}

/* Parses a line from addr2line: "FUNCTION at FILE:LINE", perhaps after " (inlined by) ". */
static void read_frame(char *text, Crash *crash) {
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
    if (!crash->location.file && line > 0 && (is_body || !is_internal))
        crash->location = (Location){file, line};
    if (is_body)
        crash->block = function + strlen(body);
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *context) {
    Crash *crash = context;
    int ip_is_exact = 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the unwinder gives a number
    const char *address = (const char *)_Unwind_GetIPInfo(frame, &ip_is_exact);
    address -= !ip_is_exact; /* a return address is already past its call */
    Dl_info library;
    if (find_library(address, &library)) {
        crash->in_model = true;
        const char *file = arena_printf(&crash->arena, "/proc/%d/fd/%s", getpid(),
                                        library.dli_fname + strlen(LIBRARY_PREFIX));
        const char *offset =
            arena_printf(&crash->arena, "%tx", address - (const char *)library.dli_fbase);
        Bytes output;
        bool succeeded = false;
        process_output(&crash->arena,
                       (const char *const[]){"addr2line", "--functions", "--inlines",
                                             "--pretty-print", "-e", file, offset, NULL},
                       (const char *const[]){NULL}, &output, &succeeded);
        char *rest = arena_copy(&crash->arena, output.data, output.size);
        for (char *line = strsep(&rest, "\n"); line; line = strsep(&rest, "\n"))
            read_frame(line, crash);
    }
    return crash->block || ++crash->frames == MAX_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* Fills in the site as it goes, since a corrupt stack may crash this function too. The block and
 * the line come from addr2line, which is installed with GCC. */
static void find_site(void *crash) {
    _Unwind_Backtrace(visit_frame, crash);
}

static bool is_fault(int number) {
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
           number == SIGTRAP || number == SIGABRT;
}

static bool is_stack_overflow(const char *address) {
    enum { MARGIN = 1 << 20 };
    pthread_attr_t attributes;
    void *low = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return false;
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    return (uintptr_t)address + MARGIN - (uintptr_t)low < MARGIN + MARGIN / 16;
}

static const char *describe_trap(Arena *arena, const NkTrap *trap) {
    switch (trap->kind) {
    case NK_BAD_INDEX:
        return arena_printf(arena, "used the index %ld, which is outside its array of type %s",
                            trap->number, trap->text);
    case NK_BAD_POINTER:
        return "used an index that is outside its array";
    case NK_ASSERTION:
        return arena_printf(arena, "failed its assertion `%s`", trap->text);
    default:
        return arena_printf(arena, "called exit(%ld)", trap->number);
    }
}

static const char *describe_signal(Arena *arena, const siginfo_t *signal, double timeout) {
    if (!is_fault(signal->si_signo))
        return arena_printf(
            arena,
            "has spent over %g s in one call, so it seems to be in an endless loop; "
            "if it is only slow, raise NESTOR_BLOCK_TIMEOUT",
            timeout);
    if (signal->si_signo == SIGFPE)
        return "divided an integer by zero";
    if (signal->si_signo == SIGABRT)
        return "aborted";
    if (signal->si_signo != SIGSEGV && signal->si_signo != SIGBUS)
        return "reached code that C leaves undefined, such as an integer divided by zero or a null "
               "pointer";
    if (is_stack_overflow(signal->si_addr))
        return "overflowed the stack; look for a function that calls itself without end, or a "
               "large local array";
    if (signal->si_signo == SIGSEGV && signal->si_code == SEGV_ACCERR &&
        find_library(signal->si_addr, &(Dl_info){0}))
        return "wrote to a global or static variable, which all particles and threads would share; "
               "keep what must be remembered in STATE, and make anything else local";
    return "used memory that is not its own; look for an index that is outside its array, or a bad "
           "pointer";
}

/* Removes the temporary files of outputs that are still open, and so will never be finished. */
static void remove_open_drafts(void *unused) {
    (void)unused;
    glob_t files;
    if (glob("/proc/self/fd/*", 0, NULL, &files) != 0)
        return;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char path[PATH_MAX] = "";
        if (readlink(files.gl_pathv[i], path, sizeof path - 1) > 0 &&
            fnmatch("*.part-????????", path_name(path), 0) == 0)
            unlink(path);
    }
    globfree(&files);
}

static const char *model_path(void) {
    return context_current()->model_path ? context_current()->model_path : "nestor";
}

static void record_crash(void *argument) {
    Crash *crash = argument;
    const NkWatch *watch = &crash->watch;
    Location location = watch->trap.file ? (Location){watch->trap.file, watch->trap.line}
                        : crash->location.file
                            ? crash->location
                            : (Location){model_path(), watch->block ? watch->line : 0};
    location.file = ends_with(location.file, MODEL_COPY) ? model_path() : location.file;
    const char *block = watch->block ? watch->block : crash->block ? crash->block : "a block";
    error_record(location, "%s %s", block,
                 watch->trap.kind ? describe_trap(&crash->arena, &watch->trap)
                                  : describe_signal(&crash->arena, crash->signal, crash->timeout));
}

static void release_crash(void *crash) {
    arena_release(&((Crash *)crash)->arena);
}

/* Returns only if the crash is outside the model. Of several threads, the first explains it. */
static void explain_and_abandon(Context *context, Crash crash) {
    while (atomic_exchange(&context->crashing, true)) {
        if (context->abandoned)
            context_abandon();
        usleep(10000);
    }
    error_record((Location){model_path(), 0}, "%s crashed",
                 crash.watch.block ? crash.watch.block : "the run");
    context_notify(NESTOR_CRASH_DETECTED);
    context_try(find_site, &crash);
    if (!crash.watch.block && !crash.in_model && !crash.watch.trap.kind) {
        context->crashing = false;
        return;
    }
    context_try(record_crash, &crash);
    context_try(remove_open_drafts, NULL);
    context_notify(NESTOR_CRASH_EXPLAINED);
    context_try(release_crash, &crash);
    context_abandon();
}

/* The CPU time that this thread is known to have spent in its current call of a block. CPU time
 * keeps a suspended or starved process from being mistaken for a stuck one. */
static double seconds_in_call(ThreadState *thread) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    double seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    if (!thread->watch.block || thread->watch.calls != thread->call_at_tick)
        thread->call_first_seen = seconds;
    thread->call_at_tick = thread->watch.calls;
    return seconds - thread->call_first_seen;
}

void nestor_handle_signal(const void *info, double timeout) {
    const siginfo_t *signal = info;
    ThreadState *thread = nestor_private_thread_state();
    bool fault = is_fault(signal->si_signo);
    /* A fault signal that another process has sent says nothing about the model. */
    if (!thread->context || (fault ? signal->si_code <= 0 && signal->si_pid != getpid()
                                   : thread->context->crashing && !thread->context->abandoned))
        return;
    double seconds = fault ? INFINITY : seconds_in_call(thread);
    if (seconds > 0)
        context_fail_try();
    if (seconds > 0 && thread->context->abandoned)
        context_abandon();
    /* The margin keeps a tick that comes a little early from costing a whole period. */
    if (seconds >= 0.95 * timeout)
        explain_and_abandon(thread->context,
                            (Crash){.signal = signal, .timeout = timeout, .watch = thread->watch});
}
