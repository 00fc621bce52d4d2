/* Adds to a picture the panels that suit each kind of file. */
#ifndef TOOLS_PLOT_PANELS_H
#define TOOLS_PLOT_PANELS_H

#include "io/hdf5/h5_read.h"
#include "tools/plot/picture.h"

/* The first episode is drawn boldly, and the rest faintly. */
enum { EPISODES_DRAWN = 8 };

/* The functions that read HDF5 leave any damage for h5_intact to report. */
void panels_of_training(Picture *picture, H5Reader *reader);
void panels_of_evaluation(Picture *picture, Arena *arena, H5Reader *reader);
void panels_of_states(Picture *picture, Arena *arena, H5Reader *reader);
void panels_of_draws(Picture *picture, Arena *arena, H5Reader *reader);
void panels_of_solution(Picture *picture, Arena *arena, H5Reader *reader);

/* What is needed to plot one field of a PDE's solution. */
typedef struct {
    Picture *picture;
    Arena *arena;
    H5Reader *reader;
    const char *name;
    Box box;                     /* the part of the /solution arrays to read */
    Values time, coordinates[3]; /* coordinates are from x on */
} FieldPlot;

void panels_of_measurements(const FieldPlot *plot);

/* Plots a CSV file of episodes, as `simulate` writes it. */
Status panels_of_table(Picture *picture, Arena *arena, const char *path);

#endif
