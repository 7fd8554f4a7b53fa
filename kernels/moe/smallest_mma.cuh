// Groups are sized for the busiest expert, and an empty row costs an MMA as much as a full one.
#pragma once

#include "../common/module.cuh"
#include "params.cuh"

// Calls use(n8 tiles) with the smallest MMA that fits(n8 tiles) the group's rows. Sizes are closest near the
// group's, which the planner sets a little above the mean load.
template <int N8Tiles, bool EverySize = N8Tiles <= kMaxMMAN8Tiles, int Used = N8Tiles, class Fits, class Use>
__device__ inline void with_smallest_mma(Fits fits, Use use) {
  constexpr int kFewer = Used - (EverySize ? 1 : Used > N8Tiles - 6 ? 2 : 4);
  if constexpr (kFewer >= (EverySize ? 1 : N8Tiles <= 6 ? 2 : 4)) {
    if (fits(kFewer)) return with_smallest_mma<N8Tiles, EverySize, kFewer>(fits, use);
  }
  use(std::integral_constant<int, Used>{});
}
