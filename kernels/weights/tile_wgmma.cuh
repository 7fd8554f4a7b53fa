// One K tile of the GEMM on wgmma. Each warp of a warpgroup dequantises one packed tile into A fragments.
//
// A K tile is eight k16 slices. While the tensor cores multiply one, the warps decode the next:
//
//   warps          | decode 0 | decode 1 | decode 2 | ...
//   tensor cores              | slice 0  | slice 1  | ...
#pragma once

#include "../common/async.cuh"
#include "../common/load.cuh"
#include "../common/wgmma.cuh"
#include "tile_mma.cuh"

#if __CUDA_ARCH__ == 900

constexpr int kSliceK = 16, kSlicesPerKTile = kTileK / kSliceK, kSlicesPerLine = kLineBytes / kSliceBytes;

// Whether scales are folded into the weights. Scaling the accumulators is exact, but needs a second set of
// them, and drains the tensor cores at each group. So with many rows scales are folded even if that rounds.
template <class Format, int N8Tiles>
constexpr bool kScalesWeights = Format::kScaling == Scaling::kExact ||
                                (Format::kScaling == Scaling::kRounded && N8Tiles > kMaxExactN8Tiles);

// A lane's accumulator registers, and the most consumer warpgroups that leave room for them.
template <class Format, int N8Tiles>
constexpr int kAccRegisters = 4 * N8Tiles * (kScalesWeights<Format, N8Tiles> ? 1 : 2);

template <class Format, int N8Tiles>
constexpr int kMaxConsumers = kAccRegisters<Format, N8Tiles> <= (Format::Source::kBits < 8 ? 72 : 64) ? 4
                              : kAccRegisters<Format, N8Tiles> <= 96                                  ? 3
                                                                                                      : 2;

// The TMA loads that bring one K tile of `count` consecutive tiles into a stage. The matrix begins `start`
// bytes into the tensor map. Each load arrives at the full mbarrier.
template <class Format>
struct StagedTiles {
  static constexpr uint32_t kScaleBytes = sizeof(typename Format::TileScales);

  const TensorMap& packed_tiles;
  const PackedWeights& w;
  int64_t start;
  int first, count;

  // Tiles past the layout's end have unrelated codes and reuse the last scales. Their results are discarded.
  __device__ int stored() const { return min(count, w.tiles - first); }
  __device__ uint32_t scales_of(int tile) const { return min(tile, stored() - 1) * kScaleBytes; }

  // K-major tiles are stored swizzled, so they take a 1D copy.
  template <class... Policy>
  __device__ void copy_tiles(int k_tile, uint32_t to, MBarrier full, Policy... policy) const {
    const int index = k_tile * w.tiles + first;
    if constexpr (kIsKMajor<Format>) {
      const uint32_t bytes = stored() * kPackedTileBytes<Format>;
      full.arrive_expect_tx(bytes);
      cp_async_bulk(to, w.packed_tiles + start + int64_t{index} * kPackedTileBytes<Format>, bytes, full,
                    policy...);
    } else {
      full.arrive_expect_tx(count * kPackedTileBytes<Format>);
      tma_load_2d(to, packed_tiles, 0, start / kLineBytes + index * (kPackedTileBytes<Format> / kLineBytes),
                  full, policy...);
    }
  }

  __device__ void prefetch(int k_tile, int tile) const {
    const int64_t index = k_tile * w.tiles + first + tile;
    if (tile < stored())
      prefetch_lines(w.packed_tiles + start + index * kPackedTileBytes<Format>, kPackedTileBytes<Format>);
  }

  __device__ void copy_scales(int k_tile, uint32_t to, MBarrier full) const {
    const uint32_t index = (k_tile >> w.scale_shift) * w.tiles + first;
    full.arrive_expect_tx(stored() * kScaleBytes);
    cp_async_bulk(to, w.tile_scales + start + uint64_t{kScaleBytes} * index, stored() * kScaleBytes, full);
  }
};

// Offsets in a stage of a lane's first load of codes, and of its tile's scales.
struct TileOffsets {
  uint32_t vector, scales;

  template <class Format>
  __device__ static TileOffsets of(uint32_t tiles_at, uint32_t tile, uint32_t scales_at) {
    const uint32_t lane = threadIdx.x % 32, tile_at = tile * kPackedTileBytes<Format>;
    const uint32_t vector = kIsKMajor<Format> ? tile_at + lane_offset<Format>(lane / 4 * 4)
                                              : swizzled(tile_at + (lane % 8 * 4 + lane / 8) * kVectorBytes);
    return {materialize(tiles_at + vector), materialize(scales_at)};
  }
};

// The addresses of a K tile's operands in a stage, in TMA's swizzled layout.
template <int N8Tiles>
struct WgmmaStage {
  // The activations are two TMA boxes, each 128 bytes of every row.
  static constexpr uint32_t kBoxBytes = N8Tiles * kN8Rows * kLineBytes;

  uint32_t stage;  // the activations come first
  TileOffsets own;

  __device__ SmemDescriptor<kLineBytes> slice(int index) const {
    return SmemDescriptor<kLineBytes>::at(stage, kSwizzleBytes)
        .plus(index / kSlicesPerLine * kBoxBytes + index % kSlicesPerLine * kSliceBytes);
  }

  __device__ uint32_t word(uint32_t row, uint32_t byte) const {
    return shared_at<volatile uint32_t>(stage + byte / kLineBytes * kBoxBytes +
                                        swizzled(row * kLineBytes + byte % kLineBytes));
  }

  // A vector for each of 32 lanes spans four lines, so odd vectors use the swizzle period's second half.
  __device__ uint32_t vector(int index) const {
    return stage + (own.vector ^ index % 2 * (kLineBytes / 2)) + index * kVectorStride;
  }

  __device__ uint32_t scales() const { return stage + own.scales; }
};

// A lane's codes and scales for one packed tile: word `lane % 4` of every vector of its quad's four lanes.
template <class Format, bool KMajor = kIsKMajor<Format>>
struct WgmmaTile {
  static constexpr int kBits = Format::Source::kBits;

  uint4 vectors[PackedTile<Format>::kVectors];
  Format formats[4];

  template <int N8Tiles>
  __device__ static WgmmaTile load(const WgmmaStage<N8Tiles>& staged) {
    const uint32_t lane = threadIdx.x % 32;
    WgmmaTile packed;
#pragma unroll
    for (int v = 0; v < PackedTile<Format>::kVectors; ++v) packed.vectors[v] = ldmatrix_x4(staged.vector(v));
#pragma unroll
    for (int quad_lane = 0; quad_lane < 4; ++quad_lane)
      packed.formats[quad_lane] =
          Format(shared_at<typename Format::TileScales>(staged.scales()), lane / 4 * 4 + quad_lane);
    return packed;
  }

  template <bool Scaled>
  __device__ FragA fragment(int slice) const {
    const int k = slice * kSliceK;
    return {weights<Scaled>(k, 0), weights<Scaled>(k, 1), weights<Scaled>(k + 8, 0),
            weights<Scaled>(k + 8, 1)};
  }

 private:
  // This lane's two weights of the run that starts at k. It inverts first_k.
  template <bool Scaled>
  __device__ uint32_t weights(int k, int lower) const {
    const int quad_lane = Format::kPairsRuns ? k % 64 / 16 : k % 32 / 8;
    const Field<kBits> field{Format::kPairsRuns ? k / 64 * 2 + k % 16 / 8 : k / 32, lower};
    const uint4 v = vectors[field.vector()];
    const uint32_t word = quad_lane == 0 ? v.x : quad_lane == 1 ? v.y : quad_lane == 2 ? v.z : v.w;
    if constexpr (Scaled) {
      return formats[quad_lane].scaled_weights(word, field);
    } else {
      return formats[quad_lane].weights(word, field);
    }
  }
};

// A K-major slice is one vector of a column, of which a lane needs four scattered bytes. So a quad's lanes
// all load that vector, two slices ahead. Slices must be taken in order.
template <class Format>
struct WgmmaTile<Format, true> {
  Format formats[1];
  uint32_t first_vector;
  uint4 uppers[2], lowers[2];

  template <int N8Tiles>
  __device__ static WgmmaTile load(const WgmmaStage<N8Tiles>& staged) {
    WgmmaTile packed{{Format(shared_at<typename Format::TileScales>(staged.scales()), threadIdx.x % 32)},
                     staged.stage + staged.own.vector};
    packed.load_slice(0);
    packed.load_slice(1);
    return packed;
  }

  template <bool Scaled>
  __device__ FragA fragment(int slice) {
    const uint32_t pair = threadIdx.x % 4;
    const uint4 upper = uppers[slice % 2], lower = lowers[slice % 2];
    const FragA frag_a{Format::weights(upper.x, upper.y, pair), Format::weights(lower.x, lower.y, pair),
                       Format::weights(upper.z, upper.w, pair), Format::weights(lower.z, lower.w, pair)};
    if (slice + 2 < kSlicesPerKTile) load_slice(slice + 2);
    return frag_a;
  }

 private:
  __device__ void load_slice(int slice) {
    const uint32_t at = (first_vector ^ slice % 4 * kVectorBytes) + slice / 4 * kVectorStride;
    uppers[slice % 2] = shared_vector(at);
    lowers[slice % 2] = shared_vector(at + 2 * kVectorStride);
  }
};

// Issues Slices wgmmas from slice `first`, and drains them. Unless Scaled, they overwrite the accumulators.
// Batch of them share a fence and a commit group.
template <bool Scaled, int Slices, int Batch, class Format, int Used, int N8Tiles>
__device__ inline void wgmma_slices(float (&acc)[Used][4], WgmmaTile<Format>& packed,
                                    const WgmmaStage<N8Tiles>& staged, int first) {
  constexpr int kBatch = Batch < Slices ? Batch : Slices;
  fence_accumulators(acc);
#pragma unroll
  for (int done = 0; done < Slices; done += kBatch) {
    FragA weights[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      weights[i] = packed.template fragment<Scaled>(first + done + i);
      fence_fragment(weights[i]);
    }
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      wgmma_async<typename Format::Element>(acc, weights[i], staged.slice(first + done + i),
                                            Scaled || done + i > 0);
    // Retiring the previous group frees its A fragments' registers for the next.
    if (done + kBatch < Slices) wgmma_commit_and_wait<1>();
  }
  wgmma_drain(acc);
}

// The fallback for scales that cannot be folded: one K tile on mma.sync, an n8 tile at a time. It is slow.
template <class Format, int Used, int N8Tiles>
__device__ inline void mma_sync_k_tile(float (&acc)[Used][4], const WgmmaStage<N8Tiles>& staged) {
  constexpr int kSlices = kSlicesPerKTile / Format::kScalesPerKTile;
#pragma unroll 1
  for (int n8 = 0; n8 < Used; ++n8) {
    const auto packed = WgmmaTile<Format>::load(staged);
    const uint32_t lane = threadIdx.x % 32, row = n8 * kN8Rows + lane / 4;
    float own[4] = {};
#pragma unroll
    for (int group = 0; group < Format::kScalesPerKTile; ++group) {
      float unscaled[4] = {};
#pragma unroll
      for (int slice = group * kSlices; slice < (group + 1) * kSlices; ++slice) {
        mma<typename Format::Element>(unscaled, packed.template fragment<false>(slice).pairs,
                                      staged.word(row, slice * kSliceBytes + lane % 4 * 4),
                                      staged.word(row, slice * kSliceBytes + lane % 4 * 4 + kVectorBytes));
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) own[i] += unscaled[i] * packed.formats[0].scale(group, i / 2);
    }
    // Registers cannot be indexed dynamically.
#pragma unroll
    for (int i = 0; i < 4 * Used; ++i) acc[i / 4][i % 4] += i / 4 == n8 ? own[i % 4] : 0;
  }
}

// Accumulates one K tile for the first Used n8 tiles. The epilogue must multiply by wgmma_factor(). The whole
// warpgroup must call this.
template <class Format, int Batch = 1, int Used, int N8Tiles>
__device__ inline void wgmma_k_tile(float (&acc)[Used][4], const WgmmaStage<N8Tiles>& staged) {
  auto packed = WgmmaTile<Format>::load(staged);
  if constexpr (!kScalesWeights<Format, N8Tiles>) {
    constexpr int kSlices = kSlicesPerKTile / Format::kScalesPerKTile;
#pragma unroll
    for (int group = 0; group < Format::kScalesPerKTile; ++group) {
      float unscaled[Used][4];
      wgmma_slices<false, kSlices, Batch>(unscaled, packed, staged, group * kSlices);
#pragma unroll
      for (int i = 0; i < 4 * Used; ++i)
        acc[i / 4][i % 4] += unscaled[i / 4][i % 4] * packed.formats[0].scale(group, i % 4 / 2);
    }
  } else if constexpr (Format::kScalesAlwaysFit) {
    wgmma_slices<true, kSlicesPerKTile, Batch>(acc, packed, staged, 0);
  } else {
    // A warp cannot skip its warpgroup's wgmma, so one whose scales do not fit feeds it zeros.
    const bool fits = __all_sync(~0u, packed.formats[0].scales_fit());
#pragma unroll
    for (Format& format : packed.formats) {
      if (!fits) format.clear_scales();
    }
    wgmma_slices<true, kSlicesPerKTile, Batch>(acc, packed, staged, 0);
    if (!fits) mma_sync_k_tile<Format>(acc, staged);
  }
}

template <class Format, int N8Tiles>
__device__ constexpr float wgmma_factor() {
  if constexpr (kScalesWeights<Format, N8Tiles>) {
    return Format::kScaledFactor;
  } else {
    return 1;
  }
}

#endif
