// Accumulators in shared memory, for the epilogue. Warps that split K reduce them here, in a fixed order.
#pragma once

#include "mma.cuh"
#include "shared.cuh"

// One padded f32 buffer [batch row][output column] for each warp.
template <int Tiles, int N8Tiles>
struct SharedAccumulators {
  static constexpr int kColumns = Tiles * kTileColumns;
  static constexpr int kPitch = kColumns + kAccPadding;
  static constexpr int kFloats = N8Tiles * kN8Rows * kPitch;

  uint32_t start;

  __device__ void store(int warp, const Accumulators<Tiles, N8Tiles>& acc) const {
    float* own = buffer(warp) + threadIdx.x % 4 * 2 * kPitch + threadIdx.x % 32 / 4;
    for_each_acc<Tiles, N8Tiles>([&](AccCoord at) {
      own[(at.n8 * kN8Rows + at.odd) * kPitch + at.tile * kTileColumns + at.lower * 8] = at.of(acc);
    });
  }

  // store() for wgmma: the buffer is the warpgroup's, and each warp stores one tile of its first Used n8
  // tiles.
  template <int Used>
  __device__ void store_tile(int warpgroup, int tile, const float (&acc)[Used][4]) const {
    float* own =
        buffer(warpgroup) + threadIdx.x % 4 * 2 * kPitch + tile * kTileColumns + threadIdx.x % 32 / 4;
    for_each_acc<1, Used>([&](AccCoord at) {
      own[(at.n8 * kN8Rows + at.odd) * kPitch + at.lower * 8] = acc[at.n8][2 * at.lower + at.odd];
    });
  }

  // Sums one element over the first `warps` buffers, with InFlight loads at a time: a multiple of eight.
  template <int InFlight = 8>
  __device__ float sum(int warps, int row, int column) const {
    const float* entry = buffer(0) + row * kPitch + column;
    float total = 0;
    __builtin_assume(warps > 0);
#pragma unroll 1
    for (int first = 0; first < warps; first += InFlight) {
      float loaded[InFlight];
#pragma unroll
      for (int i = 0; i < InFlight; ++i) loaded[i] = first + i < warps ? entry[(first + i) * kFloats] : 0;
#pragma unroll
      for (int i = 0; i < InFlight; i += 8) {
        const float* v = loaded + i;
        total += ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
      }
    }
    return total;
  }

  // Sums four consecutive elements over 1, 2, 4 or 8 buffers. `column` must be a multiple of four.
  __device__ float4 sum_four(int first_warp, int warps, int row, int column) const {
    const auto* entry = reinterpret_cast<const float4*>(buffer(first_warp) + row * kPitch + column);
    float4 total = *entry;
#pragma unroll
    for (int warp = 1; warp < 8; ++warp) {
      if ((warp & (warp - 1)) == 0 && warp == warps) break;
      const float4 other = entry[warp * kFloats / 4];
      total = {total.x + other.x, total.y + other.y, total.z + other.z, total.w + other.w};
    }
    return total;
  }

 private:
  __device__ float* buffer(int warp) const { return &shared_at<float>(start) + warp * kFloats; }
};
