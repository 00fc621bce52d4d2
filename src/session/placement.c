#include "session/placement.h"

#include "base/limits.h"
#include "base/progress.h"
#include "comm/comm.h"
#include "cpu/cpu.h"
#include "session/modules.h"
#include "tools/doctor/comparison.h"

#include <stdlib.h>

/* The time estimates are rough, so a GPU is used only if it is predicted to be this much faster. */
static const double MIN_SPEEDUP = 2;

static Status require_bytes(const Run *run, ResourceRequest request, double needed,
                            double available, const char *scope) {
    if (needed <= available)
        return comm_agree(STATUS_OK);
    if (request.advice)
        return comm_agree(BAD_INPUT(
            request.location, "this run cannot fit: it needs %s of memory %s, and %s is free; %s",
            text_of_bytes(needed).text, scope, text_of_bytes(available).text, request.advice));
    const char *const of_command[] = {run->command, NULL};
    const char *path =
        settings_largest(&run->settings, request.sections ? request.sections : of_command);
    if (!path)
        path =
            run->command ? arena_printf(run->arena, "%s.particles", run->command) : "time.horizon";
    return comm_agree(BAD_INPUT(
        run_location(run, path), "this run needs %s of memory %s, and %s is free; lower %s",
        text_of_bytes(needed).text, scope, text_of_bytes(available).text, path));
}

static Status check_memory(Run *run, ResourceRequest request, const Backend *backend) {
    if (!request.reserve)
        return STATUS_OK;
    Memory needed = {.arena = run->arena, .backend = backend, .counting = true};
    request.reserve(&needed, request.context);
    run->memory_bytes = needed.host_bytes + needed.device_bytes;
    double host_bytes = backend->free_bytes ? needed.host_bytes : run->memory_bytes;
    if (backend->free_bytes)
        TRY(require_bytes(run, request, needed.device_bytes, backend->free_bytes(backend),
                          "on one rank's GPU"));
    TRY(require_bytes(run, request, comm_sum_on_node(host_bytes), limit_on_node_memory(),
                      "on one node"));
    return require_bytes(run, request, host_bytes, limit_on_process_memory(),
                         "in one process (see ulimit -v)");
}

Status placement_require_memory(Run *run, ResourceRequest request) {
    return check_memory(run, request, run->backend);
}

Status placement_require_host_memory(Run *run, ResourceRequest request) {
    return check_memory(run, request, &(Backend){0});
}

Status placement_cpu_kernels(Run *run, Library *library) {
    Recipe recipe = kernels_recipe(run->arena, &run->problem, run->target);
    TRY(library_load(run->arena, &recipe, library));
    run->vectorised = library->vectorised;
    return STATUS_OK;
}

static Status use_cpu(Run *run, ResourceRequest request) {
    run->backend = cpu_backend_create(run->arena, run->threads);
    TRY(check_memory(run, request, run->backend));
    if (run->model.is_pde)
        return STATUS_OK;
    Library library;
    TRY(placement_cpu_kernels(run, &library));
    cpu_backend_attach(run->backend, library.handle);
    return STATUS_OK;
}

static Status use_gpu(Run *run, ResourceRequest request) {
    const GpuModule *module = NULL;
    TRY(comm_agree(gpu_module_load(run->arena, &module)));
    TRY(module->open(run->arena, request.force_nccl, &run->backend));
    TRY(check_memory(run, request, run->backend));
    TRY(module->load_kernels(run->arena, run->backend, &run->problem));
    /* Check again, since loading the kernels took device memory for their stacks. */
    return check_memory(run, request, run->backend);
}

static void announce_gpu(const Backend *gpu) {
    const char *link = gpu->reduce ? "; ranks are linked by NCCL" : "; ranks are linked by MPI";
    progress_note("computing on the GPU: %s%s", gpu->hardware, comm_size() > 1 ? link : "");
}

/* A cheap guess, since querying the driver can take longer than a small run. It only decides
 * whether a note is printed. */
static bool seems_to_have_gpu(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible ? visible[0] && visible[0] != '-' : file_exists("/dev/nvidiactl");
}

/* Collective. Sets *has_gpu if this rank has a GPU, usable or not. */
static Status require_speedup(const Run *run, Workload workload, bool *has_gpu) {
    double cpu_seconds = comm_allreduce_max(workload_cpu_seconds(workload, run->threads));
    *has_gpu = seems_to_have_gpu();
    if (cpu_seconds < MIN_SPEEDUP * workload_gpu_seconds(workload, &run->problem, NULL))
        return FAILED(NOWHERE, "this run is too small to gain from a GPU");
    const GpuModule *module = NULL;
    GpuCard card;
    TRY(comm_agree(gpu_module_load(run->arena, &module)));
    TRY(module->find(run->arena, &card, has_gpu));
    double gpu_seconds = comm_allreduce_max(workload_gpu_seconds(workload, &run->problem, &card));
    if (cpu_seconds < MIN_SPEEDUP * gpu_seconds)
        return FAILED(NOWHERE,
                      "this run would not clearly gain from the GPU, %s: it is estimated to take "
                      "%.0f s there, and %.0f s on the CPU",
                      card.name, gpu_seconds, cpu_seconds);
    return STATUS_OK;
}

static Status require_agreement(const Run *gpu) {
    Run cpu = *gpu;
    Comparison comparison;
    TRY(use_cpu(&cpu, (ResourceRequest){0}));
    Status status = compare_devices(&cpu, gpu, &comparison);
    meter_clear_counts();
    if (status != STATUS_OK)
        return FAILED(NOWHERE, "the GPU could not be compared with the CPU: %s",
                      arena_printf(gpu->arena, "%s", error_reason()));
    if (comparison.mismatch)
        return FAILED(
            NOWHERE,
            "the GPU disagrees with the CPU in %s of this model; `nestor doctor` shows more",
            comparison.mismatch);
    return STATUS_OK;
}

static Status use_gpu_if_suitable(Run *run, ResourceRequest request, bool *has_gpu) {
    TRY(require_speedup(run, request.workload, has_gpu));
    TRY(use_gpu(run, request));
    return require_agreement(run);
}

bool placement_try_gpu(Run *run, ResourceRequest request) {
    if (run->options->device != NESTOR_DEVICE_AUTO || request.cpu_only ||
        request.workload.part[0].tasks + request.workload.part[1].tasks == 0)
        return false;
    Run candidate = *run;
    candidate.arena = arena_create_child(run->arena);
    bool has_gpu = false;
    if (use_gpu_if_suitable(&candidate, request, &has_gpu) == STATUS_OK) {
        run->backend = candidate.backend;
        run->memory_bytes = candidate.memory_bytes;
        if (!request.quiet)
            announce_gpu(run->backend);
        return true;
    }
    if (comm_any(has_gpu) && !request.quiet)
        progress_note("computing on the CPU: %s", error_reason());
    arena_release(candidate.arena);
    return false;
}

Status placement_choose(Run *run, ResourceRequest request) {
    if (run->options->device != NESTOR_DEVICE_GPU || request.cpu_only)
        return placement_try_gpu(run, request) ? STATUS_OK : use_cpu(run, request);
    TRY(use_gpu(run, request));
    if (!request.quiet)
        announce_gpu(run->backend);
    return STATUS_OK;
}
