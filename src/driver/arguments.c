#include "driver/arguments.h"

#include "driver/console.h"

#include <ctype.h>
#include <fnmatch.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    struct option option;
    unsigned needs;
} all_options[] = {{{"output", required_argument, NULL, 'o'}, TAKES_OUTPUT},
                   {{"set", required_argument, NULL, 's'}, TAKES_RUN},
                   {{"seed", required_argument, NULL, 'r'}, TAKES_RUN},
                   {{"device", required_argument, NULL, 'd'}, TAKES_RUN},
                   {{"threads", required_argument, NULL, 't'}, TAKES_RUN},
                   {{"policy", required_argument, NULL, 'p'}, TAKES_POLICY},
                   {{"design", required_argument, NULL, 'D'}, TAKES_DESIGN},
                   {{"target", required_argument, NULL, 'c'}, TAKES_TARGET},
                   {{"run", required_argument, NULL, 'R'}, TAKES_RUN_FILE},
                   {{"progress", required_argument, NULL, 'P'}, TAKES_PROGRESS},
                   {{"log", required_argument, NULL, 'l'}, TAKES_LOG},
                   {{"force", no_argument, NULL, 'f'}, TAKES_FORCE},
                   {{"json", no_argument, NULL, 'j'}, 0},
                   {{"help", no_argument, NULL, 'h'}, 0}};

enum { OPTION_COUNT = sizeof all_options / sizeof *all_options };

static void *allocated(void *memory) {
    if (memory)
        return memory;
    fputs("nestor: out of memory\n", stderr);
    exit(NESTOR_FAILED);
}

static bool matches(const char *pattern, const char *word) {
    return fnmatch(pattern, word, 0) == 0;
}

/* NaN unless the whole word is a finite number. */
static double number_in(const char *word) {
    char *end = NULL;
    double number = strtod(word, &end);
    return end != word && !*end && isfinite(number) ? number : NAN;
}

static NestorStatus read_device(Nestor *nestor, NestorDevice *device) {
    static const char *const names[] = {"auto", "cpu", "gpu"};
    for (*device = NESTOR_DEVICE_AUTO; *device <= NESTOR_DEVICE_GPU; ++*device)
        if (strcmp(optarg, names[*device]) == 0)
            return NESTOR_OK;
    return console_refuse(nestor, "--device takes auto, cpu or gpu, not '%s'", optarg);
}

static NestorStatus read_threads(Nestor *nestor, int *threads) {
    double number = number_in(optarg);
    if (number != floor(number) || number < 1 || number > NESTOR_MAX_THREADS)
        return console_refuse(nestor, "--threads takes a whole number from 1 to %d, not '%s'",
                              NESTOR_MAX_THREADS, optarg);
    *threads = (int)number;
    return NESTOR_OK;
}

static void add_assignment(char **assignments, const char *prefix) {
    while (*assignments)
        assignments++;
    if (asprintf(assignments, "%s%s", prefix, optarg) < 0)
        allocated(NULL);
}

static NestorStatus apply_option(Nestor *nestor, int letter, Arguments *arguments) {
    NestorOptions *options = &arguments->options;
    arguments->json |= letter == 'j';
    arguments->help |= letter == 'h';
    options->force |= letter == 'f';
    if (letter == 'o')
        options->output = optarg;
    if (letter == 'p')
        options->policy = optarg;
    if (letter == 'D')
        options->design = optarg;
    if (letter == 'l')
        options->log = optarg;
    if (letter == 'R')
        options->run_file = optarg;
    if (letter == 'P')
        arguments->progress_file = optarg;
    if (letter == 'c')
        options->target = optarg;
    if (letter == 's' || letter == 'r')
        add_assignment(arguments->assignments, letter == 'r' ? "seed=" : "");
    if (letter == 'd')
        return read_device(nestor, &options->device);
    return letter == 't' ? read_threads(nestor, &options->threads) : NESTOR_OK;
}

/* True for a word such as -ksp_monitor, but not for -omy_file. */
static bool is_for_petsc(const char *word) {
    return word[0] == '-' && islower((unsigned char)word[1]) && strchr(word, '_') &&
           (word[1] != 'o' || matches("-options_*", word));
}

/* Moves PETSc's options from the arguments to `words`, each with its value if one follows, and
 * returns the number of arguments left. After `--`, every option is PETSc's. */
static int extract_petsc_options(int argc, char **argv, const char **words) {
    int count = 0;
    int kept = 0;
    bool after_separator = false;
    for (int i = 0; i < argc; i++) {
        bool is_output_path =
            i > 0 && (!strcmp(argv[i - 1], "-o") || !strcmp(argv[i - 1], "--output"));
        bool is_run_file = matches("*.yaml", argv[i]) || matches("*.yml", argv[i]);
        bool is_petsc_value = count > 0 && words[count - 1] == argv[i - 1] &&
                              argv[i - 1][0] == '-' &&
                              (argv[i][0] != '-' || !isnan(number_in(argv[i])));
        if (!is_output_path && !is_run_file &&
            (is_petsc_value || is_for_petsc(argv[i]) || (after_separator && argv[i][0] == '-')))
            words[count++] = argv[i];
        else
            argv[kept++] = argv[i];
        after_separator |= strcmp(argv[i], "--") == 0;
    }
    argv[kept] = NULL;
    return kept;
}

static NestorStatus refuse_option(Nestor *nestor, const char *command, const char *typed,
                                  const struct option *allowed) {
    char spelt[OPTION_COUNT][16];
    const char *names[OPTION_COUNT + 1] = {0};
    for (int i = 0; allowed[i].name; i++) {
        snprintf(spelt[i], sizeof spelt[i], "--%s", allowed[i].name);
        names[i] = spelt[i];
    }
    return console_refuse(nestor, "`%s` has no option %s; %s", command,
                          optopt && typed[1] != '-' ? (char[]){'-', (char)optopt, 0} : typed,
                          nestor_suggest(nestor, names, typed));
}

NestorStatus arguments_parse(Nestor *nestor, int argc, char **argv, unsigned takes,
                             Arguments *arguments) {
    struct option allowed[OPTION_COUNT + 1] = {{0}};
    for (int i = 0, count = 0; i < OPTION_COUNT; i++)
        if ((all_options[i].needs & takes) == all_options[i].needs)
            allowed[count++] = all_options[i].option;
    *arguments = (Arguments){.assignments = allocated(calloc((size_t)argc, sizeof(char *))),
                             .petsc = allocated(calloc((size_t)argc, sizeof(char *)))};
    arguments->options.set = (const char *const *)arguments->assignments;
    arguments->options.petsc = arguments->petsc;
    if (takes & TAKES_PETSC)
        argc = extract_petsc_options(argc, argv, arguments->petsc);
    const char *letters = takes & TAKES_OUTPUT ? ":ho:" : ":h";
    for (int letter = 0; (letter = getopt_long(argc, argv, letters, allowed, NULL)) != -1;) {
        const char *typed = argv[optind - 1];
        if (letter == '?')
            return refuse_option(nestor, argv[0], typed, allowed);
        if (letter == ':' || (optarg && !optarg[0]))
            return console_refuse(nestor, "%s needs a value", typed[0] ? typed : argv[optind - 2]);
        if (apply_option(nestor, letter, arguments) != NESTOR_OK)
            return NESTOR_BAD_INPUT;
    }
    arguments->operand_count = argc - optind;
    arguments->operands = (const char *const *)argv + optind;
    return NESTOR_OK;
}

void arguments_free(Arguments *arguments) {
    for (char **assignment = arguments->assignments; *assignment; assignment++)
        free(*assignment);
    free(arguments->assignments);
    free(arguments->petsc);
}
