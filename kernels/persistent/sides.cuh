// One K tile of a consumer warp of moe_persistent, on wgmma or on mma.sync. Their accumulators have one
// layout.
#pragma once

#include "gather.cuh"

#if __CUDA_ARCH__ == 900

// A consumer warp's tile of each side, in a stage.
template <class Format, int N8Tiles>
struct StagedSides {
  uint32_t tiles[2], scales_at[2];
  const Gemm8Layout& layout;

  // Tiles past the layout's end reuse its last scales, as stale ones could send MXFP4 down its slow path.
  __device__ StagedSides(const Gemm8GroupedParams& s, GroupTile tile, uint32_t warp) : layout(s.layout) {
    const PackedWeights& w = s.problem.left.weights;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const uint32_t stored = min(warp, w.tiles - 1 - tile.first_loaded(side, w));
      tiles[side] = side * s.side_tiles + warp;
      scales_at[side] =
          layout.tile_scales_at + (side * s.side_tiles + stored) * sizeof(typename Format::TileScales);
    }
  }

  // Returns a function that accumulates a stage on wgmma.
  __device__ auto on_wgmma() const {
    const TileOffsets left = TileOffsets::of<Format>(layout.tiles_at, tiles[0], scales_at[0]),
                      right = TileOffsets::of<Format>(layout.tiles_at, tiles[1], scales_at[1]);
    return [=](auto& acc, uint32_t stage) {
      __syncwarp();
      fence_proxy_async();
      wgmma_k_tile<Format>(acc[0], WgmmaStage<N8Tiles>{stage, left});
      wgmma_k_tile<Format>(acc[1], WgmmaStage<N8Tiles>{stage, right});
    };
  }

  // The same on mma.sync, where the two sides share the B fragments.
  __device__ auto on_mma_sync() const {
    const uint32_t lane = threadIdx.x % kWarpLanes;
    const auto codes_of = [&](int side) {
      const uint32_t own = tiles[side] * kPackedTileBytes<Format> + lane_offset<Format>(lane);
      return materialize(layout.tiles_at + (kIsKMajor<Format> ? own : swizzled(own)));
    };
    const uint32_t codes_at[] = {codes_of(0), codes_of(1)}, own_scales[] = {scales_at[0], scales_at[1]};
    const uint32_t row_at =
        materialize(swizzled_rows<N8Tiles>(lane / 4 * kLineBytes + 2 * first_k<Format>(0, lane % 4)));
    return [=](auto& acc, uint32_t stage) {
      PackedTile<Format> packed[2];
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        packed[side].format = Format(shared_at<typename Format::TileScales>(stage + own_scales[side]), lane);
#pragma unroll
        for (int v = 0; v < PackedTile<Format>::kVectors; ++v) {
          const uint32_t flipped =
              kIsKMajor<Format> ? 0 : v % 2 * (kLineBytes / 2);  // see WgmmaStage::vector
          packed[side].vectors[v] = shared_vector(stage + (codes_at[side] ^ flipped) + v * kVectorStride);
        }
      }
      mma_k_tile(acc, packed, [&](int n8, int run) {
        const uint32_t byte = 2 * first_k<Format>(run, 0);
        return shared_vector(stage + (row_at ^ byte % kLineBytes) + n8 * kSwizzleBytes +
                             byte / kLineBytes * WgmmaStage<N8Tiles>::kBoxBytes);
      });
    };
  }
};

#endif
