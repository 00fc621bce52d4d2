/* Elects one rank to report a failure that may strike several, when no collective call is
 * possible. */
#ifndef COMM_ELECTION_H
#define COMM_ELECTION_H

#include <stdbool.h>

/* Not collective: only the ranks that have failed call it, each from one thread, while none of its
 * threads is inside MPI. Returns true on the elected rank, which must end the run. It takes up to a
 * second. */
bool comm_elect_reporter(void);

#endif
