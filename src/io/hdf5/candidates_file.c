#include "io/hdf5/candidates_file.h"

#include "config/setting_table.h"

static const char GROUP[] = "/candidates";
static const char FIXED_WEIGHTS[] = "/candidates/static/weights";

static const struct {
    const char *name;
    size_t offset;
    int limit;
} sizes[] = {{"particles", offsetof(LookaheadSizes, particles), LOOKAHEAD_MAX_PARTICLES},
             {"depth", offsetof(LookaheadSizes, depth), LOOKAHEAD_MAX_DEPTH},
             {"candidates", offsetof(LookaheadSizes, candidates), LOOKAHEAD_MAX_CANDIDATES},
             {"scenarios", offsetof(LookaheadSizes, scenarios), LOOKAHEAD_MAX_SCENARIOS}};

enum { SIZES = sizeof sizes / sizeof *sizes };

const Policy *candidates_fixed_design(const Candidates *candidates, const Policy *policy) {
    return !candidates->fixed && policy->spec.kind == POLICY_STATIC ? policy : candidates->fixed;
}

void candidates_write(H5Writer *writer, const Candidates *candidates) {
    SCOPED_ARENA(arena);
    h5_text_attribute(writer, GROUP, "winner", policy_kind_names[candidates->winner]);
    h5_text_attribute(writer, GROUP, "best_without_model",
                      policy_kind_names[candidates->best_without_model]);
    h5_number_attribute(writer, GROUP, "lookahead_lead", candidates->lookahead_lead);
    for (int i = 0; i < SIZES; i++)
        h5_integer_attribute(writer, "/candidates/lookahead", sizes[i].name,
                             *(const int *)((const char *)&candidates->sizes + sizes[i].offset));
    for (PolicyKind kind = 0; kind < POLICY_AUTO; kind++) {
        Candidate candidate = candidates->candidate[kind];
        const char *group = arena_printf(&arena, "%s/%s", GROUP, policy_kind_names[kind]);
        if (candidate.episodes == 0)
            continue;
        h5_integer_attribute(writer, group, "episodes", candidate.episodes);
        h5_number_attribute(writer, group, "mean", candidate.mean);
        h5_number_attribute(writer, group, "stderr", candidate.standard_error);
    }
    if (!candidates->fixed)
        return;
    const char *axis = "/candidates/static/weight";
    h5_index_axis(writer, axis, 0, 1, candidates->fixed->weight_count);
    h5_vector(writer, FIXED_WEIGHTS, axis, ELEMENT_FLOAT, candidates->fixed->weights);
}

/* The kind must be one that the file holds. */
static PolicyKind read_kind(H5Reader *reader, const char *name, PolicyKind stored, bool has_fixed) {
    int kind = names_find(names_until_null(policy_kind_names),
                          h5_read_text_attribute(reader, GROUP, name));
    bool held =
        kind == (int)stored || kind == POLICY_LOOKAHEAD || (kind == POLICY_STATIC && has_fixed);
    h5_expect(reader, held);
    return held ? (PolicyKind)kind : stored;
}

Candidates candidates_read(H5Reader *reader, Arena *arena, const Policy *policy) {
    PolicySpec spec = policy->spec;
    Candidates candidates = {.winner = spec.kind, .best_without_model = spec.kind};
    if (!h5_has(reader, GROUP))
        return candidates;
    bool has_fixed = h5_has(reader, FIXED_WEIGHTS);
    candidates.winner = read_kind(reader, "winner", spec.kind, has_fixed);
    candidates.best_without_model = read_kind(reader, "best_without_model", spec.kind, has_fixed);
    candidates.lookahead_lead = h5_read_number(reader, GROUP, "lookahead_lead");
    for (int i = 0; i < SIZES; i++)
        *(int *)((char *)&candidates.sizes + sizes[i].offset) =
            h5_read_integer(reader, "/candidates/lookahead", sizes[i].name, 0, sizes[i].limit);
    if (!has_fixed)
        return candidates;
    spec.kind = POLICY_STATIC;
    Policy *fixed = policy_create(&(Memory){.arena = arena}, spec);
    h5_read_array(reader, FIXED_WEIGHTS, ELEMENT_FLOAT, fixed->weights, fixed->weight_count);
    fixed->support = policy->support;
    candidates.fixed = fixed;
    return candidates;
}
