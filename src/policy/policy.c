#include "policy/policy.h"

static PolicyForm without_unused_parts(PolicyForm form) {
    if (form.kind != POLICY_RECURRENT)
        form.shape.recurrent = (Widths){0};
    if (form.kind == POLICY_LINEAR || form.kind == POLICY_STATIC)
        form.shape = (NetworkShape){0};
    if (form.kind != POLICY_ATTENTION)
        form.attention = (AttentionShape){0};
    return form;
}

Policy *policy_create(Memory *memory, PolicyForm form) {
    Policy *policy = ARENA_NEW(memory->arena, Policy, 1);
    policy->form = form = without_unused_parts(form);
    AttentionShape attention = form.attention;
    if (form.kind != POLICY_STATIC) {
        policy->history_inputs = nk_history_inputs(form.seen_size, form.action_size, form.timed);
        policy->network =
            network_layout(&form.shape, policy->history_inputs + attention.width, form.action_size);
    }
    if (form.kind == POLICY_ATTENTION)
        policy->embedding = network_layout(&(NetworkShape){.encoder = {1, {attention.width}}},
                                           attention.fields, attention.width + attention.heads);
    policy->input_count = policy->history_inputs + attention.fields;
    policy->weight_count =
        policy_plan_offset(policy) + ((size_t)form.horizon + 1) * (size_t)form.action_size;
    policy->weights = HOST_ARRAY(memory, float, 1, policy->weight_count);
    policy->centre = HOST_ARRAY(memory, double, 1, policy->input_count);
    policy->scale = HOST_ARRAY(memory, double, 1, policy->input_count);
    return policy;
}

size_t policy_plan_offset(const Policy *policy) {
    return policy->network.weight_count + policy->embedding.weight_count;
}

size_t policy_noise_offset(const Policy *policy) {
    return policy->weight_count - (size_t)policy->form.action_size;
}

void policy_initialise(Policy *policy, uint32_t seed) {
    for (size_t i = 0; i < policy->weight_count; i++)
        policy->weights[i] = 0;
    NkBatch batch = {.seed = seed, .activity = NK_TRAINING};
    network_initialise(&policy->network, nk_stream(&batch, NK_FOR_WEIGHTS, 0, 0), policy->weights);
    network_initialise(&policy->embedding, nk_stream(&batch, NK_FOR_WEIGHTS, 1, 0),
                       policy->weights + policy->network.weight_count);
    nk_fill(policy->centre, 0, policy->input_count);
    nk_fill(policy->scale, 1, policy->input_count);
}

Interval policy_log_noise(const Policy *policy) {
    Interval spread = {INFINITY, -INFINITY};
    for (size_t i = policy_noise_offset(policy); i < policy->weight_count; i++)
        spread =
            (Interval){fmin(spread.low, policy->weights[i]), fmax(spread.high, policy->weights[i])};
    return spread;
}

void policy_bound_noise(Policy *policy, double log_low, double log_high) {
    for (size_t i = policy_noise_offset(policy); i < policy->weight_count; i++)
        policy->weights[i] = (float)fmin(fmax(policy->weights[i], log_low), log_high);
}

void policy_track_inputs(Policy *policy, const double *moments, double rate) {
    for (int i = 0; i < policy->input_count; i++) {
        const double *own = NK_ROW(moments, i, 3);
        double mean = own[1] / own[0];
        double variance = own[2] / own[0] - mean * mean;
        if (!nestor_finite(variance))
            continue;
        policy->centre[i] += rate * sinh(mean) * policy->scale[i];
        /* An input that is constant up to rounding keeps its scale. */
        if (variance > 1e-11 * mean * mean + 1e-70)
            policy->scale[i] *= pow(cosh(mean) * sinh(sqrt(variance)), rate);
    }
}
