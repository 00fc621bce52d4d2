/* Measures the kinds of policy on shared pilot episodes, and chooses the best. */
#ifndef SESSION_SELECTION_H
#define SESSION_SELECTION_H

#include "io/hdf5/candidates_file.h"
#include "session/policy_session.h"

/* Collective. Measures a trained network, a fixed design that this trains, and lookahead. With no
 * network, it only chooses the sizes of lookahead. The fixed design's checkpoint goes beside
 * `output`. */
Status selection_run(const PolicySession *session, const Policy *network, const char *output,
                     Candidates *candidates);

/* Removes that checkpoint. */
void selection_clean_up(const Run *run, const char *output);

void selection_report(Summary *summary, const Candidates *candidates);

#endif
