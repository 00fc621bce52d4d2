#include "driver/stop.h"

#include "comm/comm.h"

#include <signal.h>

static volatile sig_atomic_t requested;

static void request(int signal_number) {
    (void)signal_number;
    requested = 1;
}

void stop_listen(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = request, .sa_flags = SA_RESTART}, NULL);
    /* A launcher may have held it back until now. */
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGUSR1);
    sigprocmask(SIG_UNBLOCK, &held, NULL);
}

/* A second Ctrl-C ends the program at once. */
void stop_on_termination(bool saving) {
    struct sigaction action = {.sa_handler = saving ? request : SIG_DFL, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    action.sa_flags |= (int)SA_RESETHAND;
    sigaction(SIGINT, &action, NULL);
}

bool stop_requested(void) {
    return comm_any(requested);
}
