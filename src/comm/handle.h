/* The context's MPI communicator, for the few files that call MPI or hand it to a library. */
#ifndef COMM_HANDLE_H
#define COMM_HANDLE_H

#include <mpi.h>

/* All ranks of the context, even under comm_work_alone. A context of one rank starts MPI only when
 * this is called, which saves most runs 40 ms. */
MPI_Comm comm_handle(void);

#endif
