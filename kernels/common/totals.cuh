// Where warps that split K meet, to add their MMA totals in a fixed order.
#pragma once

#include "shared.cuh"

// Each warp has a table [row of the batch][Tiles * 16 columns] in shared memory.
template <int Tiles, int Octets>
struct WarpTotals {
  static constexpr int kColumns = Tiles * 16;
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

  // Adds one entry of the first `warps` tables. Eight loads at a time share one wait.
  __device__ float sum(int warps, int row, int column) const {
    const float* entry = table(0) + row * kPitch + column;
    float total = 0;
#pragma unroll 1
    for (int first = 0; first < warps; first += 8) {
      float v[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) v[i] = first + i < warps ? entry[(first + i) * kFloats] : 0;
      total += ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
    }
    return total;
  }

  // Adds four entries in a row, from a column that is a multiple of four, of 1, 2, 4 or 8 tables.
  __device__ float4 sum_four(int first_warp, int warps, int row, int column) const {
    const auto* entry = reinterpret_cast<const float4*>(table(first_warp) + row * kPitch + column);
    float4 total = *entry;
#pragma unroll
    for (int warp = 1; warp < 8; ++warp) {
      if ((warp & (warp - 1)) == 0 && warp == warps) break;
      const float4 part = entry[warp * kFloats / 4];
      total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
    }
    return total;
  }

 private:
  __device__ float* table(int warp) const { return &shared_at<float>(start) + warp * kFloats; }
};
