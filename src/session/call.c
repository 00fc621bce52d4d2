#include "session/call.h"

#include "comm/comm.h"
#include "cpu/cpu.h"
#include "io/hdf5/h5_read.h"
#include "session/launch.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Status (*work)(void *argument);
    void *argument;
    Status status;
} Entry;

static void enter(void *argument) {
    Entry *entry = argument;
    entry->status = entry->work(entry->argument);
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
    Entry entry = {work, argument, STATUS_OK};
    locale_t callers = uselocale(nestor->locale);
    bool returned = context_run(context, enter, &entry);
    uselocale(callers);
    if (!returned && context->comm)
        context_run(context, leave_serial_work, NULL);
    NestorStatus status = returned ? (NestorStatus)entry.status : NESTOR_FATAL;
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
    Call *call;
    Status (*work)(void *call);
    Arena settings;
} Opening;

static Status prepare_and_work(void *argument) {
    Opening *opening = argument;
    Context *context = context_current();
    context->started = clock_seconds();
    context->last_note[0] = '\0';
    meter_reset();
    h5_configure(&opening->settings);
    cpu_keep_blas_threads(&opening->settings);
    TRY(launch_check(&opening->call->options, opening->call->abstention));
    return opening->work(opening->call);
}

NestorStatus call_open(Call *call, const char *command, Status (*work)(void *)) {
    Opening opening = {call, work, {0}};
    NestorStatus status = call_engine(call->nestor, command, prepare_and_work, &opening);
    arena_release(&opening.settings);
    return status;
}

void *call_open_handle(const Call *initial, size_t size, const char *command,
                       Status (*open)(void *), NestorStatus *status) {
    Call *call = malloc(size);
    if (!call) {
        snprintf(initial->nestor->error, ERROR_CAPACITY, "nestor: out of memory");
        *status = NESTOR_FATAL;
        return NULL;
    }
    *status = call_open(memcpy(call, initial, size), command, open);
    if (*status == NESTOR_OK)
        return call;
    *status = call_release(call->nestor, &call->arena, *status);
    free(call);
    return NULL;
}

void call_close_handle(void *handle) {
    Call *call = handle;
    if (call)
        call_release(call->nestor, &call->arena, NESTOR_OK);
    free(call);
}
