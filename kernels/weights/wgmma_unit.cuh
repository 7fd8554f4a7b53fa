// unit.cuh's product over one step, on wgmma. Each warp of a warpgroup decodes one unit.
//
// The step is eight slices of 16 values of k. While the tensor cores multiply one, the warps decode the next:
//
//   warps          | decode 0 | decode 1 | decode 2 | ...
//   tensor cores              | slice 0  | slice 1  | ...
#pragma once

#include "../common/async.cuh"
#include "../common/load.cuh"
#include "../common/wgmma.cuh"
#include "unit.cuh"

#if __CUDA_ARCH__ == 900

constexpr int kSliceK = 16, kSlicesPerStep = kStepK / kSliceK, kSlicesPerLine = kLineBytes / kSliceBytes;

// Scaling the sums is exact, but it needs a second set of them, and waits for the tensor cores each time.
// With many rows the scales go into the weights, even if that rounds them.
template <class Format, int Octets>
constexpr bool kScalesWeights = Format::kScaling == Scaling::kExact ||
                                (Format::kScaling == Scaling::kRounded && Octets > kMostExactOctets);

// A lane's sums, and the most consumer warpgroups that leave it registers for them.
template <class Format, int Octets>
constexpr int kLaneSums = 4 * Octets * (kScalesWeights<Format, Octets> ? 1 : 2);

template <class Format, int Octets>
constexpr int kMostConsumers = kLaneSums<Format, Octets> <= (Format::Source::kBits < 8 ? 72 : 64) ? 4
                               : kLaneSums<Format, Octets> <= 96                                  ? 3
                                                                                                  : 2;

// Some consecutive tiles of a matrix that starts so many bytes into a map of units, and the copies that bring
// one step of them into a stage. Each copy arrives at the barrier.
template <class Format>
struct StagedTiles {
  static constexpr uint32_t kRecordBytes = sizeof(typename Format::Record);

  const TensorMap& units;
  const PackedWeights& w;
  int64_t start;
  int first, count;

  // Those past the layout's last get other bytes as units, and share a record. Their sums are dropped.
  __device__ int stored() const { return min(count, w.tiles - first); }
  __device__ uint32_t record_of(int tile) const { return min(tile, stored() - 1) * kRecordBytes; }

  template <auto CopyBox = copy_box>
  __device__ void copy_units(int step, uint32_t to, Barrier full) const {
    const int line = start / kLineBytes + (step * w.tiles + first) * (kUnitBytes<Format> / kLineBytes);
    full.arrive_announcing(count * kUnitBytes<Format>);
    CopyBox(to, units, 0, line, full);
  }

  __device__ void prefetch(int step, int tile) const {
    const int64_t unit = step * w.tiles + first + tile;
    if (tile < stored()) prefetch_lines(w.units + start + unit * kUnitBytes<Format>, kUnitBytes<Format>);
  }

  __device__ void copy_records(int step, uint32_t to, Barrier full) const {
    const uint32_t record = (step >> w.record_shift) * w.tiles + first;
    full.arrive_announcing(stored() * kRecordBytes);
    copy_bulk(to, w.records + start + uint64_t{kRecordBytes} * record, stored() * kRecordBytes, full);
  }
};

// Where in any stage a lane finds its first vector of its warp's unit, and the unit's record.
struct UnitPlace {
  uint32_t vector, record;

  template <class Format>
  __device__ static UnitPlace of(uint32_t units_at, uint32_t tile, uint32_t record_at) {
    const uint32_t lane = threadIdx.x % 32, in_unit = (lane % 8 * 4 + lane / 8) * kVectorBytes;
    return {pinned(units_at + swizzled(tile * kUnitBytes<Format> + in_unit)), pinned(record_at)};
  }
};

// Where a step's operands are in shared memory, as the copy engine left them.
template <int Octets>
struct StagedStep {
  // The activations are two boxes, each with a line of every row.
  static constexpr uint32_t kBoxBytes = Octets * kOctetRows * kLineBytes;

  uint32_t stage;  // which starts with the activations
  UnitPlace own;

  __device__ SharedOperand<kLineBytes> slice(int index) const {
    return SharedOperand<kLineBytes>::at(stage, kSwizzleBytes)
        .plus(index / kSlicesPerLine * kBoxBytes + index % kSlicesPerLine * kSliceBytes);
  }

  __device__ uint32_t word(uint32_t row, uint32_t byte) const {
    return shared_at<volatile uint32_t>(stage + byte / kLineBytes * kBoxBytes +
                                        swizzled(row * kLineBytes + byte % kLineBytes));
  }

  // A warp's vectors are four lines, so every second one has the other half of the swizzle's pattern.
  __device__ uint32_t vector(int index) const {
    return stage + (own.vector ^ index % 2 * (kLineBytes / 2)) + index * kWarpLanes * kVectorBytes;
  }

  __device__ uint32_t record() const { return stage + own.record; }
};

// What a lane holds of one unit: its own word of every vector of the four parts of its row.
template <class Format>
struct WgmmaUnit {
  static constexpr int kBits = Format::Source::kBits;

  uint4 vectors[Unit<Format>::kVectors];
  Format formats[4];

  template <int Octets>
  __device__ static WgmmaUnit load(const StagedStep<Octets>& step) {
    const uint32_t lane = threadIdx.x % 32;
    WgmmaUnit unit;
#pragma unroll
    for (int v = 0; v < Unit<Format>::kVectors; ++v) unit.vectors[v] = load_matrices(step.vector(v));
#pragma unroll
    for (int part = 0; part < 4; ++part)
      unit.formats[part] = Format(shared_at<typename Format::Record>(step.record()), lane / 4 * 4 + part);
    return unit;
  }

  template <bool Scaled>
  __device__ WideOperand operand(int slice) const {
    const int k = slice * kSliceK;
    return {weights<Scaled>(k, 0), weights<Scaled>(k, 1), weights<Scaled>(k + 8, 0),
            weights<Scaled>(k + 8, 1)};
  }

 private:
  // This lane's two weights of the run that starts at k. It undoes first_k.
  template <bool Scaled>
  __device__ uint32_t weights(int k, int lower) const {
    const int part = Format::kPairsRuns ? k % 64 / 16 : k % 32 / 8;
    const Field<kBits> field{Format::kPairsRuns ? k / 64 * 2 + k % 16 / 8 : k / 32, lower};
    const uint4 v = vectors[field.vector()];
    const uint32_t word = part == 0 ? v.x : part == 1 ? v.y : part == 2 ? v.z : v.w;
    if constexpr (Scaled) {
      return formats[part].scaled_weights(word, field);
    } else {
      return formats[part].weights(word, field);
    }
  }
};

// Multiplies so many slices, from the first. Unscaled weights start new sums.
template <bool Scaled, int Slices, class Format, int Used, int Octets>
__device__ inline void multiply_slices(float (&sums)[Used][4], const WgmmaUnit<Format>& unit,
                                       const StagedStep<Octets>& step, int first) {
  pin_sums(sums);
#pragma unroll
  for (int i = 0; i < Slices; ++i) {
    WideOperand weights = unit.template operand<Scaled>(first + i);
    pin_operand(weights);
    publish_registers();
    start_product<typename Format::Element>(sums, weights, step.slice(first + i), Scaled || i > 0);
    // This frees the registers of an earlier slice for the next.
    if (i + 1 < Slices) wait_for_products<1>();
  }
  finish_products(sums);
}

// The step on mma.sync, an octet at a time. It is slow, and takes any scale.
template <class Format, int Used, int Octets>
__device__ inline void add_step_by_octets(float (&totals)[Used][4], const StagedStep<Octets>& step) {
  constexpr int kSlices = kSlicesPerStep / Format::kScalesPerStep;
#pragma unroll 1
  for (int octet = 0; octet < Used; ++octet) {
    const auto unit = WgmmaUnit<Format>::load(step);
    const uint32_t lane = threadIdx.x % 32, row = octet * kOctetRows + lane / 4;
    float own[4] = {};
#pragma unroll
    for (int group = 0; group < Format::kScalesPerStep; ++group) {
      float sums[4] = {};
#pragma unroll
      for (int slice = group * kSlices; slice < (group + 1) * kSlices; ++slice) {
        mma<typename Format::Element>(sums, unit.template operand<false>(slice).pairs,
                                      step.word(row, slice * kSliceBytes + lane % 4 * 4),
                                      step.word(row, slice * kSliceBytes + lane % 4 * 4 + kVectorBytes));
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) own[i] += sums[i] * unit.formats[0].scale(group, i / 2);
    }
    // Registers cannot be indexed by a variable.
#pragma unroll
    for (int i = 0; i < 4 * Used; ++i) totals[i / 4][i % 4] += i / 4 == octet ? own[i % 4] : 0;
  }
}

// Adds the products of a step's first octets to the totals, over wgmma_factor. The whole warpgroup must call
// it.
template <class Format, int Used, int Octets>
__device__ inline void add_wgmma_step(float (&totals)[Used][4], const StagedStep<Octets>& step) {
  auto unit = WgmmaUnit<Format>::load(step);
  if constexpr (!kScalesWeights<Format, Octets>) {
    constexpr int kSlices = kSlicesPerStep / Format::kScalesPerStep;
#pragma unroll
    for (int group = 0; group < Format::kScalesPerStep; ++group) {
      float sums[Used][4];
      multiply_slices<false, kSlices>(sums, unit, step, group * kSlices);
#pragma unroll
      for (int i = 0; i < 4 * Used; ++i)
        totals[i / 4][i % 4] += sums[i / 4][i % 4] * unit.formats[0].scale(group, i % 4 / 2);
    }
  } else if constexpr (Format::kScalesAlwaysFit) {
    multiply_slices<true, kSlicesPerStep>(totals, unit, step, 0);
  } else {
    // A warp cannot leave its warpgroup's products, so one with a scale that does not fit gives them zeros.
    const bool fits = __all_sync(~0u, unit.formats[0].scales_fit());
    if (!fits) unit = {};
    multiply_slices<true, kSlicesPerStep>(totals, unit, step, 0);
    if (!fits) add_step_by_octets<Format>(totals, step);
  }
}

template <class Format, int Octets>
__device__ constexpr float wgmma_factor() {
  if constexpr (kScalesWeights<Format, Octets>) {
    return Format::kScaledFactor;
  } else {
    return 1;
  }
}

#endif
