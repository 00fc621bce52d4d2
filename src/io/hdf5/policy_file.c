#include "io/hdf5/policy_file.h"

#include "base/progress.h"
#include "io/format_migration.h"
#include "io/hdf5/action_space_file.h"

#include <string.h>

static const char *const part_names[] = {"encoder", "recurrent", "head"};

static Widths *part_of(NetworkShape *shape, int part) {
    Widths *parts[] = {&shape->encoder, &shape->recurrent, &shape->head};
    return parts[part];
}

static Names input_labels(Arena *arena, const Problem *problem, const Policy *policy) {
    Names observations = model_observed(problem->model)->elements;
    Names actions = problem->model->action.elements;
    const char **labels = ARENA_NEW(arena, const char *, policy->input_count);
    for (int i = 0; i < observations.count; i++) {
        labels[i] = observations.name[i];
        labels[observations.count + i] = arena_printf(arena, "change of %s", observations.name[i]);
    }
    const ActionSpace *space = &policy->spec.actions;
    const char **label = labels + 2 * (size_t)observations.count;
    for (int i = 0; i < actions.count; i++) {
        NkActionRange range = space->table.range[i];
        for (int j = 0; j < nk_level_count(range); j++)
            *label++ = nk_is_categorical(range)
                           ? arena_printf(arena, "last %s was %s", actions.name[i],
                                          action_text(arena, space, i,
                                                      space->table.option[range.first_option + j]))
                           : arena_printf(arena, "last level of %s", actions.name[i]);
    }
    *label = "step";
    if (policy->spec.variable_interval)
        labels[policy->history_inputs - 1] = "time since the start";
    Names belief_fields = problem_hidden_names(arena, problem);
    for (int i = 0; i < policy->spec.attention.fields; i++)
        labels[policy->history_inputs + i] = belief_fields.name[i];
    return (Names){policy->input_count, labels};
}

static const char *const support_paths[] = {"/policy/seen_low", "/policy/seen_high",
                                            "/policy/seen_is_whole"};

static void write_support(H5Writer *writer, const ObservedSupport *support) {
    const double *column[] = {&support->low, &support->high, &support->whole};
    for (int i = 0; i < 3; i++)
        h5_array(writer, (H5Array){support_paths[i],
                                   {"/policy/seen"},
                                   ELEMENT_DOUBLE,
                                   .values = column[i],
                                   .stride = sizeof *support / sizeof(double)});
}

static const ObservedSupport *read_support(H5Reader *reader, Arena *arena, int count) {
    const double *column[3];
    for (int i = 0; i < 3; i++)
        column[i] = h5_read_exactly(reader, support_paths[i], (size_t)count);
    ObservedSupport *support = ARENA_NEW(arena, ObservedSupport, count);
    for (int i = 0; column[0] && column[1] && column[2] && i < count; i++)
        support[i] = (ObservedSupport){column[0][i], column[1][i], column[2][i]};
    return support;
}

void policy_write(H5Writer *writer, const Run *run, const Policy *policy) {
    SCOPED_ARENA(arena);
    PolicySpec form = policy->spec;
    h5_text_attribute(writer, "/policy", "kind", policy_kind_names[form.kind]);
    h5_integer_attribute(writer, "/policy", "horizon", form.horizon);
    h5_integer_attribute(writer, "/policy", "interval_action",
                         form.variable_interval ? form.interval_action : -1);
    h5_integer_attribute(writer, "/policy", "blind_start", form.unobserved_start);
    if (form.kind == POLICY_ATTENTION) {
        h5_integer_attribute(writer, "/policy", "attention_width", form.attention.width);
        h5_integer_attribute(writer, "/policy", "attention_heads", form.attention.heads);
        h5_integer_attribute(writer, "/policy", "attention_particles", form.attention.particles);
        h5_label_axis(writer, "/policy/believed", problem_hidden_names(&arena, &run->problem));
    }
    h5_label_axis(writer, "/policy/seen", model_observed(&run->model)->elements);
    if (policy->support)
        write_support(writer, policy->support);
    action_space_write((H5Group){writer, &arena, "/policy"}, run->model.action.elements,
                       &form.actions);
    h5_index_axis(writer, "/policy/weight", 0, 1, policy->weight_count);
    h5_vector(writer, "/policy/weights", "/policy/weight", ELEMENT_FLOAT, policy->weights);
    if (policy_kind_has_network(form.kind)) {
        for (int part = 0; part < 3; part++) {
            const Widths *widths = part_of(&form.shape, part);
            h5_integer_attribute(writer, "/policy",
                                 arena_printf(&arena, "%s_layers", part_names[part]),
                                 widths->count);
            for (int i = 0; i < widths->count; i++)
                h5_integer_attribute(writer, "/policy",
                                     arena_printf(&arena, "%s_width_%d", part_names[part], i),
                                     widths->width[i]);
        }
        h5_label_axis(writer, "/policy/input", input_labels(&arena, &run->problem, policy));
        h5_vector(writer, "/policy/input_centre", "/policy/input", ELEMENT_DOUBLE, policy->centre);
        h5_vector(writer, "/policy/input_scale", "/policy/input", ELEMENT_DOUBLE, policy->scale);
    }
}

void policy_read_arrays(H5Reader *reader, Policy *policy) {
    h5_read_array(reader, "/policy/weights", ELEMENT_FLOAT, policy->weights, policy->weight_count);
    if (!policy_kind_has_network(policy->spec.kind))
        return;
    size_t inputs = (size_t)policy->input_count;
    h5_read_array(reader, "/policy/input_centre", ELEMENT_DOUBLE, policy->centre, inputs);
    h5_read_array(reader, "/policy/input_scale", ELEMENT_DOUBLE, policy->scale, inputs);
}

static AttentionShape read_attention(H5Reader *reader, StoredPolicy *stored) {
    stored->belief_fields = h5_read_labels(reader, "/policy/believed");
    AttentionShape shape = {
        h5_read_integer(reader, "/policy", "attention_particles", NK_VECTOR,
                        ATTENTION_MAX_PARTICLES),
        stored->belief_fields.count,
        h5_read_integer(reader, "/policy", "attention_width", 1, NETWORK_MAX_WIDTH),
        h5_read_integer(reader, "/policy", "attention_heads", 1, NETWORK_MAX_WIDTH)};
    h5_expect(reader, shape.width % shape.heads == 0 && shape.particles % NK_VECTOR == 0);
    return shape;
}

static PolicySpec read_form(H5Reader *reader, Arena *arena, StoredPolicy *stored) {
    Names observations = stored->observations = h5_read_labels(reader, "/policy/seen");
    Names actions = stored->actions = h5_read_labels(reader, "/policy/action");
    int kind = names_find(names_until_null(policy_kind_names),
                          h5_read_text_attribute(reader, "/policy", "kind"));
    kind = kind == POLICY_AUTO ? -1 : kind;
    h5_expect(reader, kind >= 0);
    PolicySpec form = {.kind = kind < 0 ? POLICY_STATIC : (PolicyKind)kind,
                       .observation_size = observations.count,
                       .horizon = h5_read_integer(reader, "/policy", "horizon", 1, 10000000),
                       .actions = action_space_read(reader, arena, "/policy", actions.count)};
    int interval_action =
        h5_read_integer(reader, "/policy", "interval_action", -1, actions.count - 1);
    form.variable_interval = interval_action >= 0;
    form.interval_action = form.variable_interval ? interval_action : 0;
    form.unobserved_start = h5_read_integer(reader, "/policy", "blind_start", 0, 1);
    if (form.kind == POLICY_ATTENTION)
        form.attention = read_attention(reader, stored);
    for (int part = 0; part < 3 && policy_kind_has_network(form.kind); part++) {
        Widths *widths = part_of(&form.shape, part);
        widths->count =
            h5_read_integer(reader, "/policy", arena_printf(arena, "%s_layers", part_names[part]),
                            0, NETWORK_MAX_DEPTH);
        for (int i = 0; i < widths->count; i++)
            widths->width[i] = h5_read_integer(
                reader, "/policy", arena_printf(arena, "%s_width_%d", part_names[part], i), 1,
                NETWORK_MAX_WIDTH);
    }
    return form;
}

static Status check_fields(const Run *run, const char *path, const char *verb, Names stored,
                           Names declared) {
    bool same = stored.count == declared.count;
    for (int i = 0; same && i < stored.count; i++)
        same = strcmp(stored.name[i], declared.name[i]) == 0;
    if (same)
        return STATUS_OK;
    return BAD_INPUT((Location){path, 0},
                     "this policy %s (%s), but the model has (%s); train one for "
                     "this model",
                     verb, names_join(run->arena, stored), names_join(run->arena, declared));
}

static Status check_form(const Run *run, const char *path, const PolicySpec *form) {
    const FieldGroup *action = &run->model.action;
    for (int field = 0; field < action->fields.count; field++) {
        for (int i = action->offset[field]; i < action->offset[field + 1]; i++) {
            const char *stored = action_description(run->arena, &form->actions, i);
            if (strcmp(stored, action_description(run->arena, &run->problem.actions, i)) != 0)
                return BAD_INPUT(run_location(run, arena_printf(run->arena, "actions.%s",
                                                                action->fields.name[field])),
                                 "%s was trained with '%s' %.300s; use that range, or train again",
                                 path, action->elements.name[i], stored);
        }
    }
    if (form->variable_interval != run->problem.variable_interval ||
        form->interval_action != run->problem.interval_action)
        return BAD_INPUT(run_location(run, "time.interval"),
                         "%s was trained with time.interval as %s; use that, or train again", path,
                         form->variable_interval ? action->elements.name[form->interval_action]
                                                 : "a number");
    if (run->problem.horizon > form->horizon && form->kind != POLICY_LOOKAHEAD)
        return BAD_INPUT(run_location(run, "time.horizon"),
                         "%s was trained for %d steps; use no more than that, or train again", path,
                         form->horizon);
    return STATUS_OK;
}

Status policy_read(Arena *arena, const char *path, StoredPolicy *stored) {
    const char *advice = "copy it again, or train again";
    H5Reader *reader = NULL;
    *stored = (StoredPolicy){0};
    TRY(h5_open(arena, path, "policy", &reader));
    migrate_layout(reader);
    PolicySpec form = read_form(reader, arena, stored);
    /* A few attributes can ask for any amount of memory, so first check that the file holds that
     * many weights. */
    h5_expect(reader,
              policy_create(&(Memory){.arena = arena, .counting = true}, form)->weight_count ==
                  h5_read_length(reader, "/policy/weights"));
    TRY(h5_intact(reader, advice));
    Policy *policy = policy_create(&(Memory){.arena = arena}, form);
    policy_read_arrays(reader, policy);
    if (h5_has(reader, support_paths[0]))
        policy->support = read_support(reader, arena, form.observation_size);
    stored->policy = policy;
    stored->candidates = candidates_read(reader, arena, policy);
    return h5_intact(reader, advice);
}

Status policy_without_model(const char *path, const StoredPolicy *stored, const Policy **policy) {
    const Candidates *candidates = &stored->candidates;
    PolicyKind kind = candidates->best_without_model;
    if (kind == POLICY_LOOKAHEAD)
        return BAD_INPUT((Location){path, 0},
                         "this policy is lookahead, which needs the model; use `nestor act "
                         "RUN.yaml --policy %s`, or train another train.policy.kind",
                         path);
    *policy = kind == POLICY_STATIC ? candidates_fixed_design(candidates, stored->policy)
                                    : stored->policy;
    if (candidates->lookahead_lead > 0)
        progress_note("%s: this is its %s policy. Lookahead scored better by %.3g, but needs the "
                      "model; to get it, use `nestor act RUN.yaml --policy %s`",
                      path, policy_kind_names[kind], candidates->lookahead_lead, path);
    return STATUS_OK;
}

Status policy_bind(Run *run, const char *path, StoredPolicy *stored) {
    PolicyKind wanted = (PolicyKind)run->settings.train.policy_kind;
    bool holds_all = stored->candidates.fixed && stored->policy->spec.kind != POLICY_STATIC;
    if (holds_all && (wanted == stored->policy->spec.kind || wanted == POLICY_STATIC ||
                      wanted == POLICY_LOOKAHEAD))
        stored->candidates.winner = wanted;
    if (stored->candidates.winner == wanted && wanted != POLICY_LOOKAHEAD) {
        stored->candidates.best_without_model = wanted;
        stored->candidates.lookahead_lead = 0;
    }
    TRY(check_fields(run, path, "sees", stored->observations,
                     model_observed(&run->model)->elements));
    TRY(check_fields(run, path, "sets", stored->actions, run->model.action.elements));
    TRY(check_form(run, path, &stored->policy->spec));
    if (stored->policy->spec.kind != POLICY_ATTENTION)
        return STATUS_OK;
    run->problem.kernels |= KERNELS_BELIEF;
    if (!problem_admits_density(&run->problem))
        return BAD_INPUT(
            run_location(run, "time.step"),
            "%s reads a belief, and a seen state has no density over several "
            "transitions; %s",
            path, run->problem.substeps > 1 ? "remove time.step" : "set inputs.cut_steps to false");
    return check_fields(run, path, "reads a belief about", stored->belief_fields,
                        problem_hidden_names(run->arena, &run->problem));
}
