#include "driver/stop.h"

#include <signal.h>
#include <unistd.h>

/* The time allowed after SIGTERM to begin a checkpoint, and then to finish it. */
#define GRACE_SECONDS 10
enum { SAVING_SECONDS = 60 };

#define TEXT_OF(number) #number
#define DIGITS_OF(number) TEXT_OF(number)

static volatile sig_atomic_t requested;
static volatile sig_atomic_t grace_started; /* SIGTERM has arrived */
static bool saving_started, is_reporter;

static void request_stop(int signal_number) {
    (void)signal_number;
    requested = 1;
}

static void exit_unsaved(int signal_number) {
    static const char message[] =
        "nestor: stopped without a new checkpoint, as none could be begun within " DIGITS_OF(
            GRACE_SECONDS) " s or finished in time; the same command resumes from the last one, if "
                           "there is one\n";
    (void)signal_number;
    if (is_reporter)
        (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(128 + SIGTERM);
}

static void request_stop_with_deadline(int signal_number) {
    request_stop(signal_number);
    if (grace_started)
        return;
    grace_started = 1;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = exit_unsaved}, NULL);
    alarm(GRACE_SECONDS);
}

void stop_listen(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = request_stop, .sa_flags = SA_RESTART},
              NULL);
    /* A launcher may have started the process with these signals blocked. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGALRM);
    signal(SIGTERM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &blocked, NULL);
}

/* A second Ctrl-C ends the program at once. */
void stop_on_termination(bool saving, bool reports) {
    is_reporter = reports;
    struct sigaction action = {.sa_handler = saving ? request_stop_with_deadline : SIG_DFL,
                               .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    action.sa_handler = saving ? request_stop : SIG_DFL;
    action.sa_flags |= (int)SA_RESETHAND;
    sigaction(SIGINT, &action, NULL);
}

bool stop_requested(void *user, bool resumable) {
    (void)user;
    return resumable && requested;
}

void stop_acknowledge(void) {
    if (grace_started && !saving_started) {
        saving_started = true;
        alarm(SAVING_SECONDS);
    }
}
