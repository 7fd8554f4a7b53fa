// The tuned GEMV for many rows on Hopper. A block takes up to 8 * Octets rows, four tiles for each consumer
// warpgroup of a crew, and split blockIdx.y of K. A stage of its pipeline is one step:
//
//   who loads          the stage                          who multiplies
//   producer warp 0    activations, k 0..63     --.-->    every warpgroup, from shared memory
//   producer warp 1    activations, k 64..127   --'
//   producer warp 2    units, tile 0, 1, ...    --.-->    each consumer warp decodes one into its registers
//   producer warp 3    records, tile 0, 1, ...  --'
//
// A warpgroup waits for its products at the end of each step, while the others keep the tensor cores busy.
// So a block of few tiles may have two crews of warpgroups on the same ones, which take turns at the steps.
#pragma once

#include "../common/pipeline.cuh"
#include "../weights/wgmma_unit.cuh"
#include "split.cuh"

#if __CUDA_ARCH__ == 900

// What a consumer warp multiplies.
struct Seat {
  int crew, tile;
};

// A block's rows, tiles and steps, and the copies that bring a step into a stage.
template <class Format, int Octets>
struct WgmmaShare {
  static constexpr uint32_t kBoxBytes = StagedStep<Octets>::kBoxBytes, kUnitsAt = 2 * kBoxBytes;

  const GemvWgmmaParams& s;
  const PackedWeights& w = s.split.problem.weights;
  const Place place{s.tiling};
  const StagedTiles<Format> tiles{s.units, w, 0, int(s.first_tile + place.column_block * s.block_tiles),
                                  s.block_tiles};
  const int first_row = place.row_block * s.block_rows;
  const int first_step = w.steps * blockIdx.y / gridDim.y;
  const int steps = w.steps * (blockIdx.y + 1) / gridDim.y - first_step;

  __device__ int rows() const { return min(s.split.problem.batch - first_row, s.block_rows); }
  __device__ uint32_t records_at() const { return kUnitsAt + tiles.count * kUnitBytes<Format>; }

  __device__ void copy(int producer, int step, uint32_t stage, Barrier full) const {
    if (producer < 2) {
      full.arrive_announcing(s.block_rows * kLineBytes);
      copy_box(stage + producer * kBoxBytes, s.activations, step * kStepBytes + producer * kLineBytes,
               first_row, full);
    } else if (producer == 2) {
      tiles.copy_units(step, stage + kUnitsAt, full);
    } else {
      tiles.copy_records(step, stage + records_at(), full);
    }
  }

  // The first copies wait for the barriers and the maps. Meanwhile memory can work on what they will ask for.
  __device__ void prefetch(int warp) const {
    constexpr int kPrefetchedTurns = 2;
    if (warp == 0) prefetch_map(s.activations);
    if (warp == 2) prefetch_map(s.units);
    if (warp < kWarpgroupWarps) return;
    const Seat own = seat_of(warp - kWarpgroupWarps);
#pragma unroll 1
    for (int step = own.crew; step < min(steps, kPrefetchedTurns * s.crews); step += s.crews)
      tiles.prefetch(first_step + step, own.tile);
  }

  // Warpgroup g is of crew g % crews, so the crews' tables of the same columns lie side by side.
  __device__ Seat seat_of(uint32_t consumer) const {
    const uint32_t warpgroup = consumer / kWarpgroupWarps, shift = s.crews - 1;
    return {int(warpgroup & shift), int((warpgroup >> shift) * kWarpgroupWarps + consumer % kWarpgroupWarps)};
  }

  __device__ UnitPlace unit_of(int tile) const {
    return UnitPlace::of<Format>(kUnitsAt, tile, records_at() + tiles.record_of(tile));
  }
};

// A lane's totals lie along a column, and the output is by rows. Each warpgroup turns them round in a table.
template <class Format, int Octets>
__device__ inline void write_totals(const WgmmaShare<Format, Octets>& share, uint32_t tables, int consumer,
                                    const float (&totals)[Octets][4]) {
  const GemvParams& p = share.s.split.problem;
  const WarpTotals<kWarpgroupWarps, Octets> all{tables};
  const Seat own = share.seat_of(consumer);
  const int warpgroup = consumer / kWarpgroupWarps, crews = share.s.crews;
  all.store_tile(warpgroup, consumer % kWarpgroupWarps, totals);

  const uint32_t first_crews = tables + (warpgroup - own.crew) * all.kFloats * sizeof(float);
  const int in_block = own.tile / kWarpgroupWarps * all.kColumns;
  const SumTable<all.kColumns> table{
      share.s.split, first_crews, share.first_row, share.rows(), share.tiles.first * kTileColumns + in_block,
      in_block};
  const float factor = output_factor<Format>(p) * wgmma_factor<Format, Octets>();
  // In their plain forms, these two would cost the loop over the steps a few instructions.
  const int thread = own.crew * kWarpgroupLanes + pinned(threadIdx.x) % kWarpgroupLanes;
  const int threads = crews == 1 ? kWarpgroupLanes : 2 * kWarpgroupLanes;
  if (crews > 1 || table.inbox.exists()) {
    Pipeline::sync_consumers();
    table.inbox.wait_until_all_are_open();
    const int column = thread % table.kVectorsPerRow * 4;
    for (int row = thread / table.kVectorsPerRow; row < table.rows; row += threads / table.kVectorsPerRow)
      table.put(row, column, all.sum_four(warpgroup - own.crew, crews, row, column));
  }
  table.template merge<typename Format::Element>(factor, thread, threads, [] { Pipeline::sync_consumers(); });
}

template <class Format, int Octets>
__global__ void __launch_bounds__((pipeline_threads(kMostConsumers<Format, Octets>)), 1)
    gemv_wgmma(const __grid_constant__ GemvWgmmaParams s) {
  const Pipeline pipeline{s.pipeline, s.crews};
  const WgmmaShare<Format, Octets> share{s};
  share.prefetch(pipeline.warp);
  allow_next_kernel();
  const Inbox inbox{s.split.inbox};
  inbox.open(threadIdx.x == 0);

  const auto producer = [&](int warp) {
    if (elect_one()) {
      pipeline.produce(share.steps, [&](int item, uint32_t stage, Barrier full) {
        share.copy(warp, share.first_step + item, stage, full);
      });
      // A launch that starts under another, to take its last columns, must not end before it.
      wait_for_previous_kernel();
    }
    inbox.wait_until_all_are_open();
  };
  const auto consumer = [&](int warp) {
    const Seat seat = share.seat_of(warp);
    const UnitPlace own = share.unit_of(seat.tile);
    float totals[Octets][4] = {};
    pipeline.consume(
        share.steps, [&](uint32_t stage) { add_wgmma_step<Format>(totals, StagedStep<Octets>{stage, own}); },
        seat.crew);
    pipeline.sync_consumers();  // the tables take the stages' place
    write_totals(share, pipeline.start, warp, totals);
  };
  pipeline.run<kMostConsumers<Format, Octets>>(kWarpgroupWarps, producer, consumer);
}

#endif

// Other GPUs have no kernel in such a module.
template <class Format>
void list_wgmma_kernels() {
#if __CUDA_ARCH__ == 900
  instantiate(gemv_wgmma<Format, 2>, gemv_wgmma<Format, 3>, gemv_wgmma<Format, 4>, gemv_wgmma<Format, 6>,
              gemv_wgmma<Format, 8>, gemv_wgmma<Format, 12>, gemv_wgmma<Format, 16>);
  // No lane has room for two sets of these sums.
  if constexpr (kScalesWeights<Format, 32>)
    instantiate(gemv_wgmma<Format, 18>, gemv_wgmma<Format, 20>, gemv_wgmma<Format, 32>);
  // Their rivals on a small layer.
  instantiate(gemv_direct<Format, 1, 3>, gemv_split<Format, 3>);
#endif
}
