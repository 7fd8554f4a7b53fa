// A warp's part of the product of some tiles of one expert with some rows.
#pragma once

#include "../common/load.cuh"
#include "../weights/turns.cuh"
#include "rows.cuh"

// Whether a unit takes few registers: codes of four bits, and no more than two words of scales.
template <class Format>
constexpr bool kIsSmallUnit = Format::Source::kBits < 8 && sizeof(Format) <= 8;

template <class Format>
struct ExpertTile {
  using Record = typename Format::Record;

  const Projection& projection;
  int expert, tile;

  // Those of step 0.
  __device__ const uint8_t* unit() const {
    return projection.weights.units + expert * projection.expert_bytes + tile * kUnitBytes<Format>;
  }
  __device__ const Record* record() const {
    return reinterpret_cast<const Record*>(projection.weights.records + expert * projection.expert_bytes) +
           tile;
  }

  // A warp asks L2 for a step's unit and record.
  __device__ void prefetch(int step) const {
    const PackedWeights& w = projection.weights;
    if (step >= w.steps) return;
    prefetch_lines(unit() + int64_t{kUnitBytes<Format>} * (step * w.tiles), kUnitBytes<Format>);
    if (threadIdx.x % kWarpLanes == 0) prefetch_line(record() + (step >> w.record_shift) * w.tiles);
  }

  __device__ float global_scale() const {
    return Format::kHasGlobalScale ? projection.global_scales[expert] : 1;
  }

  // Columns past the last have none.
  __device__ float bias(int n, int column) const {
    const auto* biases = static_cast<const typename Format::Element*>(projection.biases);
    return biases && column < n ? float(biases[int64_t{expert} * n + column]) : 0;
  }
};

// Where a lane's operands of step 0 are. The tiles' projections have one shape.
template <class Format, int Tiles, int Octets>
struct LaneSources {
  const PackedWeights& weights;
  uint32_t last_run;  // bytes into a row
  const uint8_t *codes[Tiles], *rows[Octets];
  const typename Format::Record* records[Tiles];

  __device__ LaneSources(const ExpertTile<Format> (&tiles)[Tiles], Rows input, const int (&own_rows)[Octets])
      : weights(tiles[0].projection.weights), last_run(2 * input.pitch - kVectorBytes) {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      codes[tile] = tiles[tile].unit() + threadIdx.x % kWarpLanes * kVectorBytes;
      records[tile] = tiles[tile].record();
    }
#pragma unroll
    for (int octet = 0; octet < Octets; ++octet)
      rows[octet] = reinterpret_cast<const uint8_t*>(row_of<uint16_t>(input, own_rows[octet]));
  }
};

// The previous kernel may write the rows while this one runs, so they do not count as read-only.
LOAD_VECTOR(load_rows, "")

template <class Format, int Tiles, int Octets>
struct ExpertOperands {
  Unit<Format> units[Tiles];
  uint4 runs[Octets][kRunsPerStep];

  __device__ void load(const LaneSources<Format, Tiles, Octets>& from, int step) {
    const uint32_t lane = threadIdx.x % kWarpLanes, tiles = from.weights.tiles;
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      const uint8_t* codes = from.codes[tile] + uint64_t{kUnitBytes<Format>} * (step * tiles);
#pragma unroll
      for (int v = 0; v < Unit<Format>::kVectors; ++v)
        units[tile].vectors[v] = load_once(codes + v * Unit<Format>::kVectorStride);
    }
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile)
      units[tile].format = Format(from.records[tile][(step >> from.weights.record_shift) * tiles], lane);
#pragma unroll
    for (int run = 0; run < kRunsPerStep; ++run) {
      // Runs past the row's end repeat its last, and meet weights of zero.
      const uint32_t byte = min(step * kStepBytes + 2 * first_k<Format>(run, lane % 4), from.last_run);
#pragma unroll
      for (int octet = 0; octet < Octets; ++octet) runs[octet][run] = load_rows(from.rows[octet] + byte);
    }
    __syncwarp();  // or the compiler saves registers by loading late
  }
};

// Adds the products of this warp's steps. rows has this lane's row of each octet.
template <class Format, int Tiles, int Octets>
__device__ inline void add_steps(Sums<Tiles, Octets>& totals, const ExpertTile<Format> (&tiles)[Tiles],
                                 Rows input, const int (&rows)[Octets], Turns turns) {
  using Operands = ExpertOperands<Format, Tiles, Octets>;
  const LaneSources<Format, Tiles, Octets> from{tiles, input, rows};
  const auto multiply = [&](const Operands& own) {
    add_step(totals, own.units, [&](int octet, int run) { return own.runs[octet][run]; });
  };
  // A lane has room for a second step only where a step is small.
  if constexpr (Octets == 1 && kIsSmallUnit<Format>) {
    load_ahead<Operands>(from, turns, multiply);
  } else {
    load_in_turn<Operands>(from, turns, multiply);
  }
}
