#include "comm/election.h"

#include "base/context.h"
#include "comm/comm.h"
#include "comm/handle.h"

#include <unistd.h>

enum { NOTICE_TAG = 32000, POLLS = 50, POLL_MICROSECONDS = 10000, ABORT_SECONDS = 30 };

/* Polls for a failure notice from a rank below `limit`, and discards any other notices. */
static bool notice_from_rank_below(int limit, int polls) {
    for (int poll = 0; poll < polls; poll++) {
        int arrived = 0;
        MPI_Status notice;
        MPI_Iprobe(MPI_ANY_SOURCE, NOTICE_TAG, comm_handle(), &arrived, &notice);
        if (!arrived) {
            usleep(POLL_MICROSECONDS);
            continue;
        }
        if (notice.MPI_SOURCE < limit)
            return true;
        MPI_Recv(NULL, 0, MPI_BYTE, notice.MPI_SOURCE, NOTICE_TAG, comm_handle(),
                 MPI_STATUS_IGNORE);
        poll--;
    }
    return false;
}

/* A rank first listens, and withdraws if any other has announced a failure. Otherwise it announces
 * its own, and withdraws if a lower rank has done so meanwhile. The root listens for the shortest
 * time, so when all ranks fail together, only the root sends. */
static bool is_elected(void) {
    if (comm_size() == 1)
        return true;
    if (notice_from_rank_below(comm_size(), comm_is_root() ? POLLS / 10 : POLLS))
        return false;
    // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): each request is freed
    for (int rank = 0; rank < comm_size(); rank++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Isend(NULL, 0, MPI_BYTE, rank == comm_rank() ? MPI_PROC_NULL : rank, NOTICE_TAG,
                  comm_handle(), &request);
        MPI_Request_free(&request);
    }
    return !notice_from_rank_below(comm_rank(), POLLS);
}

void comm_report_and_abort(void) {
    const NestorSetup *setup = &context_current()->setup;
    comm_work_alone(false);
    /* If the elected rank fails to end the run, the others do. */
    double until = is_elected() ? 0 : clock_seconds() + ABORT_SECONDS;
    while (clock_seconds() < until)
        sleep(1);
    if (setup->log)
        setup->log(setup->user, NESTOR_ERROR, error_message());
    if (comm_size() > 1)
        MPI_Abort(comm_handle(), NESTOR_FAILED);
}
