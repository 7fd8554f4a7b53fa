// The tuned GEMV.
//
// A block owns a few tiles of 16 columns over all of K, so no sum leaves it. A stage of its ring is one
// slab of each tile, which is one copy, and the same stretch of each row of activations. Each warp
// takes one step of two tiles from every stage:
//
//               | stage 0         | stage 1         |
//               | step 0   step 1 | step 2   step 3 | ...
//   tiles 0, 1  | warp 0   warp 1 | warp 0   warp 1 |
//   tiles 2, 3  | warp 2   warp 3 | warp 2   warp 3 |
//
// At the end the block adds its warps' totals in a fixed order, so every run gives the same bits.
#pragma once

#include "../common/totals.cuh"
#include "ring.cuh"
#include "unit.cuh"

constexpr int kWarpTiles = 2;
constexpr int kStepBytes = kStep * 2;  // of one row of activations

// The most warps that leave each enough registers. Other GPUs' builds need more of them than Hopper's.
#if __CUDA_ARCH__ == 900
constexpr int kMaxWarpsForFewRows = 24;
#else
constexpr int kMaxWarpsForFewRows = 16;
#endif

template <int Octets>
constexpr int kMaxWarps = Octets == 4 ? 12 : kMaxWarpsForFewRows;

struct TunedProblem {
  const uint8_t *a, *packed;  // a has rows of whole steps
  const float* global_scale;
  void* output;
  int batch, n, steps, tiles;
  Slabs slabs;
  int tiles_per_block, larger_blocks;  // the first larger_blocks have one tile more
  Ring ring;
  uint32_t stagger;  // slabs / blocks, in 16.16 fixed point
};

template <class T, class Format, int Octets>
__device__ inline void tuned_gemv(const TunedProblem p) {
  constexpr int kUnitBytes = 4 * kUnitWords<Format::Source::kBits>;
  const int lane = threadIdx.x % 32, consumer = warp_index() - p.ring.producers,
            slab_steps = 1 << p.slabs.step_shift;
  const int own_step = consumer & (slab_steps - 1), own_tile = (consumer >> p.slabs.step_shift) * kWarpTiles;
  const int first_tile = blockIdx.x * p.tiles_per_block + min(blockIdx.x, p.larger_blocks);
  const int tiles = p.tiles_per_block + (blockIdx.x < p.larger_blocks);
  const int first_row = blockIdx.y * Octets * 8, rows = min(p.batch - first_row, Octets * 8);

  // A stage is | activations | slabs |.
  // The 64 puts the two rows that a quarter of a warp reads in different banks.
  const uint32_t pitch = slab_steps * kStepBytes + 64, slabs_at = (rows * pitch + 127) / 128 * 128;

  // Blocks start at different places along K, or all would ask the same L2 slices for activations at once.
  const int first_slab = blockIdx.x * p.stagger >> 16;
  const auto slab_of = [&](int item) {
    return item + first_slab - (item + first_slab < p.slabs.count ? 0 : p.slabs.count);
  };

  // The first producer fetches the weights, and the others share out the rows of activations.
  const auto fill = [&](int producer, int item, uint32_t stage, auto copy) {
    const int slab = slab_of(item), step = slab * slab_steps;
    if (producer == 0) {
      copy(stage + slabs_at,
           p.packed + uint64_t{p.slabs.bytes} * static_cast<uint32_t>(slab * p.tiles + first_tile),
           tiles * p.slabs.bytes);
      return;
    }
#pragma unroll 1
    for (int row = producer - 1; row < rows; row += p.ring.producers - 1) {
      const uint32_t first = (first_row + row) * p.steps + step;
      copy(stage + row * pitch, p.a + uint64_t{first} * kStepBytes,
           min(slab_steps, p.steps - step) * kStepBytes);
    }
  };

  const WarpTotals<kWarpTiles, Octets> all{p.ring.end()};
  float factor = 1;
  p.ring.stream(p.slabs.count, fill, [&](auto each_stage) {
    if (Format::kHasGlobalScale) factor = *p.global_scale;
    // Lanes past the batch repeat its last row, and tiles past the block's last read stale bytes.
    // Their sums are dropped.
    uint32_t rows_at[Octets];
#pragma unroll
    for (int o = 0; o < Octets; ++o)
      rows_at[o] = pinned(min(o * 8 + lane / 4, rows - 1) * pitch + own_step * kStepBytes + lane % 4 * 16);
    const uint32_t slab_at = slabs_at + own_tile * p.slabs.bytes;
    const uint32_t words_at =
        pinned(slab_at + own_step * kUnitBytes + lane * 4 * kWordsPerLoad<Format::Source::kBits>);
    const uint32_t record_at = pinned(slab_at + slab_steps * kUnitBytes +
                                      (own_step >> p.slabs.record_shift) * sizeof(typename Format::Record));
    const bool ends_early = (p.slabs.count - 1) * slab_steps + own_step >= p.steps;
    // Two scales a step on two octets leave no registers for these.
    constexpr bool kRoomy = Format::kScalesPerStep == 1 || Octets == 1;
    const auto keep = [](int value) -> int { return kRoomy ? pinned(value) : value; };
    const int item_past_k = keep(ends_early ? p.slabs.count - 1 - first_slab : -1), kept_lane = keep(lane);

    float totals[kWarpTiles][Octets][4] = {};
    each_stage([&](int item, uint32_t stage) {
      if (item == item_past_k) return;
      uint4 a[Octets][2];
#pragma unroll
      for (int i = 0; i < Octets * 2; ++i)
        a[i / 2][i % 2] = shared_vector(stage + rows_at[i / 2] + i % 2 * 64);
#pragma unroll
      for (int t = 0; t < kWarpTiles; ++t, stage += p.slabs.bytes) {
        UnitProduct<T, Format, Octets>(stage + words_at, stage + record_at, kept_lane).add_to(totals[t], a);
      }
    });
    if (consumer >= 0) all.store(consumer, totals);
  });
  __syncthreads();
  static_assert(kWarpTiles * kTileColumns == 32, "a lane writes one column");
  const int column = (first_tile + own_tile) * kTileColumns + lane;
  if (consumer < 0 || column >= min((first_tile + tiles) * kTileColumns, p.n)) return;
#pragma unroll 1
  for (int row = own_step; row < rows; row += slab_steps) {
    const float sum = all.sum(consumer - own_step, slab_steps, row, lane);
    static_cast<T*>(p.output)[(first_row + row) * p.n + column] = T(sum * factor);
  }
}
