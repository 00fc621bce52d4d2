/* Tiger (Kaelbling, Littman and Cassandra, 1998). A tiger is behind one of two doors, and a prize
 * behind the other. Listening costs a little, and is right 85% of the time. After a door is opened,
 * the tiger is placed afresh. */
#include <nestor/model.h>

STATE(on_right, payoff);
ACTION(choice);
OBSERVATION(heard_right);

/* In the order of the run file's choices. */
enum { LISTEN, LEFT, RIGHT };

INITIAL {
    sample(x->on_right, bernoulli(0.5));
}

TRANSITION {
    double afresh = draw(bernoulli(0.5));
    double eaten = u->choice == RIGHT ? x->on_right : 1 - x->on_right;
    next->payoff = u->choice == LISTEN ? -1 : 10 - 110 * eaten;
    next->on_right = u->choice == LISTEN ? x->on_right : afresh;
}

OBSERVE {
    sample(y->heard_right, bernoulli(u->choice == LISTEN ? 0.15 + 0.7 * x->on_right : 0.5));
}

REWARD {
    return x->payoff;
}
