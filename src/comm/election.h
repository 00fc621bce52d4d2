/* Elects one rank to report a failure that may strike several, when no collective call is
 * possible. */
#ifndef COMM_ELECTION_H
#define COMM_ELECTION_H

/* Not collective: only the ranks that have failed call it, each from one thread, while none of its
 * threads is inside MPI. The elected rank logs its error and aborts the others, within a second. It
 * returns only if there are no others. */
void comm_report_and_abort(void);

#endif
