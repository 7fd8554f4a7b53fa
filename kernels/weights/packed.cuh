// The one layout that the tuned kernels read weights in, whatever the batch, and the kernel that writes it.
//
//   tile    16 columns of weights: the wide side of an MMA
//   octet   8 rows of activations: the narrow side
//   step    128 values of k, which is eight MMAs
//   unit    the codes of one tile for one step
//   record  the scales and zero points of one tile, for one step or for several that share them
//   slab    the consecutive steps that make one stage of a ring in shared memory
//   crew    warps that cover a block's tiles once. A second crew shares out the rows, or the steps
//   run     8 consecutive values of k. A lane has four in a step, and each meets one vector of activations
//
// All the tiles' first steps come first, so the GPU as a whole sweeps through memory once:
//
//   units     | step 0: tile 0, tile 1, ... | step 1: tile 0, tile 1, ... | ...
//   records   | row 0:  tile 0, tile 1, ... | row 1:  tile 0, tile 1, ... | ...
//
// A unit is Bits / 2 vectors of 16 bytes for each lane, as [vector][lane]. Lane 4 * row + part has columns
// `row` (upper) and `row` + 8 (lower). Word j of a vector has k + 2j of each of its runs in its low half,
// and k + 2j + 1 in its high half. At 4 bits, from the lowest field of a half word:
//
//   vector 0, word j   | run 0 upper | run 0 lower | run 1 upper | run 1 lower |
//   vector 1, word j   | run 2 upper | run 2 lower | run 3 upper | run 3 lower |
//
// That order serves two ways of multiplying:
//
//   mma.sync  A lane takes its own vectors. A sum does not care about the order of k, so each run meets
//             16 consecutive bytes of activations, which is one load.
//   wgmma     It reads activations from shared memory in their true order, so part j needs k + 2j and
//             k + 2j + 1 of every run. That is word j of all four parts, which one ldmatrix.x4 hands over.
//             The tensor copy's 128-byte swizzle puts a part's eight rows in different banks for it.
#pragma once

#include "source.cuh"

constexpr int kRunsPerStep = 4, kWordsPerVector = kVectorBytes / 4;

// What becomes of a format's weights if their scale goes into them before the product, in 16 bits.
enum class Scaling { kExact, kRounded, kNotOffered };

template <class Format>
constexpr int kUnitBytes = kTileColumns * kStepK * Format::Source::kBits / 8;

// Where in a step a lane's run starts. An MMA sums over all four parts, so it must not cross a scale.
// Where the scales allow it, two runs lie side by side, so that one request to L2 serves both.
template <class Format>
__device__ constexpr int first_k(int run, int part) {
  return Format::kPairsRuns ? run / 2 * 64 + 16 * part + run % 2 * 8 : 32 * run + 8 * part;
}

// One of the eight fields that a lane has for each j.
template <int Bits>
struct Field {
  static constexpr int kPerHalfWord = 16 / Bits;

  int run, lower;

  __device__ static constexpr Field at(int vector, int place) {
    const int index = vector * kPerHalfWord + place;
    return {index / 2, index % 2};
  }
  __device__ constexpr int vector() const { return (2 * run + lower) / kPerHalfWord; }
  __device__ constexpr int place() const { return (2 * run + lower) % kPerHalfWord; }
};

// Weights past K are zero, so a kernel may multiply them by any activations. Columns past N repeat the last.
template <class Format>
__device__ uint32_t packed_word(const typename Format::Source& w, int64_t tile, int64_t step, int vector,
                                int lane, int j) {
  using Own = Field<Format::Source::kBits>;
  uint32_t word = 0;
#pragma unroll 1
  for (int i = 0; i < 2 * Own::kPerHalfWord; ++i) {
    const int place = i / 2, half = i % 2;
    const Own field = Own::at(vector, place);
    const int64_t column = min(tile * kTileColumns + lane / 4 + 8 * field.lower, w.n - 1);
    const int64_t row = step * kStepK + first_k<Format>(field.run, lane % 4) + 2 * j + half;
    const uint32_t code = row < w.k ? Format::code(w, row, column) : w.zero((w.k - 1) / w.group, column);
    word |= Format::place(code, place) << 16 * half;
  }
  return word;
}

// Block (x, y) packs step y of tile x, with a thread for each word of the unit.
template <class Format>
__global__ void repack(const RepackParams p) {
  const typename Format::Source w{p.from};
  const int64_t tile = blockIdx.x, step = blockIdx.y;
  const int j = threadIdx.x % kWordsPerVector, lane = threadIdx.x / kWordsPerVector % kWarpLanes;
  const int vector = threadIdx.x / (kWordsPerVector * kWarpLanes);
  auto* words = reinterpret_cast<uint32_t*>(p.to.units + (step * p.to.tiles + tile) * kUnitBytes<Format>);
  words[threadIdx.x] = packed_word<Format>(w, tile, step, vector, lane, j);

  const int row = threadIdx.x;
  if (row >= 8 || step % (1 << p.to.record_shift) != 0) return;
  auto* records = reinterpret_cast<typename Format::Record*>(p.to.records);
  // Groups past K repeat the last.
  const auto group = [&](int index) { return min(step * kStepK + index * w.group, w.k - 1) / w.group; };
  const int64_t upper = tile * kTileColumns + row;
  Format::write_record(records[(step >> p.to.record_shift) * p.to.tiles + tile], row, w, group,
                       min(upper, w.n - 1), min(upper + 8, w.n - 1));
}
