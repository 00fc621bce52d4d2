/* The keys of a run file that do not depend on the model. docs/run-file.md describes each. */
#ifndef CONFIG_SETTINGS_H
#define CONFIG_SETTINGS_H

#include "config/tree.h"
#include "policy/policy.h"
#include "smc/filter/bands.h"

/* A setting that is a choice holds an index into one of these lists, which end with NULL. */
extern const char *const stage_reward_names[]; /* NkStageReward, then "auto" */
extern const char *const policy_kind_names[];  /* PolicyKind */
extern const char *const objective_names[];    /* Goal */
extern const char *const train_method_names[]; /* InnerFilterKind */
extern const char *const baseline_names[];
extern const char *const score_method_names[];
extern const char *const linear_solver_names[]; /* LinearSolverKind */

/* A setting that names a method on data holds the name, from one of these lists. It is NULL if the
 * key is left out or is "auto". */
extern const char *const filter_names[], *const fit_filter_names[];
extern const char *const smoother_names[], *const fit_method_names[];

/* A time, which may have been written as a date. */
typedef struct {
    double time;
    const char *date_text; /* the date as written, or NULL for a number */
} TimeSetting;

enum { STAGE_REWARD_AUTO = NK_REWARD_REALISED + 1 };
typedef enum {
    BASELINE_RANDOM,
    BASELINE_PRBS,
    BASELINE_STATIC,
    BASELINE_LOOKAHEAD,
    BASELINE_COUNT
} Baseline;

/* A length of time, or the action that chooses it. */
typedef struct {
    double length;
    const char *action;
} IntervalSetting;

/* A value that goes from `first` to `last` during training. Both are 0 for "auto". */
typedef struct {
    double first, last;
} ScheduleSetting;

typedef struct GivenKey {
    const char *path;
    const struct GivenKey *next;
} GivenKey;

/* "auto" is stored as NaN for a real number, as -1 for a boolean or for an integer that may be 0,
 * and as 0 for any other integer. A name that is left out is NULL. */
typedef struct {
    const GivenKey *given; /* see settings_given */
    const char *model, *priors_from;
    uint32_t seed;
    struct {
        const char *column;
        TimeSetting start;
        double step, end, tolerance, discount;
        IntervalSetting interval;
        int horizon, observe_start;
    } time;
    struct {
        int objective, method, iterations, trajectories, particles, moves, stage_reward;
        double tempering, slew_penalty, learning_rate;
        const Tree *targets; /* a name, or a list of them; NULL for all */
        int common_noise, conditional, backward;
        ScheduleSetting noise;
        int policy_kind;
        NetworkShape shape;
        AttentionShape attention;
        LookaheadSizes lookahead;
    } train;
    struct {
        int size, interaction, resampling, metropolis_steps;
        double threshold;
    } islands;
    struct {
        int episodes, contrasts, samples, particles;
        unsigned baselines; /* a bit for each Baseline */
    } evaluate;
    struct {
        int episodes;
    } simulate;
    struct {
        const char *file, *group;
        int decimal;
    } data;
    struct {
        const char *file;
        int hold, decimal, cut_steps;
    } inputs;
    struct {
        const char *method;
        int particles, replicates, resampling, forecast, iterations;
        int lag, moves; /* lag and moves are for smoothing; the fields below are for filtering */
        int inner_particles, keep_sample;
        double inflation, localisation;
        const Tree *linear;  /* a name, or a list of them; or NULL */
        const Tree *against; /* values of parameters, or NULL */
        Levels quantiles;
    } filter, smooth;
    struct {
        const char *method, *filter;
        int particles, inner_particles, iterations, warmup, chains, starts, replicates;
        int langevin, sweep, forecast, solves;
        double paths, newton_budget;
        Levels quantiles;
    } fit;
    struct {
        const char *method, *filter;
        int particles, replicates, lag;
    } score;
    struct {
        int method, split_space, order, matern, window, iterations, refinements;
        double length, scale, tolerance;
        int spatial_error, samples, variance_samples, save_every;
    } solve;
} Settings;

/* Refuses unknown keys and bad values, and fills in the defaults. */
Status settings_read(Arena *arena, const Tree *root, Settings *settings);

/* The kind of policy that `train` trains, or POLICY_LOOKAHEAD if it trains none. */
static inline PolicyKind settings_trained_kind(const Settings *settings) {
    return settings->train.policy_kind == POLICY_AUTO ? POLICY_RECURRENT
                                                      : (PolicyKind)settings->train.policy_kind;
}

/* Whether the user gave the key or the section at `path`, such as "time.step" or "islands". */
bool settings_given(const Settings *settings, const char *path);
void settings_mark_given(Arena *arena, Settings *settings, const char *path);

/* Puts the settings whose paths start with one of `prefixes` into `root`, in the form that
 * settings_read takes. `prefixes` ends with NULL. If it is NULL itself, writes the settings of
 * episodes. */
void settings_write(Arena *arena, const Settings *settings, const char *const *prefixes,
                    Tree *root);

/* The path of the size, among those that the user set in `sections`, with the largest ratio to its
 * default; or NULL. `sections` ends with NULL. */
const char *settings_largest(const Settings *settings, const char *const *sections);

#endif
