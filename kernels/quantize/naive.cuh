// The baseline: a kernel for each step of the recipe, an item a thread, and intermediates in global memory.
#pragma once

#include "amax.cuh"
#include "e2m1.cuh"
#include "schemes.cuh"

template <int Block, class T>
__global__ void naive_maxima(const NaiveMaximaParams p) {
  const int64_t b = grid_thread();
  if (b >= p.blocks) return;
  const T* block = static_cast<const T*>(p.input) + b * Block;
  float largest = 0;
  for (int i = 0; i < Block; ++i) largest = fmaxf(largest, fabsf(block[i]));
  p.maxima[b] = largest;
}

__global__ void naive_amax(const NaiveAmaxParams p) {
  raise_amax(p.amax, grid_thread() < p.blocks ? p.maxima[grid_thread()] : 0);
}

template <template <class> class Scheme, class T>
__global__ void naive_scales(const NaiveScalesParams p) {
  const int64_t b = grid_thread();
  if (b >= p.blocks) return;
  const Scheme<T> scheme(p.amax);
  if (b == 0) scheme.save(p.global_scale);
  const Scale scale = scheme.scale(p.maxima[b]);
  p.scales[b] = scale.byte;
  p.factors[b] = scale.factor;
}

template <template <class> class Scheme, class T>
__global__ void naive_apply(const NaiveApplyParams p) {
  const int64_t i = grid_thread();
  if (i >= p.count) return;
  float value[] = {static_cast<const T*>(p.input)[i]};
  Scheme<T>::apply(value, p.factors[i / Scheme<T>::kBlock]);
  p.scaled[i] = value[0];
}

template <class T>
__global__ void naive_round(const NaiveRoundParams p) {
  const int64_t i = grid_thread();
  if (i < p.count) p.unpacked[i] = code_by_thresholds(static_cast<const T*>(p.values)[i]);
}

__global__ void naive_pack(const NaivePackParams p) {
  const int64_t i = 2 * grid_thread();
  if (i < p.count) p.codes[i / 2] = p.unpacked[i] | (i + 1 < p.count ? p.unpacked[i + 1] << 4 : 0);
}
