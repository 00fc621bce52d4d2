#include "session/call.h"

#include "comm/comm.h"
#include "comm/meter.h"
#include "cpu/cpu.h"
#include "io/hdf5/h5_read.h"
#include "session/launch.h"

#include <string.h>

typedef struct {
    Status (*work)(void *argument);
    void *argument;
    Status status;
} Call;

static void run_call(void *argument) {
    Call *call = argument;
    call->status = call->work(call->argument);
}

static void leave_serial_work(void *unused) {
    (void)unused;
    comm_work_alone(false);
}

NestorStatus call_engine(Nestor *nestor, const char *command, Status (*work)(void *),
                         void *argument) {
    Context *context = &nestor->context;
    context->command = command;
    context->model_path = NULL;
    context->resumable = context->cancelled = false;
    context->crashing = context->abandoned = false;
    Call call = {work, argument, STATUS_OK};
    locale_t callers = uselocale(nestor->locale);
    bool returned = context_run(context, run_call, &call);
    uselocale(callers);
    if (!returned && context->comm)
        context_run(context, leave_serial_work, NULL);
    NestorStatus status = returned ? (NestorStatus)call.status : NESTOR_FATAL;
    if (status != NESTOR_OK)
        memcpy(nestor->error, context->error, sizeof nestor->error);
    return status;
}

static Status release(void *arena) {
    arena_release(arena);
    return STATUS_OK;
}

NestorStatus call_release(Nestor *nestor, Arena *arena, NestorStatus status) {
    if (status == NESTOR_FATAL && nestor->context.ranks > 1)
        return status;
    return call_engine(nestor, NULL, release, arena) == NESTOR_OK ? status : NESTOR_FATAL;
}

typedef struct {
    const NestorOptions *options;
    Call call;
    Arena settings;
} Opening;

static Status prepare_and_work(void *argument) {
    static const char *const on_root_alone[] = {"act", "export", "plot", "example", NULL};
    Opening *opening = argument;
    Context *context = context_current();
    check_allocation(opening->call.argument);
    context->started = clock_seconds();
    context->last_note[0] = '\0';
    meter_reset();
    h5_configure(&opening->settings);
    cpu_keep_blas_threads(&opening->settings);
    if (opening->options->threads < 0 || opening->options->threads > NESTOR_MAX_THREADS)
        return BAD_INPUT(NOWHERE, "a rank can have from 1 to %d threads, not %d",
                         NESTOR_MAX_THREADS, opening->options->threads);
    if (names_find(names_until_null(on_root_alone), context->command) < 0)
        TRY(launch_check(&opening->settings, opening->options));
    return opening->call.work(opening->call.argument);
}

NestorStatus call_open(Nestor *nestor, const char *command, const NestorOptions *options,
                       Status (*work)(void *), void *argument) {
    Opening opening = {options, {work, argument, STATUS_OK}, {0}};
    NestorStatus status = call_engine(nestor, command, prepare_and_work, &opening);
    arena_release(&opening.settings);
    return status;
}
