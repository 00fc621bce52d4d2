#include "driver/options.h"

#include "comm/cores.h"

#include <ctype.h>
#include <getopt.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 1024 };

static const struct {
    struct option option;
    unsigned needs;
} all_options[] = {{{"output", required_argument, NULL, 'o'}, TAKES_OUTPUT},
                   {{"set", required_argument, NULL, 's'}, TAKES_RUN},
                   {{"seed", required_argument, NULL, 'r'}, TAKES_RUN},
                   {{"device", required_argument, NULL, 'd'}, TAKES_RUN},
                   {{"threads", required_argument, NULL, 't'}, TAKES_RUN},
                   {{"policy", required_argument, NULL, 'p'}, TAKES_POLICY},
                   {{"target", required_argument, NULL, 'c'}, TAKES_TARGET},
                   {{"run", required_argument, NULL, 'R'}, TAKES_RUN_FILE},
                   {{"progress", required_argument, NULL, 'P'}, USES_RANKS},
                   {{"force", no_argument, NULL, 'f'}, TAKES_FORCE},
                   {{"json", no_argument, NULL, 'j'}, 0},
                   {{"help", no_argument, NULL, 'h'}, 0}};

enum { OPTION_COUNT = sizeof all_options / sizeof *all_options };

static Status read_device(const char *text, DeviceChoice *device) {
    int index = names_find((Names){3, (const char *const[]){"auto", "cpu", "gpu"}}, text);
    if (index < 0)
        return BAD_INPUT(NOWHERE, "--device takes auto, cpu or gpu, not '%s'", text);
    *device = (DeviceChoice)index;
    return STATUS_OK;
}

static Status read_threads(const char *text, int *threads) {
    double number = 0;
    if (!text_to_number(text, &number) || number != floor(number) || number < 1 ||
        number > MAX_THREADS)
        return BAD_INPUT(NOWHERE, "--threads takes a whole number from 1 to %d, not '%s'",
                         MAX_THREADS, text);
    *threads = (int)number;
    return STATUS_OK;
}

static Status apply_option(Arena *arena, int letter, const char **assignments, Options *options) {
    options->json |= letter == 'j';
    options->force |= letter == 'f';
    options->help |= letter == 'h';
    if (letter == 'o')
        options->output = optarg;
    if (letter == 'p')
        options->policy = optarg;
    if (letter == 'R')
        options->run_file = optarg;
    if (letter == 'P')
        options->progress_file = optarg;
    if (letter == 'c')
        options->target = optarg;
    if (letter == 's' || letter == 'r')
        assignments[options->assignments.count++] =
            arena_printf(arena, "%s%s", letter == 'r' ? "seed=" : "", optarg);
    if (letter == 'd')
        return read_device(optarg, &options->device);
    return letter == 't' ? read_threads(optarg, &options->threads) : STATUS_OK;
}

/* True for a word such as -ksp_monitor, but not for -omy_file. */
static bool is_for_petsc(const char *word) {
    return word[0] == '-' && islower((unsigned char)word[1]) && strchr(word, '_') &&
           (word[1] != 'o' || starts_with(word, "-options_"));
}

/* Removes PETSc's options from the arguments, each with its value if one follows, and returns them.
 * After `--`, every option is PETSc's. */
static Names extract_petsc_options(Arena *arena, int *argc, char **argv) {
    const char **words = ARENA_NEW(arena, const char *, *argc);
    Names petsc = {0, words};
    int kept = 0;
    bool after_separator = false;
    for (int i = 0; i < *argc; i++) {
        double number = 0;
        bool is_output_path =
            i > 0 && (!strcmp(argv[i - 1], "-o") || !strcmp(argv[i - 1], "--output"));
        bool is_run_file = ends_with(argv[i], ".yaml") || ends_with(argv[i], ".yml");
        bool is_petsc_value = petsc.count > 0 && words[petsc.count - 1] == argv[i - 1] &&
                              argv[i - 1][0] == '-' &&
                              (argv[i][0] != '-' || text_to_number(argv[i], &number));
        if (!is_output_path && !is_run_file &&
            (is_petsc_value || is_for_petsc(argv[i]) || (after_separator && argv[i][0] == '-')))
            words[petsc.count++] = argv[i];
        else
            argv[kept++] = argv[i];
        after_separator |= strcmp(argv[i], "--") == 0;
    }
    *argc = kept;
    return petsc;
}

Status options_parse(Arena *arena, int argc, char **argv, unsigned takes, Options *options) {
    struct option allowed[OPTION_COUNT + 1] = {{0}};
    const char *long_names[OPTION_COUNT];
    Names names = {0, long_names};
    for (int i = 0; i < OPTION_COUNT; i++) {
        if ((all_options[i].needs & takes) == all_options[i].needs) {
            allowed[names.count] = all_options[i].option;
            long_names[names.count++] = arena_printf(arena, "--%s", all_options[i].option.name);
        }
    }
    const char **assignments = ARENA_NEW(arena, const char *, argc);
    *options = (Options){.command = argv[0], .assignments = {0, assignments}};
    if (takes & TAKES_PETSC)
        options->petsc = extract_petsc_options(arena, &argc, argv);
    const char *letters = takes & TAKES_OUTPUT ? ":ho:" : ":h";
    for (int letter = 0; (letter = getopt_long(argc, argv, letters, allowed, NULL)) != -1;) {
        const char *typed = argv[optind - 1];
        if (letter == '?')
            return BAD_INPUT(NOWHERE, "`%s` has no option %s; %s", argv[0],
                             optopt && typed[1] != '-' ? arena_printf(arena, "-%c", optopt) : typed,
                             names_suggest(arena, names, typed));
        if (letter == ':' || (optarg && !optarg[0]))
            return BAD_INPUT(NOWHERE, "%s needs a value", typed[0] ? typed : argv[optind - 2]);
        TRY(apply_option(arena, letter, assignments, options));
    }
    options->operands = (Names){argc - optind, (const char *const *)argv + optind};
    return STATUS_OK;
}

int options_threads(const Options *options) {
    int cores = cores_of_rank();
    if (options->threads > 0)
        return options->threads;
    return getenv("OMP_NUM_THREADS") && omp_get_max_threads() < cores ? omp_get_max_threads()
                                                                      : cores;
}
