// The tuned GEMV for few rows, where each warp can afford to load its own activations.
//
// Fragments go from global memory straight to registers, so the first load issues within a few instructions.
// A CTA's warps interleave the K tiles of its tiles, and reduce through shared memory:
//
//   K tile       0        1        2        3        4
//   tiles 0, 1   warp 0   warp 1   warp 2   warp 0   warp 1   ...
#pragma once

#include "../common/load.cuh"
#include "../weights/mainloop.cuh"
#include "early.cuh"
#include "gated.cuh"
#include "tuned.cuh"

// Not ld.global.nc: under PDL the previous kernel may write either after this one starts.
LOAD_VECTOR(load_activations, ".L2::128B")
LOAD_VECTOR(load_codes, ".L1::no_allocate")

template <class Format, int Tiles, int N8Tiles>
struct DirectFragments {
  PackedTile<Format> packed_tiles[Tiles];
  uint4 a[N8Tiles][kRunsPerKTile];

  __device__ void load(const GemvParams& p, int k_tile) {
    using TileScales = typename Format::TileScales;
    const uint32_t lane = threadIdx.x % 32, first_tile = blockIdx.x * Tiles, tiles = p.weights.tiles;
    const uint8_t* codes = p.weights.packed_tiles + lane_offset<Format>(lane) +
                           uint64_t{kPackedTileBytes<Format>} * (k_tile * tiles + first_tile);
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
      for (int v = 0; v < PackedTile<Format>::kVectors; ++v)
        packed_tiles[tile].vectors[v] =
            load_codes(codes + tile * kPackedTileBytes<Format> + v * kVectorStride);
    }
    const TileScales* tile_scales = reinterpret_cast<const TileScales*>(p.weights.tile_scales) +
                                    ((k_tile >> p.weights.scale_shift) * tiles + first_tile);
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) packed_tiles[tile].format = Format(tile_scales[tile], lane);
    load_runs(p, k_tile, 0, kEarlyRuns, 0);
    __syncwarp();  // or the compiler sinks the loads to save registers
    // A false dependency, on a zero that the compiler cannot prove, delays the remaining loads.
    load_runs(p, k_tile, kEarlyRuns, kRunsPerKTile, a[N8Tiles - 1][0].x & (p.batch >> 31));
  }

 private:
  // With one tile and two n8 tiles, most loads are of activations. It then pays to delay the last run until
  // its neighbour has brought their cache line into L1.
  static constexpr int kEarlyRuns = Tiles == 1 && N8Tiles == 2 && Format::kPairsRuns ? 3 : 4;

  // Lanes past the batch repeat its last row. Their results are discarded.
  __device__ void load_runs(const GemvParams& p, int k_tile, int first, int end, uint32_t zero) {
    const uint32_t lane = threadIdx.x % 32;
#pragma unroll
    for (int n8 = 0; n8 < N8Tiles; ++n8) {
      const uint8_t* row = p.a + (min(n8 * kN8Rows + lane / 4, p.batch - 1) * p.row_bytes +
                                  k_tile * kKTileBytes + 2 * first_k<Format>(0, lane % 4) + zero);
#pragma unroll
      for (int run = first; run < end; ++run)
        a[n8][run] = load_activations(row + run_offset<Format>(p, k_tile, run));
    }
  }
};

// The register limit sets occupancy: 24 warps an SM at 80 registers, 20 at 96, and 16 at 128.
template <class Format, int Tiles, int N8Tiles>
constexpr int direct_registers() {
  if (!kOnHopper) return 255;
  const bool lean = Format::kPairsRuns && Format::kScalesPerKTile == 1;
  if (N8Tiles == 3) return 128;
  if (kIsKMajor<Format> && N8Tiles == 2) return 80;
  if (Format::Source::kBits == 8) return N8Tiles == 1 ? 128 : 96;
  return Tiles == 1 ? 80 : N8Tiles == 2 && lean ? 96 : 128;
}

// Runs this warp's K tiles, stores its accumulators in shared memory, and synchronises the CTA.
template <class Format, int Tiles, int N8Tiles>
__device__ inline SharedAccumulators<Tiles, N8Tiles> direct_mainloop(const GemvParams& p,
                                                                     KTileRange k_range) {
  static_assert(kTileMultiple % Tiles == 0, "the last CTA's tiles must exist in the layout");
  using Fragments = DirectFragments<Format, Tiles, N8Tiles>;
  Accumulators<Tiles, N8Tiles> acc = {};
  const auto multiply = [&](const Fragments& own) {
    mma_k_tile(acc, own.packed_tiles, [&](int n8, int run) { return own.a[n8][run]; });
  };
  if constexpr (N8Tiles == 1) {
    mainloop_with_prefetch<Fragments>(p, k_range, multiply);
  } else {
    mainloop_no_prefetch<Fragments>(p, k_range, multiply);
  }
  const SharedAccumulators<Tiles, N8Tiles> smem_acc{0};
  smem_acc.store(threadIdx.x / 32, acc);
  __syncthreads();
  return smem_acc;
}

template <class Format, int Tiles, int N8Tiles>
__global__ void __maxnreg__((direct_registers<Format, Tiles, N8Tiles>())) gemv_direct(const GemvParams p) {
  using T = typename Format::Element;
  prefetch_and_wait<Format>(p, 0, blockIdx.x);
  const float factor = output_factor<Format>(p);
  const auto smem_acc =
      direct_mainloop<Format, Tiles, N8Tiles>(p, KTileRange{int(threadIdx.x / 32), int(blockDim.x / 32)});
  if (Tiles == 2 && p.gated) {
    const uint32_t own = threadIdx.x % kTileColumns;
    return write_gated<T, 1>(p.output, blockIdx.x * kTileColumns + own, factor, 0, threadIdx.x / kTileColumns,
                             blockDim.x / kTileColumns, p.batch, [&](int row, uint32_t offset) {
                               return Floats<1>{smem_acc.sum(blockDim.x / 32, row, own + offset)};
                             });
  }
  // With the Epilogue built outside this loop, ptxas sinks some of the mainloop's loads below its MMAs.
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < p.batch * smem_acc.kColumns; i += blockDim.x) {
    const uint32_t row = i / smem_acc.kColumns, own = i % smem_acc.kColumns;
    const Floats<1> sum{smem_acc.template sum<16>(blockDim.x / 32, row, own)};
    Epilogue<T, 1>{p.output, blockIdx.x * smem_acc.kColumns + own, factor}.write(row, sum);
  }
}
