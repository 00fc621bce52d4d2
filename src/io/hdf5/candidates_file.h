/* The group /candidates of a policy file: what `train` tried, and which kind won. docs/files.md
 * gives its layout. */
#ifndef IO_HDF5_CANDIDATES_FILE_H
#define IO_HDF5_CANDIDATES_FILE_H

#include "io/hdf5/h5_read.h"
#include "policy/policy.h"

/* One kind's value on the pilot episodes, of which it had none if it was not tried. */
typedef struct {
    int episodes;
    double mean, standard_error;
} Candidate;

typedef struct {
    PolicyKind winner;
    PolicyKind best_without_model; /* POLICY_LOOKAHEAD if nothing was trained */
    Candidate candidate[POLICY_AUTO];
    const Policy *fixed;   /* the best fixed design, or NULL */
    LookaheadSizes sizes;  /* the best for lookahead, or 0 if it was not tried */
    double lookahead_lead; /* over the best without a model, if that is clear; otherwise 0 */
} Candidates;

/* The fixed design of a file whose /policy is `policy`, or NULL. */
const Policy *candidates_fixed_design(const Candidates *candidates, const Policy *policy);

/* After policy_write, whose policy has the same actions and horizon as the fixed design. */
void candidates_write(H5Writer *writer, const Candidates *candidates);

/* `policy` is the file's /policy. It is the only candidate if the file lists none. The pilot's
 * values are not read. */
Candidates candidates_read(H5Reader *reader, Arena *arena, const Policy *policy);

#endif
