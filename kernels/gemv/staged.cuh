// The tuned GEMV for more rows, where a block's tiles must share the activations.
//
// A stage of the block's ring is one slab of each tile, which is one copy, and the same stretch of each
// row of activations. Each warp takes one step of two tiles from every stage:
//
//               | stage 0         | stage 1         |
//               | step 0   step 1 | step 2   step 3 | ...
//   tiles 0, 1  | warp 0   warp 1 | warp 0   warp 1 |
//   tiles 2, 3  | warp 2   warp 3 | warp 2   warp 3 |
#pragma once

#include "ring.cuh"
#include "tuned.cuh"

constexpr int kWarpTiles = 2;

// The most warps that leave each enough registers. Other GPUs' builds need more of them than Hopper's.
template <int Octets>
constexpr int kMaxStagedWarps = (Octets == 4 ? 8 : 16) + (kOnHopper ? 4 : 0);

struct Staging {
  int tiles_per_block, larger_blocks;  // the first larger_blocks have one tile more
  Ring ring;
};

// Writes four outputs of a row, from a column that is a multiple of four, as far as the row goes.
template <class T>
__device__ inline void store_four(const TunedProblem& p, int row, int column, float4 sums, float factor) {
  const T values[4] = {T(sums.x * factor), T(sums.y * factor), T(sums.z * factor), T(sums.w * factor)};
  T* to = static_cast<T*>(p.output) + (row * p.n + column);
  if (p.n % 4 == 0 && column < p.n) {
    const auto pair = [&](int i) { return bit_cast<uint32_t>(Pair<T>{values[i], values[i + 1]}); };
    *reinterpret_cast<uint2*>(to) = {pair(0), pair(2)};
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (column + i < p.n) to[i] = values[i];
  }
}

template <class T, class Format, int Octets>
__device__ inline void staged_gemv(const TunedProblem p, const Staging s) {
  const int lane = threadIdx.x % 32, consumer = warp_index() - s.ring.producers,
            slab_steps = 1 << p.slabs.step_shift;
  const int own_step = consumer & (slab_steps - 1), own_tile = (consumer >> p.slabs.step_shift) * kWarpTiles;
  const int first_tile = blockIdx.x * s.tiles_per_block + min(blockIdx.x, s.larger_blocks);
  const int tiles = s.tiles_per_block + (blockIdx.x < s.larger_blocks);
  const auto slab_of = [&](int slab, int tile) {
    return p.packed + uint64_t{p.slabs.bytes} * static_cast<uint32_t>(slab * p.tiles + first_tile + tile);
  };
  // Memory can work on the first stage while the producers make their barriers.
  if (consumer >= 0 && consumer < tiles) prefetch_bulk(slab_of(0, consumer), p.slabs.bytes);

  // A stage is | activations | slabs |.
  // The 64 puts the two rows that a quarter of a warp reads in different banks.
  const int first_row = blockIdx.y * Octets * 8, rows = min(p.batch - first_row, Octets * 8);
  const uint32_t slab_row_bytes = slab_steps * kStepBytes, pitch = slab_row_bytes + 64,
                 slabs_at = (rows * pitch + 127) / 128 * 128;

  // The first producer fetches the weights, and the others share out the rows of activations.
  const auto fill = [&](int producer, int slab, uint32_t stage, auto copy) {
    if (producer == 0) return copy(stage + slabs_at, slab_of(slab, 0), tiles * p.slabs.bytes);
    const uint32_t done = slab * slab_row_bytes;
#pragma unroll 1
    for (int row = producer - 1; row < rows; row += s.ring.producers - 1) {
      copy(stage + row * pitch, p.a + ((first_row + row) * p.row_bytes + done),
           min(slab_row_bytes, p.row_bytes - done));
    }
  };

  const WarpTotals<kWarpTiles, Octets> all{s.ring.end()};
  float factor = 1;
  s.ring.stream(p.slabs.count, fill, [&](auto each_stage) {
    factor = p.factor<Format>();
    // Lanes past the batch repeat its last row, and tiles past the block's last read stale bytes.
    // Their sums are dropped.
    uint32_t rows_at[Octets];
#pragma unroll
    for (int o = 0; o < Octets; ++o) {
      rows_at[o] = pinned(min(o * 8 + lane / 4, rows - 1) * pitch + own_step * kStepBytes +
                          2 * first_k(false, 0, lane % 4));
    }
    const uint32_t slab_at = slabs_at + own_tile * p.slabs.bytes;
    const uint32_t codes_at = pinned(slab_at + own_step * kUnitBytes<Format> + lane * 16);
    const uint32_t record_at = pinned(slab_at + slab_steps * kUnitBytes<Format> +
                                      (own_step >> p.slabs.record_shift) * sizeof(typename Format::Record));

    float totals[kWarpTiles][Octets][4] = {};
    each_stage([&](int slab, uint32_t stage) {
      const int step = slab * slab_steps + own_step;
      if (step >= p.steps) return;
      Unit<Format> units[kWarpTiles];
#pragma unroll
      for (int t = 0; t < kWarpTiles; ++t) {
        const uint32_t own = stage + t * p.slabs.bytes;
        units[t].format = Format(shared_at<typename Format::Record>(own + record_at), lane);
#pragma unroll
        for (int v = 0; v < units[t].kVectors; ++v)
          units[t].vectors[v] = shared_vector(own + codes_at + v * units[t].kVectorStride);
      }
      add_products<T>(totals, units, [&](int octet, int v) {
        return shared_vector(stage + rows_at[octet] + v / 2 * p.second_half(step) +
                             2 * first_k(false, v % 2, 0));
      });
    });
    if (consumer >= 0) all.store(consumer, totals);
  });
  __syncthreads();

  // The warps that share two tiles write them, four rows at a time.
  const int column = lane % 8 * 4;
  if (consumer < 0 || own_tile + column / kTileColumns >= tiles) return;
#pragma unroll 1
  for (int row = own_step * 4 + lane / 8; row < rows; row += slab_steps * 4) {
    store_four<T>(p, first_row + row, (first_tile + own_tile) * kTileColumns + column,
                  all.sum_four(consumer - own_step, slab_steps, row, column), factor);
  }
}
