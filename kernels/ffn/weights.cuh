// The two layouts that the GEMM reads weights in. In both, a block takes up to 8 * Tiles rows from each half.
//
// A layout provides:
//   first, height       the block's rows in a half
//   load(octet, block)  this lane's part of row lane / 4 of an octet; the top half's octets come first
//   row(octet)          a row that has that row's scales
#pragma once

#include "../common/load.cuh"
#include "product.cuh"

// A lane's first load brings a row's whole line into L1 in one request, and its second finds it there.
// The line is then the first to go, which leaves L1 to the activations.
LOAD_VECTOR(load_in_row, ".nc.L1::evict_first.L2::128B")

// The weights as the problem gives them. The rows are shared evenly among gridDim.y blocks, so the
// launcher can fill whole waves. Lanes past a block's last row repeat it.
template <int Tiles>
struct RowMajor {
  static constexpr int kTiles = Tiles;

  const GemmParams& p;
  int first, height;

  __device__ explicit RowMajor(const GemmParams& p) : p(p) {
    const int share = p.half / gridDim.y, taller_blocks = p.half % gridDim.y;
    first = blockIdx.y * share + min(blockIdx.y, taller_blocks);
    height = share + (blockIdx.y < taller_blocks);
  }

  __device__ uint32_t row(int octet) const {
    return octet / Tiles * p.half + first + min(octet % Tiles * 8 + int(threadIdx.x % 32 / 4), height - 1);
  }

  __device__ RowPart load(int octet, int block) const {
    const uint8_t* w =
        p.w + uint64_t{row(octet)} * static_cast<uint32_t>(p.k) + (block * kFP8Block + threadIdx.x % 4 * 32);
    return {load_in_row(w), load_in_row(w + 16)};
  }
};

constexpr int kOctetBytes = 8 * kFP8Block;

// Where a lane's vector lies among its warp's. It is wgmma's swizzle for rows of four vectors.
__device__ inline uint32_t packed_place(uint32_t lane) { return lane ^ lane / 8; }

// Repacked as [block of K][octet of rows][half][vector of a RowPart][place]. A warp's loads are then
// consecutive, and the GPU as a whole sweeps through memory once. wgmma.cuh reads the same layout.
template <int Tiles>
struct Packed {
  static constexpr int kTiles = Tiles, height = 8 * Tiles;

  const GemmParams& p;
  int first = blockIdx.y * height;
  uint32_t own_vector = pinned(packed_place(threadIdx.x % 32) * kVectorBytes);

  __device__ explicit Packed(const GemmParams& p) : p(p) {}

  __device__ uint32_t row(int octet) const { return octet / Tiles * p.half + first; }

  __device__ RowPart load(int octet, int block) const {
    const uint8_t* w = start(block) + own_vector + (octet % Tiles * 2 + octet / Tiles) * kOctetBytes;
    return {load_once(w), load_once(w + kOctetBytes / 2)};
  }

  __device__ void prefetch(int block) const {
    const int line = threadIdx.x % 32;
    if (line < 2 * height) prefetch_line(start(block) + line * kLineBytes);
  }

 private:
  __device__ const uint8_t* start(int block) const {
    return p.w + uint64_t{2 * Tiles * kOctetBytes} * (block * gridDim.y + blockIdx.y);
  }
};
