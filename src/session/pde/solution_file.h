/* The HDF5 and XDMF files that `solve` writes. docs/files.md describes them. */
#ifndef SESSION_PDE_SOLUTION_FILE_H
#define SESSION_PDE_SOLUTION_FILE_H

#include "io/hdf5/h5_write.h"
#include "pde/solver.h"

extern const char *const solution_output_names[OUTPUT_SAMPLES];

/* Collective. */
void solution_write(H5Writer *writer, const Run *run, const Solver *solver);

/* The path of the XDMF file that accompanies `result`. */
const char *xdmf_path(Arena *arena, const char *result);

/* Collective. Refuses if the XDMF path is taken by anything but the XDMF of an earlier result. */
Status xdmf_claim(const Run *run, const char *result);

/* Root only. Describes the result for ParaView. */
Status xdmf_write(const Run *run, const Solver *solver, const char *result);

#endif
