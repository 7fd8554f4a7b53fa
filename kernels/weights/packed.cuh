// The packed weight layout that the tuned kernels read at every batch size, and the kernel that writes it.
//
//   tile          16 weight columns: an MMA's A operand
//   n8 tile       8 activation rows: its B operand
//   K tile        128 values of k, or eight MMAs
//   packed tile   the codes of one tile for one K tile
//   tile scales   one tile's scales and zero points, for one K tile or for several that share them
//   run           8 consecutive values of k. A lane has four in a K tile, each for one activation vector
//
// K tiles are outermost, so the grid as a whole sweeps memory once:
//
//   packed_tiles   | K tile 0: tile 0, tile 1, ... | K tile 1: tile 0, tile 1, ... | ...
//   tile_scales    | row 0:    tile 0, tile 1, ... | row 1:    tile 0, tile 1, ... | ...
//
// A packed tile is [Bits / 2 vectors][32 lanes] of 16 bytes. Lane 4 * row + quad_lane holds columns `row`
// (upper) and `row` + 8 (lower). For each run that starts at k, word j of a vector has k + 2j in its low half
// and k + 2j + 1 in its high half. At 4 bits, from the lowest field of a half word:
//
//   vector 0, word j   | run 0 upper | run 0 lower | run 1 upper | run 1 lower |
//   vector 1, word j   | run 2 upper | run 2 lower | run 3 upper | run 3 lower |
//
// That order serves both instructions:
//
//   mma.sync  A lane loads its own vectors. k may be permuted, so each run is paired with 16 consecutive
//             bytes of activations, which is one load.
//   wgmma     B is read from shared memory in true k order, so quad lane j needs k + 2j and k + 2j + 1 of
//             every run. That is word j of all four lanes of the quad, which one ldmatrix.x4 delivers.
//             TMA's 128-byte swizzle keeps that ldmatrix free of bank conflicts.
//
// FP8 is K-major instead, so that an FP8 wgmma can read it from shared memory as it is. A lane's vector is 16
// consecutive values of one column, from k = 16 * quad_lane, and the lanes are in wgmma's 64-byte swizzle:
//
//   vector   | 0: upper, k + 0 | 1: upper, k + 64 | 2: lower, k + 0 | 3: lower, k + 64 |
#pragma once

#include <type_traits>

#include "source.cuh"

constexpr int kRunsPerKTile = 4, kWordsPerVector = kVectorBytes / 4;

#if __CUDA_ARCH__ == 900
constexpr bool kOnHopper = true;
#else
constexpr bool kOnHopper = false;
#endif

// Whether a format's scale can be folded into its 16-bit weights before the MMA, and how exactly.
enum class Scaling { kExact, kRounded, kNotOffered };

template <class Format>
constexpr int kPackedTileBytes = kTileColumns * kTileK * Format::Source::kBits / 8;

template <class Format>
constexpr bool kIsKMajor = std::is_same_v<typename Format::Source, FP8Source>;

// The bytes of one vector of all 32 lanes.
constexpr int kVectorStride = kWarpLanes * kVectorBytes;

// The position of a lane's vector among its warp's, in a K-major tile. It is its own inverse.
__device__ inline uint32_t k_major_position(uint32_t lane) { return lane ^ lane / 8; }

// The offset of a lane's first vector in a packed tile.
template <class Format>
__device__ inline uint32_t lane_offset(uint32_t lane) {
  return (kIsKMajor<Format> ? k_major_position(lane) : lane) * kVectorBytes;
}

// The k at which a lane's run starts in a K tile. An MMA sums over the quad's four lanes, so their runs must
// lie in one scale group. Where the groups allow it, two runs are adjacent, so that one L2 request serves
// both.
template <class Format>
__device__ constexpr int first_k(int run, int quad_lane) {
  return Format::kPairsRuns ? run / 2 * 64 + 16 * quad_lane + run % 2 * 8 : 32 * run + 8 * quad_lane;
}

__device__ inline uint32_t shifted(uint32_t bits, int left) {
  return left >= 0 ? bits << left : bits >> -left;
}

// One of a lane's eight bit fields for each j: 4 runs by 2 columns.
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

// Weights past K decode to zero, so any finite activations may multiply them. Columns past N repeat the last.
template <class Format>
__device__ uint32_t packed_word(const typename Format::Source& w, int64_t tile, int64_t k_tile, int vector,
                                int lane, int j) {
  using Own = Field<Format::Source::kBits>;
  uint32_t word = 0;
#pragma unroll 1
  for (int i = 0; i < 2 * Own::kPerHalfWord; ++i) {
    const int place = i / 2, half = i % 2;
    const Own field = Own::at(vector, place);
    const int64_t column = min(tile * kTileColumns + lane / 4 + 8 * field.lower, w.n - 1);
    const int64_t row = k_tile * kTileK + first_k<Format>(field.run, lane % 4) + 2 * j + half;
    const uint32_t code = row < w.k ? Format::code(w, row, column) : w.zero((w.k - 1) / w.group, column);
    word |= Format::place(code, place) << 16 * half;
  }
  return word;
}

// packed_word for a K-major tile.
__device__ inline uint32_t k_major_word(const RepackParams& p, int64_t tile, int64_t k_tile, int vector,
                                        int position, int j) {
  const FP8Source w{p.from};
  const int lane = k_major_position(position), lower = vector / 2;
  const int64_t first_column =
      p.pairs_halves ? tile * 8 + lower * (w.n / 2) : tile * kTileColumns + 8 * lower;
  const int64_t column = min(first_column + lane / 4, w.n - 1);
  const int64_t first = k_tile * kTileK + vector % 2 * (kTileK / 2) + lane % 4 * kVectorBytes + 4 * j;
  uint32_t word = 0;
  for (int i = 0; i < 4 && first + i < w.k; ++i) word |= w.code(first + i, column) << 8 * i;
  return word;
}

// CTA (x, y) packs K tile y of tile x, with a thread for each word.
template <class Format>
__global__ void repack(const RepackParams p) {
  const typename Format::Source w{p.from};
  const int64_t tile = blockIdx.x, k_tile = blockIdx.y;
  const int j = threadIdx.x % kWordsPerVector, lane = threadIdx.x / kWordsPerVector % kWarpLanes;
  const int vector = threadIdx.x / (kWordsPerVector * kWarpLanes);
  auto* words = reinterpret_cast<uint32_t*>(p.to.packed_tiles +
                                            (k_tile * p.to.tiles + tile) * kPackedTileBytes<Format>);
  if constexpr (kIsKMajor<Format>) {
    words[threadIdx.x] = k_major_word(p, tile, k_tile, vector, lane, j);
  } else {
    words[threadIdx.x] = packed_word<Format>(w, tile, k_tile, vector, lane, j);
  }

  const int row = threadIdx.x;
  if (p.pairs_halves || row >= 8 || k_tile % (1 << p.to.scale_shift) != 0) return;
  auto* tile_scales = reinterpret_cast<typename Format::TileScales*>(p.to.tile_scales);
  // Groups past K repeat the last.
  const auto group = [&](int index) { return min(k_tile * kTileK + index * w.group, w.k - 1) / w.group; };
  const int64_t upper = tile * kTileColumns + row;
  Format::write_scales(tile_scales[(k_tile >> p.to.scale_shift) * p.to.tiles + tile], row, w, group,
                       min(upper, w.n - 1), min(upper + 8, w.n - 1));
}
