// Where warps that split K meet, to add their MMA totals in a fixed order.
#pragma once

#include "mma.cuh"
#include "shared.cuh"

// Each warp has a table [row of the batch][column of its tiles] in shared memory.
template <int Tiles, int Octets>
struct WarpTotals {
  static constexpr int kColumns = Tiles * kTileColumns;
  static constexpr int kPitch = kColumns + kTotalsPadding;
  static constexpr int kFloats = Octets * kOctetRows * kPitch;

  uint32_t start;

  __device__ void store(int warp, const Sums<Tiles, Octets>& totals) const {
    float* own = table(warp) + threadIdx.x % 4 * 2 * kPitch + threadIdx.x % 32 / 4;
    for_each_sum<Tiles, Octets>([&](SumPlace at) {
      own[(at.octet * kOctetRows + at.odd) * kPitch + at.tile * kTileColumns + at.lower * 8] = at.of(totals);
    });
  }

  // The same where a warpgroup shares a table, and each of its warps has one tile, of the first octets.
  template <int Used>
  __device__ void store_tile(int warpgroup, int tile, const float (&totals)[Used][4]) const {
    float* own = table(warpgroup) + threadIdx.x % 4 * 2 * kPitch + tile * kTileColumns + threadIdx.x % 32 / 4;
    for_each_sum<1, Used>([&](SumPlace at) {
      own[(at.octet * kOctetRows + at.odd) * kPitch + at.lower * 8] = totals[at.octet][2 * at.lower + at.odd];
    });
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
