#include "policy/policy.h"

Policy *policy_create(Memory *memory, PolicyForm form) {
    Policy *policy = ARENA_NEW(memory->arena, Policy, 1);
    policy->form = form;
    policy->weight_count = (size_t)form.horizon * (size_t)form.action_size;
    if (form.kind == POLICY_RECURRENT) {
        policy->input_count = nk_input_count(form.seen_size, form.action_size);
        policy->network = network_layout(&form.shape, policy->input_count, form.action_size);
        policy->weight_count += policy->network.weight_count;
    }
    policy->weight_count += (size_t)form.action_size;
    policy->weights = HOST_ARRAY(memory, float, 1, policy->weight_count);
    policy->centre = HOST_ARRAY(memory, double, 1, policy->input_count);
    policy->scale = HOST_ARRAY(memory, double, 1, policy->input_count);
    return policy;
}

size_t policy_noise_offset(const Policy *policy) {
    return policy->weight_count - (size_t)policy->form.action_size;
}

void policy_initialise(Policy *policy, uint32_t seed) {
    for (size_t i = 0; i < policy->weight_count; i++)
        policy->weights[i] = 0;
    network_initialise(&policy->network, seed, policy->weights);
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
        /* An input that is constant, but for rounding, keeps its scale. */
        if (variance > 1e-11 * mean * mean + 1e-70)
            policy->scale[i] *= pow(cosh(mean) * sinh(sqrt(variance)), rate);
    }
}
