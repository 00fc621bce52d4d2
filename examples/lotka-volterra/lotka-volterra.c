#include <nestor/pde.h>

PARAMS(birth, predation, death, conversion);
FIELDS(prey, predators);

INITIAL {
    f->prey = 10;
    f->predators = 5;
}

RATE {
    rate->prey = f->prey * (p->birth - p->predation * f->predators);
    rate->predators = f->predators * (p->conversion * f->prey - p->death);
}
