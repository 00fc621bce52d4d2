/* Resampling between the islands of one filter. Packing draws particles into a buffer, and
 * unpacking installs them with equal weights. */
#ifndef NK_FILTER_TRANSFER_H
#define NK_FILTER_TRANSFER_H

#include "kernel/filter/bootstrap.h"

NESTOR_INLINE void nk_pack_particles(const NkTransferArgs *args, int task) {
    NkTransfer transfer = args->transfer[task];
    const double *memory = NK_ROW(args->memory, transfer.from, args->memory_length);
    double *weight = NK_ROW(args->scratch, nk_team_index(), args->scratch_length);
    int *ancestor = (int *)(weight + args->size);
    NestorStream stream = nk_keyed_stream(args->model.batch.seed, transfer.key, NK_FOR_INTERACTION,
                                          args->time_index, 0);
    nk_scale_into(weight, memory, args->status[transfer.from].weight_scale, args->size);
    nk_systematic_resample(weight, args->size, nestor_random_uniform(&stream), ancestor,
                           transfer.count);
    for (int i = 0; i < nk_particle_rows(args->memory_length, args->size); i++)
        nk_gather_row(NK_ROW(args->buffer + transfer.offset, i, transfer.count),
                      NK_ROW(memory, i + 1, args->size), ancestor, transfer.count);
}

NESTOR_INLINE void nk_unpack_particles(const NkTransferArgs *args, int task) {
    NkTransfer transfer = args->transfer[task];
    double *memory = NK_ROW(args->memory, transfer.to, args->memory_length) + transfer.first;
    nk_fill(memory, 1, transfer.count);
    for (int i = 0; i < nk_particle_rows(args->memory_length, args->size); i++)
        nk_copy(NK_ROW(memory, i + 1, args->size),
                NK_ROW(args->buffer + transfer.offset, i, transfer.count), transfer.count);
    if (transfer.first == 0 && nk_is_leader()) {
        NkFilterStatus uniform = {transfer.log_likelihood, 1, {1.0 / args->size}, 0, 0};
        args->status[transfer.to] = uniform;
        args->fault[transfer.to].kind = NK_NO_FAULT;
    }
}

#endif
