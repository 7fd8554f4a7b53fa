// grouped.cuh's product on wgmma, in the frame of ../gemv/wgmma.cuh. A block
// multiplies a group by some tiles of each side. A stage of its pipeline is one step:
//
//   who loads              the stage                    who multiplies
//   producer warps 2, 3    the group's rows, gathered   every warpgroup, from shared memory
//   producer warp 0        the left side's tiles        the first half of the consumer warpgroups
//   producer warp 1        the right side's tiles       the second half
//
// The copy engine cannot gather, so lanes copy the rows, to where it would have put them.
#pragma once

#include "../common/overlap.cuh"
#include "../common/pipeline.cuh"
#include "../common/totals.cuh"
#include "../weights/wgmma_unit.cuh"
#include "glu.cuh"
#include "group.cuh"
#include "product.cuh"

#if __CUDA_ARCH__ == 900

constexpr int kGatherLanes = 2 * kWarpLanes;

// Small groups have small blocks, so that one's first loads and last stores hide under another's products.
template <int Octets>
constexpr int kMoeConsumers = Octets <= kMostSmallOctets ? 2 : 4;

template <class Format, int Octets>
__host__ __device__ constexpr int moe_blocks_per_sm() {
  if (Octets > kMostSmallOctets) return 1;
  return Octets < kMostSmallOctets || kIsSmallUnit<Format> ? 3 : 2;
}

// One instruction. The compiler would keep each row's product instead, in registers that a producer lacks.
__device__ inline const void* rows_below(const void* from, uint32_t rows, uint32_t row_bytes) {
  asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(from) : "r"(rows), "r"(row_bytes));
  return from;
}

// A block's rows and tiles, and the copies that bring a step into a stage.
template <class Format, int Octets>
struct GroupShare {
  static constexpr int kRows = Octets * kOctetRows, kConsumers = kMoeConsumers<Octets>;
  static constexpr int kSideTiles = kConsumers / 2 * kWarpgroupWarps;
  static constexpr uint32_t kBoxBytes = StagedStep<Octets>::kBoxBytes;

  const MoeWgmmaParams& s;
  const MoeGroupedParams& p = s.product;
  const Group<kRows> group = Group<kRows>::once_sorted(p);
  const int expert = group.expert();

  __device__ int first_tile(int side) const {
    return block_in_group(p) * (kSideTiles + p.tiles_apart) + side * p.tiles_apart;
  }

  // A right side that lies past down's last tile takes the left one's again.
  __device__ StagedTiles<Format> tiles(int side) const {
    const Projection& own = side == 0 ? p.left : p.right;
    const int first = first_tile(first_tile(side) < own.weights.tiles ? side : 0);
    return {side == 0 ? s.left_units : s.right_units, own.weights, expert * own.expert_bytes, first,
            kSideTiles};
  }

  __device__ static uint32_t units_at(int side) {
    return 2 * kBoxBytes + side * kSideTiles * kUnitBytes<Format>;
  }
  __device__ static uint32_t records_at(int side) {
    return units_at(2) + side * kSideTiles * sizeof(typename Format::Record);
  }

  __device__ int& assignment(int row) const { return shared_at<int>(s.rows_at + row * sizeof(int)); }

  // A group fills from its first row. The shuffle shows the compiler that a warp agrees, as wgmma needs.
  __device__ bool fits(int octets) const {
    return __shfl_sync(~0u, assignment(octets * kOctetRows), 0) == kNone;
  }

  // Eight lanes copy a line of a row, so the two warps copy an octet at a time. A lane keeps its rows in
  // registers, so that no copy waits for a load.
  __device__ void gather(const Pipeline& pipeline, int steps) const {
    constexpr int kLineVectors = kLineBytes / kVectorBytes;
    static_assert(kGatherLanes == kOctetRows * kLineVectors,
                  "an octet is one repeat of the swizzle's pattern");
    const uint32_t lane = threadIdx.x % kGatherLanes, place = swizzled(lane * kVectorBytes);
    int rows[Octets];
#pragma unroll
    for (int octet = 0; octet < Octets; ++octet) {
      const int own = assignment(octet * kOctetRows + lane / kLineVectors);
      rows[octet] = own == kNone ? kNone : own / p.assignments_per_row;
    }
    wait_for_previous_kernel();  // the consumers do too, through the stages

    // Rows with no assignment keep stale bytes. Their sums are dropped.
    pipeline.produce(steps, [&](int step, uint32_t stage, Barrier full) {
#pragma unroll 1
      for (int box = 0; box < 2; ++box) {
        const int k = step * kStepK + (box * kLineBytes + lane % kLineVectors * kVectorBytes) / 2;
        const bool within = k < p.input.pitch;
        const uint16_t* column = row_of<uint16_t>(p.input, 0) + (within ? k : 0);
#pragma unroll
        for (int octet = 0; octet < Octets; ++octet) {
          if (rows[octet] == kNone) continue;
          copy_vector_or_zeros(stage + box * kBoxBytes + octet * kSwizzleBytes + place,
                               rows_below(column, rows[octet], 2 * p.input.pitch), within);
        }
      }
      arrive_after_copies(full);
    });
    finish_copies<0>();
  }
};

// Groups are sized for the largest load, and wgmma takes as long over an empty row as over any. So this calls
// use(octets) with the smallest of up to three sizes that holds the group's rows.
template <int Used, class Format, int Octets, class Use>
__device__ inline void with_fewest_octets(const GroupShare<Format, Octets>& share, Use use) {
  constexpr int kApart = Octets <= kMostSmallOctets ? 1 : 2, kFewer = Used - kApart;
  if constexpr (kFewer > 0 && kFewer >= Octets - 2 * kApart) {
    if (share.fits(kFewer)) return with_fewest_octets<kFewer>(share, use);
  }
  use(std::integral_constant<int, Used>{});
}

// A thread takes four columns of both sides, in some of the rows.
template <class Format, int Octets>
__device__ inline void write_results(const GroupShare<Format, Octets>& share,
                                     WarpTotals<kWarpgroupWarps, Octets> all) {
  using T = typename Format::Element;
  constexpr int kConsumers = kMoeConsumers<Octets>,
                kThreadsPerRow = kConsumers / 2 * kWarpgroupWarps * kTileColumns / 4;
  const MoeGroupedParams& p = share.p;
  const int thread = threadIdx.x - kWarpgroupLanes, own = thread % kThreadsPerRow * 4;
  const ExpertTile<Format> sides[2] = {{p.left, share.expert, share.first_tile(0)},
                                       {p.right, share.expert, share.first_tile(1)}};
  const auto column = [&](int side) { return sides[side].tile * kTileColumns + own; };
  float factors[2], biases[2][4];
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    factors[side] = sides[side].global_scale() * wgmma_factor<Format, Octets>();
#pragma unroll
    for (int i = 0; i < 4; ++i) biases[side][i] = sides[side].bias(p.n, column(side) + i);
  }
#pragma unroll 1
  for (int row = thread / kThreadsPerRow; row < share.kRows;
       row += kConsumers * kWarpgroupLanes / kThreadsPerRow) {
    const int assignment = share.assignment(row);
    if (assignment == kNone) return;
    float results[2][4];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const float4 v = all.sum_four(side * kConsumers / 2 + own / all.kColumns, 1, row, own % all.kColumns);
      const float sums[4] = {v.x, v.y, v.z, v.w};
#pragma unroll
      for (int i = 0; i < 4; ++i)
        results[side][i] = column(side) + i < p.n ? sums[i] * factors[side] + biases[side][i] : 0;
    }
    const auto store = [&](Rows output, int side, const float (&four)[4]) {
      const auto pair = [&](int i) { return bit_cast<uint32_t>(Pair<T>{T(four[i]), T(four[i + 1])}); };
      if (column(side) < output.pitch)
        *reinterpret_cast<uint2*>(row_of<T>(output, assignment) + column(side)) = {pair(0), pair(2)};
    };
    if (p.glu.activation == kNoActivation) {
      store(p.right_output, 1, results[1]);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) results[0][i] = gated_product(results[0][i], results[1][i], p.glu);
    }
    store(p.left_output, 0, results[0]);
  }
}

template <class Format, int Octets>
__global__ void __launch_bounds__(pipeline_threads(kMoeConsumers<Octets>),
                                  (moe_blocks_per_sm<Format, Octets>()))
    moe_wgmma(const __grid_constant__ MoeWgmmaParams s) {
  constexpr int kConsumers = kMoeConsumers<Octets>;
  static_assert(kConsumers <= kMostConsumers<Format, Octets>, "a lane needs registers for its sums");
  const Pipeline pipeline{s.pipeline};
  const GroupShare<Format, Octets> share{s};
  if (threadIdx.x < share.kRows) share.assignment(threadIdx.x) = share.group.assignment(threadIdx.x);
  if (share.expert == kNone) return wait_for_previous_kernel();
  const int steps = s.product.left.weights.steps;

  const auto producer = [&](int warp) {
    if (warp >= 2) {
      share.gather(pipeline, steps);
    } else if (elect_one()) {
      const StagedTiles<Format> tiles = share.tiles(warp);
      pipeline.produce(steps, [&](int step, uint32_t stage, Barrier full) {
        // The weights then leave L2 to the rows, which the next kernel reads.
        tiles.template copy_units<copy_box_once>(step, stage + share.units_at(warp), full);
        tiles.copy_records(step, stage + share.records_at(warp), full);
      });
    }
  };
  const auto consumer = [&](uint32_t warp) {
    const uint32_t side = warp / share.kSideTiles;
    const uint32_t record_at = share.records_at(side) + share.tiles(side).record_of(warp % share.kSideTiles);
    const UnitPlace own = UnitPlace::of<Format>(share.units_at(0), warp, record_at);
    const WarpTotals<kWarpgroupWarps, Octets> all{pipeline.start};
    with_fewest_octets<Octets>(share, [&](auto used) {
      float totals[decltype(used)::value][4] = {};
      pipeline.consume(steps, [&](uint32_t stage) {
        publish_shared();
        add_wgmma_step<Format>(totals, StagedStep<Octets>{stage, own});
      });
      pipeline.sync_consumers();  // the tables take the stages' place
      all.store_tile(warp / kWarpgroupWarps, warp % kWarpgroupWarps, totals);
    });
    pipeline.sync_consumers();
    write_results(share, all);
  };
  pipeline.run<kConsumers, moe_blocks_per_sm<Format, Octets>()>(2 * 2 + kGatherLanes, producer, consumer);
}

#endif

// Other GPUs have no kernel in such a module.
template <class Format>
void list_wgmma_kernels() {
#if __CUDA_ARCH__ == 900
  // In the other formats, groups this small are faster on mma.sync.
  if constexpr (Format::kScaling == Scaling::kExact) instantiate(moe_wgmma<Format, 1>);
  if constexpr (Format::Source::kBits < 8) instantiate(moe_wgmma<Format, 2>);
  instantiate(moe_wgmma<Format, 4>, moe_wgmma<Format, 8>);
  if constexpr (kScalesWeights<Format, 16>) instantiate(moe_wgmma<Format, 12>, moe_wgmma<Format, 16>);
#endif
}
