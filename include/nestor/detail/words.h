/* The macros behind declarations and blocks, shared by <nestor/model.h> and <nestor/pde.h>. Their
 * parameter `word` is a keyword of the language, such as STATE or INITIAL. */
#ifndef NESTOR_DETAIL_WORDS_H
#define NESTOR_DETAIL_WORDS_H

/* The first compilation pass defines these hooks, to learn the model's fields and factors. */
#ifndef NESTOR_DESCRIBE_FIELDS
#define NESTOR_DESCRIBE_FIELDS(word, ...)
#define NESTOR_AFTER_FIELDS
#define NESTOR_FACTOR_LINE __LINE__
#endif

/* The text before a block's body. A translation unit redefines NESTOR_BLOCK to wrap the body. For
 * that, each block provides NESTOR_word_AS(name), its signature under any name, and
 * NESTOR_word_ARGUMENTS(context, SET), its argument list with SET applied to each output. */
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
#define NESTOR_READS(word, name) const struct nestor_##word *name NESTOR_UNUSED

struct nestor_PARAMS;
#define PARAMS(...) NESTOR_DECLARE(PARAMS, __VA_ARGS__)

/* A translation unit that exports DERIVE defines its linkage. */
#ifndef NESTOR_DERIVE_LINKAGE
#define NESTOR_DERIVE_LINKAGE NESTOR_INLINE
#endif
struct nestor_DERIVED;
#define DERIVED(...) NESTOR_DECLARE(DERIVED, __VA_ARGS__)
#define DERIVE                                                                                     \
    NESTOR_DERIVE_LINKAGE void nestor_derive(struct nestor_DERIVED *d NESTOR_UNUSED,               \
                                             NESTOR_READS(PARAMS, p))

#endif
