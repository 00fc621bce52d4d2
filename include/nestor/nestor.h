/* The Nestor library. docs/library.md is its manual.
 *
 * All state belongs to a context. The library never prints, exits or installs a signal handler: it
 * reports through return values and callbacks. One thread at a time may use a context. With several
 * ranks, every function that returns a NestorStatus is collective. */
#ifndef NESTOR_NESTOR_H
#define NESTOR_NESTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The values are the program's exit statuses, except that it exits with 1 after NESTOR_FATAL. */
typedef enum {
    NESTOR_OK = 0,
    NESTOR_FAILED = 1,
    NESTOR_BAD_INPUT = 2,
    NESTOR_UNCONVERGED = 3, /* a result was written, but failed its own checks */
    /* The call was abandoned on this rank alone, as when memory ran out. Other ranks may be waiting
     * for this one, so a caller that has several must call nestor_abort. */
    NESTOR_FATAL = 4,
    NESTOR_STOPPED = 75 /* at the request of the callback `interrupted` */
} NestorStatus;

const char *nestor_version(void);

/* ---- Contexts ---- */

typedef struct Nestor Nestor;

typedef enum {
    NESTOR_NOTE,
    NESTOR_ERROR /* one that no status can carry, such as a refused line of nestor_actor_serve */
} NestorLogLevel;

typedef struct {
    const char *label; /* such as "training" */
    double fraction, seconds, seconds_left;
    const char *metric_name; /* NULL if there is no metric */
    double metric;
    bool finished; /* this stage has ended, and only `label` is set */
} NestorProgress;

typedef enum {
    NESTOR_RESUMABLE_BEGIN, /* until NESTOR_RESUMABLE_END, an interruption saves a checkpoint */
    NESTOR_RESUMABLE_END,
    NESTOR_STOPPING,         /* all ranks have learnt of an interruption */
    NESTOR_CHECKPOINT_SAVED, /* sent on the first rank */
    /* These two come from within nestor_handle_signal, before and after it finds the line. */
    NESTOR_CRASH_DETECTED,
    NESTOR_CRASH_EXPLAINED
} NestorEvent;

/* Any field may be left zero. The context then computes in this process alone, and silently. */
typedef struct {
    const int *communicator; /* the ranks to run on, as MPI_Comm_c2f gives them */
    bool use_launcher;       /* without a communicator: run on all tasks of mpirun or srun */

    void *user; /* the first argument of the four callbacks below */
    /* Notes and progress come from the first rank, and progress at most ten times a second. */
    void (*log)(void *user, NestorLogLevel level, const char *message);
    void (*progress)(void *user, const NestorProgress *progress);
    /* Returns whether to stop. `resumable` says whether the same call would then resume the run. */
    bool (*interrupted)(void *user, bool resumable);
    void (*notify)(void *user, NestorEvent event);

    /* Each thread calls this once, before it first runs a model. See nestor_handle_signal. */
    void (*start_thread)(void);
} NestorSetup;

/* Collective. `setup` may be NULL. Returns NULL if there is no memory. MPI is started when it is
 * first needed, unless the caller has started it, and is then finalised at exit. */
Nestor *nestor_create(const NestorSetup *setup);
void nestor_destroy(Nestor *nestor);

int nestor_rank(const Nestor *nestor);

/* The message of the last call that failed, as "file:line: what is wrong". */
const char *nestor_error(const Nestor *nestor);

/* ---- Commands ---- */

/* A column has either numbers, with NaN where one is missing, or text, such as dates or labels. */
typedef struct {
    const char *name;
    const double *numbers;
    const char *const *text;
} NestorColumn;

/* A table in memory. It is read by the same rules as a CSV file. */
typedef struct {
    int columns;
    const NestorColumn *column;
    size_t rows;
} NestorTable;

typedef enum { NESTOR_DEVICE_AUTO, NESTOR_DEVICE_CPU, NESTOR_DEVICE_GPU } NestorDevice;

enum { NESTOR_MAX_THREADS = 1024 };

/* A command ignores the fields that it has no use for. Lists end with NULL. They, and the options,
 * may be NULL. Every rank must give the same options, and nothing here is used after the call. */
typedef struct {
    const char *run_file;
    const char *run_text;   /* the run file's YAML or JSON, in place of reading `run_file` */
    const char *const *set; /* assignments such as "fit.method=nuts", which override the run file */
    const char *model_source;         /* the model's C, in place of the file under `model` */
    const NestorTable *data, *inputs; /* in place of the files under those keys */

    const char *output; /* by default NAME.COMMAND.h5 or the like, in the current folder */
    bool force;         /* replace an existing output, and ignore a checkpoint of another run */
    NestorDevice device;
    int threads; /* for each rank; by default its share of the cores */

    const char *policy;           /* for evaluate, simulate and actors */
    const char *file;             /* for export and plot: the policy or result to read */
    const char *target;           /* for check: hardware to fill the cache for */
    const char *const *petsc;     /* for a PDE: the words of PETSc's command line */
    const char *const *run_files; /* for doctor; by default the examples */
    const char *example;          /* for example: the one to copy to `output`; NULL lists them */
    const char *log;              /* for an experiment: the CSV file to write, or to resume */
    const char *design; /* for evaluate and simulate: a CSV file of actions, in place of a policy */
} NestorOptions;

/* Each does what the command of that name does (docs/commands.md). HDF5 and PETSc are not
 * thread-safe, so a process must run one command at a time. */
NestorStatus nestor_train(Nestor *nestor, const NestorOptions *options);
NestorStatus nestor_evaluate(Nestor *nestor, const NestorOptions *options);
NestorStatus nestor_simulate(Nestor *nestor, const NestorOptions *options);
NestorStatus nestor_filter(Nestor *nestor, const NestorOptions *options);
NestorStatus nestor_smooth(Nestor *nestor, const NestorOptions *options);
NestorStatus nestor_fit(Nestor *nestor, const NestorOptions *options);
NestorStatus nestor_score(Nestor *nestor, const NestorOptions *options);
NestorStatus nestor_solve(Nestor *nestor, const NestorOptions *options);
NestorStatus nestor_export(Nestor *nestor, const NestorOptions *options);
NestorStatus nestor_plot(Nestor *nestor, const NestorOptions *options);
NestorStatus nestor_check(Nestor *nestor, const NestorOptions *options);
NestorStatus nestor_doctor(Nestor *nestor, const NestorOptions *options);
NestorStatus nestor_example(Nestor *nestor, const NestorOptions *options);

/* For a rank that will run no command, as after a mistake in its arguments: the others would wait
 * for it. Fails on every rank, unless all call this with the same `reason`. */
NestorStatus nestor_abstain(Nestor *nestor, const char *reason);

/* The summary of the last command, as the program prints it without and with --json. It is the same
 * on every rank, lasts until the next command, and is empty if the command gave none. */
const char *nestor_summary(const Nestor *nestor);
const char *nestor_summary_json(const Nestor *nestor);

/* The summary's number at a path such as "parameters.beta.estimate", or NaN if there is none. A
 * flag gives 1 or 0. */
double nestor_summary_number(const Nestor *nestor, const char *path);

/* ---- Likelihoods ---- */

typedef struct NestorLikelihood NestorLikelihood;

/* Compiles the model, reads the data, and chooses a filter as nestor_filter would. The parameters
 * that can vary are the fields or elements in `names`. If that is NULL, they are those that have
 * priors, or all if none has. Close a likelihood before its context is destroyed. */
NestorStatus nestor_likelihood_open(Nestor *nestor, const NestorOptions *options,
                                    const char *const *names, NestorLikelihood **likelihood);
void nestor_likelihood_close(NestorLikelihood *likelihood);

typedef struct {
    int size;
    const char *const *name; /* [size] the elements that vary, in the model's order */
    const double *value;     /* [size] from the run file, or NaN */
    const char *method;      /* as in filter.method, or "exact" if nothing random is hidden */
    int particles;           /* 0 if the likelihood has no Monte Carlo error */
    const char *digest;      /* of the model, the data and the settings, but not of `names` */
} NestorLikelihoodInfo;

const NestorLikelihoodInfo *nestor_likelihood_info(const NestorLikelihood *likelihood);

/* Sets log_likelihood[count] for values[count][size]. An impossible point gets -INFINITY. Each
 * point has a filter of its own, with fresh random numbers from the run's seed. */
NestorStatus nestor_likelihood_evaluate(NestorLikelihood *likelihood, int count,
                                        const double *values, double *log_likelihood);

/* ---- Acting on a trained policy, and live experiments ---- */

typedef struct NestorActor NestorActor;

/* Reads options->policy. A run file is optional, unless the policy reads a belief. Close an actor
 * before its context is destroyed. */
NestorStatus nestor_actor_open(Nestor *nestor, const NestorOptions *options, NestorActor **actor);

/* Opens an actor that runs a live experiment on the run file's model. It keeps a posterior, may go
 * on past the horizon, and chooses by lookahead unless options->policy says otherwise. */
NestorStatus nestor_experiment_open(Nestor *nestor, const NestorOptions *options,
                                    NestorActor **actor);

void nestor_actor_close(NestorActor *actor);

typedef struct {
    int observation_size, action_size, horizon;
    const char *const *observation_name, *const *action_name;
    bool unobserved_start; /* the first observation of an episode must be all NaN */
} NestorActorInfo;

const NestorActorInfo *nestor_actor_info(const NestorActor *actor);

/* An action with `choices` is given as the number of its choice, from 0. This returns that choice's
 * name, or NULL for any other action or value. */
const char *nestor_actor_choice(const NestorActor *actor, int action, double value);

/* Starts a new episode. */
NestorStatus nestor_actor_reset(NestorActor *actor);

/* Takes the next observation, with NaN where a value is missing, and sets the action. */
NestorStatus nestor_actor_step(NestorActor *actor, const double *observation, double *action);

/* As nestor_actor_step, for an experiment. `applied` may be NULL. Its values that are not NaN are
 * what was really done in place of the last action. */
NestorStatus nestor_experiment_step(NestorActor *actor, const double *observation,
                                    const double *applied, double *action);

/* The last answer, as the JSON of `nestor act --json`, with an experiment's posterior. It lasts
 * until the next report, and is NULL after NESTOR_FATAL. */
const char *nestor_actor_report(NestorActor *actor);

/* Answer each line of `input` with a line of `output`, as `nestor act` does without and with
 * --json. */
NestorStatus nestor_actor_serve(NestorActor *actor, FILE *input, FILE *output);
NestorStatus nestor_actor_serve_json(NestorActor *actor, FILE *input, FILE *output);

/* ---- For programs and bindings ---- */

/* "did you mean 'x'?" if one of `names` is close to `word`, and otherwise the list of them. The
 * text lasts until the next call on the context. */
const char *nestor_suggest(Nestor *nestor, const char *const *names, const char *word);

/* Logs the last error from one of the ranks that call this, and ends all ranks with status 1. */
void nestor_abort(Nestor *nestor) __attribute__((noreturn));

/* Lets a caller survive a model that crashes or never returns. Call it from handlers, installed
 * with SA_SIGINFO, SA_ONSTACK and SA_NODEFER, of the fault signals and of a timer that ticks in
 * each thread. `info` is the handler's siginfo_t. If the model is at fault, or one call of a block
 * has taken `timeout` seconds of CPU time, this does not return: the library's call ends with
 * NESTOR_FATAL, and a message that names the line. */
void nestor_handle_signal(const void *info, double timeout);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
