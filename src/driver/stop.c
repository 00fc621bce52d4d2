#include "driver/stop.h"

#include "comm/comm.h"

#include <signal.h>
#include <unistd.h>

/* The time allowed after SIGTERM to begin a checkpoint, and then to finish it. */
#define GRACE_SECONDS 10
enum { SAVING_SECONDS = 60 };

#define TEXT_OF(number) #number
#define DIGITS_OF(number) TEXT_OF(number)

static volatile sig_atomic_t requested;
static volatile sig_atomic_t ending; /* SIGTERM has arrived */
static bool saving_now;

static void request(int signal_number) {
    (void)signal_number;
    requested = 1;
}

static void end_unsaved(int signal_number) {
    static const char message[] =
        "nestor: stopped without a new checkpoint, as none could be begun within " DIGITS_OF(
            GRACE_SECONDS) " s or finished in time; the same command resumes from the last one, if "
                           "there is one\n";
    (void)signal_number;
    if (comm_is_root())
        (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(128 + SIGTERM);
}

static void request_within_grace(int signal_number) {
    request(signal_number);
    if (ending)
        return;
    ending = 1;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = end_unsaved}, NULL);
    alarm(GRACE_SECONDS);
}

void stop_listen(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = request, .sa_flags = SA_RESTART}, NULL);
    /* A launcher may have started the process with these signals blocked. */
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGUSR1);
    sigaddset(&held, SIGTERM);
    sigaddset(&held, SIGALRM);
    signal(SIGTERM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &held, NULL);
}

/* A second Ctrl-C ends the program at once. */
void stop_on_termination(bool saving) {
    struct sigaction action = {.sa_handler = saving ? request_within_grace : SIG_DFL,
                               .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    action.sa_handler = saving ? request : SIG_DFL;
    action.sa_flags |= (int)SA_RESETHAND;
    sigaction(SIGINT, &action, NULL);
}

bool stop_requested(void) {
    bool stop = comm_any(requested);
    if (stop && ending && !saving_now) {
        saving_now = true;
        alarm(SAVING_SECONDS);
    }
    return stop;
}
