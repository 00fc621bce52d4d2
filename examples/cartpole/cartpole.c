/* A pole hinged to a cart that is pushed along a rail. Angle 0 hangs down.
 *
 * These are the equations of the Inside-Out SMC^2 benchmark. The signs of its friction terms in the
 * pole's acceleration are not those of Lagrangian mechanics; they are kept so that results compare.
 */
#include <nestor/model.h>

PARAMS(length, pole_mass, cart_mass, cart_noise, pole_noise);
STATE(position, angle, speed, spin);
ACTION(force);

static const double gravity = 9.81;

/* The benchmark adds 1e-8 to every variance. */
static double step_sd(double noise, double dt) {
    return sqrt(dt * noise * noise + 1e-8);
}

INITIAL {
    x->position = x->angle = x->speed = x->spin = 0;
}

TRANSITION {
    double sine = sin(x->angle);
    double cosine = cos(x->angle);
    double cart_drag = 0.01 * (x->position + x->speed);
    double hinge_drag = 0.01 * (x->angle + x->spin) * cosine / p->length;
    double whirl = p->length * x->spin * x->spin;
    double inertia = p->cart_mass + p->pole_mass * sine * sine;

    double push =
        u->force - cart_drag - hinge_drag + p->pole_mass * sine * (whirl + gravity * cosine);
    double twist = (u->force + cart_drag + hinge_drag + p->pole_mass * whirl * sine) * cosine +
                   (p->cart_mass + p->pole_mass) * gravity * sine;

    next->position = x->position + dt * x->speed;
    next->angle = x->angle + dt * x->spin;
    sample(next->speed, normal(x->speed + dt * push / inertia, step_sd(p->cart_noise, dt)));
    sample(next->spin,
           normal(x->spin - dt * twist / (p->length * inertia), step_sd(p->pole_noise, dt)));
}
