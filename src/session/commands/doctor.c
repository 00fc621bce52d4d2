/* `doctor`: checks and times the machine, and compares the GPU with the CPU on some run files. */
#include "base/embedded.h"
#include "base/progress.h"
#include "comm/comm.h"
#include "comm/cores.h"
#include "cpu/cpu.h"
#include "model/compiler.h"
#include "session/commands/commands.h"
#include "session/inference_session.h"
#include "session/run_reader.h"
#include "tools/doctor/comparison.h"
#include "tools/doctor/probes.h"

#include <errno.h>
#include <string.h>

typedef struct {
    Summary *summary;
    const NestorOptions *options;
    const char *why_no_gpu; /* NULL until a GPU has been ruled out */
    Agreement worst[OPERATIONS];
    const char *disagreement; /* the first difference between the devices, or NULL */
} Doctor;

static const DeviceTest *device_test_for(const Run *run) {
    return run->model.is_pde          ? &pde_device_test
           : run_is_for_episodes(run) ? &episode_device_test
                                      : &data_device_test;
}

static Status bind_problem(InferenceSession *session) {
    Run *run = &session->run;
    if (run->model.is_pde) {
        /* The PDE module reads the rest of the run file when it solves. */
        run->problem.model = &run->model;
        return STATUS_OK;
    }
    if (run_is_for_episodes(run))
        return run_bind_episodes(run, PREFER_PRIOR);
    TRY(inference_session_bind(session, "fit", PREFER_BOTH, 0));
    run->problem.kernels |= INFERENCE_ALL_KERNELS | KERNELS_ENSEMBLE;
    return STATUS_OK;
}

static Status write_examples(Arena *arena, Names *run_files) {
    const char *folder = NULL;
    TRY(build_temp_folder(arena, &folder));
    int files = 0;
    while (embedded_examples[files].path)
        files++;
    const char **paths = ARENA_NEW(arena, const char *, files);
    *run_files = (Names){0, paths};
    for (const EmbeddedFile *file = embedded_examples; file->path; file++) {
        const char *path = arena_printf(arena, "%s/%s", folder, file->path);
        if (!file_create(path, file->contents))
            return FAILED((Location){path, 0}, "cannot write: %s; set TMPDIR", strerror(errno));
        if (strstr(file->path, ".yaml"))
            paths[run_files->count++] = path;
    }
    return STATUS_OK;
}

/* Times a build that bypasses the cache, since a cached one would hide a missing compiler. */
static Status report_compiler(Summary *summary, const Run *run) {
    Recipe recipe = kernels_recipe(run->arena, &run->problem, run->target);
    Build build;
    double started = clock_seconds();
    TRY(comm_agree(comm_is_root() ? build_compile(run->arena, &recipe, &build) : STATUS_OK));
    double seconds = clock_seconds() - started;
    summary_text(summary, "compiler.name", compiler_name());
    summary_number(summary, "compiler.seconds", seconds);
    summary_line(summary, "%-9s %s built a model for %s in %.1f s", "compiler", compiler_name(),
                 kernels_target_name(run->target), seconds);
    return STATUS_OK;
}

static Status report_probes(Summary *summary, const Run *run) {
    const Backend *backend = run->backend;
    Arena *arena = summary->arena;
    Probes probes;
    TRY(probes_run(backend, &probes));
    const char *link = backend->reduce ? "NCCL" : "MPI";
    const char *key = arena_printf(arena, "probes.%s", backend->name);
    summary_text(summary, arena_printf(arena, "%s.link", key), backend->reduce ? "nccl" : "mpi");
    summary_number(summary, arena_printf(arena, "%s.product_gflops", key), probes.product_gflops);
    summary_number(summary, arena_printf(arena, "%s.sum_seconds", key), probes.sum_seconds);
    summary_number(summary, arena_printf(arena, "%s.link_bytes_per_second", key),
                   probes.link_bytes_per_second);
    if (backend->hardware)
        summary_line(summary, "%-9s %s: %.0f GFLOP/s", "GPU", backend->hardware,
                     probes.product_gflops);
    else
        summary_line(summary, "%-9s %s: %.0f GFLOP/s on one core", "BLAS", cpu_blas_name(),
                     probes.product_gflops);
    summary_line(summary, "%-9s %d rank%s by %s: a sum in %.1f us, and %s/s to the next",
                 backend->hardware ? "GPU link" : "MPI", comm_size(), comm_size() == 1 ? "" : "s",
                 link, 1e6 * probes.sum_seconds, text_of_bytes(probes.link_bytes_per_second).text);
    return STATUS_OK;
}

/* Copies the run, and gives the copy a back end on `device`. */
static Status place_copy(const Run *run, NestorDevice device, Run *copy) {
    NestorOptions *options = (NestorOptions *)arena_copy(run->arena, run->options, sizeof *options);
    options->device = device;
    *copy = *run;
    copy->options = options;
    PolicySession session;
    ResourceRequest request = device_test_for(run) == &episode_device_test &&
                                      policy_session_open(copy, &session) == STATUS_OK
                                  ? policy_session_training_request(&session)
                                  : (ResourceRequest){0};
    request.quiet = request.force_nccl = true;
    return placement_choose(copy, request);
}

/* `gpu` is NULL if there is no GPU, as in report_model. */
static Status report_machine(Doctor *doctor, const Run *cpu, const Run *gpu) {
    Summary *summary = doctor->summary;
    TRY(report_compiler(summary, cpu));
    TRY(report_probes(summary, cpu));
    if (gpu) {
        summary_text(summary, "gpu", arena_printf(summary->arena, "%s", gpu->backend->hardware));
        TRY(report_probes(summary, gpu));
    } else {
        summary_text(summary, "gpu_reason", doctor->why_no_gpu);
        summary_line(summary, "%-9s none: %s", "GPU", doctor->why_no_gpu);
    }
    summary_line(summary, "\n%-24s %14s%s", "model", "CPU sweeps/s",
                 gpu ? "   GPU sweeps/s   gradient error   agrees" : "");
    return STATUS_OK;
}

static void accumulate_worst(Doctor *doctor, const Comparison *comparison) {
    for (int i = 0; i < OPERATIONS; i++) {
        Agreement agreement = comparison->operation[i];
        Agreement *worst = &doctor->worst[i];
        *worst =
            (Agreement){worst->calls + agreement.calls, fmax(worst->max_error, agreement.max_error),
                        fmax(worst->mismatch_fraction, agreement.mismatch_fraction)};
    }
}

/* `missing` is shown for a value that does not apply, which is NaN. */
static const char *format_cell(Arena *arena, double value, bool scientific, const char *missing) {
    return isnan(value) ? missing : arena_printf(arena, scientific ? "%.1e" : "%.1f", value);
}

static Status report_model(Doctor *doctor, const Run *cpu, const Run *gpu) {
    Summary *summary = doctor->summary;
    Arena *arena = summary->arena;
    const char *file = path_name(cpu->run_path);
    const char *name = arena_copy(arena, file, strcspn(file, "."));
    const char *key = arena_printf(arena, "models.%s", name);
    const DeviceTest *test = device_test_for(cpu);
    const char *no_rate_reason = test == &data_device_test ? "has no density" : "cannot train";
    double cpu_rate = NAN;
    double gpu_rate = NAN;
    TRY(test->measure_rate(cpu, &cpu_rate));
    summary_number(summary, arena_printf(arena, "%s.cpu_sweeps_per_second", key), cpu_rate);
    if (!gpu) {
        summary_line(summary, "%-24s %14s", name,
                     format_cell(arena, cpu_rate, false, no_rate_reason));
        return STATUS_OK;
    }
    progress_note("comparing %s on the CPU and the GPU", name);
    Comparison comparison;
    TRY(compare_devices(cpu, gpu, &comparison));
    TRY(test->measure_rate(gpu, &gpu_rate));
    accumulate_worst(doctor, &comparison);
    const char *mismatch = comparison.mismatch;
    if (mismatch && !doctor->disagreement)
        doctor->disagreement = arena_printf(arena, "%s of %s", mismatch, name);
    summary_number(summary, arena_printf(arena, "%s.gpu_sweeps_per_second", key), gpu_rate);
    summary_number(summary, arena_printf(arena, "%s.gradient_error", key), comparison.error);
    summary_flag(summary, arena_printf(arena, "%s.agrees", key), !mismatch);
    summary_line(summary, "%-24s %14s %14s %16s   %s", name,
                 format_cell(arena, cpu_rate, false, no_rate_reason),
                 format_cell(arena, gpu_rate, false, no_rate_reason),
                 format_cell(arena, comparison.error, true, "-"), mismatch ? "NO" : "yes");
    return STATUS_OK;
}

static Status examine_run_file(Arena *arena, Doctor *doctor, Names run_files, int index) {
    NestorOptions options = *doctor->options;
    options.run_file = run_files.name[index];
    InferenceSession session = {0};
    Run *run = &session.run;
    Run cpu;
    Run gpu_run;
    const Run *gpu = NULL;
    TRY(run_read(arena, &options, run));
    TRY(bind_problem(&session));
    if (!doctor->why_no_gpu) {
        Status status = place_copy(run, NESTOR_DEVICE_GPU, &gpu_run);
        /* With --device auto, the lack of a usable GPU is reported, and is not a failure. */
        TRY(index == 0 && options.device == NESTOR_DEVICE_AUTO ? STATUS_OK : status);
        if (status == STATUS_OK)
            gpu = &gpu_run;
        else
            doctor->why_no_gpu = arena_printf(doctor->summary->arena, "%s", error_reason());
    }
    TRY(place_copy(run, NESTOR_DEVICE_CPU, &cpu));
    TRY(index == 0 ? report_machine(doctor, &cpu, gpu) : STATUS_OK);
    return report_model(doctor, &cpu, gpu);
}

/* The scan kernels are compared by whole solves instead. */
static bool is_compared(int operation) {
#define AND_IS_NOT(name, ...) &&operation != KERNEL_##name
    return true NK_SCAN_KERNELS(AND_IS_NOT) NK_CPU_ONLY_KERNELS(AND_IS_NOT);
#undef AND_IS_NOT
}

static void report_operations(Doctor *doctor) {
    Summary *summary = doctor->summary;
    summary_line(summary, "\n%-24s %14s %14s %16s", "kernel", "calls", "largest error",
                 "share differing");
    for (int i = 0; i < OPERATIONS; i++) {
        Agreement worst = doctor->worst[i];
        if (!is_compared(i))
            continue;
        const char *key = arena_printf(summary->arena, "kernels.%s", lockstep_operation_name(i));
        summary_number(summary, arena_printf(summary->arena, "%s.calls", key), worst.calls);
        summary_number(summary, arena_printf(summary->arena, "%s.error", key), worst.max_error);
        summary_number(summary, arena_printf(summary->arena, "%s.differing", key),
                       worst.mismatch_fraction);
        summary_line(summary, "%-24s %14.0f %14.1e %16.2g", lockstep_operation_name(i), worst.calls,
                     worst.max_error, worst.mismatch_fraction);
    }
}

Status command_doctor(Arena *arena, const NestorOptions *options, Summary *summary) {
    Doctor doctor = {summary, options,
                     .why_no_gpu =
                         options->device == NESTOR_DEVICE_CPU ? "--device cpu was given" : NULL};
    Names run_files = names_until_null(options->run_files);
    if (run_files.count == 0)
        TRY(comm_agree(write_examples(arena, &run_files)));
    Status status = STATUS_OK;
    for (int i = 0; i < run_files.count && status == STATUS_OK; i++) {
        SCOPED_ARENA(scratch);
        status = examine_run_file(&scratch, &doctor, run_files, i);
    }
    /* After a failure, still report whatever was found before it. */
    TRY(summary->table[0] ? STATUS_OK : status);
    if (!doctor.why_no_gpu)
        report_operations(&doctor);
    int cores = cores_of_rank();
    int threads = options->threads > 0 ? options->threads : cores;
    Backend used = {.name = doctor.why_no_gpu ? "cpu" : "gpu", .workers = threads};
    summary_finish(summary, &used, NULL);
    TRY(status);
    return doctor.disagreement
               ? FAILED(NOWHERE, "the GPU disagrees with the CPU in %s; use --device cpu",
                        doctor.disagreement)
               : STATUS_OK;
}
