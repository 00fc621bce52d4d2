/* Includes the groups of model kernels that this problem needs, as the generated model_shape.h
 * lists them. */
#ifndef NK_COMPILED_H
#define NK_COMPILED_H

#include "kernel/catalogue.h"
#include "model_shape.h"

#if NK_WITH_EPISODE
#include "kernel/design/episode.h"
#endif
#if NK_WITH_BOUNDS
#include "kernel/design/bounds.h"
#endif
#if NK_WITH_DESIGN
#include "kernel/design/inside_out.h"
#endif
#if NK_WITH_LINEAR
#include "kernel/design/linear.h"
#endif
#if NK_WITH_BELIEF
#include "kernel/design/belief_step.h"
#endif
#if NK_WITH_POSTERIOR
#include "kernel/lookahead/posterior.h"
#endif
#if NK_WITH_DESIGN_LOOKAHEAD
#include "kernel/lookahead/design_lookahead.h"
#endif
#if NK_WITH_CONTROL_LOOKAHEAD
#include "kernel/lookahead/control_lookahead.h"
#endif
#if NK_WITH_BOOTSTRAP
#include "kernel/filter/audit.h"
#include "kernel/filter/bootstrap.h"
#include "kernel/filter/transfer.h"
#endif
#if NK_WITH_PER_PARTICLE
#include "kernel/filter/per_particle.h"
#endif
#if NK_WITH_BACKWARD
#include "kernel/filter/conditional.h"
#endif
#if NK_WITH_KALMAN
#include "kernel/filter/kalman_smoother.h"
#endif
#if NK_WITH_ENSEMBLE
#include "kernel/filter/ensemble.h"
#endif
#if NK_WITH_GUIDED
#include "kernel/filter/cpu_only/guided.h"
#endif
#if NK_WITH_TWISTED
#include "kernel/filter/cpu_only/twisted.h"
#endif
#if NK_WITH_RAO_BLACKWELL
#include "kernel/filter/cpu_only/rao_blackwellised.h"
#endif
#if NK_WITH_NESTED
#include "kernel/filter/cpu_only/nested.h"
#endif
#if NK_WITH_COUPLED
#include "kernel/filter/cpu_only/coupled.h"
#endif
#if NK_WITH_UNBIASED
#include "kernel/filter/cpu_only/unbiased.h"
#endif
#if NK_WITH_RESIDUAL
#include "kernel/filter/cpu_only/residuals.h"
#endif

#endif
