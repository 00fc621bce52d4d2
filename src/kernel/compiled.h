/* The model's kernels that this problem needs, as model_shape.h says. */
#ifndef NK_COMPILED_H
#define NK_COMPILED_H

#include "kernel/catalogue.h"
#include "model_shape.h"

#if NK_WITH_EPISODE
#include "kernel/episode.h"
#endif
#if NK_WITH_BOUNDS
#include "kernel/bounds.h"
#endif
#if NK_WITH_DESIGN
#include "kernel/design.h"
#endif
#if NK_WITH_LINEAR
#include "kernel/linear.h"
#endif
#if NK_WITH_BELIEF
#include "kernel/belief_step.h"
#endif
#if NK_WITH_SWARM
#include "kernel/swarm/audit.h"
#include "kernel/swarm/filter.h"
#include "kernel/swarm/transfer.h"
#endif
#if NK_WITH_VARIED
#include "kernel/swarm/varied.h"
#endif
#if NK_WITH_RETRACING
#include "kernel/swarm/conditional.h"
#endif
#if NK_WITH_KALMAN
#include "kernel/swarm/kalman_smoother.h"
#endif
#if NK_WITH_ENSEMBLE
#include "kernel/swarm/ensemble.h"
#endif
#if NK_WITH_GUIDED
#include "kernel/solo/guided.h"
#endif
#if NK_WITH_TWISTED
#include "kernel/solo/twisted.h"
#endif
#if NK_WITH_MARGINAL
#include "kernel/solo/marginal.h"
#endif
#if NK_WITH_NESTED
#include "kernel/solo/nested.h"
#endif
#if NK_WITH_COUPLED
#include "kernel/solo/coupled.h"
#endif
#if NK_WITH_UNBIASED
#include "kernel/solo/unbiased.h"
#endif
#if NK_WITH_RESIDUAL
#include "kernel/solo/residuals.h"
#endif

#endif
