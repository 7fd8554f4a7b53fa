// The order that the tuned kernels read weights in, and the kernel that puts them in it.
//
// The unit is a tile of 16 columns by a step of 128 along K, which is eight MMAs. In a unit, lane
// 4 * row + part owns Bits / 2 vectors of 16 bytes, as 32 slots in order:
//
//   slot = 4 * mma + register     the low and the high half of a word hold k and k + 1, where
//   column = row + 8 * (slot % 2)     k = first_k(slot / 8, part) + 2 * (slot % 8 / 2)
//
// So a lane's weights meet 8 consecutive activations at a time: one 16-byte load.
//
// A slab is a few consecutive units of one tile. All the tiles' first slabs come first, so the GPU as a
// whole sweeps through memory once. Scales are Format::Records, in one of two places:
//
//   after each slab's units    so that one bulk copy brings both
//   after all the slabs        as [group][tile], so that a warp's loads cover whole lines
#pragma once

#include "source.cuh"

constexpr int kTileColumns = 16, kStep = 128;

template <class Format>
constexpr int kUnitBytes = kTileColumns * kStep * Format::Source::kBits / 8;

// Where in a step a lane's four vectors of activations start. An MMA sums over all four parts, so it must
// not cross a scale. Paired vectors lie side by side, so that one request to L2 serves both.
__device__ constexpr int first_k(bool paired, int vector, int part) {
  return paired ? vector / 2 * 64 + 16 * part + vector % 2 * 8 : 32 * vector + 8 * part;
}

struct Slabs {
  int count;  // along K
  uint32_t bytes;
  int step_shift;    // a slab has 1 << step_shift steps
  int record_shift;  // a record serves 1 << record_shift steps, or the whole slab that holds it
};

// Weights past K are zero, so a kernel may multiply them by any activations.
template <class Format>
__device__ uint32_t packed_word(const typename Format::Source& w, int64_t tile, int64_t step, int index,
                                bool paired) {
  constexpr int kSlotsPerWord = 16 / Format::Source::kBits;
  const int lane = index / 4 % 32, first_slot = (index / 128 * 4 + index % 4) * kSlotsPerWord;
  uint32_t word = 0;
#pragma unroll 1
  for (int field = 0; field < 2 * kSlotsPerWord; ++field) {
    const int slot = first_slot + field % kSlotsPerWord, half = field / kSlotsPerWord;
    const int64_t column = min(tile * kTileColumns + lane / 4 + 8 * (slot % 2), w.n - 1);
    const int64_t row = step * kStep + first_k(paired, slot / 8, lane % 4) + 2 * (slot % 8 / 2) + half;
    const uint32_t code = row < w.k ? Format::code(w, row, column) : w.zero((w.k - 1) / w.group, column);
    word |= Format::place(code, field % kSlotsPerWord) << 16 * half;
  }
  return word;
}

// Block (x, y) packs slab y of tile x. The direct kernel's slabs have one step and no records.
template <class Format>
__device__ void repack(typename Format::Source w, uint8_t* packed, Slabs slabs, bool direct) {
  using Record = typename Format::Record;
  constexpr int kWords = kUnitBytes<Format> / 4;
  const int steps = 1 << slabs.step_shift, first_step = blockIdx.y * steps;
  const auto slab = [&](uint64_t y, int x) { return packed + (y * gridDim.x + x) * slabs.bytes; };
  auto* words = reinterpret_cast<uint32_t*>(slab(blockIdx.y, blockIdx.x));
  for (int i = threadIdx.x; i < steps * kWords; i += blockDim.x)
    words[i] = packed_word<Format>(w, blockIdx.x, first_step + i / kWords, i % kWords,
                                   direct && Format::kAllowsPairs);

  auto* records = reinterpret_cast<Record*>(words + steps * kWords);
  if (direct) {
    if (first_step % (1 << slabs.record_shift) != 0) return;
    records = reinterpret_cast<Record*>(slab(slabs.count, 0)) +
              (first_step >> slabs.record_shift) * gridDim.x + blockIdx.x;
  }
  for (int i = threadIdx.x; i < 8 * max(steps >> slabs.record_shift, 1); i += blockDim.x) {
    // Padding repeats the last column and group.
    const int64_t row = (first_step + (i / 8 << slabs.record_shift)) * kStep,
                  column = blockIdx.x * kTileColumns + i % 8;
    const auto group = [&](int index) { return min(row + index * w.group, w.k - 1) / w.group; };
    Format::write_record(records[i / 8], i % 8, w, group, min(column, w.n - 1), min(column + 8, w.n - 1));
  }
}
