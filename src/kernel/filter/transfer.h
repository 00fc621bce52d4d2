/* Resampling between the islands of one filter. Packing draws particles into a buffer, and
 * unpacking installs them with equal weights. */
#ifndef NK_FILTER_TRANSFER_H
#define NK_FILTER_TRANSFER_H

#include "kernel/filter/bootstrap.h"

NESTOR_INLINE void nk_pack_particles(const NkTransferArgs *args, int task) {
    NkTransfer transfer = args->transfer[task];
    const double *memory = NK_ROW(args->memory, transfer.from, args->length);
    double *weight = NK_ROW(args->scratch, nk_team_index(), args->scratch_length);
    int *picked = (int *)(weight + args->size);
    NestorStream stream =
        nk_cued_stream(args->model.batch.seed, transfer.cue, NK_FOR_INTERACTION, args->row, 0);
    nk_scale_into(weight, memory, args->standing[transfer.from].scale, args->size);
    nk_resample(weight, args->size, nestor_random_unit(&stream), picked, transfer.count);
    for (int i = 0; i < nk_carried_rows(args->length, args->size); i++)
        nk_gather_row(NK_ROW(args->buffer + transfer.place, i, transfer.count),
                      NK_ROW(memory, i + 1, args->size), picked, transfer.count);
}

NESTOR_INLINE void nk_unpack_particles(const NkTransferArgs *args, int task) {
    NkTransfer transfer = args->transfer[task];
    double *memory = NK_ROW(args->memory, transfer.to, args->length) + transfer.first;
    nk_fill(memory, 1, transfer.count);
    for (int i = 0; i < nk_carried_rows(args->length, args->size); i++)
        nk_copy(NK_ROW(memory, i + 1, args->size),
                NK_ROW(args->buffer + transfer.place, i, transfer.count), transfer.count);
    if (transfer.first == 0 && nk_leads()) {
        NkFilterStatus even = {transfer.log_likelihood, 1, 1.0 / args->size, 0, 0};
        args->standing[transfer.to] = even;
        args->fault[transfer.to].kind = NK_NO_FAULT;
    }
}

#endif
