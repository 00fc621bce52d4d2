/* A method as a run of steps, between which it can be saved and resumed on any number of ranks. */
#ifndef SMC_RESUMABLE_H
#define SMC_RESUMABLE_H

#include "base/box.h"
#include "base/memory.h"
#include "comm/islands.h"

enum { COURSE_MOST_KEPT = 24 };

/* An array that a checkpoint holds. */
typedef struct {
    const char *name;
    double *values;
    size_t count;
    bool grows; /* with the iterations, so that a shorter run's is the start of it */
    /* If not NULL, `values` is on the device, and has `count` for each of this rank's swarms. */
    const Islands *islands;
    Box box;       /* if it has axes, `values` is that, and the three above do not apply */
    bool optional; /* a checkpoint may lack it */
} Kept;

typedef struct {
    void *self;
    Status (*step)(void *self);
    double (*progress)(const void *self); /* 1 when there are no more steps */
    const char *restarted;                /* why the last step has begun the work again, or NULL */
    int count;
    Kept kept[COURSE_MOST_KEPT];
} Course;

static inline void course_keep(Course *course, Kept kept) {
    course->kept[course->count++] = kept;
}

/* A zeroed array on the host, which is kept. */
static inline double *course_array(Course *course, Memory *memory, const char *name, size_t count) {
    double *values = HOST_ARRAY(memory, double, 1, count);
    course_keep(course, (Kept){name, values, .count = count});
    return values;
}

static inline double *course_trace(Course *course, Memory *memory, size_t count) {
    double *values = course_array(course, memory, "trace", count);
    course->kept[course->count - 1].grows = true;
    return values;
}

/* The same for a struct of doubles. */
#define COURSE_TALLY(course, tally)                                                                \
    course_keep(course,                                                                            \
                (Kept){"tally", (double *)(tally), .count = sizeof *(tally) / (sizeof(double))})

#endif
