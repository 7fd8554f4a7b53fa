// The quantisation error of a band of weight rows, for the accuracy command. A CTA takes one group along K,
// and each thread one row of it. No sum uses atomics, so the figures are deterministic.
#pragma once

#include "recipes.cuh"

// Keeps a group's largest weight from counting as clipped for the last bit of an f32 scale.
constexpr double kReachSlack = 1 + 0x1p-20;

struct Loss {
  double noise, largest_error, clipped, flushed;
};

// The weights of one row that share a scale.
struct Group {
  const float* values;
  int64_t count;

  // The minimum and maximum, extended to include 0.
  __device__ float2 range() const {
    float2 range{0, 0};
    for (int64_t i = 0; i < count; ++i) range = {fminf(range.x, values[i]), fmaxf(range.y, values[i])};
    return range;
  }

  __device__ float largest() const {
    const auto [low, high] = range();
    return fmaxf(fabsf(low), high);
  }

  // A weight x is quantised to level_of(x) * unit, with levels in [lowest, highest].
  template <class LevelOf>
  __device__ Loss loss(double unit, double lowest, double highest, LevelOf level_of) const {
    const double low = lowest * unit * kReachSlack, high = highest * unit * kReachSlack;
    Loss lost{};
    for (int64_t i = 0; i < count; ++i) {
      const double x = values[i], restored = __dmul_rn(level_of(values[i]), unit);
      lost.noise += (x - restored) * (x - restored);
      lost.largest_error = fmax(lost.largest_error, fabs(x - restored));
      lost.clipped += x < low || x > high;
      lost.flushed += restored == 0 && x != 0;
    }
    return lost;
  }
};

template <class T>
__device__ inline Loss fp4_loss(const Group& group, const ReferenceLossParams& p) {
  const BlockScale scale = p.kind == kNVFP4Weights ? nvfp4_scale<T>(p.rule, group.largest(), p.global_scale)
                                                   : mxfp4_scale<T>(p.rule, group.largest());
  return group.loss(scale.unit, -6, 6,
                    [&](float x) { return e2m1_value(element_code<T>(p.rule, x, scale.factor)); });
}

__device__ inline Loss e4m3_loss(const Group& group, float scale) {
  return group.loss(scale, -kLargestE4M3, kLargestE4M3, [&](float x) { return round_e4m3(x / scale); });
}

__device__ inline float fp8_scale(float largest) { return fmaxf(largest / float{kLargestE4M3}, 1e-12f); }

// E4M3's largest power of two is 2^8.
__device__ inline float mxfp8_scale(float largest) {
  return power_of_two(ilogbf(fmaxf(largest, 0x1p-119f)) - 8);
}

// All the band's rows share the scale.
__device__ inline Loss fp8_loss(const Group& group) {
  __shared__ double largest;
  if (threadIdx.x == 0) largest = 0;
  __syncthreads();
  raise_to(&largest, group.largest());
  __syncthreads();
  return e4m3_loss(group, fp8_scale(largest));
}

__device__ inline Loss integer_loss(const Group& group, const ReferenceLossParams& p) {
  const auto [low, high] = group.range();
  const float top = (1 << p.bits) - 1, wanted = (double{high} - low) / top;
  const float scale = p.kind == kBF16Integers ? fmaxf(bf16(wanted), 0x1p-133f) : fmaxf(f16(wanted), 0x1p-24f);
  const float zero = fminf(rintf(-low / scale), top);
  return group.loss(scale, -zero, top - zero,
                    [&](float x) { return fminf(fmaxf(rintf(x / scale), -zero), top - zero); });
}

// T is the dtype that the band was widened from.
template <class T>
__global__ void __launch_bounds__(kFP8Block) reference_loss(const ReferenceLossParams p) {
  const int64_t row = threadIdx.x, first = blockIdx.x * p.group;
  const Group group{p.band + row * p.k + first, row < p.rows ? min(p.group, p.k - first) : 0};
  const bool is_fp4 = p.kind == kNVFP4Weights || p.kind == kMXFP4Weights;
  const Loss own = is_fp4                         ? fp4_loss<T>(group, p)
                   : p.kind == kFP8Weights        ? fp8_loss(group)
                   : p.kind == kFP8ChannelWeights ? e4m3_loss(group, fp8_scale(group.largest()))
                   : p.kind == kMXFP8Weights      ? e4m3_loss(group, mxfp8_scale(group.largest()))
                                                  : integer_loss(group, p);
  const Loss all{warp_sum(own.noise), warp_max(own.largest_error), warp_sum(own.clipped),
                 warp_sum(own.flushed)};
  if (threadIdx.x % kWarpLanes != 0) return;
  double* figures = p.figures + grid_thread() / kWarpLanes * kWarpFigures;
  figures[kWarpNoise] = all.noise;
  figures[kWarpLargestError] = all.largest_error;
  figures[kWarpClipped] = all.clipped;
  figures[kWarpFlushed] = all.flushed;
}
