/* An actor as text: its report, and the lines of `act`. */
#include "base/progress.h"
#include "comm/comm.h"
#include "config/yaml.h"
#include "io/csv/act_json.h"
#include "session/experiment.h"

#include <string.h>
#include <unistd.h>

/* A stored policy has no action for the observation that ends its episode. */
static bool has_pending_action(const NestorActor *actor) {
    return actor->model.step > 0 && (actor->lookahead || actor->model.step <= actor->info.horizon);
}

static Tree *report_of(const NestorActor *actor, Arena *arena) {
    Tree *report = tree_new(arena, TREE_MAP, NULL);
    Tree *action = tree_new(arena, has_pending_action(actor) ? TREE_MAP : TREE_EMPTY, NULL);
    for (int i = 0; has_pending_action(actor) && i < actor->actions.count; i++) {
        double value = actor_pending(actor)[i];
        const char *choice = action_choice_name(actor->space, i, value);
        tree_put(arena, action, actor->actions.name[i],
                 choice ? tree_new(arena, TREE_TEXT, choice) : tree_number(arena, value));
    }
    tree_put(arena, report, "step", tree_number(arena, actor->model.step));
    tree_put(arena, report, "action", action);
    if (actor->lookahead && actor->model.step > 0)
        experiment_report(actor, arena, report);
    return report;
}

typedef struct {
    NestorActor *actor;
    const char *text;
} ReportCall;

static Status write_report(void *argument) {
    ReportCall *call = argument;
    Arena *arena = call->actor->report_arena;
    arena_release(arena);
    context_current()->model_path = call->actor->run.model.source.path;
    call->text = json_line(arena, report_of(call->actor, arena));
    return STATUS_OK;
}

const char *nestor_actor_report(NestorActor *actor) {
    ReportCall call = {actor, NULL};
    call_engine(actor->call.nestor, "act", write_report, &call);
    return call.text;
}

typedef struct {
    NestorActor *actor;
    FILE *input, *output;
    bool json;
    Arena arena;
} Service;

/* For a person at a terminal, who may want to stop. */
static void note_posterior(const NestorActor *actor, Arena *arena) {
    enum { MAX_SHOWN = 6 };
    const Tree *report = report_of(actor, arena);
    const Tree *entry = tree_find(report, "posterior")->first;
    const char *text = "";
    for (int i = 0; entry && i < MAX_SHOWN; i++, entry = entry->next) {
        double moment[2] = {NAN, NAN};
        for (int j = 0; j < 2; j++) {
            const char *number = tree_text(entry, j ? "sd" : "mean");
            text_to_number(number ? number : "", &moment[j]);
        }
        text = arena_printf(arena, "%s%s%s %.4g +- %.2g", text, i ? ", " : "", entry->key,
                            moment[0], moment[1]);
    }
    const double *information = actor->lookahead->design.information;
    if (information)
        text = arena_printf(arena, "%s; the next step should give %.2f nats", text,
                            fmax(*information, 0));
    if (*text)
        progress_note("%s", text);
}

static void write_answer(const Service *service, Arena *arena) {
    const NestorActor *actor = service->actor;
    if (service->json) {
        fprintf(service->output, "%s\n", json_line(arena, report_of(actor, arena)));
        return;
    }
    if (actor->lookahead && isatty(fileno(service->input)))
        note_posterior(actor, arena);
    for (int i = 0; has_pending_action(actor) && i < actor->actions.count; i++)
        fprintf(service->output, "%s%s",
                action_text(arena, actor->space, i, actor_pending(actor)[i]),
                i + 1 < actor->actions.count ? "," : "\n");
}

static Status answer_line(const Service *service, Arena *arena, CsvLines *lines) {
    NestorActor *actor = service->actor;
    int step = actor->model.step;
    ActValues values = {ARENA_NEW(arena, double, actor->observations.count),
                        ARENA_NEW(arena, double, actor->actions.count)};
    nk_fill(values.observation, NAN, actor->observations.count);
    nk_fill(values.applied, NAN, actor->actions.count);
    ActEpisode episode = {actor->observations, actor->info.unobserved_start, step,
                          actor->lookahead ? step + 1 : actor->info.horizon, actor->resumed};
    ActLine line = ACT_NOTHING;
    TRY(service->json ? act_json_read(arena, lines, actor->lookahead ? &actor->run.problem : NULL,
                                      actor->observations, &line, values)
                      : act_line_read(arena, lines, episode, &line, values.observation));
    if (line == ACT_NOTHING)
        return STATUS_OK;
    if (line == ACT_RESET) {
        TRY(actor_reset(actor));
    } else if (actor->resumed && line == ACT_EMPTY) {
        actor->resumed = false;
    } else if (step == episode.horizon) {
        TRY(observed_support_check(actor->support, actor->observations, values.observation,
                                   lines->location));
        progress_note("the episode is complete; send `reset` to start another");
        actor->model.step++;
    } else {
        TRY(actor_step(actor, values.observation, values.applied, lines->location));
    }
    write_answer(service, arena);
    return STATUS_OK;
}

/* A program that waits for an answer to each line of JSON gets one. */
static void report_refusal(const Service *service, Arena *arena) {
    const NestorSetup *setup = &context_current()->setup;
    if (setup->log)
        setup->log(setup->user, NESTOR_ERROR, error_message());
    Tree *answer = tree_new(arena, TREE_MAP, NULL);
    tree_put(arena, answer, "error", tree_new(arena, TREE_TEXT, error_message()));
    if (service->json)
        fprintf(service->output, "%s\n", json_line(arena, answer));
}

static Status serve_lines(Service *service) {
    const NestorActor *actor = service->actor;
    CsvLines lines = csv_lines(&service->arena, service->input, "stdin");
    if ((actor->info.unobserved_start || actor->resumed) && isatty(fileno(service->input)))
        progress_note(
            actor->resumed
                ? "send the next observation, or an empty line to get the last action again"
                : "nothing is observed before the first action; send an empty line to get it");
    int refused = 0;
    while (!lines.ended) {
        SCOPED_ARENA(scratch);
        int step = actor->model.step;
        Status status = answer_line(service, &scratch, &lines);
        /* The step has been taken, but is not in the log. */
        if (status != STATUS_OK && actor->model.step != step)
            return status;
        refused += status != STATUS_OK;
        if (status != STATUS_OK)
            report_refusal(service, &scratch);
        if (fflush(service->output) != 0)
            return FAILED(NOWHERE, "cannot write the action to stdout");
    }
    if (refused > 0)
        return BAD_INPUT(NOWHERE, "%d line%s refused, and got no action", refused,
                         refused == 1 ? " was" : "s were");
    return STATUS_OK;
}

static Status serve(void *service) {
    return comm_agree(comm_is_root() ? serve_lines(service) : STATUS_OK);
}

static NestorStatus run_service(Service service) {
    Nestor *nestor = service.actor->call.nestor;
    return call_release(nestor, &service.arena, call_engine(nestor, "act", serve, &service));
}

NestorStatus nestor_actor_serve(NestorActor *actor, FILE *input, FILE *output) {
    return run_service((Service){actor, input, output, .json = false});
}

NestorStatus nestor_actor_serve_json(NestorActor *actor, FILE *input, FILE *output) {
    return run_service((Service){actor, input, output, .json = true});
}
