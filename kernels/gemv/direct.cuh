// The tuned GEMV for few rows, where a warp can afford to fetch its own activations.
//
// Operands go from memory straight to registers, so the first load leaves within a few instructions.
// A block's warps take turns at the steps of its tiles:
//
//                step 0   1        2        3        4
//   tiles 0, 1   warp 0   warp 1   warp 2   warp 0   warp 1   ...
#pragma once

#include "../common/load.cuh"
#include "../weights/turns.cuh"
#include "tuned.cuh"

LOAD_VECTOR(load_activations, ".nc.L2::128B")

template <class Format, int Tiles, int Octets>
struct StepOperands {
  Unit<Format> units[Tiles];
  uint4 a[Octets][kRunsPerStep];

  __device__ void load(const GemvParams& p, int step) {
    using Record = typename Format::Record;
    const uint32_t lane = threadIdx.x % 32, first_tile = blockIdx.x * Tiles, tiles = p.weights.tiles;
    const uint8_t* codes =
        p.weights.units + lane * kVectorBytes + uint64_t{kUnitBytes<Format>} * (step * tiles + first_tile);
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
      for (int v = 0; v < Unit<Format>::kVectors; ++v)
        units[tile].vectors[v] =
            load_once(codes + tile * kUnitBytes<Format> + v * Unit<Format>::kVectorStride);
    }
    const Record* records = reinterpret_cast<const Record*>(p.weights.records) +
                            ((step >> p.weights.record_shift) * tiles + first_tile);
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) units[tile].format = Format(records[tile], lane);
    load_runs(p, step, 0, kEarlyRuns, 0);
    __syncwarp();  // or the compiler saves registers by loading late
    // A zero that the compiler cannot foresee makes the rest wait for those loads.
    load_runs(p, step, kEarlyRuns, kRunsPerStep, a[Octets - 1][0].x & (p.batch >> 31));
  }

 private:
  // With one tile and two octets, most loads are of activations. It then pays to hold back the last run
  // until its neighbour has brought their line into L1.
  static constexpr int kEarlyRuns = Tiles == 1 && Octets == 2 && Format::kPairsRuns ? 3 : 4;

  // Lanes past the batch repeat its last row. Their sums are dropped.
  __device__ void load_runs(const GemvParams& p, int step, int first, int end, uint32_t zero) {
    const uint32_t lane = threadIdx.x % 32;
#pragma unroll
    for (int octet = 0; octet < Octets; ++octet) {
      const uint8_t* row = p.a + (min(octet * kOctetRows + lane / 4, p.batch - 1) * p.row_bytes +
                                  step * kStepBytes + 2 * first_k<Format>(0, lane % 4) + zero);
#pragma unroll
      for (int run = first; run < end; ++run)
        a[octet][run] = load_activations(row + run_offset<Format>(p, step, run));
    }
  }
};

// Registers decide how many warps an SM holds: 24 at 80, 20 at 96, and 16 at 128.
template <class Format, int Tiles, int Octets>
constexpr int direct_registers() {
  if (!kOnHopper) return 255;
  const bool lean = Format::kPairsRuns && Format::kScalesPerStep == 1;
  if (Octets == 3) return 128;
  if (Format::Source::kBits == 8) return Octets == 1 ? 128 : 96;
  return Tiles == 1 ? 80 : Octets == 2 && lean ? 96 : 128;
}

// Leaves each warp's totals in shared memory.
template <class Format, int Tiles, int Octets>
__device__ inline WarpTotals<Tiles, Octets> sum_steps(const GemvParams& p, Turns turns) {
  static_assert(kTileMultiple % Tiles == 0, "the last block must find all its tiles in the layout");
  using Operands = StepOperands<Format, Tiles, Octets>;
  Sums<Tiles, Octets> totals = {};
  const auto multiply = [&](const Operands& own) {
    add_step(totals, own.units, [&](int octet, int run) { return own.a[octet][run]; });
  };
  if constexpr (Octets == 1) {
    load_ahead<Operands>(p, turns, multiply);
  } else {
    load_in_turn<Operands>(p, turns, multiply);
  }
  const WarpTotals<Tiles, Octets> all{0};
  all.store(threadIdx.x / 32, totals);
  __syncthreads();
  return all;
}

template <class Format, int Tiles, int Octets>
__global__ void __maxnreg__((direct_registers<Format, Tiles, Octets>())) gemv_direct(const GemvParams p) {
  using T = typename Format::Element;
  const float factor = output_factor<Format>(p);
  const auto all = sum_steps<Format, Tiles, Octets>(p, Turns{int(threadIdx.x / 32), int(blockDim.x / 32)});
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < p.batch * all.kColumns; i += blockDim.x) {
    const int row = i / all.kColumns, own = i % all.kColumns, column = blockIdx.x * all.kColumns + own;
    const float sum = all.sum(blockDim.x / 32, row, own);
    if (column < p.n) static_cast<T*>(p.output)[row * p.n + column] = T(sum * factor);
  }
}
