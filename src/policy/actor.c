#include "policy/actor.h"

static bool has_network(const DevicePolicy *device) {
    return device->policy && device->policy->form.kind != POLICY_STATIC;
}

static bool attends(const DevicePolicy *device) {
    return device->policy && device->policy->form.kind == POLICY_ATTENTION;
}

DevicePolicy *device_policy_create(Memory *memory, const Policy *policy, const NkActionRange *range,
                                   int action_size) {
    DevicePolicy *device = ARENA_NEW(memory->arena, DevicePolicy, 1);
    *device =
        (DevicePolicy){.policy = policy,
                       .backend = memory->backend,
                       .action_size = action_size,
                       .range = memory_upload(memory, range, (size_t)action_size, sizeof *range)};
    if (policy) {
        device->weights = DEVICE_ARRAY(memory, float, 1, policy->weight_count);
        device->centre = DEVICE_ARRAY(memory, double, 1, policy->input_count);
        device->scale = DEVICE_ARRAY(memory, double, 1, policy->input_count);
    }
    return device;
}

void device_policy_refresh(const DevicePolicy *device) {
    const Policy *policy = device->policy;
    const Backend *backend = device->backend;
    if (!policy)
        return;
    size_t input_bytes = (size_t)policy->input_count * sizeof(double);
    backend->upload(backend, device->weights, policy->weights,
                    policy->weight_count * sizeof(float));
    backend->upload(backend, device->centre, policy->centre, input_bytes);
    backend->upload(backend, device->scale, policy->scale, input_bytes);
}

Actor actor_create(Memory *memory, const DevicePolicy *device, int most_rows, bool learning) {
    const Policy *policy = device->policy;
    Actor actor = {.device = device, .kept = learning ? policy->form.horizon : 1};
    size_t kept_rows = (size_t)actor.kept * (size_t)most_rows;
    actor.level = DEVICE_ARRAY(memory, float, most_rows, device->action_size);
    actor.no_feedback = DEVICE_ARRAY(memory, float, most_rows, device->action_size);
    actor.mean_score = DEVICE_ARRAY(memory, float, kept_rows, device->action_size);
    actor.noise_score = DEVICE_ARRAY(memory, float, kept_rows, device->action_size);
    actor.mean_pull = DEVICE_ARRAY(memory, float, kept_rows, device->action_size);
    actor.step_total = DEVICE_ARRAY(memory, float, actor.kept, device->action_size);
    actor.moments = DEVICE_ARRAY(memory, double, policy ? policy->input_count : 0, 3);
    actor.gradient = DEVICE_ARRAY(memory, float, 1, learning ? policy->weight_count : 0);
    if (has_network(device))
        actor.pass = network_pass_create(memory, &policy->network, device->weights, most_rows,
                                         learning ? actor.kept : 0);
    if (attends(device))
        actor.attention = attention_create(memory, policy, &actor.pass, most_rows, learning);
    return actor;
}

void actor_start(Actor *actor, NkBatch batch, NkActing acting) {
    const DevicePolicy *device = actor->device;
    const Backend *backend = device->backend;
    actor->batch = batch;
    actor->acting = acting;
    if (!has_network(device))
        return;
    backend->zero(backend, actor->level,
                  (size_t)batch.rows * (size_t)device->action_size * sizeof(float));
    backend->zero(backend, actor->moments,
                  (size_t)device->policy->input_count * 3 * sizeof(double));
    network_start(&actor->pass, batch.rows);
}

static float *scores_at(const Actor *actor, float *scores, int step) {
    return NK_ROW(scores, (size_t)(step % actor->kept) * (size_t)actor->batch.rows,
                  actor->device->action_size);
}

/* A step's entries of the plan, within the weights or within their gradient. */
static float *plan_at(const DevicePolicy *device, float *weights, int step) {
    return NK_ROW(weights + policy_plan_offset(device->policy), step, device->action_size);
}

static void read_inputs(const Actor *actor, const NkPaths *paths, int step) {
    const DevicePolicy *device = actor->device;
    const Policy *policy = device->policy;
    NkInputArgs args = {.rows = actor->batch.rows,
                        .step = step,
                        .count = policy->history_inputs,
                        .stride = policy->network.layer[0].inputs,
                        .compressed = policy->form.kind != POLICY_LINEAR,
                        .paths = *paths,
                        .centre = device->centre,
                        .scale = device->scale,
                        .level = actor->level,
                        .input = network_input(&actor->pass, step),
                        .moments = actor->moments};
    launch_read_inputs(device->backend, &args);
    if (attends(device))
        attention_forward(&actor->attention, &actor->pass, args);
}

void actor_act(const Actor *actor, const NkPaths *paths, int step) {
    const DevicePolicy *device = actor->device;
    NkActArgs args = {.batch = actor->batch,
                      .step = step,
                      .paths = *paths,
                      .acting = actor->acting,
                      .range = device->range,
                      .feedback = actor->no_feedback,
                      .level = actor->level,
                      .mean_score = scores_at(actor, actor->mean_score, step),
                      .noise_score = scores_at(actor, actor->noise_score, step),
                      .mean_pull = scores_at(actor, actor->mean_pull, step)};
    if (has_network(device)) {
        read_inputs(actor, paths, step);
        args.feedback = network_forward(&actor->pass, step);
    }
    if (actor->script) {
        args.script = scores_at(actor, actor->script, step);
        args.log_density = scores_at(actor, actor->log_density, step);
    }
    if (device->policy) {
        args.plan = plan_at(device, device->weights, step);
        args.log_noise = device->weights + policy_noise_offset(device->policy);
    }
    launch_act(device->backend, &args);
}

/* Clears the gradient, and then fills in every part of it but the network's. */
static void learn_plan_and_noise(const Actor *actor, const float *credit) {
    const DevicePolicy *device = actor->device;
    const Backend *backend = device->backend;
    int rows = actor->batch.rows;
    backend->zero(backend, actor->gradient, device->policy->weight_count * sizeof(float));
    int actions = device->action_size;
    launch_action_gradient(backend, &(NkActionGradientArgs){actor->kept, rows, actions, credit,
                                                            actor->mean_score, actor->noise_score,
                                                            actor->mean_pull});
    launch_sum_rows(backend, &(NkSumRowsArgs){actor->kept, rows, actions, false, actor->noise_score,
                                              actor->step_total});
    launch_sum_rows(backend,
                    &(NkSumRowsArgs){1, actor->kept, actions, true, actor->step_total,
                                     actor->gradient + policy_noise_offset(device->policy)});
    /* The plan is a bias for each step. */
    launch_sum_rows(backend, &(NkSumRowsArgs){actor->kept, rows, actions, true, actor->mean_score,
                                              plan_at(device, actor->gradient, 0)});
}

void actor_learn(const Actor *actor, const float *credit, const int *ancestor, int first, int end) {
    if (end == actor->kept)
        learn_plan_and_noise(actor, credit);
    if (has_network(actor->device))
        network_backward(&actor->pass, actor->mean_score,
                         (Lineage){first, end, ancestor, actor->batch.island_size},
                         actor->gradient);
    if (attends(actor->device))
        attention_backward(&actor->attention, &actor->pass, first, end, actor->gradient);
}
