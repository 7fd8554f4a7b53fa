// The grouped GEMM's epilogue. It takes 16 rows at a time: the bias and the GLU in registers, and then
// stmatrix into the warpgroup's buffer. From a full buffer, each line goes to its assignment's row.
//
//   with a gate   | 16 rows | the next 16 rows |     without   | 16 rows, left | the same, right |
//
// A warpgroup alternates between two buffers, so it needs only one barrier for each.
#pragma once

#include "../moe/glu.cuh"
#include "../moe/rows.cuh"
#include "mainloop.cuh"
#include "requantise.cuh"
#include "store.cuh"

#if __CUDA_ARCH__ == 900

// One column block of one group.
struct GroupTile {
  const int32_t* assignments;
  int expert, n8_tiles, first_tiles[2];

  // A right side past down's last tile reloads the left side's tiles.
  __device__ int first_loaded(int side, const PackedWeights& w) const {
    return side == 1 && first_tiles[1] < w.tiles ? first_tiles[1] : first_tiles[0];
  }
};

// Copies part `index` of the accumulators, which has Count n8 tiles. Registers cannot be indexed dynamically.
// So this is a binary search, whose distinct asm statements keep it from becoming a select for each register.
template <int Sides, int Count, int N8Tiles, int First = 0, int Parts = N8Tiles / Count>
__device__ inline void take_part(float (&to)[Sides][Count][4], const float (&from)[Sides][N8Tiles][4],
                                 int index) {
  static_assert(N8Tiles % Count == 0, "every part is whole");
  if constexpr (Parts == 1) {
#pragma unroll
    for (int i = 0; i < Sides * Count * 4; ++i) {
      const int side = i / 4 / Count, n8 = i / 4 % Count;
      asm volatile("mov.b32 %0, %1; // part %2"
                   : "=f"(to[side][n8][i % 4])
                   : "f"(from[side][First * Count + n8][i % 4]), "n"(First));
    }
  } else if (index < First + Parts / 2) {
    take_part<Sides, Count, N8Tiles, First, Parts / 2>(to, from, index);
  } else {
    take_part<Sides, Count, N8Tiles, First + Parts / 2, Parts - Parts / 2>(to, from, index);
  }
}

template <class Decoder, int N8Tiles>
struct Scatter {
  __device__ Scatter(const Gemm8GroupedParams& s, const Pipeline& pipeline)
      : s(s), buffers(pipeline.stage(pipeline.depth)) {}

  __device__ void operator()(GroupTile tile, const float (&product)[2][N8Tiles][4]) {
    const MoeGroupedParams& p = s.problem;
    const Columns left(s, p.left, tile, 0), right(s, p.right, tile, 1);
#pragma unroll 1
    for (int n8 = 0; n8 < tile.n8_tiles; n8 += 2) {
      Values sides[2];
      take_part(sides, product, n8 / 2);
      left.add_biases(sides[0]);
      right.add_biases(sides[1]);
      if (p.glu.activation == kSquaredReLU) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          for (Values& side : sides) side[i / 4][i % 4] = squared_relu(side[i / 4][i % 4]);
        }
      }
      if (p.glu.activation <= kNoActivation) {
        put(0, sides[0]);
        put(1, sides[1]);
        store(tile, n8 * kN8Rows, false);
        continue;
      }
      gate(sides[0], sides[1]);
      put(n8 / 2 % 2, sides[0]);
      if (n8 / 2 % 2 == 0 && n8 + 2 < tile.n8_tiles) continue;
      if (std::is_same_v<typename Decoder::Input, e4m3> && s.output.codes) {
        requantise(tile, n8 / 4 * kScatterLines);
      } else {
        store(tile, n8 / 4 * kScatterLines, true);
      }
    }
  }

 private:
  static constexpr int kHalfLines = kScatterLines / 2, kBufferBytes = kScatterLines * kLineBytes;
  static constexpr int kLineVectors = kLineBytes / kVectorBytes;
  static_assert(N8Tiles % 2 == 0 && kHalfLines == 2 * kN8Rows, "one stmatrix fills half a buffer");

  using Values = float[2][4];

  __device__ static uint32_t thread() { return threadIdx.x - kWarpgroupLanes; }
  __device__ static uint32_t warpgroup() { return thread() / kWarpgroupLanes; }

  // A lane's upper and lower column of one side.
  struct Columns {
    float biases[2];
    bool exist[2];

    __device__ Columns(const Gemm8GroupedParams& s, const Projection& projection, GroupTile tile, int side) {
      const int upper =
          (tile.first_tiles[side] + thread() / kWarpLanes) * kTileColumns + thread() % kWarpLanes / 4;
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        exist[lower] = upper + 8 * lower < s.problem.n;
        const auto* all = static_cast<const uint16_t*>(projection.biases);
        const uint16_t bits =
            all && exist[lower] ? all[int64_t{tile.expert} * s.problem.n + upper + 8 * lower] : 0;
        biases[lower] = s.is_bf16 ? float(bit_cast<bf16>(bits)) : float(bit_cast<f16>(bits));
      }
    }

    // The next kernel reads a row up to its pitch, so columns past N must be zero. The GLU keeps them so.
    __device__ void add_biases(Values& values) const {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        float& value = values[i / 4][i % 4];
        value = exist[i % 4 / 2] ? value + biases[i % 4 / 2] : 0;
      }
    }
  };

  // The common activations get a loop with no branch in it, so that its values' latencies overlap.
  __device__ void gate(Values& gates, const Values& ups) const {
    const auto apply = [&](int activation) {
      GLU glu = s.problem.glu;
      glu.activation = activation;
#pragma unroll
      for (int i = 0; i < 8; ++i)
        gates[i / 4][i % 4] = gated_product(gates[i / 4][i % 4], ups[i / 4][i % 4], glu);
    };
    if (s.problem.glu.activation == kSiLU) return apply(kSiLU);
    if (s.problem.glu.activation == kClampedSiLU) return apply(kClampedSiLU);
    apply(s.problem.glu.activation);
  }

  __device__ uint32_t buffer_of(uint32_t warpgroup) const {
    return buffers + (2 * warpgroup + parity) * kBufferBytes;
  }

  __device__ void put(int half, const Values& values) const {
    const uint32_t to = buffer_of(warpgroup()) + half * kHalfLines * kLineBytes + transposed_offset();
    with_dtype(s.is_bf16, [&](auto zero) { stmatrix_x4<decltype(zero), true>(to, values[0], values[1]); });
  }

  __device__ uint4 vector_of(uint32_t warpgroup, uint32_t line, uint32_t vector) const {
    return shared_at<uint4>(buffer_of(warpgroup) + swizzled(line * kLineBytes + vector * kVectorBytes));
  }

  __device__ static int assignment_of(GroupTile tile, int row) {
    return row < N8Tiles * kN8Rows ? tile.assignments[row] : kNone;
  }

  // A thread stores one vector of each half of the buffer.
  __device__ void store(GroupTile tile, int first_row, bool gated) {
    const uint32_t line = thread() % kWarpgroupLanes / kLineVectors, vector = thread() % kLineVectors;
    const int assignments[] = {assignment_of(tile, first_row + line),
                               assignment_of(tile, first_row + gated * kHalfLines + line)};
    sync_warpgroup();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int side = gated ? 0 : half;
      const Rows rows = side ? s.problem.right_output : s.problem.left_output;
      const int column = tile.first_tiles[side] * kTileColumns + warpgroup() * kBoxColumns + vector * 8;
      if (assignments[half] != kNone && column < rows.pitch)
        *reinterpret_cast<uint4*>(row_of<uint16_t>(rows, assignments[half]) + column) =
            vector_of(warpgroup(), half * kHalfLines + line, vector);
    }
    parity ^= 1;
  }

  // The two warpgroups' lines are one scale block, of which a thread takes two vectors.
  __device__ void requantise(GroupTile tile, int first_row) {
    const uint32_t line = thread() / kBlockThreads, own = thread() % kBlockThreads;
    const int assignment = assignment_of(tile, first_row + line);
    WgmmaPipeline::sync_consumers();
    float values[kActThreadValues] = {};
    if (assignment != kNone) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const uint4 vector = vector_of(2 * own / kLineVectors, line, 2 * own % kLineVectors + i);
        with_dtype(s.is_bf16, [&](auto zero) { widen<decltype(zero)>(vector, values + 8 * i); });
      }
    }
    ::requantise<!kIsKMajor<PackedFormat<Decoder>>>(
        s, assignment, tile.first_tiles[0] * kTileColumns + own * kActThreadValues, values);
    parity ^= 1;
  }

  const Gemm8GroupedParams& s;
  const uint32_t buffers;  // they follow the stages
  uint32_t parity = 0;
};

#endif
