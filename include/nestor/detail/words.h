/* What <nestor/model.h> and <nestor/pde.h> share. */
#ifndef NESTOR_DETAIL_WORDS_H
#define NESTOR_DETAIL_WORDS_H

/* The describing pass defines these to learn what the model holds. */
#ifndef NESTOR_DESCRIBE_FIELDS
#define NESTOR_DESCRIBE_FIELDS(word, ...)
#define NESTOR_DESCRIBE_BLOCK(word)
#endif

#define NESTOR_DECLARE(word, ...)                                                                  \
    NESTOR_DESCRIBE_FIELDS(word, __VA_ARGS__)                                                      \
    struct nestor_##word {                                                                         \
        double __VA_ARGS__;                                                                        \
    }

#define NESTOR_UNUSED __attribute__((unused))
#define NESTOR_SEES(word, name) const struct nestor_##word *name NESTOR_UNUSED

struct nestor_PARAMS;
#define PARAMS(...) NESTOR_DECLARE(PARAMS, __VA_ARGS__)

#endif
