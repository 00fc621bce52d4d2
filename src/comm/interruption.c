#include "comm/interruption.h"

#include "base/context.h"
#include "comm/comm.h"

static const double POLL_SECONDS = 0.05;

static bool ask(bool resumable) {
    const NestorSetup *setup = &context_current()->setup;
    return setup->interrupted && setup->interrupted(setup->user, resumable);
}

void interruption_set_resumable(bool resumable) {
    context_current()->resumable = resumable;
    context_notify(resumable ? NESTOR_RESUMABLE_BEGIN : NESTOR_RESUMABLE_END);
}

bool interruption_requested(void) {
    bool stop = comm_any(ask(true));
    if (stop)
        context_notify(NESTOR_STOPPING);
    return stop;
}

Status interruption_poll(void) {
    Context *context = context_current();
    double now = clock_seconds();
    if (!context->resumable && !context->cancelled && now >= context->next_poll) {
        context->next_poll = now + POLL_SECONDS;
        context->cancelled = ask(false);
    }
    if (!context->cancelled)
        return STATUS_OK;
    error_record(NOWHERE, "interrupted");
    return STATUS_STOPPED;
}
