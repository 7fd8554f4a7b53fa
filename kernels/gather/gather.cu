// Permutes each row of activations along K, to match act-order weights whose rows are sorted by group.
#include "../common/module.cuh"
#include "params.cuh"

__global__ void gather_inputs(const GatherInputsParams p) {
  for (int64_t i = grid_thread(); i < p.batch * p.k; i += grid_threads()) {
    const int64_t place = i % p.k;
    p.gathered[i] = p.a[i - place + p.order[place]];
  }
}
