// Synthetic input. It must match internal/workload/synth bit for bit.
#pragma once

#include <type_traits>

#include "../common/module.cuh"
#include "params.cuh"

__device__ inline uint64_t random_bits(uint64_t key, int64_t index) {
  uint64_t x = key + static_cast<uint64_t>(index) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

__device__ inline int32_t bell_steps(uint64_t bits) {
  const int32_t coins = __popc(static_cast<uint32_t>(bits >> 32)) - 16;
  return coins * 65536 + static_cast<int32_t>((bits & 0xffff) + (bits >> 16 & 0xffff)) - 65535;
}

__device__ inline uint64_t pass_number(const Draws& d) { return d.first_pass + blockIdx.y; }

__device__ inline uint64_t pass_key(const Draws& d) {
  return pass_number(d) == 0 ? d.key : random_bits(~d.key, pass_number(d));
}

template <class T>
__global__ void fill_normal(const FillNormalParams p) {
  const uint64_t key = pass_key(p.draws);
  T* output = static_cast<T*>(p.draws.output) + blockIdx.y * p.draws.count;
  for (int64_t i = grid_thread(); i < p.draws.count; i += grid_threads()) {
    output[i] = T(__fmul_rn(bell_steps(random_bits(key, i)), p.step));
  }
}

// Rotates a real tensor and gives its elements random signs. Pass 0 gets it unchanged.
template <int Bytes>
__global__ void shuffle(const ShuffleParams p) {
  using Bits = std::conditional_t<Bytes == 2, uint16_t, uint32_t>;
  const bool changed = pass_number(p.draws) != 0;
  const uint64_t key = pass_key(p.draws);
  const int64_t count = p.draws.count, shift = changed ? key % count / kShuffleBlock * kShuffleBlock : 0;
  Bits* output = static_cast<Bits*>(p.draws.output) + blockIdx.y * count;
  for (int64_t i = grid_thread(); i < count; i += grid_threads()) {
    const Bits sign = changed ? random_bits(key, i) >> 63 << (8 * Bytes - 1) : 0;
    output[i] =
        static_cast<const Bits*>(p.original)[i + shift < count ? i + shift : i + shift - count] ^ sign;
  }
}
