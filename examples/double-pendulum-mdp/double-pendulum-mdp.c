/* Two links of mass 2 and length 1, both driven, whose whole state is seen. The shoulder's angle is
 * 0 when it hangs down, and the elbow's when it is straight. As in the published benchmark, the
 * first action has no effect, the start is charged too, and an elbow just below 0 is charged as one
 * near 2 pi. */
#include <nestor/model.h>

STATE(shoulder, elbow, shoulder_speed, elbow_speed);
ACTION(torque[2]);

INITIAL {
    sample(x->shoulder, normal(0, 1e-4));
    sample(x->elbow, normal(0, 1e-4));
    sample(x->shoulder_speed, normal(0, 1e-4));
    sample(x->elbow_speed, normal(0, 1e-4));
}

TRANSITION {
    double s = sin(x->elbow);
    double c = cos(x->elbow);
    double on = t > 0 ? 1 : 0;
    double sag = 2 * 9.81 * sin(x->shoulder + x->elbow);
    double first = on * u->torque[0] - 0.001 * x->shoulder_speed - 4 * 9.81 * sin(x->shoulder) -
                   sag + 2 * s * (2 * x->shoulder_speed + x->elbow_speed) * x->elbow_speed;
    double second = on * u->torque[1] - 0.001 * x->elbow_speed - sag -
                    2 * s * x->shoulder_speed * x->shoulder_speed;
    double whole = 6 + 4 * c;
    double shared = 2 + 2 * c;
    double per_mass = dt / (2 * whole - shared * shared);
    sample(next->shoulder, normal(x->shoulder + dt * x->shoulder_speed, 0.01));
    sample(next->elbow, normal(x->elbow + dt * x->elbow_speed, 0.01));
    sample(next->shoulder_speed,
           normal(x->shoulder_speed + per_mass * (2 * first - shared * second), 0.01));
    sample(next->elbow_speed,
           normal(x->elbow_speed + per_mass * (whole * second - shared * first), 0.01));
}

/* Onto [0, 2 pi). */
static double wrapped(double angle) {
    return angle - 2 * M_PI * floor(angle / (2 * M_PI));
}

static double squared(double a, double b) {
    return a * a + b * b;
}

/* At the start the shoulder is pi from its goal, and half of all elbows are just below 0. */
REWARD {
    double start = last ? 30 * M_PI * M_PI : 0;
    return -0.5 * (10 * squared(wrapped(x->shoulder) - M_PI, wrapped(x->elbow)) +
                   0.1 * squared(x->shoulder_speed, x->elbow_speed) +
                   0.001 * squared(u->torque[0], u->torque[1]) + start);
}
