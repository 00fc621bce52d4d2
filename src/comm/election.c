#include "comm/election.h"

#include "comm/comm.h"

#include <mpi.h>
#include <unistd.h>

enum { NOTICE_TAG = 32000, POLLS = 50, POLL_MICROSECONDS = 10000 };

/* Polls for a failure notice from a rank below `limit`, and discards any other notices. */
static bool notice_from_rank_below(int limit, int polls) {
    for (int poll = 0; poll < polls; poll++) {
        int arrived = 0;
        MPI_Status notice;
        MPI_Iprobe(MPI_ANY_SOURCE, NOTICE_TAG, MPI_COMM_WORLD, &arrived, &notice);
        if (!arrived) {
            usleep(POLL_MICROSECONDS);
            continue;
        }
        if (notice.MPI_SOURCE < limit)
            return true;
        MPI_Recv(NULL, 0, MPI_BYTE, notice.MPI_SOURCE, NOTICE_TAG, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        poll--;
    }
    return false;
}

/* A rank first listens, and withdraws if any other has announced a failure. Otherwise it announces
 * its own, and withdraws if a lower rank has done so meanwhile. The root listens for the shortest
 * time, so when all ranks fail together, only the root sends. */
bool comm_elect_reporter(void) {
    comm_work_alone(false);
    if (comm_size() == 1)
        return true;
    if (notice_from_rank_below(comm_size(), comm_is_root() ? POLLS / 10 : POLLS))
        return false;
    // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): each request is freed
    for (int rank = 0; rank < comm_size(); rank++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Isend(NULL, 0, MPI_BYTE, rank == comm_rank() ? MPI_PROC_NULL : rank, NOTICE_TAG,
                  MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    }
    return !notice_from_rank_below(comm_rank(), POLLS);
}
