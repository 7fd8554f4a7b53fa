// The mainloop of the GEMMs on 8-bit wgmma. As in ../gemv/wgmma.cuh, weights are the A operand, which a warp
// can decode in registers, and activations are B. A warp multiplies one tile of each of its Sides.
//
// Where the scales are applied once, wgmmas stay in flight from one K tile to the next. Where each K tile is
// promoted to f32, a warpgroup drains them first, and relies on the others to keep the tensor cores busy.
#pragma once

#include "../common/warpgroups.cuh"
#include "decoders.cuh"
#include "params.cuh"

#if __CUDA_ARCH__ == 900

constexpr int kSlicesPerKTile8 = kTileK / kSliceBytes;

// A persistent producer needs more registers than setmaxnreg's least.
constexpr int kProducerRegisters = 32;

template <class Decoder>
using PackedFormat = typename Decoder::template Format<f16>;

template <class Decoder>
using WgmmaAcc = std::conditional_t<std::is_same_v<typename Decoder::Input, e4m3>, float, int>;

// The n8 tiles that are promoted at a time, which is as many as the registers allow.
template <int Sides, int N8Tiles>
constexpr int kChunkN8Tiles8 = Sides * N8Tiles <= 20 ? N8Tiles : N8Tiles / (1 + Sides);

// The most consumer warpgroups that leave room for the accumulators. A fourth is tight with 64 of them and
// fragments in flight, and pays only where it hides the latency of decoding 4 bits.
template <class Decoder, int Sides, int N8Tiles>
__host__ __device__ constexpr int max_consumers8() {
  constexpr bool kOnce = Decoder::kScales == Scales::kOnce;
  const int registers =
      4 * (Sides * N8Tiles + (kOnce ? 0 : kChunkN8Tiles8<Sides, N8Tiles>)) + 16 * (Sides - 1);
  const bool fourth_pays = !kOnce || (Sides == 1 && PackedFormat<Decoder>::Source::kBits == 4);
  return registers <= (fourth_pays ? 64 : 48) ? 4 : registers <= 96 ? 3 : 2;
}

// One K tile's wgmmas into a fresh accumulator, drained. operand_b(slice) gives B's descriptor.
// prepare(slice) may write that slice's fragment, and meanwhile() runs before the drain.
template <class Input, class Acc, int N8Tiles, class Prepare, class OperandB, class Meanwhile>
__device__ inline void wgmma_k_tile8(Acc (&acc)[N8Tiles][4], const FragA (&fragments)[kSlicesPerKTile8],
                                     Prepare prepare, OperandB operand_b, Meanwhile meanwhile) {
  fence_accumulators(acc);
#pragma unroll
  for (int slice = 0; slice < kSlicesPerKTile8; ++slice) {
    prepare(slice);
    wgmma_fence();
    wgmma_async<Input>(acc, fragments[slice], operand_b(slice), slice > 0);
  }
  wgmma_commit();
  meanwhile();
  wgmma_wait<0>();
  fence_accumulators(acc);
}

// Adds one K tile of one side to the f32 accumulators. It skips the chunks past used_n8_tiles.
template <int Chunk, class Decoder, int N8Tiles>
__device__ inline void promote_k_tile(float (&acc)[N8Tiles][4], const Decoder& decoder, const Stage8& staged,
                                      int used_n8_tiles) {
  constexpr bool kScalesRows = Decoder::kScales == Scales::kBothEachKTile;
  // Where the registers allow, the scales are loaded and multiplied while the wgmmas run.
  constexpr bool kPreloads = std::is_same_v<Decoder, FP8Blocks> && N8Tiles <= 18;
  const float2 of_columns = decoder.scales(staged);
  FragA weights[kSlicesPerKTile8];
#pragma unroll
  for (int first = 0; first < N8Tiles; first += Chunk) {
    if (first > 0 && first >= used_n8_tiles) break;
    const auto of_rows = [&](int n8) {
      return kScalesRows ? staged.scales_of_rows(first + n8) : float2{1, 1};
    };
    const auto decode = [&](int slice) {
      // K-major fragments need no decoding, so all their loads are in flight together.
      constexpr int kAtOnce = kIsKMajor<PackedFormat<Decoder>> ? kSlicesPerKTile8 : 1;
      if (first > 0 || slice % kAtOnce != 0) return;
#pragma unroll
      for (int own = slice; own < slice + kAtOnce; ++own) weights[own] = decoder.fragment(staged, own);
      fence_fragment(weights[slice]);
    };
    float2 preloaded[Chunk];  // a tile lies within one block, so its columns share a scale
    const auto preload = [&] {
#pragma unroll
      for (int n8 = 0; kPreloads && n8 < Chunk; ++n8) preloaded[n8] = of_rows(n8);
#pragma unroll
      for (int n8 = 0; kPreloads && n8 < Chunk; ++n8) {
        preloaded[n8] = {preloaded[n8].x * of_columns.x, preloaded[n8].y * of_columns.x};
        asm volatile("" : "+f"(preloaded[n8].x), "+f"(preloaded[n8].y));
      }
    };
    WgmmaAcc<Decoder> part[Chunk][4];
    wgmma_k_tile8<typename Decoder::Input>(
        part, weights, decode, [&](int slice) { return staged.slice(slice).plus(first * kSwizzleBytes); },
        preload);
#pragma unroll
    for (int n8 = 0; n8 < Chunk; ++n8) {
      const float2 rows = kPreloads ? preloaded[n8] : of_rows(n8),
                   columns = kPreloads ? float2{1, 1} : of_columns;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        acc[first + n8][i] +=
            float(part[n8][i]) * ((i / 2 ? columns.y : columns.x) * (i % 2 ? rows.y : rows.x));
    }
    // Or the compiler sinks the promotion below the next wgmma, which then needs more registers.
    fence_accumulators(reinterpret_cast<float (&)[Chunk][4]>(acc[first]));
  }
}

// A consumer warp's place in the pipeline and in its stages. The sides' tiles are side_tiles apart.
template <class Decoder, int Sides>
struct Consumer8 {
  __device__ Consumer8(const WgmmaPipeline& pipeline, const Gemm8Layout& layout, bool is_bf16, uint32_t tile,
                       uint32_t side_tiles = 0, int consumer_group = 0)
      : pipeline(pipeline), layout(layout), side_tiles(side_tiles), cursor{consumer_group} {
    TileOffsets own =
        TileOffsets::of<Format>(layout.tiles_at, tile, layout.tile_scales_at + tile * kScaleBytes);
    if constexpr (kIsKMajor<Format>)
      own.vector = materialize(layout.tiles_at + tile * kPackedTileBytes<Format> + Decoder::first_vector());
    left = {{0, own}, layout.column_scales_at + tile * kTileColumns * 4, layout.row_scales_at, is_bf16};
  }

  // Gives the scaled product of this consumer group's next k_tiles stages. Row scales need be only in the
  // last, unless the decoder applies them to each K tile. on_stage() is called as each is full.
  template <int N8Tiles, class OnStage>
  __device__ void multiply(float (&product)[Sides][N8Tiles][4], int k_tiles, int used_n8_tiles,
                           OnStage on_stage) {
    const auto acquire = [&] {
      left.stage = pipeline.acquire(cursor);
      __syncwarp();
      on_stage();
    };
    Decoder decoders[Sides];
    std::conditional_t<kOnce, WgmmaAcc<Decoder>, float> acc[Sides][N8Tiles][4] = {};
    if constexpr (kOnce) {
      accumulate(acc, decoders, k_tiles, acquire);
    } else {
      promote(acc, decoders, k_tiles, used_n8_tiles, acquire);
    }
#pragma unroll
    for (int side = 0; side < Sides; ++side) {
      const float2 of_columns = kOnce ? decoders[side].scales(staged(side)) : float2{1, 1};
#pragma unroll
      for (int n8 = 0; n8 < N8Tiles; ++n8) {
        const float2 of_rows =
            Decoder::kScales == Scales::kBothEachKTile ? float2{1, 1} : left.scales_of_rows(n8);
#pragma unroll
        for (int i = 0; i < 4; ++i)
          product[side][n8][i] = float(acc[side][n8][i]) * (i / 2 ? of_columns.y : of_columns.x) *
                                 (i % 2 ? of_rows.y : of_rows.x);
      }
    }
    release(advance());
  }

 private:
  using Format = PackedFormat<Decoder>;
  static constexpr bool kOnce = Decoder::kScales == Scales::kOnce;
  static constexpr uint32_t kScaleBytes = sizeof(typename Format::TileScales);

  __device__ Stage8 staged(int side) const {
    Stage8 own = left;
    own.own.vector += side * side_tiles * kPackedTileBytes<Format>;
    own.own.scales += side * side_tiles * kScaleBytes;
    return own;
  }

  // Moves to this consumer group's next stage, and returns the one that it leaves.
  __device__ Pipeline::Cursor advance() {
    const Pipeline::Cursor left_behind = cursor;
    cursor.slot += pipeline.consumer_groups;
    if (cursor.slot >= pipeline.depth) cursor = {cursor.slot - pipeline.depth, cursor.parity ^ 1};
    return left_behind;
  }

  __device__ void release(Pipeline::Cursor stage) const { pipeline.release(stage); }

  // Both loops end with their last stage still held.
  template <int N8Tiles, class Acquire>
  __device__ void promote(float (&acc)[Sides][N8Tiles][4], Decoder (&decoders)[Sides], int k_tiles,
                          int used_n8_tiles, Acquire acquire) {
#pragma unroll 1
    while (true) {
      acquire();
#pragma unroll
      for (int side = 0; side < Sides; ++side) {
        decoders[side].load(staged(side), false);
        promote_k_tile<kChunkN8Tiles8<Sides, N8Tiles>>(acc[side], decoders[side], staged(side),
                                                       used_n8_tiles);
      }
      if (--k_tiles == 0) return;
      release(advance());
    }
  }

  // Each wgmma is a group of its own. Once the one kInFlight before it has finished, that one's fragment can
  // be overwritten. A stage is released during the next, so a consumer group needs two. A branch among a K
  // tile's wgmmas would make ptxas serialise them.
  template <class Acc, int N8Tiles, class Acquire>
  __device__ void accumulate(Acc (&acc)[Sides][N8Tiles][4], Decoder (&decoders)[Sides], int k_tiles,
                             Acquire acquire) {
    // Those two sizes have no registers to spare.
    constexpr int kInFlight = N8Tiles == 16 || N8Tiles == 24 ? 2 : 4, kWgmmas = Sides * kSlicesPerKTile8;
    const auto issue = [&](int side, int slice) {
      FragA frag_a = decoders[side].fragment(staged(side), slice);
      fence_fragment(frag_a);
      wgmma_fence();
      wgmma_async<typename Decoder::Input>(acc[side], frag_a, left.slice(slice), true);
    };
    const auto fence = [&] {
#pragma unroll
      for (auto& side : acc) fence_accumulators(side);
    };
    Pipeline::Cursor previous{-1};
    const auto release_previous = [&] {
      if (previous.slot >= 0) release(previous);
    };

    fence();
#pragma unroll 1
    while (true) {
      acquire();
      bool rescales = false;
#pragma unroll
      for (int side = 0; side < Sides; ++side) {
        decoders[side].load(staged(side), previous.slot < 0);
        if constexpr (Decoder::kRescales) rescales |= decoders[side].must_rescale();
      }
      if (Decoder::kRescales && any_in_warpgroup(rescales)) {
        wgmma_wait<0>();
        release_previous();
#pragma unroll
        for (int i = 0; i < kWgmmas; ++i) {
          const int side = i / kSlicesPerKTile8, slice = i % kSlicesPerKTile8;
          fence();
          if constexpr (Decoder::kRescales) decoders[side].rescale(staged(side), slice, acc[side]);
          fence();
          issue(side, slice);
          wgmma_commit_and_wait<0>();
        }
      } else {
#pragma unroll
        for (int i = 0; i < kWgmmas; ++i) {
          issue(i / kSlicesPerKTile8, i % kSlicesPerKTile8);
          wgmma_commit_and_wait<kInFlight - 1>();
          if (i == kInFlight - 2) release_previous();
        }
      }
      if (--k_tiles == 0) break;
      previous = advance();
    }
    wgmma_wait<0>();
    fence();
  }

  const WgmmaPipeline& pipeline;
  const Gemm8Layout& layout;
  const uint32_t side_tiles;
  Pipeline::Cursor cursor;
  Stage8 left;
};

// Calls use(T{}) with the output's dtype. Only the epilogue depends on it, so it is no template argument.
template <class Use>
__device__ inline void with_dtype(bool is_bf16, Use use) {
  if (is_bf16) {
    use(bf16{});
  } else {
    use(f16{});
  }
}

#endif
