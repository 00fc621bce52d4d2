/* What <nestor/model.h> and <nestor/pde.h> share. */
#ifndef NESTOR_DETAIL_WORDS_H
#define NESTOR_DETAIL_WORDS_H

/* The describing pass defines these to learn what the model holds. */
#ifndef NESTOR_DESCRIBE_FIELDS
#define NESTOR_DESCRIBE_FIELDS(word, ...)
#define NESTOR_AFTER_FIELDS
#define NESTOR_FACTOR_LINE __LINE__
#endif

/* What precedes a block's body. A unit redefines this to wrap the body, for which each block has
 * NESTOR_word_AS(name), its signature under any name, and NESTOR_word_ARGUMENTS(context, SET), its
 * arguments with SET applied to those that it writes through. */
#ifndef NESTOR_BLOCK
#define NESTOR_BLOCK(word) NESTOR_##word##_SIGNATURE
#endif

#define NESTOR_DECLARE(word, ...)                                                                  \
    NESTOR_DESCRIBE_FIELDS(word, __VA_ARGS__)                                                      \
    struct nestor_##word {                                                                         \
        double __VA_ARGS__;                                                                        \
        NESTOR_AFTER_FIELDS                                                                        \
    }

#define NESTOR_UNUSED __attribute__((unused))
#define NESTOR_SEES(word, name) const struct nestor_##word *name NESTOR_UNUSED

struct nestor_PARAMS;
#define PARAMS(...) NESTOR_DECLARE(PARAMS, __VA_ARGS__)

#endif
