/* The program's entry point: the table of commands, the usage text and the exit status. */
#include "comm/comm.h"
#include "comm/meter.h"
#include "driver/commands.h"
#include "driver/launch.h"
#include "driver/stop.h"

#include <stdio.h>
#include <string.h>

enum { WRITES_RESULT = USES_RANKS | TAKES_RUN | TAKES_OUTPUT | TAKES_FORCE };

static const struct {
    const char *name;
    Status (*run)(Arena *, const Options *);
    unsigned takes;
} commands[] = {{"train", command_train, WRITES_RESULT},
                {"evaluate", command_evaluate, WRITES_RESULT | TAKES_POLICY},
                {"simulate", command_simulate, WRITES_RESULT | TAKES_POLICY},
                {"filter", command_filter, WRITES_RESULT},
                {"smooth", command_smooth, WRITES_RESULT},
                {"fit", command_fit, WRITES_RESULT | TAKES_PETSC},
                {"score", command_score, WRITES_RESULT},
                {"solve", command_solve, WRITES_RESULT | TAKES_PETSC},
                {"act", command_act, TAKES_RUN | TAKES_RUN_FILE},
                {"export", command_export, TAKES_OUTPUT | TAKES_FORCE},
                {"plot", command_plot, TAKES_OUTPUT | TAKES_FORCE},
                {"check", command_check, USES_RANKS | TAKES_RUN | TAKES_TARGET},
                {"doctor", command_doctor, USES_RANKS | TAKES_RUN},
                {"example", command_example, TAKES_FORCE}};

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
    "  nestor act POLICY [--run RUN.yaml]         observations in, actions out, a line at a time\n"
    "  nestor export POLICY [-o policy.c]         write a policy as C\n"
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
    "  --force                 replace an existing output\n"
    "  --progress FILE         append a line to FILE at the first checkpoint; for job scripts\n"
    "  --version, --help\n"
    "\n"
    "The same line runs alone, under mpirun and under srun.\n";

static Status print_on_root(const char *text) {
    if (comm_is_root())
        fputs(text, stdout);
    return STATUS_OK;
}

static Status dispatch(Arena *arena, int argc, char **argv) {
    if (argc < 2)
        return BAD_INPUT(NOWHERE, "give a command; `nestor --help` lists them");
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
        return print_on_root(USAGE);
    if (!strcmp(argv[1], "--version"))
        return print_on_root("nestor " NESTOR_VERSION "\n");
    const char *command_names[COMMANDS];
    for (int i = 0; i < COMMANDS; i++)
        command_names[i] = commands[i].name;
    Names names = {COMMANDS, command_names};
    int index = names_find(names, argv[1]);
    if (index < 0)
        return BAD_INPUT(NOWHERE, "there is no command '%s'; %s", argv[1],
                         names_suggest(arena, names, argv[1]));
    Options options;
    TRY(options_parse(arena, argc - 1, argv + 1, commands[index].takes, &options));
    if (options.help)
        return print_on_root(USAGE);
    TRY(commands[index].takes & USES_RANKS ? launch_check(arena, &options) : STATUS_OK);
    return commands[index].run(arena, &options);
}

int main(int argc, char **argv) {
    clock_seconds();
    stop_listen();
    comm_start();
    Arena arena = {0};
    Status status = dispatch(&arena, argc, argv);
    bool failed = status != STATUS_OK && status != STATUS_UNCONVERGED;
    if (fflush(stdout) != 0 && !failed) {
        status = FAILED(NOWHERE, "cannot write the summary to stdout");
        failed = true;
    }
    if (failed && comm_is_root() && error_message()[0])
        fprintf(stderr, "%s\n", error_message());
    arena_release(&arena);
    comm_finish();
    return (int)status;
}
