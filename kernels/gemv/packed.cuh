// The order that the tuned kernel reads weights in, and the kernel that puts them in it.
//
// The unit is a tile of 16 columns by a step of 64 along K, which is four MMAs.
// In a unit, lane 4 * row + part owns Bits words, as 16 slots in order:
//
//   slot = 4 * mma + register     the low and the high half of a word hold k and k + 1, where
//   column = row + 8 * (slot % 2)     k = 32 * (slot / 8) + 8 * part + 2 * (slot % 8 / 2)
//
// So a lane's weights meet 8 consecutive activations at a time: one 16-byte load.
//
// A slab is a few consecutive units of one tile, then their scales as Format::Records. All the tiles'
// first slabs come first, so the GPU as a whole sweeps through memory once.
#pragma once

#include "source.cuh"

constexpr int kTileColumns = 16, kStep = 64;

struct Slabs {
  int count;  // along K
  uint32_t bytes;
  int step_shift;    // a slab has 1 << step_shift steps
  int record_shift;  // a record serves 1 << record_shift of them, or the whole slab
};

// A lane reads its words 16 bytes at a time, or all at once if they are fewer.
template <int Bits>
constexpr int kWordsPerLoad = Bits < 4 ? Bits : 4;

template <int Bits>
constexpr int kUnitWords = 32 * Bits;

template <class Format>
__device__ uint32_t packed_word(const typename Format::Source& w, int64_t tile, int64_t step, int index) {
  constexpr int kBits = Format::Source::kBits, kSlotsPerWord = 16 / kBits, kPerLoad = kWordsPerLoad<kBits>;
  const int lane = index / kPerLoad % 32;
  const int first_slot = (index / (32 * kPerLoad) * kPerLoad + index % kPerLoad) * kSlotsPerWord;
  uint32_t word = 0;
#pragma unroll 1
  for (int field = 0; field < 2 * kSlotsPerWord; ++field) {
    const int slot = first_slot + field % kSlotsPerWord, half = field / kSlotsPerWord;
    const int64_t column = tile * kTileColumns + lane / 4 + 8 * (slot % 2);
    const int64_t row = step * kStep + 32 * (slot / 8) + 8 * (lane % 4) + 2 * (slot % 8 / 2) + half;
    if (row < w.k && column < w.n)
      word |= Format::packed_code(w, row, column, field % kSlotsPerWord) << 16 * half;
  }
  return word;
}

// Block (x, y) packs slab y of tile x.
template <class Format>
__device__ void repack(typename Format::Source w, uint8_t* packed, Slabs slabs) {
  constexpr int kWords = kUnitWords<Format::Source::kBits>;
  const int steps = 1 << slabs.step_shift, first_step = blockIdx.y * steps;
  auto* words =
      reinterpret_cast<uint32_t*>(packed + (uint64_t{blockIdx.y} * gridDim.x + blockIdx.x) * slabs.bytes);
  for (int i = threadIdx.x; i < steps * kWords; i += blockDim.x)
    words[i] = packed_word<Format>(w, blockIdx.x, first_step + i / kWords, i % kWords);

  auto* records = reinterpret_cast<typename Format::Record*>(words + steps * kWords);
  for (int i = threadIdx.x; i < 8 * max(steps >> slabs.record_shift, 1); i += blockDim.x) {
    // Padding repeats the last column and group. Its sums are dropped, or meet zero activations.
    const int64_t first_k = (first_step + (i / 8 << slabs.record_shift)) * kStep,
                  column = blockIdx.x * kTileColumns + i % 8;
    const auto group = [&](int index) { return min(first_k + index * w.group, w.k - 1) / w.group; };
    Format::write_record(records[i / 8], i % 8, w, group, min(column, w.n - 1), min(column + 8, w.n - 1));
  }
}
