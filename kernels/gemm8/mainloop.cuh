// The mainloop and the epilogue's transpose of the GEMMs on 8-bit wgmma. As in ../gemv/wgmma.cuh, weights are
// the A operand, which a warp can decode in registers, and activations are B.
//
// Where each K tile is promoted to f32, the rows are taken in chunks, on two sets of wgmma accumulators:
//
//   tensor cores   | chunk 0 | chunk 1   | chunk 2   | ...
//   warps                    | promote 0 | promote 1 | ...
#pragma once

#include "../common/accumulators.cuh"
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

template <int N8Tiles>
constexpr int kChunkN8Tiles8 = N8Tiles <= 8       ? N8Tiles
                               : N8Tiles % 8 == 0 ? 8
                                                  : N8Tiles / 2;

// The most consumer warpgroups that leave room for the accumulators.
template <class Decoder, int N8Tiles>
__host__ __device__ constexpr int max_consumers8() {
  const int promoted = Decoder::kScales == Scales::kOnce ? 0
                       : N8Tiles <= 8                    ? N8Tiles
                                                         : 2 * kChunkN8Tiles8<N8Tiles>;
  const int registers = 4 * (N8Tiles + promoted);
  return registers <= 64 ? 4 : registers <= 96 ? 3 : 2;
}

// Adds one chunk's partial sums to the f32 accumulators, from n8 tile `first` on.
template <class Decoder, int N8Tiles, class Acc, int Chunk>
__device__ inline void promote(float (&acc)[N8Tiles][4], int first, const Acc (&part)[Chunk][4],
                               float2 of_columns, const Stage8& staged) {
#pragma unroll
  for (int n8 = 0; n8 < Chunk; ++n8) {
    const float2 of_rows =
        Decoder::kScales == Scales::kBothEachKTile ? staged.scales_of_rows(first + n8) : float2{1, 1};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float scale = (i / 2 ? of_columns.y : of_columns.x) * (i % 2 ? of_rows.y : of_rows.x);
      acc[first + n8][i] += float(part[n8][i]) * scale;
    }
  }
}

// Issues a K tile's wgmmas for the rows from n8 tile `first` on. The first chunk decodes the fragments.
template <class Decoder, class Acc, int N8Tiles>
__device__ inline void issue_k_tile(Acc (&acc)[N8Tiles][4], int first, FragA (&weights)[kSlicesPerKTile8],
                                    const Decoder& decoder, const Stage8& staged) {
  fence_accumulators(acc);
#pragma unroll
  for (int slice = 0; slice < kSlicesPerKTile8; ++slice) {
    if (first == 0) {
      weights[slice] = decoder.fragment(slice);
      fence_fragment(weights[slice]);
    }
    if (first == 0 || slice == 0) wgmma_fence();
    wgmma_async<typename Decoder::Input>(acc, weights[slice], staged.slice(slice).plus(first * kSwizzleBytes),
                                         Decoder::kScales == Scales::kOnce || slice > 0);
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int Pending>
__device__ inline void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

template <class Decoder, class Acc, int N8Tiles>
__device__ inline void multiply_k_tile(Acc (&acc)[N8Tiles][4], const Stage8& staged) {
  Decoder decoder{staged};
  decoder.for_each_pass([&] {
    FragA weights[kSlicesPerKTile8];
    if constexpr (Decoder::kScales == Scales::kOnce) {
      issue_k_tile(acc, 0, weights, decoder, staged);
      wgmma_wait<0>();
      fence_accumulators(acc);
    } else {
      constexpr int kChunk = kChunkN8Tiles8<N8Tiles>, kChunks = N8Tiles / kChunk;
      WgmmaAcc<Decoder> parts[2][kChunk][4];
      issue_k_tile(parts[0], 0, weights, decoder, staged);
      const float2 of_columns = decoder.scales();
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        if (chunk + 1 < kChunks) {
          issue_k_tile(parts[(chunk + 1) % 2], (chunk + 1) * kChunk, weights, decoder, staged);
          wgmma_wait<1>();
        } else {
          wgmma_wait<0>();
        }
        fence_accumulators(parts[chunk % 2]);
        promote<Decoder>(acc, chunk * kChunk, parts[chunk % 2], of_columns, staged);
        // Or the compiler sinks the promotion below the next wgmma, which then needs a third set.
        fence_accumulators(reinterpret_cast<float (&)[kChunk][4]>(acc[chunk * kChunk]));
      }
    }
  });
}

// A consumer warp's place in the pipeline and in its stages.
template <class Decoder, int N8Tiles>
struct Consumer8 {
  static constexpr uint32_t kTilesAt = N8Tiles * kSwizzleBytes;

  const WgmmaPipeline& pipeline;
  const Gemm8Layout& layout;
  const uint32_t warp;  // among the consumers, which is also its tile in a stage
  const bool is_bf16;
  Pipeline::Cursor cursor{};

  // Gives the scaled product of the next k_tiles stages. Row scales need be only in the last, unless the
  // decoder applies them to each K tile. on_stage() is called as each is full. A warp past the layout's last
  // tile takes the scales of scales_tile, so that stale bytes cannot sway its warpgroup's vote.
  template <class OnStage>
  __device__ void multiply(float (&product)[N8Tiles][4], int k_tiles, uint32_t scales_tile,
                           OnStage on_stage) {
    using Format = PackedFormat<Decoder>;
    TileOffsets own = TileOffsets::of<Format>(
        kTilesAt, warp, layout.tile_scales_at + scales_tile * sizeof(typename Format::TileScales));
    if constexpr (kIsKMajor<Format>)
      own.vector = materialize(kTilesAt + warp * kPackedTileBytes<Format> + Decoder::first_vector());
    Stage8 staged{{0, own}, layout.column_scales_at + warp * kTileColumns * 4, layout.row_scales_at, is_bf16};

    std::conditional_t<Decoder::kScales == Scales::kOnce, WgmmaAcc<Decoder>, float> acc[N8Tiles][4] = {};
#pragma unroll 1
    while (true) {
      staged.stage = pipeline.acquire(cursor);
      __syncwarp();
      on_stage();
      multiply_k_tile<Decoder>(acc, staged);
      if (--k_tiles == 0) break;
      pipeline.release(cursor);
    }

    float2 of_columns{1, 1};
    if constexpr (Decoder::kScales == Scales::kOnce) of_columns = Decoder{staged}.scales();
#pragma unroll
    for (int n8 = 0; n8 < N8Tiles; ++n8) {
      const float2 of_rows =
          Decoder::kScales == Scales::kBothEachKTile ? float2{1, 1} : staged.scales_of_rows(n8);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        product[n8][i] =
            float(acc[n8][i]) * (i / 2 ? of_columns.y : of_columns.x) * (i % 2 ? of_rows.y : of_rows.x);
    }
    pipeline.release(cursor);
  }

  using Transposed = SharedAccumulators<kWarpgroupWarps, kEpilogueN8Tiles>;
  static constexpr int kEpilogueRows = kEpilogueN8Tiles * kN8Rows;

  // Transposes the first `rows` rows through a buffer of the warpgroup's, kEpilogueRows at a time, and calls
  // write(buffers, first row) for each. The buffers lie outside the stages, which the next tile is filling.
  template <class Sync, class Write>
  __device__ void transpose(const float (&product)[N8Tiles][4], int rows, Sync sync, Write write) const {
    constexpr int kUsed = N8Tiles < kEpilogueN8Tiles ? N8Tiles : kEpilogueN8Tiles;
    static_assert(N8Tiles % kUsed == 0, "every part is whole");
    const Transposed buffers{layout.epilogue_at};
#pragma unroll 1
    for (int first = 0; first < rows; first += kEpilogueRows) {
      // Registers cannot be indexed dynamically.
#pragma unroll
      for (int n8 = 0; n8 < N8Tiles; n8 += kUsed) {
        if (first == n8 * kN8Rows)
          buffers.store_tile(warp / kWarpgroupWarps, warp % kWarpgroupWarps,
                             reinterpret_cast<const float (&)[kUsed][4]>(product[n8]));
      }
      sync();
      write(buffers, first);
      sync();
    }
  }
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
