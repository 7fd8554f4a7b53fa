// Zero-pads rows of activations to a multiple of half a K tile.
#include "../common/module.cuh"
#include "params.cuh"

__global__ void pad_rows(const PadRowsParams p) {
  for (int64_t i = grid_thread(); i < p.batch * p.padded_k; i += grid_threads()) {
    const int64_t row = i / p.padded_k, k = i % p.padded_k;
    p.padded[i] = k < p.k ? p.a[row * p.k + k] : 0;
  }
}
