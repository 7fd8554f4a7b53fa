// The tuned GEMV for few rows, where a warp can afford to fetch its own activations.
//
// Operands go from memory straight to registers, so the first load leaves within a few instructions.
// A block's warps take turns at the steps of its tiles:
//
//                step 0   1        2        3        4
//   tiles 0, 1   warp 0   warp 1   warp 2   warp 0   warp 1   ...
#pragma once

#include "../common/load.cuh"
#include "tuned.cuh"

LOAD_VECTOR(load_activations, ".nc.L2::128B")

template <class Format, int Tiles, int Octets>
struct StepOperands {
  Unit<Format> units[Tiles];
  uint4 a[Octets][4];

  __device__ void load(const TunedProblem& p, int step) {
    using Record = typename Format::Record;
    const uint32_t lane = threadIdx.x % 32, first_tile = blockIdx.x * Tiles, tiles = p.tiles;
    const uint8_t* codes = p.packed + lane * 16 + uint64_t{kUnitBytes<Format>} * (step * tiles + first_tile);
#pragma unroll
    for (int i = 0; i < Tiles * Unit<Format>::kVectors; ++i) {
      units[i / Unit<Format>::kVectors].vectors[i % Unit<Format>::kVectors] =
          load_once(codes + i * Unit<Format>::kVectorStride);
    }
    const Record* records =
        reinterpret_cast<const Record*>(p.packed + uint64_t{kUnitBytes<Format>} * (p.steps * tiles)) +
        ((step >> p.slabs.record_shift) * tiles + first_tile);
#pragma unroll
    for (int t = 0; t < Tiles; ++t) units[t].format = Format(records[t], lane);
    load_vectors(p, step, 0, kEarlyVectors, 0);
    __syncwarp();  // or the compiler saves registers by loading late
  }

  // Loads what load() held back. A zero that the compiler cannot foresee makes it wait for those loads.
  __device__ void load_rest(const TunedProblem& p, int step) {
    load_vectors(p, step, kEarlyVectors, 4, a[Octets - 1][0].x & (p.batch >> 31));
  }

 private:
  // With one tile and two octets, most loads are of activations. It then pays to hold back the last vector
  // until its pair has brought their line into L1.
  static constexpr int kEarlyVectors = Tiles == 1 && Octets == 2 && Format::kAllowsPairs ? 3 : 4;

  // Lanes past the batch repeat its last row. Their sums are dropped.
  __device__ void load_vectors(const TunedProblem& p, int step, int first, int end, uint32_t zero) {
    const uint32_t lane = threadIdx.x % 32;
#pragma unroll
    for (int o = 0; o < Octets; ++o) {
      const uint8_t* row = p.a + (min(o * 8 + lane / 4, p.batch - 1) * p.row_bytes + step * kStepBytes +
                                  2 * first_k(Format::kAllowsPairs, 0, lane % 4) + zero);
#pragma unroll
      for (int v = first; v < end; ++v)
        a[o][v] =
            load_activations(row + v / 2 * p.second_half(step) + 2 * first_k(Format::kAllowsPairs, v % 2, 0));
    }
  }
};

// Calls use(operands) on each of this warp's steps, with the next one on its way.
template <class Operands, class Use>
__device__ inline void load_ahead(const TunedProblem& p, Use use) {
  Operands even, odd;
  int step = threadIdx.x / 32;
  const auto advance = [&](Operands& now, Operands& next) {
    // One counter tracks all of a warp's loads, so waiting for `now` any later would wait for `next` too.
    now.units[0].vectors[0].x = pinned(now.units[0].vectors[0].x);
    step += blockDim.x / 32;
    if (step < p.steps) next.load(p, step);
    use(now);
    return step < p.steps;
  };
  even.load(p, step);
#pragma unroll 1
  while (advance(even, odd) && advance(odd, even)) {
  }
}

// The same with nothing on its way, which leaves registers for more warps.
template <class Operands, class Use>
__device__ inline void load_in_turn(const TunedProblem& p, Use use) {
  int step = threadIdx.x / 32;
#pragma unroll 1
  do {
    Operands now;
    now.load(p, step);
    now.load_rest(p, step);
    use(now);
    step += blockDim.x / 32;
  } while (step < p.steps);
}

// Registers decide how many warps an SM holds: 24 at 80, 20 at 96, and 16 at 128.
template <class Format, int Tiles, int Octets>
constexpr int direct_registers() {
  if (!kOnHopper) return 255;
  const bool lean = Format::kAllowsPairs && Format::kScalesPerStep == 1;
  if (Format::Source::kBits == 8) return Octets == 1 ? 128 : 96;
  return Tiles == 1 ? 80 : Octets == 2 && lean ? 96 : 128;
}

// The tiles are a multiple of Tiles, and there are no more warps than steps.
template <class T, class Format, int Tiles, int Octets>
__device__ inline void direct_gemv(const TunedProblem p) {
  using Operands = StepOperands<Format, Tiles, Octets>;
  const float factor = p.factor<Format>();
  float totals[Tiles][Octets][4] = {};
  const auto multiply = [&](const Operands& own) {
    add_products<T>(totals, own.units, [&](int octet, int vector) { return own.a[octet][vector]; });
  };
  if constexpr (Octets == 1) {
    load_ahead<Operands>(p, multiply);
  } else {
    load_in_turn<Operands>(p, multiply);
  }

  const WarpTotals<Tiles, Octets> all{0};
  all.store(threadIdx.x / 32, totals);
  __syncthreads();
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < p.batch * all.kColumns; i += blockDim.x) {
    const int row = i / all.kColumns, own = i % all.kColumns, column = blockIdx.x * all.kColumns + own;
    const float sum = all.sum(blockDim.x / 32, row, own);
    if (column < p.n) static_cast<T*>(p.output)[row * p.n + column] = T(sum * factor);
  }
}
