// The mainloop and the epilogue's transpose of the GEMMs on 8-bit wgmma. As in ../gemv/wgmma.cuh, weights are
// the A operand, which a warp can decode in registers, and activations are B.
//
// Where each K tile is promoted to f32, rows are taken up to 128 at a time. A warpgroup drains its wgmmas
// before it promotes them, and relies on the others to keep the tensor cores busy.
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
constexpr int kChunkN8Tiles8 = N8Tiles <= 16 ? N8Tiles : N8Tiles / 2;

// The most consumer warpgroups that leave room for the accumulators.
template <class Decoder, int N8Tiles>
__host__ __device__ constexpr int max_consumers8() {
  const int registers = 4 * (N8Tiles + (Decoder::kScales == Scales::kOnce ? 0 : kChunkN8Tiles8<N8Tiles>));
  return registers <= 64 ? 4 : registers <= 96 ? 3 : 2;
}

// Two warpgroups that wait for the same stage run in step, and so leave the tensor cores idle together. These
// barriers make them take turns, as in CUTLASS's ping-pong schedule. Both must take the same number.
struct PingPong {
  const bool exists;

  __device__ explicit PingPong(bool exists) : exists(exists) {
    if (own() == 1) end_turn();
  }

  // The turn also waits for `computed`, through a false dependency on a zero that the compiler cannot prove.
  __device__ void begin_turn(uint32_t computed) const {
    const uint32_t barrier = kFirstBarrier + own() + (computed & blockIdx.z);
    if (exists) asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(2 * kWarpgroupLanes) : "memory");
  }
  __device__ void end_turn() const {
    if (exists)
      asm volatile("bar.arrive %0, %1;" ::"r"(kFirstBarrier + 1 - own()), "n"(2 * kWarpgroupLanes)
                   : "memory");
  }

 private:
  static constexpr uint32_t kFirstBarrier = 6;  // after the warpgroups' own

  __device__ static uint32_t own() { return threadIdx.x / kWarpgroupLanes - 1; }
};

// Warpgroups whose passes over a K tile differ in number could not take turns.
template <class Decoder, int N8Tiles>
constexpr bool kCanPingPong = N8Tiles >= kFewestPingPongN8Tiles && std::is_base_of_v<OnePass, Decoder>;

// One K tile's wgmmas, which end a turn and are drained. fragment(slice) gives the A operand, and
// operand_b(slice) B's descriptor.
template <class Input, class Acc, int N8Tiles, class Fragment, class OperandB>
__device__ inline void wgmma_k_tile8(Acc (&acc)[N8Tiles][4], bool accumulate, PingPong turns,
                                     Fragment fragment, OperandB operand_b) {
  fence_accumulators(acc);
#pragma unroll
  for (int slice = 0; slice < kSlicesPerKTile8; ++slice) {
    const FragA& frag_a = fragment(slice);
    wgmma_fence();
    wgmma_async<Input>(acc, frag_a, operand_b(slice), accumulate || slice > 0);
  }
  turns.end_turn();
  wgmma_drain(acc);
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

template <class Decoder, class Acc, int N8Tiles>
__device__ inline void multiply_k_tile(Acc (&acc)[N8Tiles][4], const Stage8& staged, PingPong turns) {
  Decoder decoder{staged};
  decoder.for_each_pass([&] {
    FragA weights[kSlicesPerKTile8];
    const auto decode = [&](int slice) {
      weights[slice] = decoder.fragment(slice);
      fence_fragment(weights[slice]);
    };
    // A large CTA decodes before its turn, and a small one between its wgmmas.
    constexpr bool kDecodesFirst = kCanPingPong<Decoder, N8Tiles>;
    uint32_t before_turn = 0;
    if constexpr (kDecodesFirst) {
#pragma unroll
      for (int slice = 0; slice < kSlicesPerKTile8; ++slice) {
        decode(slice);
        const auto& [a, b, c, d] = weights[slice].pairs;
        if (!kIsKMajor<PackedFormat<Decoder>>) before_turn |= a | b | c | d;
      }
    }
    const auto multiply = [&](auto& into, int first) {
      const auto fragment = [&](int slice) -> const FragA& {
        if (!kDecodesFirst && first == 0) decode(slice);
        return weights[slice];
      };
      turns.begin_turn(before_turn);
      wgmma_k_tile8<typename Decoder::Input>(
          into, Decoder::kScales == Scales::kOnce, turns, fragment,
          [&](int slice) { return staged.slice(slice).plus(first * kSwizzleBytes); });
    };
    if constexpr (Decoder::kScales == Scales::kOnce) {
      multiply(acc, 0);
    } else {
      constexpr int kChunk = kChunkN8Tiles8<N8Tiles>;
      const float2 of_columns = decoder.scales();
#pragma unroll
      for (int first = 0; first < N8Tiles; first += kChunk) {
        WgmmaAcc<Decoder> part[kChunk][4];
        multiply(part, first);
        promote<Decoder>(acc, first, part, of_columns, staged);
        // Or the compiler sinks the promotion below the next wgmma, which then needs more registers.
        fence_accumulators(reinterpret_cast<float (&)[kChunk][4]>(acc[first]));
        // Likewise, it must not sink into the next turn.
        before_turn = 0;
#pragma unroll
        for (int n8 = first; n8 < first + kChunk; ++n8) before_turn |= __float_as_uint(acc[n8][3]);
      }
    }
  });
}

// A consumer warp's place in the pipeline and in its stages.
template <class Decoder, int N8Tiles>
struct Consumer8 {
  const WgmmaPipeline& pipeline;
  const Gemm8Layout& layout;
  const uint32_t warp;  // among the consumers, which is also its tile in a stage
  const bool is_bf16;
  const PingPong turns;
  Pipeline::Cursor cursor{};

  // Gives the scaled product of the next k_tiles stages. Row scales need be only in the last, unless the
  // decoder applies them to each K tile. on_stage() is called as each is full. A warp past the layout's last
  // tile takes the scales of scales_tile, so that stale bytes cannot sway its warpgroup's vote.
  template <class OnStage>
  __device__ void multiply(float (&product)[N8Tiles][4], int k_tiles, uint32_t scales_tile,
                           OnStage on_stage) {
    using Format = PackedFormat<Decoder>;
    TileOffsets own = TileOffsets::of<Format>(
        layout.tiles_at, warp, layout.tile_scales_at + scales_tile * sizeof(typename Format::TileScales));
    if constexpr (kIsKMajor<Format>)
      own.vector = materialize(layout.tiles_at + warp * kPackedTileBytes<Format> + Decoder::first_vector());
    Stage8 staged{{0, own}, layout.column_scales_at + warp * kTileColumns * 4, layout.row_scales_at, is_bf16};

    std::conditional_t<Decoder::kScales == Scales::kOnce, WgmmaAcc<Decoder>, float> acc[N8Tiles][4] = {};
#pragma unroll 1
    while (true) {
      staged.stage = pipeline.acquire(cursor);
      __syncwarp();
      on_stage();
      multiply_k_tile<Decoder>(acc, staged, turns);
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
