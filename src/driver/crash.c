/* These handlers call functions that are not async-signal-safe. That is acceptable here, because
 * the thread was in the model and holds none of their locks, and because the process never
 * continues. If the model has corrupted what they need, a second signal or an alarm still ends the
 * run. */
#include "driver/crash.h"

#include "base/watch.h"
#include "comm/comm.h"
#include "comm/election.h"
#include "driver/crash_site.h"
#include "model/build.h"

#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A thread's timer ticks TICKS_PER_TIMEOUT times in the time that one call of a block may take. It
 * counts the thread's CPU time, so a suspended or starved process is never mistaken for a stuck
 * one. */
enum { TICKS_PER_TIMEOUT = 5, DEFAULT_TIMEOUT_SECONDS = 10 };
enum { HANDLER_STACK_BYTES = 1 << 20, REPORT_SECONDS = 20 };
#define TICK_SIGNAL (SIGRTMIN + 3)

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
enum { FATAL_SIGNALS = sizeof fatal_signals / sizeof *fatal_signals };

static char model_file[PATH_MAX];
static double timeout_seconds = DEFAULT_TIMEOUT_SECONDS;
static struct sigaction previous_action[NSIG];
static pthread_key_t resources_key;
static _Thread_local sigjmp_buf *recovery;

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

static const char *describe_signal(Arena *arena, const siginfo_t *signal) {
    if (signal->si_signo == TICK_SIGNAL)
        return arena_printf(
            arena,
            "has spent over %g s in one call, so it seems to be in an endless loop; "
            "if it is only slow, raise NESTOR_BLOCK_TIMEOUT",
            timeout_seconds);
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
        crash_site_is_in_model(signal->si_addr))
        return "wrote to a global or static variable, which all particles and threads would share; "
               "keep what must be remembered in STATE, and make anything else local";
    return "used memory that is not its own; look for an index that is outside its array, or a bad "
           "pointer";
}

/* Removes the temporary files of outputs that are still open, and so will never be finished. */
static void remove_open_drafts(void) {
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

static void exit_with_message(int signal_number) {
    (void)signal_number;
    const char *message = error_message();
    (void)!write(STDERR_FILENO, message, strlen(message));
    (void)!write(STDERR_FILENO, "\n", 1);
    _exit(STATUS_FAILED);
}

/* The reporting rank aborts all the others. If it fails to, the alarm ends this rank. */
static void wait_for_abort(void) {
    for (;;)
        pause();
}

static void record_crash(Arena *arena, const siginfo_t *signal, CrashSite site) {
    const NkWatch *watch = watch_peek();
    Location location = watch->trap.file ? (Location){watch->trap.file, watch->trap.line}
                        : site.location.file
                            ? site.location
                            : (Location){model_file, watch->block ? watch->line : 0};
    location.file = ends_with(location.file, MODEL_COPY) ? model_file : location.file;
    const char *block = watch->block ? watch->block : site.block ? site.block : "a block";
    error_record(location, "%s %s", block,
                 watch->trap.kind ? describe_trap(arena, &watch->trap)
                                  : describe_signal(arena, signal));
}

/* Runs `call`, and continues if it crashes. */
#define ATTEMPT(call)                                                                              \
    do {                                                                                           \
        sigjmp_buf here;                                                                           \
        recovery = &here;                                                                          \
        if (sigsetjmp(here, 1) == 0)                                                               \
            (call);                                                                                \
        recovery = NULL;                                                                           \
    } while (0)

/* Reports the crash and ends the run. Returns only if the crash is outside the model. */
static void report_crash(const siginfo_t *signal) {
    static atomic_flag reporting = ATOMIC_FLAG_INIT;
    static Arena arena;
    static CrashSite site;
    while (atomic_flag_test_and_set(&reporting))
        usleep(100000);
    const char *block = watch_peek()->block;
    error_record((Location){model_file, 0}, "%s crashed", block ? block : "the run");
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = exit_with_message}, NULL);
    alarm(REPORT_SECONDS);
    ATTEMPT(crash_site_find(&arena, &site));
    if (!block && !site.in_model && !watch_peek()->trap.kind) {
        atomic_flag_clear(&reporting);
        return;
    }
    ATTEMPT(record_crash(&arena, signal, site));
    ATTEMPT(remove_open_drafts());
    ATTEMPT(comm_elect_reporter() ? comm_abort(STATUS_FAILED) : wait_for_abort());
    exit_with_message(0);
}

static void on_fatal_signal(int signal_number, siginfo_t *signal, void *context) {
    (void)context;
    if (recovery)
        siglongjmp(*recovery, 1);
    if (signal->si_code > 0 || signal->si_pid == getpid()) {
        watch_abort_try();
        report_crash(signal);
    }
    /* Pass the signal to the previous handler. A hardware fault recurs by itself on return. */
    sigaction(signal_number, &previous_action[signal_number], NULL);
    if (signal->si_code <= 0)
        raise(signal_number);
}

static void on_tick(int signal_number, siginfo_t *signal, void *context) {
    static _Thread_local unsigned long calls;
    static _Thread_local int ticks;
    (void)signal_number, (void)context;
    const NkWatch *watch = watch_peek();
    ticks = watch->block && watch->calls == calls ? ticks + 1 : 0;
    calls = watch->calls;
    if (ticks > 0)
        watch_abort_try();
    if (ticks == TICKS_PER_TIMEOUT)
        report_crash(signal);
}

/* A thread's timer and previous signal stack, stored at the base of its new signal stack. */
typedef struct {
    timer_t timer;
    bool has_timer;
    stack_t previous_stack;
} ThreadResources;

static void release_thread(void *memory) {
    ThreadResources *resources = memory;
    if (resources->has_timer)
        timer_delete(resources->timer);
    sigaltstack(&resources->previous_stack, NULL);
    munmap(memory, HANDLER_STACK_BYTES);
}

static void prepare_thread(void) {
    ThreadResources *resources =
        mmap(NULL, HANDLER_STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (resources == MAP_FAILED)
        return;
    sigaltstack(
        &(stack_t){.ss_sp = resources + 1, .ss_size = HANDLER_STACK_BYTES - sizeof *resources},
        &resources->previous_stack);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK_SIGNAL};
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
    double period = timeout_seconds / TICKS_PER_TIMEOUT;
    struct timespec tick = {(time_t)period, (long)(1e9 * (period - floor(period)))};
    resources->has_timer = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &resources->timer) == 0;
    if (resources->has_timer)
        timer_settime(resources->timer, 0, &(struct itimerspec){tick, tick}, NULL);
    pthread_setspecific(resources_key, resources);
}

Status crash_install_handlers(const char *model_path) {
    bool installed = model_file[0];
    snprintf(model_file, sizeof model_file, "%s", model_path);
    if (installed)
        return STATUS_OK;
    const char *given = getenv("NESTOR_BLOCK_TIMEOUT");
    bool valid = !given || !*given ||
                 (text_to_number(given, &timeout_seconds) && timeout_seconds >= 0.1 &&
                  timeout_seconds <= 1e9);
    TRY(comm_agree(
        valid ? STATUS_OK
              : BAD_INPUT(
                    NOWHERE,
                    "NESTOR_BLOCK_TIMEOUT is '%.100s'; give a number of seconds from 0.1 to 1e9",
                    given)));
    /* SA_NODEFER lets a crash inside the handler re-enter it, which ATTEMPT relies on. */
    struct sigaction action = {.sa_sigaction = on_fatal_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    sigemptyset(&action.sa_mask);
    sigaddset(&action.sa_mask, TICK_SIGNAL);
    for (int i = 0; i < FATAL_SIGNALS; i++)
        sigaction(fatal_signals[i], &action, &previous_action[fatal_signals[i]]);
    action.sa_sigaction = on_tick;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    sigaction(TICK_SIGNAL, &action, NULL);
    pthread_key_create(&resources_key, release_thread);
    watch_prepare_threads(prepare_thread);
    watch_this_thread();
    return STATUS_OK;
}
