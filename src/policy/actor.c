#include "policy/actor.h"

static bool has_network(const DevicePolicy *device) {
    return device->policy && policy_kind_has_network(device->policy->spec.kind);
}

static bool has_attention(const DevicePolicy *device) {
    return device->policy && device->policy->spec.kind == POLICY_ATTENTION;
}

DevicePolicy *device_policy_create(Memory *memory, const Policy *policy, NkActionSpace space) {
    DevicePolicy *device = ARENA_NEW(memory->arena, DevicePolicy, 1);
    space.range = memory_upload(memory, space.range, (size_t)space.size, sizeof *space.range);
    space.option = memory_upload(memory, space.option, (size_t)space.options, sizeof(double));
    *device = (DevicePolicy){.policy = policy, .backend = memory->backend, .space = space};
    if (policy) {
        device->weights = DEVICE_ARRAY(memory, float, 1, policy->weight_count);
        device->centre = DEVICE_ARRAY(memory, double, 1, policy->input_count);
        device->scale = DEVICE_ARRAY(memory, double, 1, policy->input_count);
    }
    return device;
}

void device_policy_upload(const DevicePolicy *device) {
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

Actor actor_create(Memory *memory, const DevicePolicy *device, int max_rows, bool learning) {
    const Policy *policy = device->policy;
    Actor actor = {.device = device, .stored_steps = learning ? policy->spec.horizon : 1};
    size_t stored_rows = (size_t)actor.stored_steps * (size_t)max_rows;
    actor.level = DEVICE_ARRAY(memory, float, max_rows, device->space.levels);
    actor.zero_feedback = DEVICE_ARRAY(memory, float, max_rows, device->space.levels);
    actor.mean_score = DEVICE_ARRAY(memory, float, stored_rows, device->space.levels);
    actor.log_sd_score = DEVICE_ARRAY(memory, float, stored_rows, device->space.levels);
    actor.mean_penalty = DEVICE_ARRAY(memory, float, stored_rows, device->space.levels);
    actor.step_total = DEVICE_ARRAY(memory, float, actor.stored_steps, device->space.levels);
    actor.moments = DEVICE_ARRAY(memory, double, policy ? policy->input_count : 0, 3);
    actor.gradient = DEVICE_ARRAY(memory, float, 1, learning ? policy->weight_count : 0);
    if (has_network(device))
        actor.pass = network_pass_create(memory, &policy->network, device->weights, max_rows,
                                         learning ? actor.stored_steps : 0);
    if (has_attention(device))
        actor.attention = attention_create(memory, policy, &actor.pass, max_rows, learning);
    return actor;
}

void actor_start(Actor *actor, NkBatch batch, NkActionMode mode) {
    const DevicePolicy *device = actor->device;
    const Backend *backend = device->backend;
    actor->batch = batch;
    actor->mode = mode;
    if (!has_network(device))
        return;
    backend->zero(backend, actor->level,
                  (size_t)batch.rows * (size_t)device->space.levels * sizeof(float));
    backend->zero(backend, actor->moments,
                  (size_t)device->policy->input_count * 3 * sizeof(double));
    network_start(&actor->pass, batch.rows);
}

static float *scores_at(const Actor *actor, float *scores, int step) {
    return NK_ROW(scores, (size_t)(step % actor->stored_steps) * (size_t)actor->batch.rows,
                  actor->device->space.levels);
}

/* A step's entries of the plan, within the weights or within their gradient. */
static float *plan_at(const DevicePolicy *device, float *weights, int step) {
    return NK_ROW(weights + policy_plan_offset(device->policy), step, device->space.levels);
}

static void read_inputs(const Actor *actor, const NkPaths *paths, int step) {
    const DevicePolicy *device = actor->device;
    const Policy *policy = device->policy;
    NkInputArgs args = {.rows = actor->batch.rows,
                        .step = step,
                        .levels = device->space.levels,
                        .count = policy->history_inputs,
                        .stride = policy->network.layer[0].inputs,
                        .compressed = policy->spec.kind != POLICY_LINEAR,
                        .paths = *paths,
                        .centre = device->centre,
                        .scale = device->scale,
                        .level = actor->level,
                        .input = network_input(&actor->pass, step),
                        .moments = actor->moments};
    launch_read_inputs(device->backend, &args);
    if (has_attention(device))
        attention_forward(&actor->attention, &actor->pass, args);
}

void actor_act(const Actor *actor, const NkPaths *paths, int step) {
    const DevicePolicy *device = actor->device;
    NkActArgs args = {.batch = actor->batch,
                      .step = step,
                      .paths = *paths,
                      .mode = actor->mode,
                      .space = device->space,
                      .feedback = actor->zero_feedback,
                      .level = actor->level,
                      .mean_score = scores_at(actor, actor->mean_score, step),
                      .log_sd_score = scores_at(actor, actor->log_sd_score, step),
                      .mean_penalty = scores_at(actor, actor->mean_penalty, step)};
    if (has_network(device)) {
        read_inputs(actor, paths, step);
        args.feedback = network_forward(&actor->pass, step);
    }
    if (device->design)
        args.given = NK_ROW(device->design, step, device->space.size);
    if (actor->reference_level) {
        args.reference_level = scores_at(actor, actor->reference_level, step);
        args.log_density = scores_at(actor, actor->log_density, step);
    }
    if (device->policy) {
        args.plan = plan_at(device, device->weights, step);
        args.log_sd = device->weights + policy_noise_offset(device->policy);
    }
    launch_act(device->backend, &args);
}

/* Clears the gradient, and then fills in every part of it but the network's. */
static void plan_and_noise_gradient(const Actor *actor, const float *credit) {
    const DevicePolicy *device = actor->device;
    const Backend *backend = device->backend;
    int rows = actor->batch.rows;
    backend->zero(backend, actor->gradient, device->policy->weight_count * sizeof(float));
    int levels = device->space.levels;
    launch_action_gradient(backend,
                           &(NkActionGradientArgs){actor->stored_steps, rows, levels, credit,
                                                   actor->mean_score, actor->log_sd_score,
                                                   actor->mean_penalty});
    launch_sum_rows(backend, &(NkSumRowsArgs){actor->stored_steps, rows, levels, false,
                                              actor->log_sd_score, actor->step_total});
    launch_sum_rows(backend,
                    &(NkSumRowsArgs){1, actor->stored_steps, levels, true, actor->step_total,
                                     actor->gradient + policy_noise_offset(device->policy)});
    /* The plan is a bias for each step. */
    launch_sum_rows(backend,
                    &(NkSumRowsArgs){actor->stored_steps, rows, levels, true, actor->mean_score,
                                     plan_at(device, actor->gradient, 0)});
}

void actor_backward(const Actor *actor, const float *credit, const int *ancestor, int first,
                    int end) {
    if (end == actor->stored_steps)
        plan_and_noise_gradient(actor, credit);
    if (has_network(actor->device))
        network_backward(&actor->pass, actor->mean_score,
                         (Genealogy){first, end, ancestor, actor->batch.island_size},
                         actor->gradient);
    if (has_attention(actor->device))
        attention_backward(&actor->attention, &actor->pass, first, end, actor->gradient);
}
