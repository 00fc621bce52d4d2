#include "session/selection.h"

#include "base/progress.h"
#include "io/checkpoint.h"
#include "session/fixed_design.h"
#include "session/trial.h"

/* A policy gets GROWTH times the episodes while its place is in doubt. Those of lookahead cost the
 * most, so it starts with the fewest, and ends where the trained policies start. */
enum { FIRST_EPISODES = 16, GROWTH = 4, PILOT_EPISODES = 256, RANDOM_EPISODES = 64 };
enum { MAX_VARIANTS = 2, SHORT_PLAN = 12 };

/* The fixed design first trains for this share of the iterations. It trains in full unless it is
 * then behind by this share of what the best candidate gains over random actions. */
static const double BRIEF_SHARE = 0.2;
static const double HOPELESS_SHARE = 0.25;

/* An error below this share of that gain is not worth more episodes. */
static const double NEGLIGIBLE_SHARE = 0.005;

/* Sets the sizes that are worth trying, cheapest first, and returns their number. A size that the
 * user has set holds in both. */
static int list_variants(const PolicySession *session, LookaheadSizes *sizes) {
    const Run *run = session->run;
    LookaheadSizes variant[MAX_VARIANTS] = {{0}};
    LookaheadSizes defaults =
        policy_session_lookahead(session, run->arena, variant[0]).lookahead->sizes;
    if (run->settings.train.objective != GOAL_REWARD)
        variant[0].depth = 1;
    else if (defaults.scenarios >= LOOKAHEAD_SCENARIOS)
        variant[0].depth = SHORT_PLAN; /* a long plan's noise can hide what its first action does */
    else if (run->model.has_state_noise)
        variant[1].scenarios = LOOKAHEAD_SCENARIOS; /* few scenarios may overlook a risk */
    for (int i = 0; i < MAX_VARIANTS; i++)
        sizes[i] = policy_session_lookahead(session, run->arena, variant[i]).lookahead->sizes;
    return sizes[0].depth < sizes[1].depth || sizes[0].scenarios < sizes[1].scenarios ? 2 : 1;
}

/* Runs more episodes of each variant that is neither clearly the best nor clearly not. `rival` may
 * be NULL. */
static Status race_lookahead(const PolicySession *session, const Trial *rival,
                             LookaheadSizes *chosen, Trial *best) {
    LookaheadSizes sizes[MAX_VARIANTS];
    Trial trial[MAX_VARIANTS] = {{0}};
    int variants = list_variants(session, sizes);
    int first = 0;
    int last = variants - 1;
    int leader = 0;
    bool open = rival || variants > 1;
    for (int episodes = FIRST_EPISODES; open && episodes <= PILOT_EPISODES; episodes *= GROWTH) {
        for (int i = first; i <= last; i++)
            TRY(trial_run(session, policy_session_lookahead(session, session->run->arena, sizes[i]),
                          episodes, "lookahead", &trial[i]));
        leader = first < last && trial_is_ahead(&trial[last], &trial[first], 1) ? last : first;
        /* Variants that are still close by the second round differ too little to matter. */
        if (episodes > FIRST_EPISODES ||
            trial_is_ahead(&trial[leader], &trial[first + last - leader], 2))
            first = last = leader;
        bool behind = rival && trial_is_ahead(rival, &trial[leader], 2.5);
        bool ahead = !rival || trial_is_ahead(&trial[leader], rival, 3);
        open = !behind && (first < last || !ahead);
    }
    *chosen = sizes[leader];
    *best = trial[leader];
    return STATUS_OK;
}

static const char *fixed_output(const Run *run, const char *output) {
    return arena_printf(run->arena, "%s.static", output);
}

static Status try_trained(const PolicySession *session, const Policy *policy, int episodes,
                          Trial *trial) {
    return trial_run(session, (ActionRule){NK_ACT_MEAN, .policy = policy}, episodes,
                     policy->spec.kind == POLICY_STATIC ? "the fixed design" : "the network",
                     trial);
}

/* Leaves the trials of the network and of the fixed design, on the same episodes. */
static Status race_trained(const PolicySession *session, const Policy *network, const char *output,
                           const Policy **design, Trial *trained, Trial *fixed) {
    Trial random = {0};
    TRY(try_trained(session, network, PILOT_EPISODES, trained));
    TRY(trial_run(session, (ActionRule){.mode = NK_ACT_RANDOM}, RANDOM_EPISODES, "random actions",
                  &random));
    TRY(fixed_design_train(session, BRIEF_SHARE, NULL, design));
    TRY(try_trained(session, *design, PILOT_EPISODES, fixed));
    bool hopeless = trial_lead(trained, fixed).mean >=
                        HOPELESS_SHARE * fabs(trial_lead(trained, &random).mean) &&
                    trial_is_ahead(trained, fixed, 3);
    TRY(hopeless ? STATUS_OK
                 : fixed_design_train(session, 1, fixed_output(session->run, output), design));
    const Policy *before = *design;
    TRY(fixed_design_refine(session, design));
    if (hopeless && *design == before)
        return STATUS_OK;
    TRY(try_trained(session, *design, PILOT_EPISODES, fixed));
    Estimate gap = trial_lead(trained, fixed);
    if (fabs(gap.mean) > 4 * gap.standard_error ||
        gap.standard_error <= NEGLIGIBLE_SHARE * fabs(trial_lead(trained, &random).mean))
        return STATUS_OK;
    TRY(try_trained(session, network, GROWTH * PILOT_EPISODES, trained));
    return try_trained(session, *design, GROWTH * PILOT_EPISODES, fixed);
}

static Candidate candidate_of(const Trial *trial) {
    return (Candidate){trial->episodes, trial->value.mean, trial->value.standard_error};
}

Status selection_run(const PolicySession *session, const Policy *network, const char *output,
                     Candidates *candidates) {
    Trial trained = {0};
    Trial fixed = {0};
    Trial lookahead = {0};
    *candidates = (Candidates){.winner = POLICY_LOOKAHEAD, .best_without_model = POLICY_LOOKAHEAD};
    if (!network) {
        TRY(race_lookahead(session, NULL, &candidates->sizes, &lookahead));
        candidates->candidate[POLICY_LOOKAHEAD] = candidate_of(&lookahead);
        return STATUS_OK;
    }
    TRY(race_trained(session, network, output, &candidates->fixed, &trained, &fixed));
    bool fixed_leads = trial_is_ahead(&fixed, &trained, 2);
    const Trial *rival = fixed_leads ? &fixed : &trained;
    candidates->winner = candidates->best_without_model =
        fixed_leads ? POLICY_STATIC : network->spec.kind;
    candidates->candidate[network->spec.kind] = candidate_of(&trained);
    candidates->candidate[POLICY_STATIC] = candidate_of(&fixed);
    if (!session->admits_lookahead)
        return STATUS_OK;
    Status status = race_lookahead(session, rival, &candidates->sizes, &lookahead);
    if (status == STATUS_STOPPED)
        return status;
    if (status != STATUS_OK) {
        progress_note("lookahead is left out, since %s", error_message());
        return STATUS_OK;
    }
    candidates->candidate[POLICY_LOOKAHEAD] = candidate_of(&lookahead);
    /* A trained policy acts faster and needs no model, so it wins a tie. */
    if (trial_is_ahead(&lookahead, rival, 1))
        candidates->winner = POLICY_LOOKAHEAD;
    if (trial_is_ahead(&lookahead, rival, 2))
        candidates->lookahead_lead = trial_lead(&lookahead, rival).mean;
    return STATUS_OK;
}

void selection_clean_up(const Run *run, const char *output) {
    checkpoint_remove(run, fixed_output(run, output));
}

void selection_report(Summary *summary, const Candidates *candidates) {
    Arena *arena = summary->arena;
    const char *listed = "";
    for (PolicyKind kind = 0; kind < POLICY_AUTO; kind++) {
        Candidate candidate = candidates->candidate[kind];
        const char *name = policy_kind_names[kind];
        if (candidate.episodes == 0)
            continue;
        summary_number(summary, arena_printf(arena, "candidates.%s.mean", name), candidate.mean);
        summary_number(summary, arena_printf(arena, "candidates.%s.stderr", name),
                       candidate.standard_error);
        summary_number(summary, arena_printf(arena, "candidates.%s.episodes", name),
                       candidate.episodes);
        listed = arena_printf(arena, "%s%s%s %.4g +- %.2g on %d", listed, *listed ? ", " : "", name,
                              candidate.mean, candidate.standard_error, candidate.episodes);
    }
    if (candidates->fixed && *listed)
        summary_line(summary, "Pilots: %s episodes. The policy is %s.", listed,
                     policy_kind_names[candidates->winner]);
    if (candidates->winner == POLICY_LOOKAHEAD)
        summary_number(summary, "policy.depth", candidates->sizes.depth);
}
