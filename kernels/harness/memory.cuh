// Batched memcpy, memset and memcmp over strided buffers, each in one launch.
#pragma once

#include "../common/mismatches.cuh"
#include "params.cuh"

// A grid-stride loop that calls vector(offset) where both addresses are aligned, and byte(offset) for the
// rest.
template <class Vector, class Byte>
__device__ inline void for_vectors_and_bytes(const uint8_t* a, const uint8_t* b, int64_t bytes, Vector vector,
                                             Byte byte) {
  const bool aligned = (reinterpret_cast<uint64_t>(a) | reinterpret_cast<uint64_t>(b)) % kVectorBytes == 0;
  const int64_t in_vectors = aligned ? bytes / kVectorBytes * kVectorBytes : 0;
  for (int64_t i = grid_thread() * kVectorBytes; i < in_vectors; i += grid_threads() * kVectorBytes)
    vector(i);
  for (int64_t i = in_vectors + grid_thread(); i < bytes; i += grid_threads()) byte(i);
}

__device__ inline uint4& vector_at(uint8_t* address) { return *reinterpret_cast<uint4*>(address); }

__global__ void copy_pieces(const CopyPiecesParams p) {
  uint8_t *to = piece(p.to, blockIdx.y), *from = piece(p.from, blockIdx.y);
  for_vectors_and_bytes(
      to, from, p.bytes, [=](int64_t i) { vector_at(to + i) = vector_at(from + i); },
      [=](int64_t i) { to[i] = from[i]; });
}

__global__ void set_pieces(const SetPiecesParams p) {
  uint8_t* to = piece(p.to, blockIdx.y);
  const uint32_t word = p.value * 0x01010101;
  for_vectors_and_bytes(
      to, to, p.bytes, [=](int64_t i) { vector_at(to + i) = {word, word, word, word}; },
      [=](int64_t i) { to[i] = word; });
}

// A mismatch's index counts bytes across all the pieces.
__global__ void compare_pieces(const ComparePiecesParams p) {
  uint8_t *a = piece(p.a, blockIdx.y), *b = piece(p.b, blockIdx.y);
  ThreadMismatches found;
  const auto byte = [&](int64_t i) {
    if (a[i] != b[i]) found.add(blockIdx.y * p.bytes + i);
  };
  const auto vector = [&](int64_t start) {
    const uint4 x = vector_at(a + start), y = vector_at(b + start);
    if (x.x == y.x && x.y == y.y && x.z == y.z && x.w == y.w) return;
    for (int i = 0; i < kVectorBytes; ++i) byte(start + i);
  };
  for_vectors_and_bytes(a, b, p.bytes, vector, byte);
  found.report(p.mismatches);
}
