/* The smallest kernel that calls every block, to check quickly whether a GPU can run the model. */
namespace nk_unit {

#include "kernel/design/episode.h"

extern "C" __global__ void nk_gpu_check(const NkEpisodeArgs *args) {
    nk_episode_advance(args, 0);
}

#include "gpu/c_model.h"

} // namespace nk_unit
