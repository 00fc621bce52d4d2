#include "session/placement.h"

#include "base/limits.h"
#include "comm/comm.h"
#include "comm/meter.h"
#include "cpu/cpu.h"
#include "session/modules.h"
#include "session/progress.h"
#include "tools/doctor/comparison.h"

#include <stdlib.h>

/* The time estimates are rough, so a GPU is used only if it is predicted to be this much faster. */
static const double MIN_GAIN = 2;

static Status require_room(const Run *run, Demand demand, double need, double room,
                           const char *scope) {
    if (need <= room)
        return comm_agree(STATUS_OK);
    if (demand.advice)
        return comm_agree(BAD_INPUT(
            demand.place, "this run cannot fit: it needs %s of memory %s, and %s is free; %s",
            text_of_bytes(need).text, scope, text_of_bytes(room).text, demand.advice));
    const char *path =
        settings_largest(&run->settings, run->run_file, names_until_null(demand.sections));
    if (!path)
        path =
            run->command ? arena_print(run->arena, "%s.particles", run->command) : "time.horizon";
    return comm_agree(BAD_INPUT(run_place(run, path),
                                "this run needs %s of memory %s, and %s is free; lower %s",
                                text_of_bytes(need).text, scope, text_of_bytes(room).text, path));
}

static Status check_memory(Run *run, Demand demand, const Backend *backend) {
    if (!demand.reserve)
        return STATUS_OK;
    Memory need = {.arena = run->arena, .backend = backend, .counting = true};
    demand.reserve(&need, demand.context);
    run->bytes = need.host_bytes + need.device_bytes;
    double on_host = backend->free_bytes ? need.host_bytes : run->bytes;
    if (backend->free_bytes)
        TRY(require_room(run, demand, need.device_bytes, backend->free_bytes(backend),
                         "on one rank's GPU"));
    TRY(require_room(run, demand, comm_sum_on_node(on_host), limit_on_node_memory(),
                     "on one node"));
    return require_room(run, demand, on_host, limit_on_process_memory(),
                        "in one process (see ulimit -v)");
}

Status placement_require_room(Run *run, Demand demand) {
    return check_memory(run, demand, run->backend);
}

Status placement_require_host_room(Run *run, Demand demand) {
    return check_memory(run, demand, &(Backend){0});
}

Status placement_cpu_kernels(Run *run, Library *library) {
    Recipe recipe = kernels_recipe(run->arena, &run->problem, run->target);
    TRY(library_load(run->arena, &recipe, library));
    run->vectorised = library->vectorised;
    return STATUS_OK;
}

static Status use_cpu(Run *run, Demand demand) {
    run->backend = cpu_backend_create(run->arena, run->threads);
    TRY(check_memory(run, demand, run->backend));
    if (run->model.is_pde)
        return STATUS_OK;
    Library library;
    TRY(placement_cpu_kernels(run, &library));
    cpu_backend_attach(run->backend, library.handle);
    return STATUS_OK;
}

static Status use_gpu(Run *run, Demand demand) {
    const GpuModule *module = NULL;
    TRY(comm_agree(gpu_module_load(run->arena, &module)));
    TRY(module->open(run->arena, demand.always_link, &run->backend));
    TRY(check_memory(run, demand, run->backend));
    TRY(module->attach(run->arena, run->backend, &run->problem));
    /* Check again, since loading the kernels took device memory for their stacks. */
    return check_memory(run, demand, run->backend);
}

static void name_gpu(const Backend *gpu) {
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
static Status require_gain(const Run *run, Workload workload, bool *present) {
    double on_cpu = comm_allreduce_max(workload_cpu_seconds(workload, run->threads));
    *present = seems_to_have_gpu();
    if (on_cpu < MIN_GAIN * workload_gpu_seconds(workload, &run->problem, NULL))
        return FAILED(NOWHERE, "this run is too small to gain from a GPU");
    const GpuModule *module = NULL;
    GpuCard card;
    TRY(comm_agree(gpu_module_load(run->arena, &module)));
    TRY(module->find(run->arena, &card, present));
    double on_gpu = comm_allreduce_max(workload_gpu_seconds(workload, &run->problem, &card));
    if (on_cpu < MIN_GAIN * on_gpu)
        return FAILED(NOWHERE,
                      "this run would not clearly gain from the GPU, %s: it is estimated to take "
                      "%.0f s there, and %.0f s on the CPU",
                      card.name, on_gpu, on_cpu);
    return STATUS_OK;
}

static Status require_agreement(const Run *gpu) {
    Run cpu = *gpu;
    Comparison comparison;
    TRY(use_cpu(&cpu, (Demand){0}));
    Status status = compare_devices(&cpu, gpu, &comparison);
    meter_clear_counts();
    if (status != STATUS_OK)
        return FAILED(NOWHERE, "the GPU could not be compared with the CPU: %s",
                      arena_print(gpu->arena, "%s", error_reason()));
    if (comparison.culprit)
        return FAILED(
            NOWHERE,
            "the GPU disagrees with the CPU in %s of this model; `nestor doctor` shows more",
            comparison.culprit);
    return STATUS_OK;
}

static Status qualify_gpu(Run *run, Demand demand, bool *present) {
    TRY(require_gain(run, demand.workload, present));
    TRY(use_gpu(run, demand));
    return require_agreement(run);
}

bool placement_try_gpu(Run *run, Demand demand) {
    if (run->options->device != DEVICE_AUTO || demand.host_only ||
        demand.workload.part[0].tasks + demand.workload.part[1].tasks == 0)
        return false;
    Run trial = *run;
    trial.arena = arena_within(run->arena);
    bool present = false;
    if (qualify_gpu(&trial, demand, &present) == STATUS_OK) {
        run->backend = trial.backend;
        run->bytes = trial.bytes;
        if (!demand.quiet)
            name_gpu(run->backend);
        return true;
    }
    if (comm_any(present) && !demand.quiet)
        progress_note("computing on the CPU: %s", error_reason());
    arena_release(trial.arena);
    return false;
}

Status placement_choose(Run *run, Demand demand) {
    if (run->options->device != DEVICE_GPU || demand.host_only)
        return placement_try_gpu(run, demand) ? STATUS_OK : use_cpu(run, demand);
    TRY(use_gpu(run, demand));
    if (!demand.quiet)
        name_gpu(run->backend);
    return STATUS_OK;
}
