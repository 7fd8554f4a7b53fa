// The tuned gate+up. Its loads never wait for its arithmetic, which those of gemm.cuh do.
//
// One block stays on each SM, with all the activations in its shared memory. It takes tiles in turn
// with the other blocks. A tile is 8 gate rows and their 8 up rows, which is one MMA's wide operand.
// A stage of the ring holds one K block of that tile for each warp:
//
//             | stage                  | stage                  |
//   8 gate    | warp 0  warp 1  ...    | warp 0  warp 1  ...    | ...  then the warps add their totals,
//   8 up      |                        |                        |      while the next tile streams in
//
// Shared memory is  | ring | totals | weight scales | activations and their scales, by K block |.
#pragma once

#include "../common/overlap.cuh"
#include "../common/ring.cuh"
#include "../common/totals.cuh"
#include "product.cuh"

constexpr int kStreamProducers = 4, kPairs = 8;

// Each warp keeps the K blocks that it will use, so no barrier between warps guards them.
template <int Octets>
struct ResidentActivations {
  static constexpr int kValueBytes = Octets * 8 * kBlock, kBlockBytes = kValueBytes + Octets * 8 * 4;
  uint32_t start;

  // Lanes past the last row repeat it, and their sums are dropped.
  __device__ void fetch(const Operands& p, int first_block, int stride) const {
    const int lane = threadIdx.x % 32, blocks = p.k / kBlock;
#pragma unroll 1
    for (int block = first_block; block < blocks; block += stride) {
#pragma unroll
      for (int i = 0; i < Octets * 2; ++i) {
        copy_vector(values(block, i), p.a + (min(i / 2 * 8 + lane / 4, p.m - 1) * p.k + block * kBlock +
                                             i % 2 * 64 + lane % 4 * 16));
      }
      if (lane < Octets * 8)
        copy_word(scale(block, lane), p.a_scales + (min(lane, p.m - 1) * blocks + block));
    }
    finish_copies<0>();
  }

  __device__ void load(BlockOperands<1, Octets>& own, int block) const {
#pragma unroll
    for (int i = 0; i < Octets * 2; ++i) {
      own.a[i / 2].halves[i % 2] = shared_vector(values(block, i));
      own.a_scales[i / 2][i % 2] = shared_at<float>(scale(block, i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2));
    }
  }

 private:
  __device__ uint32_t values(int block, int index) const {
    return start + block * kBlockBytes + index * 512 + threadIdx.x % 32 * 16;
  }
  __device__ uint32_t scale(int block, int row) const {
    return start + block * kBlockBytes + kValueBytes + row * 4;
  }
};

// A warp's weight scales for one tile, in two sets. They are fetched a tile ahead, because a load
// takes microseconds while memory is saturated.
struct TileScales {
  static constexpr int kMaxStages = 16, kBytes = 2 * 2 * kMaxStages * 4;
  uint32_t start;

  __device__ void fetch(const Operands& p, int set, int tile, int first_block, int stride) const {
    const uint32_t side = threadIdx.x % 32 / kMaxStages, stage = threadIdx.x % kMaxStages,
                   blocks = p.k / kBlock;
    const uint32_t block = min(first_block + stage * stride, blocks - 1);
    copy_word(at(set, side, stage), p.w_scales + ((side * p.half + tile * kPairs) / kBlock * blocks + block));
  }

  // Side 0 is gate, and side 1 up.
  __device__ float of(int set, int side, int stage) const { return shared_at<float>(at(set, side, stage)); }

 private:
  __device__ uint32_t at(int set, int side, int stage) const {
    return start + ((set * 2 + side) * kMaxStages + stage) * 4;
  }
};

// Calls store as gemm does. All of a's rows must fit in Octets.
template <int Octets, class Store>
__device__ inline void streamed(const Operands p, int depth, Store store) {
  const int lane = threadIdx.x % 32, warp = warp_index() - kStreamProducers,
            warps = blockDim.x / 32 - kStreamProducers;
  const int blocks = p.k / kBlock, stages_per_tile = (blocks + warps - 1) / warps;
  const int all_tiles = p.half / kPairs, own_tiles = (all_tiles - blockIdx.x + gridDim.x - 1) / gridDim.x;
  // The 64 puts the two rows that a quarter of a warp reads in different banks.
  const uint32_t piece = warps * kBlock, pitch = piece + 64;
  const Ring ring{2 * kPairs * pitch, depth, kStreamProducers};
  allow_next_kernel();

  const auto fill = [&](int producer, int item, uint32_t stage, auto copy) {
    constexpr int kRows = 2 * kPairs / kStreamProducers;
    const int tile = blockIdx.x + item / stages_per_tile * gridDim.x, column = item % stages_per_tile * piece,
              row = producer * kRows;
    const uint8_t* from = p.w + int64_t{row / kPairs * p.half + tile * kPairs + row % kPairs} * p.k + column;
#pragma unroll
    for (int i = 0; i < kRows; ++i) copy(stage + (row + i) * pitch, from + i * p.k, min(piece, p.k - column));
  };

  ring.stream(own_tiles * stages_per_tile, fill, [&](auto each_stage) {
    using Totals = WarpTotals<1, Octets>;
    const uint32_t totals_bytes = warps * Totals::kFloats * 4,
                   weights_at = pinned(lane / 4 * pitch + warp * kBlock + lane % 4 * 16);
    const TileScales scales{ring.end() + 2 * totals_bytes + warp * TileScales::kBytes};
    const ResidentActivations<Octets> activations{ring.end() + 2 * totals_bytes + warps * TileScales::kBytes};
    int tile = blockIdx.x, stage_of_tile = 0, set = 0;
    if (warp >= 0) {
      scales.fetch(p, set, tile, warp, warps);
      wait_for_previous_kernel();
      activations.fetch(p, warp, warps);
    }

    BlockOperands<1, Octets> own;
    const auto take_weights = [&](int, uint32_t stage) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        own.w[0][i / 2].halves[i % 2] =
            shared_vector(stage + weights_at + i / 2 * kPairs * pitch + i % 2 * 64);
    };
    float totals[1][Octets][4] = {};
    const auto finish_tile = [&] {
      // With two sets, one barrier a tile is enough: nobody writes a set before all have read it.
      const Totals all{ring.end() + set * totals_bytes};
      all.store(warp, totals);
      for (int i = 0; i < Octets * 4; ++i) totals[0][i / 4][i % 4] = 0;
      ring.sync_consumers();
      if (const int row = warp * 4 + lane / kPairs, j = lane % kPairs; row < p.m) {
        store(row, tile * kPairs + j, all.sum(0, warps, row, j), all.sum(0, warps, row, kPairs + j));
      }
      tile += gridDim.x, stage_of_tile = 0, set ^= 1;
    };
    each_stage(take_weights, [&] {
      if (stage_of_tile == 0) {
        scales.fetch(p, set ^ 1, min(tile + gridDim.x, all_tiles - 1), warp, warps);
        finish_copies<1>();
        __syncwarp();
      }
      if (const int block = stage_of_tile * warps + warp; block < blocks) {
        for (int i = 0; i < 2; ++i) own.w_scales[0][i] = scales.of(set, i, stage_of_tile);
        activations.load(own, block);
        own.add_product_to(totals);
      }
      if (++stage_of_tile == stages_per_tile) finish_tile();
    });
  });
}
