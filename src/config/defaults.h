/* Chooses the defaults that depend on the model, for settings that the run file leaves out. */
#ifndef CONFIG_DEFAULTS_H
#define CONFIG_DEFAULTS_H

#include "config/settings.h"
#include "model/problem.h"

/* Sets the model-dependent defaults, and rounds sizes up to whole islands and SIMD vectors. */
void defaults_choose(const Problem *problem, Settings *settings);

/* Whether the defaults depend on something that only an audit shows: whether the hidden state has
 * noise. */
bool defaults_need_audit(const Settings *settings);

/* Revises the defaults for a hidden state that has no noise. */
void defaults_for_noiseless_state(Settings *settings);

/* The groups of kernels that training and evaluation will use, if the model admits them. */
unsigned defaults_kernels(const Problem *problem, const Settings *settings);

/* An episode of lookahead costs a thousand of a network's, so fewer are evaluated. */
void defaults_for_lookahead(Settings *settings);

/* Whether the unknowns and the objective suit the Fisher information. The audit may yet rule it
 * out. */
bool defaults_admit_fisher(const Problem *problem, const Settings *settings);

#endif
