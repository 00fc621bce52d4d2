#include "policy/policy.h"

#include "kernel/network/actions.h"

#include <stdlib.h>

static PolicySpec without_unused_parts(PolicySpec spec) {
    if (spec.kind != POLICY_RECURRENT)
        spec.shape.recurrent = (Widths){0};
    if (spec.kind == POLICY_LINEAR || !policy_kind_has_network(spec.kind))
        spec.shape = (NetworkShape){0};
    if (spec.kind != POLICY_ATTENTION)
        spec.attention = (AttentionShape){0};
    return spec;
}

Policy *policy_create(Memory *memory, PolicySpec spec) {
    Policy *policy = ARENA_NEW(memory->arena, Policy, 1);
    policy->spec = spec = without_unused_parts(spec);
    AttentionShape attention = spec.attention;
    if (policy_kind_has_network(spec.kind)) {
        policy->history_inputs = nk_history_inputs(spec.observation_size, spec.actions.table.levels,
                                                   spec.variable_interval);
        policy->network = network_layout(&spec.shape, policy->history_inputs + attention.width,
                                         spec.actions.table.levels);
    }
    if (spec.kind == POLICY_ATTENTION)
        policy->embedding = network_layout(&(NetworkShape){.encoder = {1, {attention.width}}},
                                           attention.fields, attention.width + attention.heads);
    policy->input_count = policy->history_inputs + attention.fields;
    policy->weight_count =
        policy_plan_offset(policy) + ((size_t)spec.horizon + 1) * (size_t)spec.actions.table.levels;
    policy->weights = HOST_ARRAY(memory, float, 1, policy->weight_count);
    policy->centre = HOST_ARRAY(memory, double, 1, policy->input_count);
    policy->scale = HOST_ARRAY(memory, double, 1, policy->input_count);
    return policy;
}

size_t policy_plan_offset(const Policy *policy) {
    return policy->network.weight_count + policy->embedding.weight_count;
}

size_t policy_noise_offset(const Policy *policy) {
    return policy->weight_count - (size_t)policy->spec.actions.table.levels;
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

double *policy_design(Arena *arena, const Policy *policy) {
    NkActionSpace space = policy->spec.actions.table;
    double *design = ARENA_NEW(arena, double, (size_t)policy->spec.horizon *(size_t)space.size);
    NkActArgs args = {.mode = NK_ACT_MEAN,
                      .space = space,
                      .feedback = ARENA_NEW(arena, float, space.levels),
                      .level = ARENA_NEW(arena, float, space.levels)};
    for (int step = 0; step < policy->spec.horizon; step++) {
        args.plan = NK_ROW(policy->weights + policy_plan_offset(policy), step, space.levels);
        for (int i = 0; i < space.size; i++) {
            SCOPED_ARENA(scratch);
            double value = nk_choose(&args, 0, i);
            double rounded = strtod(arena_printf(&scratch, "%.7g", value), NULL);
            NkActionRange range = space.range[i];
            bool is_free = range.kind == NK_CONTINUOUS &&
                           action_is_allowed(&policy->spec.actions, i, rounded) &&
                           fabs(rounded - value) <= 1e-6 * (range.high - range.low);
            NK_CELL(design, step, space.size, i) = is_free ? rounded : value;
        }
    }
    return design;
}

Interval policy_log_noise_range(const Policy *policy) {
    Interval range = {INFINITY, -INFINITY};
    for (size_t i = policy_noise_offset(policy); i < policy->weight_count; i++)
        range =
            (Interval){fmin(range.low, policy->weights[i]), fmax(range.high, policy->weights[i])};
    return range;
}

void policy_clamp_log_noise(Policy *policy, double log_low, double log_high) {
    for (size_t i = policy_noise_offset(policy); i < policy->weight_count; i++)
        policy->weights[i] = (float)fmin(fmax(policy->weights[i], log_low), log_high);
}

void policy_update_scaling(Policy *policy, const double *moments, double rate) {
    for (int i = 0; i < policy->input_count; i++) {
        const double *sums = NK_ROW(moments, i, 3);
        double mean = sums[1] / sums[0];
        double variance = sums[2] / sums[0] - mean * mean;
        if (!nestor_finite(variance))
            continue;
        policy->centre[i] += rate * sinh(mean) * policy->scale[i];
        /* An input that is constant up to rounding keeps its scale. */
        if (variance > 1e-11 * mean * mean + 1e-70)
            policy->scale[i] *= pow(cosh(mean) * sinh(sqrt(variance)), rate);
    }
}
