// Quantised activations, as docs/formats.md defines them. internal/workload/check/activations.go is the CPU
// version.
#pragma once

#include "recipes.cuh"

struct ActivationScale {
  float factor;  // multiplies the elements in NVFP4, and divides them in every other format
  double unit;   // what a code of 1 stands for
};

__device__ inline ActivationScale activation_scale(const ReferenceActivationsParams& p, float amax) {
  if (p.scaling == kNVFP4Scaling) {
    const BlockScale scale = nvfp4_scale<f32>(kTorchaoNVFP4, amax, *p.global_scale);
    return {scale.factor, scale.unit};
  }
  float scale = fmaxf(amax / static_cast<float>(p.largest), 1e-12f);
  if (p.scaling == kStaticScaling) scale = *p.global_scale;
  if (p.scaling == kUE8M0Scaling && isfinite(scale)) scale = power_of_two(ilogb(nextafterf(scale, 0)) + 1);
  if (p.scaling == kMXScaling)
    scale = power_of_two(max(ilogb(fmin(fmax(double{amax}, 0x1p-140), 0x1p128)) - ilogb(p.largest), -127));
  return {scale, scale};
}

// A warp takes a scale block.
template <class T>
__global__ void reference_activations(const ReferenceActivationsParams p) {
  const int64_t row_blocks = (p.k + p.block - 1) / p.block;
  const int lane = threadIdx.x % kWarpLanes;
  for (int64_t block = grid_thread() / kWarpLanes; block < p.rows * row_blocks;
       block += grid_threads() / kWarpLanes) {
    const int64_t first = block % row_blocks * p.block, length = min(p.block, p.k - first);
    double* values = p.values + block / row_blocks * p.k + first;
    const auto input = [&](int64_t i) { return float(T(static_cast<float>(values[i]))); };
    float amax = 0;
    for (int64_t i = lane; i < length; i += kWarpLanes) amax = fmaxf(amax, fabsf(input(i)));
    const ActivationScale scale = activation_scale(p, warp_max(amax));
    for (int64_t i = lane; i < length; i += kWarpLanes) {
      const float x = input(i), scaled = p.scaling == kNVFP4Scaling ? x * scale.factor : x / scale.factor;
      const double magnitude = fmin(fabs(double{scaled}), p.largest);
      const double step = power_of_two(ilogb(fmax(magnitude, p.least_normal)) - p.mantissa_bits);
      const double value = copysign(rint(magnitude / step) * step, double{scaled}) * scale.unit;
      values[i] = p.part == kQuantisedValues   ? value
                  : p.part == kQuantiserErrors ? value - x
                                               : fmax(fabs(value - x), step / 2 * scale.unit);
    }
  }
}

__global__ void reference_permute(const ReferencePermuteParams p) {
  for (int64_t i = grid_thread(); i < p.rows * p.k; i += grid_threads())
    p.to[i] = p.from[i - i % p.k + p.order[i % p.k]];
}

__global__ void reference_slacken(const ReferenceSlackenParams p) {
  for (int64_t i = grid_thread(); i < p.count; i += grid_threads())
    p.expected[i].slack += p.factor * p.by[i].norm;
}
