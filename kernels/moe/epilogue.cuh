// The grouped GEMMs' epilogue: ../common/epilogue.cuh on both sides, with the GLU between them.
#pragma once

#include "../common/epilogue.cuh"
#include "expert.cuh"
#include "glu.cuh"

// A thread's Count columns of both sides, from `column` of their tiles.
template <class Format, int Count>
struct GroupedEpilogue {
  __device__ GroupedEpilogue(const MoeGroupedParams& p, const ExpertTile<Format> (&sides)[2], int column,
                             float factor)
      : glu(p.glu),
        left(sides[0], p.left_output, p.n, column, factor),
        right(sides[1], p.right_output, p.n, column, factor) {}

  __device__ void operator()(int assignment, Floats<Count> left_acc, Floats<Count> right_acc) const {
    Floats<Count> first = left.values(left_acc);
    Floats<Count> second = right.values(right_acc);
    if (glu.activation <= kNoActivation) {
      if (glu.activation == kSquaredReLU) {
#pragma unroll
        for (int i = 0; i < Count; ++i)
          first.at[i] = squared_relu(first.at[i]), second.at[i] = squared_relu(second.at[i]);
      }
      right.store(assignment, second);
    } else {
#pragma unroll
      for (int i = 0; i < Count; ++i) first.at[i] = gated_product(first.at[i], second.at[i], glu);
    }
    left.store(assignment, first);
  }

  // The GLU's result, for a caller that stores it otherwise.
  __device__ Floats<Count> gated(Floats<Count> left_acc, Floats<Count> right_acc) const {
    Floats<Count> gate = left.values(left_acc);
    const Floats<Count> up = right.values(right_acc);
#pragma unroll
    for (int i = 0; i < Count; ++i) gate.at[i] = gated_product(gate.at[i], up.at[i], glu);
    return gate;
  }

 private:
  struct Side {
    using SideEpilogue = Epilogue<typename Format::Element, Count>;

    const SideEpilogue epilogue;
    const typename SideEpilogue::Addend bias = epilogue.bias();

    __device__ Side(const ExpertTile<Format>& tile, Rows rows, uint32_t n, int column, float factor)
        : epilogue{{rows.first, tile.biases(n), nullptr, n, uint32_t(rows.pitch)},
                   uint32_t(tile.tile * kTileColumns + column),
                   tile.global_scale() * factor} {}

    __device__ void store(int row, Floats<Count> values) const {
      if (epilogue.column < epilogue.output.pitch) epilogue.store(row, values);
    }

    // The next GEMM reads a row up to its pitch, so columns past N must be zero. The GLU keeps them so.
    __device__ Floats<Count> values(Floats<Count> acc) const {
      acc = epilogue.biased(acc, bias);
#pragma unroll
      for (int i = 0; i < Count; ++i) acc.at[i] = epilogue.column + i < epilogue.output.n ? acc.at[i] : 0;
      return acc;
    }
  };

  const GLU& glu;
  const Side left, right;
};
