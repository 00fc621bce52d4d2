/* The public functions for contexts and commands. */
#include "base/text.h"
#include "comm/comm.h"
#include "comm/election.h"
#include "config/yaml.h"
#include "session/call.h"
#include "session/commands/commands.h"

#include <stdlib.h>
#include <string.h>

const char *nestor_version(void) {
    return NESTOR_VERSION;
}

static Status open_context(void *nestor) {
    comm_open(&((Nestor *)nestor)->arena);
    return STATUS_OK;
}

Nestor *nestor_create(const NestorSetup *setup) {
    Nestor *nestor = calloc(1, sizeof *nestor);
    if (!nestor)
        return NULL;
    nestor->context.setup = setup ? *setup : (NestorSetup){0};
    nestor->locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (nestor->locale && call_engine(nestor, NULL, open_context, nestor) == NESTOR_OK)
        return nestor;
    nestor_destroy(nestor);
    return NULL;
}

void nestor_destroy(Nestor *nestor) {
    if (!nestor)
        return;
    arena_release(&nestor->summary_arena);
    arena_release(&nestor->arena);
    if (nestor->locale)
        freelocale(nestor->locale);
    free(nestor);
}

int nestor_rank(const Nestor *nestor) {
    return nestor->context.rank;
}

const char *nestor_error(const Nestor *nestor) {
    return nestor->error;
}

typedef struct {
    Call call;
    Status (*run)(Arena *, const NestorOptions *, Summary *);
} Command;

/* Some figures are known only on the root, so its summary is the one that every rank keeps. */
static void keep_summary(Nestor *nestor, const Summary *summary) {
    Arena *arena = &nestor->summary_arena;
    Bytes table = bytes_of(arena_printf(arena, "%s", summary->table));
    Bytes packed = tree_pack(arena, summary->json);
    comm_broadcast_bytes(arena, &table);
    comm_broadcast_bytes(arena, &packed);
    nestor->summary = tree_unpack(arena, packed);
    nestor->summary_table = table.data;
    nestor->summary_json = json_text(arena, nestor->summary);
}

static Status run_command(void *argument) {
    Command *command = argument;
    Call *call = &command->call;
    Summary summary = summary_start(&call->arena);
    Status status = command->run(&call->arena, &call->options, &summary);
    if (summary.finished)
        keep_summary(call->nestor, &summary);
    return status;
}

static NestorStatus call_command(const char *name, Command command) {
    Nestor *nestor = command.call.nestor;
    /* The options may point into the last summary, so that is released only afterwards. */
    Arena last_summary = nestor->summary_arena;
    nestor->summary_arena = (Arena){0};
    nestor->summary_table = nestor->summary_json = NULL;
    nestor->summary = NULL;
    NestorStatus status = call_open(&command.call, name, run_command);
    arena_release(&last_summary);
    return call_release(nestor, &command.call.arena, status);
}

#define COMMAND(name)                                                                              \
    NestorStatus nestor_##name(Nestor *nestor, const NestorOptions *options) {                     \
        return call_command(#name, (Command){call_of(nestor, options), command_##name});           \
    }
COMMAND(train)
COMMAND(evaluate)
COMMAND(simulate)
COMMAND(filter)
COMMAND(smooth)
COMMAND(fit)
COMMAND(score)
COMMAND(solve)
COMMAND(export)
COMMAND(plot)
COMMAND(check)
COMMAND(doctor)
COMMAND(example)

static Status do_nothing(void *call) {
    (void)call;
    return STATUS_OK;
}

/* Opening a call compares the ranks' commands and options. */
NestorStatus nestor_abstain(Nestor *nestor, const char *reason) {
    Call call = {nestor, .abstention = reason};
    return call_release(nestor, &call.arena, call_open(&call, "abstain", do_nothing));
}

const char *nestor_summary(const Nestor *nestor) {
    return nestor->summary_table ? nestor->summary_table : "";
}

const char *nestor_summary_json(const Nestor *nestor) {
    return nestor->summary_json ? nestor->summary_json : "";
}

double nestor_summary_number(const Nestor *nestor, const char *path) {
    const Tree *node = nestor->summary ? tree_find(nestor->summary, path) : NULL;
    if (!node || node->kind != TREE_WORD)
        return NAN;
    return strcmp(node->text, "true") == 0 ? 1 : strtod_l(node->text, NULL, nestor->locale);
}

typedef struct {
    Nestor *nestor;
    const char *const *names, *word;
} Suggestion;

static Status suggest(void *argument) {
    const Suggestion *asked = argument;
    SCOPED_ARENA(arena);
    snprintf(asked->nestor->suggestion, sizeof asked->nestor->suggestion, "%s",
             names_suggest(&arena, names_until_null(asked->names), asked->word));
    return STATUS_OK;
}

const char *nestor_suggest(Nestor *nestor, const char *const *names, const char *word) {
    call_engine(nestor, NULL, suggest, &(Suggestion){nestor, names, word});
    return nestor->suggestion;
}

static void abort_ranks(void *unused) {
    (void)unused;
    comm_report_and_abort();
}

void nestor_abort(Nestor *nestor) {
    context_run(&nestor->context, abort_ranks, NULL);
    _Exit(NESTOR_FAILED);
}
