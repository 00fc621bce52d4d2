/* Chooses one rank to speak for a failure that may strike several, while the rest are out of reach.
 */
#ifndef COMM_ELECTION_H
#define COMM_ELECTION_H

#include <stdbool.h>

/* Not collective: only the ranks that have failed call it, each from one thread, while none of its
 * threads is inside MPI. The rank that is chosen must end the run. It takes up to a second. */
bool comm_elect_reporter(void);

#endif
