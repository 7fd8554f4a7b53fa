// Where warps that split K meet, to add their MMA totals in a fixed order.
#pragma once

#include "shared.cuh"

// Each warp has a table [row of the batch][Tiles * 16 columns] in shared memory.
template <int Tiles, int Octets>
struct WarpTotals {
  static constexpr int kColumns = Tiles * 16, kMaxWarps = 16;
  static constexpr int kPitch = kColumns + 4;  // the 4 spreads a warp's stores over all banks
  static constexpr int kFloats = Octets * 8 * kPitch;

  uint32_t start;

  __device__ void store(int warp, const float (&totals)[Tiles][Octets][4]) const {
    float* own = table(warp) + threadIdx.x % 4 * 2 * kPitch + threadIdx.x % 32 / 4;
#pragma unroll
    for (int i = 0; i < Tiles * Octets * 4; ++i) {
      const int tile = i / (Octets * 4), octet = i / 4 % Octets;
      own[(octet * 8 + i % 2) * kPitch + tile * 16 + i % 4 / 2 * 8] = totals[tile][octet][i % 4];
    }
  }

  // Adds one entry of `warps` consecutive tables. That count is a power of two.
  __device__ float sum(int first_warp, int warps, int row, int column) const {
    const float* entry = table(first_warp) + row * kPitch + column;
    float total = *entry;
#pragma unroll
    for (int warp = 1; warp < kMaxWarps; ++warp) {
      if ((warp & (warp - 1)) == 0 && warp == warps) break;
      total += entry[warp * kFloats];
    }
    return total;
  }

 private:
  __device__ float* table(int warp) const { return &shared_at<float>(start) + warp * kFloats; }
};
