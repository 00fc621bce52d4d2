#include "driver/crash.h"

#include <nestor/nestor.h>

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A thread's timer ticks TICKS_PER_TIMEOUT times in the CPU time that one call of a block may take.
 */
enum { TICKS_PER_TIMEOUT = 5, DEFAULT_TIMEOUT_SECONDS = 10, HANDLER_STACK_BYTES = 1 << 20 };
#define TICK_SIGNAL (SIGRTMIN + 3)

static double timeout_seconds = DEFAULT_TIMEOUT_SECONDS;
static struct sigaction previous_action[NSIG];
static pthread_key_t resources_key;

static void on_signal(int number, siginfo_t *info, void *unused) {
    (void)unused;
    nestor_handle_signal(info, timeout_seconds);
    if (number == TICK_SIGNAL)
        return;
    /* Pass the signal to the previous handler. A hardware fault recurs by itself on return. */
    sigaction(number, &previous_action[number], NULL);
    if (info->si_code <= 0)
        raise(number);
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

void crash_start_thread(void) {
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

bool crash_install_handlers(void) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
    const char *given = getenv("NESTOR_BLOCK_TIMEOUT");
    char *end = NULL;
    double seconds = given && *given ? strtod(given, &end) : DEFAULT_TIMEOUT_SECONDS;
    if ((end && *end) || !(seconds >= 0.1 && seconds <= 1e9))
        return false;
    timeout_seconds = seconds;
    pthread_key_create(&resources_key, release_thread);
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigaction(faults[i], &action, &previous_action[faults[i]]);
    sigaction(TICK_SIGNAL, &action, NULL);
    return true;
}
