/* CVODE as a peer for RATE, and the same compiled rates for SciPy. odes.py loads this library. */
#include <cvode/cvode.h>
#include <nvector/nvector_serial.h>
#include <stdbool.h>
#include <string.h>
#include <sunlinsol/sunlinsol_dense.h>
#include <sunmatrix/sunmatrix_dense.h>
#include <sunnonlinsol/sunnonlinsol_fixedpoint.h>

typedef void (*Rate)(const double *state, const double *scale, double *rate);

typedef struct {
    Rate rate;
    const double *start; /* [size] */
    int size;
    bool stiff; /* BDF with Newton's method, or else Adams with fixed-point iteration */
    double end, relative_tolerance, absolute_tolerance;
} PeerProblem;

typedef struct {
    Rate rate;
    double scale;
} System;

static int right_hand_side(double time, N_Vector state, N_Vector rate, void *data) {
    (void)time;
    const System *system = data;
    system->rate(NV_DATA_S(state), &system->scale, NV_DATA_S(rate));
    return 0;
}

/* Solves once for each scale, with one solver, and sets ends[count][size]. Returns the number of
 * solves that failed. */
__attribute__((visibility("default"))) int
peer_cvode(const PeerProblem *problem, const double *scale, int count, double *ends) {
    size_t bytes = (size_t)problem->size * sizeof(double);
    SUNContext context = NULL;
    SUNContext_Create(NULL, &context);
    N_Vector state = N_VNew_Serial(problem->size, context);
    SUNMatrix matrix = SUNDenseMatrix(problem->size, problem->size, context);
    SUNLinearSolver dense = SUNLinSol_Dense(state, matrix, context);
    SUNNonlinearSolver fixed_point = SUNNonlinSol_FixedPoint(state, 0, context);
    System system = {problem->rate, 1};
    void *solver = CVodeCreate(problem->stiff ? CV_BDF : CV_ADAMS, context);
    CVodeInit(solver, right_hand_side, 0, state);
    CVodeSetUserData(solver, &system);
    CVodeSetErrFile(solver, NULL);
    CVodeSetMaxNumSteps(solver, 200000);
    CVodeSStolerances(solver, problem->relative_tolerance, problem->absolute_tolerance);
    if (problem->stiff)
        CVodeSetLinearSolver(solver, dense, matrix);
    else
        CVodeSetNonlinearSolver(solver, fixed_point);
    int failures = 0;
    for (int i = 0; i < count; i++) {
        double reached = 0;
        system.scale = scale[i];
        memcpy(NV_DATA_S(state), problem->start, bytes);
        CVodeReInit(solver, 0, state);
        failures += CVode(solver, problem->end, state, &reached, CV_NORMAL) < 0;
        memcpy(ends + (size_t)i * (size_t)problem->size, NV_DATA_S(state), bytes);
    }
    CVodeFree(&solver);
    SUNNonlinSolFree(fixed_point);
    SUNLinSolFree(dense);
    SUNMatDestroy(matrix);
    N_VDestroy(state);
    SUNContext_Free(&context);
    return failures;
}
