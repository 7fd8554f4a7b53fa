// The baseline: one kernel a step of the recipe, one item a thread, with every intermediate in memory.
#pragma once

#include "amax.cuh"
#include "e2m1.cuh"
#include "schemes.cuh"

template <class Scheme, class T>
__device__ inline void find_block_maxima(const T* input, float* maxima, int64_t blocks) {
  const int64_t b = grid_thread();
  if (b >= blocks) return;
  float largest = 0;
  for (int i = 0; i < Scheme::kBlock; ++i) largest = fmaxf(largest, fabsf(input[b * Scheme::kBlock + i]));
  maxima[b] = largest;
}

KERNEL naive_amax(const float* maxima, float* amax, int64_t blocks) {
  raise_amax(amax, grid_thread() < blocks ? maxima[grid_thread()] : 0);
}

template <class Scheme>
__device__ inline void choose_scales(const float* maxima, const float* amax, uint8_t* scales,
                                     float* multipliers, float* global_scale, int64_t blocks) {
  const int64_t b = grid_thread();
  if (b >= blocks) return;
  const Scheme scheme(amax);
  if (b == 0) scheme.save(global_scale);
  const Scale scale = scheme.scale(maxima[b]);
  scales[b] = scale.byte;
  multipliers[b] = scale.multiplier;
}

template <class Scheme, class T>
__device__ inline void apply_scales(const T* input, const float* multipliers, float* scaled, int64_t count) {
  const int64_t i = grid_thread();
  if (i < count) scaled[i] = static_cast<float>(input[i]) * multipliers[i / Scheme::kBlock];
}

template <class T>
__device__ inline void round_to_codes(const T* values, uint8_t* unpacked, int64_t count) {
  const int64_t i = grid_thread();
  if (i < count) unpacked[i] = code_by_thresholds(values[i]);
}

KERNEL naive_pack(const uint8_t* unpacked, uint8_t* codes, int64_t count) {
  const int64_t i = 2 * grid_thread();
  if (i < count) codes[i / 2] = unpacked[i] | (i + 1 < count ? unpacked[i + 1] << 4 : 0);
}
