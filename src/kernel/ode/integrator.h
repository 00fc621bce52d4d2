/* Integrates RATE: the control of the step, and the choice between the explicit method and the
 * stiff one. Doubles stand for booleans and counts, so that the loops vectorise. */
#ifndef NK_ODE_INTEGRATOR_H
#define NK_ODE_INTEGRATOR_H

#include "kernel/model/covariates.h"
#include "kernel/ode/integration_args.h"

#include "kernel/ode/dormand_prince.h"
#include "kernel/ode/rosenbrock.h"

/* The particles that are integrated together. The caller sets step.state, `parameters` and
 * `wanted`. A particle that fails is left at its last good state and time. */
typedef struct {
    NkOdeStep step;
    NkOdeLanes parameters[NK_AT_LEAST_ONE(NK_PARAMS_SIZE)];
    NkOdeLanes wanted;  /* 0 for a lane that is to be left as it is */
    NkOdeLanes status;  /* an NkIntegrationStatus */
    NkOdeLanes reached; /* the time */
} NkFlow;

enum { NK_EXPLICIT, NK_STIFF_TRIAL, NK_STIFF };

typedef struct {
    NK_ODE_ALIGNED NkOdeVector change; /* of the state, in the last accepted step */
    NkOdeLanes remaining;              /* time; 0 once a lane has finished or failed */
    NkOdeLanes proposed;               /* the length of the next step */
    NkOdeLanes norm, peak;             /* of the state: its largest field, now and so far */
    NkOdeLanes method;
    NkOdeLanes attempts, successes;   /* steps tried so far, and those accepted */
    NkOdeLanes next_trial;            /* the attempt at which the stiff method is next tried */
    NkOdeLanes next_review, reviewed; /* of the pace: an attempt, and the time at the last one */
    NkOdeLanes rejections;            /* in a row */
    NkOdeLanes stalled;               /* above 0 once the steps have stalled; see nk_plan_step */
    NkOdeLanes forced;                /* recent steps that were too short to reject */
    NkOdeLanes accepted, stiffness;   /* of the last attempt */
} NkStepControl;

/* A step within this factor of the shortest that the time's rounding allows counts as stalled. */
#define NK_STALL_FACTOR 1e4

/* A trial of the stiff method takes a step this many times as long as the explicit method's. */
#define NK_TRIAL_LENGTH 3.0

/* The attempts before the first trial, whose Jacobian costs more in a larger system. */
enum { NK_FIRST_TRIAL = 8 + NK_ODE_SIZE };

enum { NK_REVIEW_EVERY = 2000 };

/* Gives NaN in a lane that has any field that is not finite. */
NESTOR_INLINE void nk_largest_field(const double *vector, double *largest) {
    NK_ODE_LANES (lane) {
        largest[lane] = 0;
    }
    for (int i = 0; i < NK_ODE_SIZE; i++) {
        NK_ODE_LANES (lane) {
            double size = fabs(NK_FIELD(vector, i)[lane]);
            largest[lane] = (size > largest[lane] ? size : largest[lane]) + 0 * size;
        }
    }
}

/* Proposes a first step in which the state changes by a fraction of itself. */
NESTOR_INLINE void nk_start_span(const NkOde *ode, NkFlow *flow, NkStepControl *control,
                                 double length) {
    NkOdeStep *step = &flow->step;
    NK_ODE_LANES (lane) {
        step->elapsed[lane] = 0;
        step->length[lane] = length;
    }
    nk_rate_increment(ode, step, 0, step->state, control->change);
    nk_largest_field(control->change, control->proposed);
    nk_largest_field(step->state, control->norm);
    NK_ODE_LANES (lane) {
        double wanted = flow->status[lane] == 0 ? flow->wanted[lane] : 0;
        double change = control->proposed[lane];
        double norm = control->norm[lane];
        double failure = nestor_finite(change) ? 0 : wanted * NK_RATE_NOT_FINITE;
        double fraction = norm > 0 ? 0.7 * norm / (change + DBL_MIN) : 1;
        flow->status[lane] += failure;
        control->remaining[lane] = failure > 0 ? 0 : wanted * length;
        control->proposed[lane] = length * nestor_clamp(fraction, 1e-30, 1);
        control->peak[lane] = norm;
        control->method[lane] = NK_EXPLICIT;
        control->next_trial[lane] = NK_FIRST_TRIAL;
        control->next_review[lane] = NK_REVIEW_EVERY;
        control->reviewed[lane] = 0;
        control->attempts[lane] = control->successes[lane] = control->rejections[lane] = 0;
        control->stalled[lane] = control->forced[lane] = control->stiffness[lane] = 0;
    }
}

/* Sets the length and the tolerances of the next step, in the lanes that are due to take one by
 * this method. Returns whether there are any.
 *
 * The errors of explicit steps add up, so their tolerance tightens as their number grows. The stiff
 * method's estimate is cautious enough as it is. The tolerance is relative to each field, whatever
 * its units. But a field that is only rounding error, or that reaches 0 at a kink, can meet no
 * relative tolerance. So once the steps have stalled, errors within the rounding of the largest
 * field are accepted. */
NESTOR_INLINE bool nk_plan_step(NkOdeStep *step, const NkStepControl *control,
                                NkIntegration settings, bool stiff) {
    const double tolerance = settings.tolerance * (stiff ? 1 : 0.1);
    const double is_stiff = stiff;
    NK_ODE_LANES (lane) {
        double remaining = control->remaining[lane];
        double length = nestor_min(control->proposed[lane], settings.longest_step);
        length = remaining < 2 * length ? 0.5 * remaining : length;
        length =
            remaining < 1.05 * control->proposed[lane] && remaining < 1.05 * settings.longest_step
                ? remaining
                : length;
        step->length[lane] = (control->method[lane] > 0 ? 1.0 : 0.0) == is_stiff ? length : 0;
        step->relative_tolerance[lane] =
            tolerance / (1 + control->attempts[lane] * (1 - is_stiff)) + 4 * DBL_EPSILON;
        step->absolute_tolerance[lane] =
            1e-290 + (control->stalled[lane] > 0 ? DBL_EPSILON * control->peak[lane]
                                                 : 1e-40 * control->norm[lane]);
    }
    return nk_any_lane(step->length);
}

/* A positive x to a small power, to 7%. The bits of a double are nearly its logarithm. */
NESTOR_INLINE double nk_rough_power(double x, double exponent) {
    const int one = 0x3FF00000;
    int high_word = (int)(exponent * ((int)(nestor_bits(x) >> 32) - one)) + one;
    return nestor_from_bits((uint64_t)(uint32_t)high_word << 32);
}

/* Accepts or rejects each lane's step, and proposes the next.
 *
 * At a jump in the rate the error may stay above the tolerance until the step is lost in the
 * rounding of the time. Such a step is accepted. Several in a row mean a singularity instead. */
NESTOR_INLINE void nk_judge_step(NkFlow *flow, NkStepControl *control, double span, bool stiff) {
    enum { MAX_FORCED = 3, MAX_REJECTIONS = 8 };
    NkOdeStep *step = &flow->step;
    const double exponent = stiff ? -0.5 / 5 : -0.5 / 8;
    NK_ODE_LANES (lane) {
        double length = step->length[lane];
        double active = length > 0 ? 1 : 0;
        double error = step->error[lane] < 1e300 ? step->error[lane] : 1e300;
        double shortest = 1e-13 * step->elapsed[lane] + 1e-40 * span;
        double passed = error <= 1 ? active : 0;
        double forced = length <= shortest ? active - passed : 0;
        double accepted = passed + (error < 1e300 ? forced : 0);
        double factor = 0.85 * nk_rough_power(error + 1e-30, exponent);
        factor = nestor_clamp(factor, 0.05, control->rejections[lane] > 0 ? 1 : 10);
        double proposed = nestor_max(factor * length, shortest);
        double rejections = accepted > 0 ? 0 : control->rejections[lane] + active;
        double stalled = (rejections >= MAX_REJECTIONS ? 1 : 0) +
                         (proposed < NK_STALL_FACTOR * shortest ? active : 0);
        control->accepted[lane] = accepted;
        control->proposed[lane] = active > 0 ? proposed : control->proposed[lane];
        control->rejections[lane] = rejections;
        control->stalled[lane] += stalled;
        control->forced[lane] =
            length > NK_STALL_FACTOR * shortest ? 0 : control->forced[lane] + forced;
        control->attempts[lane] += active;
        control->successes[lane] += accepted;
        step->elapsed[lane] += accepted * length;
        double remaining = length < control->remaining[lane] ? span - step->elapsed[lane] : 0;
        remaining = accepted > 0 ? remaining : control->remaining[lane];
        double failure = control->attempts[lane] >= NK_MAX_ODE_STEPS ? NK_TOO_MANY_STEPS : 0;
        failure = control->forced[lane] > MAX_FORCED ? NK_STEP_UNDERFLOW : failure;
        failure = remaining > 0 ? failure : 0;
        flow->status[lane] += failure;
        control->remaining[lane] = failure > 0 ? 0 : remaining;
    }
}

/* A rate that keeps switching has many steps rejected, and makes no headway. It fails early, once
 * its pace shows that ten times the limit on the steps would not be enough. */
NESTOR_INLINE void nk_review_pace(NkFlow *flow, NkStepControl *control) {
    NK_ODE_LANES (lane) {
        double elapsed = flow->step.elapsed[lane];
        bool due = control->attempts[lane] >= control->next_review[lane];
        double reach =
            (elapsed - control->reviewed[lane]) * (10.0 * NK_MAX_ODE_STEPS / NK_REVIEW_EVERY);
        bool hopeless = nestor_and(nestor_and(due, control->remaining[lane] > reach),
                                   control->successes[lane] < 0.8 * control->attempts[lane]);
        flow->status[lane] += hopeless ? NK_KEEPS_SWITCHING : 0;
        control->remaining[lane] = hopeless ? 0 : control->remaining[lane];
        control->reviewed[lane] = due ? elapsed : control->reviewed[lane];
        control->next_review[lane] += due ? NK_REVIEW_EVERY : 0;
    }
}

/* A field that has sunk to about the absolute tolerance does not cross 0 in that step, so that a
 * concentration never turns negative. It shrinks instead, or at a kink becomes 0. */
NESTOR_INLINE void nk_take_accepted(NkOdeStep *step, NkStepControl *control) {
    for (int i = 0; i < NK_ODE_SIZE; i++) {
        double *state = NK_FIELD(step->state, i);
        double *change = NK_FIELD(control->change, i);
        NK_ODE_LANES (lane) {
            double candidate = NK_FIELD(step->candidate, i)[lane];
            double short_of_zero = control->stalled[lane] > 0 ? 0 : 1e-3 * state[lane];
            double crossing =
                (state[lane] > 0 ? -candidate : 0) + (state[lane] < 0 ? candidate : 0);
            crossing = crossing < 1e4 * step->absolute_tolerance[lane] ? crossing : 0;
            candidate = crossing > 0 ? short_of_zero : candidate;
            change[lane] =
                nestor_choose(control->accepted[lane] > 0, candidate - state[lane], change[lane]);
            state[lane] = nestor_choose(control->accepted[lane] > 0, candidate, state[lane]);
        }
    }
    nk_largest_field(step->state, control->norm);
    NK_ODE_LANES (lane) {
        control->peak[lane] = nestor_max(control->peak[lane], control->norm[lane]);
    }
}

/* A lane with many explicit steps to go tries the stiff method now and then. That finds stiffness
 * even where accuracy, and not stability, keeps the explicit steps short. */
NESTOR_INLINE void nk_consider_stiff(NkStepControl *control, double longest_step) {
    NK_ODE_LANES (lane) {
        double trial_length = NK_TRIAL_LENGTH * control->proposed[lane];
        double due =
            control->attempts[lane] >= control->next_trial[lane] ? control->accepted[lane] : 0;
        due = nestor_min(0.25 * control->remaining[lane], longest_step) > trial_length ? due : 0;
        control->method[lane] = due > 0 ? NK_STIFF_TRIAL : control->method[lane];
        control->proposed[lane] = due > 0 ? trial_length : control->proposed[lane];
    }
}

/* A lane goes back if its trial has failed, or once its steps are short enough for the explicit
 * method to be stable. */
NESTOR_INLINE void nk_consider_explicit(const NkOdeStep *step, NkStepControl *control) {
    NK_ODE_LANES (lane) {
        double length = step->length[lane];
        double method = control->method[lane];
        double accepted = control->accepted[lane];
        double failed_trial = length > 0 ? (method == NK_STIFF_TRIAL ? 1 - accepted : 0) : 0;
        double returns = failed_trial + (control->stiffness[lane] < 1 ? accepted : 0);
        double wait = nestor_min(control->attempts[lane], 8 * NK_FIRST_TRIAL);
        control->method[lane] = returns > 0 ? NK_EXPLICIT : accepted > 0 ? NK_STIFF : method;
        control->proposed[lane] =
            failed_trial > 0 ? length / NK_TRIAL_LENGTH : control->proposed[lane];
        control->rejections[lane] -= failed_trial;
        control->next_trial[lane] =
            returns > 0 ? control->attempts[lane] + wait : control->next_trial[lane];
    }
}

/* Each method runs until no lane needs it, which leaves the fewest lanes idle. */
NESTOR_INLINE void nk_integrate_span(const NkOde *ode, NkFlow *flow, NkIntegration settings,
                                     double length) {
    NkOdeStep *step = &flow->step;
    NkStepControl control;
    nk_start_span(ode, flow, &control, length);
    bool stiff = false;
    for (int pass = 0; nk_any_lane(control.remaining); pass++) {
        if (!nk_plan_step(step, &control, settings, stiff)) {
            stiff = !stiff;
            continue;
        }
        if (NK_HAS_STIFF_METHOD && stiff)
            nk_rosenbrock_step(ode, step, control.change, control.stiffness);
        else
            nk_dormand_prince_step(ode, step);
        nk_judge_step(flow, &control, length, stiff);
        nk_take_accepted(step, &control);
        if (pass >= NK_REVIEW_EVERY - 1)
            nk_review_pace(flow, &control);
        if (NK_HAS_STIFF_METHOD && stiff)
            nk_consider_explicit(step, &control);
        else if (NK_HAS_STIFF_METHOD)
            nk_consider_stiff(&control, settings.longest_step);
    }
}

/* What all the particles of an integration have in common. */
typedef struct {
    NkIntegration settings;
    NkCovariates covariates;
    double action[NK_AT_LEAST_ONE(NK_ACTION_SIZE)];
    double start, length;
} NkFlowInterval;

/* Integrates over the interval, stopping at each of the covariates' knots. */
NESTOR_NOINLINE void nk_integrate(NkFlow *flow, const NkFlowInterval *interval) {
    NkOde ode = {flow->parameters[0], {0}, interval->start, {0}, {0}};
    double end = interval->start + interval->length;
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        ode.action[i] = interval->action[i];
    NK_ODE_LANES (lane) {
        flow->status[lane] = NK_INTEGRATED;
    }
    for (bool last = !(interval->length > 0); !last;) {
        double stop = NK_INPUT_SIZE > 0 ? nk_next_knot(&interval->covariates, ode.start, end) : end;
        last = !(stop < end);
        double length =
            (last ? interval->length : stop - interval->start) - (ode.start - interval->start);
        if (NK_INPUT_SIZE > 0) {
            nk_interpolate(&interval->covariates, ode.start, ode.input, NK_INPUT_SIZE);
            nk_interpolate(&interval->covariates, ode.start + length / 2, ode.input_slope,
                           NK_INPUT_SIZE);
        }
        for (int i = 0; i < NK_INPUT_SIZE; i++)
            ode.input_slope[i] = (ode.input_slope[i] - ode.input[i]) / (length / 2);
        NK_ODE_LANES (lane) {
            flow->wanted[lane] = flow->status[lane] == 0 ? flow->wanted[lane] : 0;
        }
        nk_integrate_span(&ode, flow, interval->settings, length);
        NK_ODE_LANES (lane) {
            flow->reached[lane] = nestor_choose(
                flow->wanted[lane] > 0, ode.start + flow->step.elapsed[lane], flow->reached[lane]);
        }
        ode.start = stop;
    }
    if (!interval->settings.failures || !nk_any_lane(flow->status))
        return;
    NK_EACH (lane, NK_ODE_WIDTH) {
        if (flow->status[lane] > 0)
            nk_increment(interval->settings.failures);
    }
}

#endif
