// The tuned GEMV on mma.sync with a multistage pipeline. A CTA's tiles share the activations in shared
// memory.
//
// A stage holds consecutive K tiles of the CTA's weights and activations. Each consumer warp takes one K tile
// of two tiles from every stage:
//
//               | stage 0         | stage 1         |
//   K tile      | 0        1      | 2        3      | ...
//   tiles 0, 1  | warp 0   warp 1 | warp 0   warp 1 |
//   tiles 2, 3  | warp 2   warp 3 | warp 2   warp 3 |
//
// A warp has registers for four n8 tiles. For more rows, a second consumer group of warps takes the next four
// from the same stage, so the weights are still read once.
#pragma once

#include "early.cuh"
#include "gated.cuh"
#include "staged_pipeline.cuh"
#include "tuned.cuh"

// At 2 bits every word is live to the end of the K tile, so four scales leave few registers.
template <class Format>
constexpr bool kIsCrowded = Format::Source::kBits == 2 && Format::kScalesPerKTile == 4;

// The most warps in a CTA that leave each enough registers. Builds for other GPUs need more registers.
template <class Format, int N8Tiles>
__host__ __device__ constexpr int max_staged_warps() {
  const int hopper_extra = kOnHopper ? 4 : 0;
  if (N8Tiles == kConsumerN8Tiles) return 8 + hopper_extra;
  // f16's constants take more registers than bf16's.
  const bool needs_more = kIsCrowded<Format> && std::is_same_v<typename Format::Element, f16>;
  return (needs_more ? 12 : 16) + hopper_extra;
}

// A CTA's tiles and rows, and the copies that fill a stage.
template <class Format, int N8Tiles>
struct StagedCta {
  static constexpr uint32_t kScaleBytes = sizeof(typename Format::TileScales);
  static constexpr int kGroupRows = N8Tiles * kN8Rows;

  const GemvStagedParams& s;
  const int first_tile = blockIdx.x * s.tiles_per_block + min(blockIdx.x, s.larger_blocks);
  const int tiles = s.tiles_per_block + (blockIdx.x < s.larger_blocks);
  const int consumer_groups = N8Tiles == kConsumerN8Tiles ? s.consumer_groups : 1,
            first_row = blockIdx.y * consumer_groups * kGroupRows;
  const int rows = min(s.problem.batch - first_row, consumer_groups* kGroupRows);

  __device__ const uint8_t* packed_tile(int k_tile, int tile) const {
    const PackedWeights& w = s.problem.weights;
    return w.packed_tiles +
           uint64_t{kPackedTileBytes<Format>} * static_cast<uint32_t>(k_tile * w.tiles + first_tile + tile);
  }

  // Copies are 16-byte aligned, so that of the scales starts this many bytes before the CTA's first.
  __device__ uint32_t scales_lead() const { return first_tile * kScaleBytes % kVectorBytes; }

  template <class Copy>
  __device__ void copy_weights(int k_iter, uint32_t stage, Copy copy) const {
    const PackedWeights& w = s.problem.weights;
    const int first_k_tile = k_iter << s.stage_shift,
              k_tiles = min(1 << s.stage_shift, w.k_tiles - first_k_tile);
#pragma unroll 1
    for (int i = 0; i < k_tiles; ++i)
      copy(stage + s.stage.tiles_at + i * s.stage.k_tile_pitch, packed_tile(first_k_tile + i, 0),
           tiles * kPackedTileBytes<Format>);

    const uint32_t bytes =
        (scales_lead() + tiles * kScaleBytes + kVectorBytes - 1) / kVectorBytes * kVectorBytes;
#pragma unroll 1
    for (int i = 0; i << w.scale_shift < k_tiles; ++i) {
      const uint32_t index = ((first_k_tile >> w.scale_shift) + i) * w.tiles + first_tile;
      copy(stage + s.stage.scales_at + i * s.stage.scale_pitch,
           w.tile_scales + uint64_t{kScaleBytes} * index - scales_lead(), bytes);
    }
  }

  template <class Copy>
  __device__ void copy_rows(int first, int stride, int k_iter, uint32_t stage, Copy copy) const {
    const uint32_t row_bytes = s.problem.row_bytes, stage_row_bytes = kKTileBytes << s.stage_shift,
                   done = k_iter * stage_row_bytes;
#pragma unroll 1
    for (int row = first; row < rows; row += stride) {
      copy(stage + row * s.stage.row_pitch, s.problem.a + (uint64_t{row_bytes} * (first_row + row) + done),
           min(stage_row_bytes, row_bytes - done));
    }
  }
};

template <class Format, int N8Tiles>
__global__ void __launch_bounds__((32 * max_staged_warps<Format, N8Tiles>()), 1)
    gemv_staged(const GemvStagedParams s) {
  using T = typename Format::Element;
  const GemvParams& p = s.problem;
  const StagedPipeline pipeline{s};
  const StagedCta<Format, N8Tiles> cta{s};
  const int lane = threadIdx.x % 32, consumer = pipeline.consumer(), stage_k_tiles = 1 << s.stage_shift;
  const int consumer_group = cta.consumer_groups > 1 && consumer >= s.group_warps,
            in_group = consumer - consumer_group * s.group_warps;
  const int own_k_tile = in_group & (stage_k_tiles - 1),
            own_tile = (in_group >> s.stage_shift) * kStagedWarpTiles;
  const int group_row = consumer_group * cta.kGroupRows;

  // Prefetch the first stage into L2 while the mbarriers are initialised.
  if (consumer >= 0 && own_tile < cta.tiles && own_k_tile < p.weights.k_tiles) {
    prefetch_bulk(cta.packed_tile(own_k_tile, own_tile),
                  min(cta.tiles - own_tile, kStagedWarpTiles) * kPackedTileBytes<Format>);
  }
  prefetch_and_wait<Format>(p, 0, blockIdx.x);

  // Producer 0 loads the weights, and the others interleave the rows of activations.
  const auto fill = [&](int producer, int k_iter, uint32_t stage, auto copy) {
    if (producer == 0) {
      cta.copy_weights(k_iter, stage, copy);
    } else {
      cta.copy_rows(producer - 1, pipeline.producers - 1, k_iter, stage, copy);
    }
  };

  // With many rows the accumulators do not fit beside the stages, so the epilogue reuses the stages' memory.
  constexpr bool kReusesStages = N8Tiles == kConsumerN8Tiles;
  const SharedAccumulators<kStagedWarpTiles, N8Tiles> smem_acc{kReusesStages ? pipeline.start
                                                                             : pipeline.end()};
  float factor = 1;
  pipeline.run(s.k_iters, fill, [&](auto each_stage) {
    factor = output_factor<Format>(p);
    // Lanes past the batch repeat its last row, and tiles past the CTA's last read stale bytes. Their results
    // are discarded.
    uint32_t rows_at[N8Tiles];
#pragma unroll
    for (int n8 = 0; n8 < N8Tiles; ++n8) {
      rows_at[n8] = materialize(min(group_row + n8 * kN8Rows + lane / 4, cta.rows - 1) * s.stage.row_pitch +
                                own_k_tile * kKTileBytes + 2 * first_k<Format>(0, lane % 4));
    }
    uint32_t codes_at = s.stage.tiles_at + own_k_tile * s.stage.k_tile_pitch +
                        own_tile * kPackedTileBytes<Format> + lane_offset<Format>(lane);
    // With all its warps, a crowded kernel has no register to pin this in.
    if constexpr (!kIsCrowded<Format> || max_staged_warps<Format, N8Tiles>() <= 16)
      codes_at = materialize(codes_at);
    const uint32_t scales_at =
        materialize(s.stage.scales_at + (own_k_tile >> p.weights.scale_shift) * s.stage.scale_pitch +
                    cta.scales_lead() + own_tile * cta.kScaleBytes);

    Accumulators<kStagedWarpTiles, N8Tiles> acc = {};
    each_stage([&](int k_iter, uint32_t stage) {
      const int k_tile = k_iter * stage_k_tiles + own_k_tile;
      if (k_tile >= p.weights.k_tiles) return;
      PackedTile<Format> packed_tiles[kStagedWarpTiles];
#pragma unroll
      for (int tile = 0; tile < kStagedWarpTiles; ++tile) {
        packed_tiles[tile].format =
            Format(shared_at<typename Format::TileScales>(stage + scales_at + tile * cta.kScaleBytes), lane);
#pragma unroll
        for (int v = 0; v < PackedTile<Format>::kVectors; ++v) {
          packed_tiles[tile].vectors[v] =
              shared_vector(stage + codes_at + tile * kPackedTileBytes<Format> + v * kVectorStride);
        }
      }
      mma_k_tile(acc, packed_tiles, [&](int n8, int run) {
        return shared_vector(stage + rows_at[n8] + run_offset<Format>(p, k_tile, run));
      });
    });
    if constexpr (kReusesStages) pipeline.sync_consumers();
    smem_acc.store(consumer, acc);
  });
  __syncthreads();

  // Epilogue: the warps that split K for two tiles reduce and store them, four rows at a time.
  const int column = lane % 8 * 4, own_rows = min(cta.rows - group_row, cta.kGroupRows);
  if (consumer < 0 || own_tile + column / kTileColumns >= cta.tiles) return;
  if (p.gated) {  // a CTA then has whole pairs of tiles
    const uint32_t own = column % kTileColumns;
    return write_gated<T, 4>(
        p.output, (cta.first_tile + own_tile) / 2 * kTileColumns + own, factor, cta.first_row + group_row,
        own_k_tile * 8 + lane / 4, stage_k_tiles * 8, own_rows, [&](int row, uint32_t offset) {
          return floats_of(smem_acc.sum_four(consumer - own_k_tile, stage_k_tiles, row, own + offset));
        });
  }
  const Epilogue<T, 4> epilogue{p.output, uint32_t((cta.first_tile + own_tile) * kTileColumns + column),
                                factor};
  epilogue.write(cta.first_row + group_row, own_k_tile * 4 + lane / 8, stage_k_tiles * 4, own_rows,
                 [&](int row) {
                   return floats_of(smem_acc.sum_four(consumer - own_k_tile, stage_k_tiles, row, column));
                 });
}
