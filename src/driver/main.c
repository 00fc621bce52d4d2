/* The program's entry point: the table of commands, the usage text and the exit status. */
#include "driver/arguments.h"
#include "driver/console.h"
#include "driver/crash.h"
#include "driver/events.h"
#include "driver/stop.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static bool is_run_file(const char *path) {
    return fnmatch("*.@(yaml|yml|json)", path, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* The operand is a run file, for a live experiment, or else a policy. */
static bool is_experiment(const Arguments *arguments) {
    return is_run_file(arguments->operands[0]);
}

static NestorStatus act(Nestor *nestor, const Arguments *arguments) {
    NestorActor *actor = NULL;
    NestorStatus status = (is_experiment(arguments) ? nestor_experiment_open : nestor_actor_open)(
        nestor, &arguments->options, &actor);
    if (status == NESTOR_OK)
        status =
            (arguments->json ? nestor_actor_serve_json : nestor_actor_serve)(actor, stdin, stdout);
    nestor_actor_close(actor);
    return status;
}

typedef enum {
    ONE_RUN_FILE,
    ANY_RUN_FILES,
    POLICY_OR_RUN_FILE,
    ONE_FILE,
    NAME_AND_FOLDER
} Operands;

typedef struct {
    const char *name;
    NestorStatus (*run)(Nestor *, const NestorOptions *); /* NULL for `act` */
    unsigned takes;
    Operands operands;
    const char *usage; /* the message for a wrong number of operands, unless it takes a run file */
} Command;

enum { WRITES_RESULT = TAKES_PROGRESS | TAKES_RUN | TAKES_OUTPUT | TAKES_FORCE };

static const Command commands[] = {
    {"train", nestor_train, .takes = WRITES_RESULT},
    {"evaluate", nestor_evaluate, .takes = WRITES_RESULT | TAKES_POLICY | TAKES_DESIGN},
    {"simulate", nestor_simulate, .takes = WRITES_RESULT | TAKES_POLICY | TAKES_DESIGN},
    {"filter", nestor_filter, .takes = WRITES_RESULT},
    {"smooth", nestor_smooth, .takes = WRITES_RESULT},
    {"fit", nestor_fit, .takes = WRITES_RESULT | TAKES_PETSC},
    {"score", nestor_score, .takes = WRITES_RESULT},
    {"solve", nestor_solve, .takes = WRITES_RESULT | TAKES_PETSC},
    {"act", NULL, TAKES_RUN | TAKES_RUN_FILE | TAKES_POLICY | TAKES_LOG, POLICY_OR_RUN_FILE,
     "`act` takes one run file or one policy, as in `nestor act pendulum.train.h5`"},
    {"export", nestor_export, TAKES_OUTPUT | TAKES_FORCE, ONE_FILE,
     "`export` takes one policy, or one result with states, as in "
     "`nestor export pendulum.train.h5 -o policy.c`"},
    {"plot", nestor_plot, TAKES_OUTPUT | TAKES_FORCE, ONE_FILE,
     "`plot` takes one file, as in `nestor plot pendulum.train.h5 -o curve.png`"},
    {"check", nestor_check, .takes = TAKES_PROGRESS | TAKES_RUN | TAKES_TARGET},
    {"doctor", nestor_doctor, TAKES_PROGRESS | TAKES_RUN, ANY_RUN_FILES, NULL},
    {"example", nestor_example, TAKES_FORCE, NAME_AND_FOLDER,
     "write `nestor example [NAME [FOLDER]]`"}};

enum { COMMANDS = sizeof commands / sizeof *commands };

static const char USAGE[] =
    "Nestor designs experiments on a model written in C, fits it, controls it, and solves PDEs.\n"
    "\n"
    "  nestor train RUN.yaml                      learn a policy for design or control\n"
    "  nestor evaluate RUN.yaml [--policy FILE]   score a policy beside baselines\n"
    "  nestor simulate RUN.yaml [--policy FILE]   draw episodes as CSV\n"
    "  nestor filter RUN.yaml                     states, forecasts and the likelihood from data\n"
    "  nestor smooth RUN.yaml                     states in the light of all the data\n"
    "  nestor fit RUN.yaml                        parameters from data\n"
    "  nestor score RUN.yaml                      the score and the observed information\n"
    "  nestor solve RUN.yaml [PETSc's options]    a PDE's solution, with error bars\n"
    "  nestor act RUN.yaml [--policy FILE]        a live experiment, with its posterior\n"
    "  nestor act POLICY [--run RUN.yaml]         observations in, actions out, a line at a time\n"
    "  nestor export POLICY [-o policy.c]         write a policy as C\n"
    "  nestor export POLICY -o design.csv         write its fixed design as CSV\n"
    "  nestor export RESULT [-o states.csv]       write the states of filter, smooth or fit as "
    "CSV\n"
    "  nestor plot FILE [-o out.png|out.svg]      draw a policy's training, a result or a CSV\n"
    "  nestor check RUN.yaml [--target NAME]      compile, validate, and say what can be run\n"
    "  nestor doctor [RUN.yaml...]                check and time this machine, and its GPU\n"
    "  nestor example [NAME [FOLDER]]             list the examples, or copy one out\n"
    "\n"
    "  -o, --output FILE       default: NAME.COMMAND.h5, .csv, .c or .png, in the current folder\n"
    "  --set key.path=value    override the run file; may be repeated\n"
    "  --seed N                the same as --set seed=N\n"
    "  --threads N             threads for each rank; default: its share of the cores\n"
    "  --device auto|cpu|gpu   default: auto, which takes a GPU if the run would gain\n"
    "  --json                  print the summary as one JSON object\n"
    "  --design FILE.csv       evaluate or simulate a table of actions, in place of a policy\n"
    "  --log FILE.csv          keep a live experiment's steps as data, and resume from them\n"
    "  --force                 replace an existing output\n"
    "  --progress FILE         append a line to FILE at the first checkpoint; for job scripts\n"
    "  --version, --help\n"
    "\n"
    "The same line runs alone, under mpirun and under srun.\n";

static NestorStatus refuse_run_files(Nestor *nestor, const char *command,
                                     const char *const *operands) {
    char given[1024] = "";
    for (const char *const *operand = operands; *operand; operand++)
        snprintf(given + strlen(given), sizeof given - strlen(given), "%s%s",
                 operand == operands ? "; it was given " : ", ", *operand);
    return console_refuse(nestor, "`%s` takes one run file, as in `nestor %s pendulum.yaml`%s",
                          command, command, given);
}

static NestorStatus bind_act(Nestor *nestor, Arguments *arguments) {
    NestorOptions *options = &arguments->options;
    if (options->device == NESTOR_DEVICE_GPU)
        return console_refuse(nestor, "`act` runs on the CPU; leave out --device");
    if (is_experiment(arguments) && options->run_file)
        return console_refuse(nestor, "`act` has its run file already; leave out --run");
    if (is_experiment(arguments)) {
        options->run_file = arguments->operands[0];
        return NESTOR_OK;
    }
    if (options->policy || options->log)
        return console_refuse(nestor, "--policy and --log are for a live experiment, as in `nestor "
                                      "act RUN.yaml --policy FILE --log FILE.csv`");
    if (!options->run_file && *options->set)
        return console_refuse(nestor, "--set and --seed change a run file; give one with --run");
    options->policy = arguments->operands[0];
    return NESTOR_OK;
}

/* Puts the operands among the options. */
static NestorStatus bind_operands(Nestor *nestor, const Command *command, Arguments *arguments) {
    NestorOptions *options = &arguments->options;
    const char *const *operands = arguments->operands;
    int count = arguments->operand_count;
    bool valid = count == 1;
    switch (command->operands) {
    case ONE_RUN_FILE:
        options->run_file = operands[0];
        return valid ? NESTOR_OK : refuse_run_files(nestor, command->name, operands);
    case ANY_RUN_FILES:
        options->run_files = operands;
        return NESTOR_OK;
    case POLICY_OR_RUN_FILE:
        if (valid)
            return bind_act(nestor, arguments);
        break;
    case ONE_FILE:
        options->file = operands[0];
        break;
    case NAME_AND_FOLDER:
        options->example = operands[0];
        options->output = count == 2 ? operands[1] : NULL;
        valid = count < 2 || (count == 2 && *operands[1]);
    }
    return valid ? NESTOR_OK : console_refuse(nestor, "%s", command->usage);
}

static NestorStatus run_command(Nestor *nestor, const Command *command, Arguments *arguments) {
    if (arguments->help)
        return console_answer(nestor, USAGE);
    if (bind_operands(nestor, command, arguments) != NESTOR_OK)
        return NESTOR_BAD_INPUT;
    if (!crash_install_handlers())
        return console_refuse(
            nestor, "NESTOR_BLOCK_TIMEOUT is '%.100s'; give a number of seconds from 0.1 to 1e9",
            getenv("NESTOR_BLOCK_TIMEOUT"));
    events_start(nestor, arguments->progress_file);
    NestorStatus status =
        command->run ? command->run(nestor, &arguments->options) : act(nestor, arguments);
    bool prints = nestor_rank(nestor) == 0;
    if (prints)
        fputs(arguments->json ? nestor_summary_json(nestor) : nestor_summary(nestor), stdout);
    fflush(stdout);
    if (status == NESTOR_FATAL)
        nestor_abort(nestor);
    if (prints && status != NESTOR_OK && status != NESTOR_UNCONVERGED && *nestor_error(nestor))
        console_log(NULL, NESTOR_ERROR, nestor_error(nestor));
    return status;
}

static NestorStatus dispatch(Nestor *nestor, int argc, char **argv) {
    if (argc < 2)
        return console_refuse(nestor, "give a command; `nestor --help` lists them");
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
        return console_answer(nestor, USAGE);
    if (!strcmp(argv[1], "--version"))
        return console_answer(nestor, "nestor " NESTOR_VERSION "\n");
    const char *names[COMMANDS + 1] = {0};
    for (int i = 0; i < COMMANDS; i++) {
        names[i] = commands[i].name;
        if (strcmp(argv[1], names[i]) != 0)
            continue;
        Arguments arguments;
        NestorStatus status =
            arguments_parse(nestor, argc - 1, argv + 1, commands[i].takes, &arguments);
        status = status == NESTOR_OK ? run_command(nestor, &commands[i], &arguments) : status;
        arguments_free(&arguments);
        return status;
    }
    return console_refuse(nestor, "there is no command '%s'; %s", argv[1],
                          nestor_suggest(nestor, names, argv[1]));
}

int main(int argc, char **argv) {
    stop_listen();
    Nestor *nestor = nestor_create(&(NestorSetup){.use_launcher = true,
                                                  .log = console_log,
                                                  .progress = console_progress,
                                                  .interrupted = stop_requested,
                                                  .notify = events_notify,
                                                  .start_thread = crash_start_thread});
    if (!nestor) {
        fputs("nestor: out of memory\n", stderr);
        return NESTOR_FAILED;
    }
    NestorStatus status = dispatch(nestor, argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) &&
        (status == NESTOR_OK || status == NESTOR_UNCONVERGED)) {
        fputs("nestor: cannot write the summary to stdout\n", stderr);
        status = NESTOR_FAILED;
    }
    nestor_destroy(nestor);
    return (int)status;
}
