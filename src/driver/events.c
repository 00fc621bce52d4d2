#include "driver/events.h"

#include "driver/console.h"
#include "driver/stop.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* A model that has crashed may have corrupted what is needed to say so, or to end the other ranks.
 */
enum { CRASH_REPORT_SECONDS = 20 };

static Nestor *context;
static const char *unwritten_progress_file;

void events_start(Nestor *nestor, const char *progress_file) {
    context = nestor;
    unwritten_progress_file = progress_file;
}

/* Tells a job script that this attempt has saved a checkpoint. */
static void note_checkpoint(void) {
    const char *path = unwritten_progress_file;
    if (!path)
        return;
    FILE *file = fopen(path, "ae");
    if (file && (fputs("checkpoint\n", file) >= 0) + (fclose(file) == 0) == 2) {
        unwritten_progress_file = NULL;
        return;
    }
    static bool warned;
    char message[1024];
    snprintf(message, sizeof message, "cannot write to %s: %s", path, strerror(errno));
    if (!warned)
        console_log(NULL, NESTOR_NOTE, message);
    warned = true;
}

static void exit_with_error(int signal_number) {
    (void)signal_number;
    const char *message = nestor_error(context);
    (void)!write(STDERR_FILENO, message, strlen(message));
    (void)!write(STDERR_FILENO, "\n", 1);
    _exit(NESTOR_FAILED);
}

/* The program does not let the library unwind after a crash, since memory may be corrupt. */
static void end_after_crash(void) {
    struct sigaction action = {.sa_handler = exit_with_error, .sa_flags = SA_ONSTACK};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
    nestor_abort(context);
}

void events_notify(void *user, NestorEvent event) {
    (void)user;
    switch (event) {
    case NESTOR_RESUMABLE_BEGIN:
    case NESTOR_RESUMABLE_END:
        stop_on_termination(event == NESTOR_RESUMABLE_BEGIN, nestor_rank(context) == 0);
        break;
    case NESTOR_STOPPING:
        stop_acknowledge();
        break;
    case NESTOR_CHECKPOINT_SAVED:
        note_checkpoint();
        break;
    case NESTOR_CRASH_DETECTED:
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = exit_with_error}, NULL);
        alarm(CRASH_REPORT_SECONDS);
        break;
    case NESTOR_CRASH_EXPLAINED:
        end_after_crash();
    }
}
