/* The settings that depend on the model, where the run file leaves them out. */
#ifndef CONFIG_DEFAULTS_H
#define CONFIG_DEFAULTS_H

#include "config/settings.h"
#include "model/problem.h"

/* Also rounds sizes up to whole islands and vectors. */
void defaults_choose(const Tree *run, const Problem *problem, Settings *settings);

/* Whether they depend on something that only an audit shows: if the hidden state has noise. */
bool defaults_await_audit(const Tree *run, const Settings *settings);

/* Revises them for a hidden state that has none. */
void defaults_choose_for_determined(const Tree *run, Settings *settings);

/* The groups of kernels that training and evaluation will use, if the model admits them. */
unsigned defaults_kernels(const Problem *problem, const Settings *settings);

#endif
