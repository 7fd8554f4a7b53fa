// SiLU-and-multiply for joined gate and up weights, whose tiles alternate:
//
//   weights   | gate 0..15 | up 0..15 | gate 16..31 | up 16..31 | ...
//   output    | 0..15                 | 16..31                  | ...
//
// The bias is all of gate's, and then all of up's.
//
// A kernel that holds both tiles' whole sums does it in its epilogue. After any other, silu_and_multiply
// does.
#pragma once

#include "../common/activation.cuh"
#include "../common/epilogue.cuh"
#include "../common/pdl.cuh"
#include "params.cuh"

// The gate's column for a column of the output.
__device__ inline uint32_t gate_column(uint32_t column) {
  return column + column / kTileColumns * kTileColumns;
}

// Epilogue::write for Count columns of the output. acc_of(row, offset) gives the accumulators that lie
// `offset` columns after the gate's.
template <class T, int Count, class Acc>
__device__ inline void write_gated(const OutputParams& output, uint32_t column, float factor, int first_row,
                                   int first, int stride, int end, Acc acc_of) {
  if (column >= output.pitch) return;
  const Epilogue<T, Count> gate{output, column, factor}, up{output, output.pitch + column, factor};
  const auto gate_bias = gate.bias(), up_bias = up.bias();
#pragma unroll 1
  for (int row = first; row < end; row += stride) {
    const Floats<Count> gates = gate.biased(acc_of(row, 0), gate_bias);
    Floats<Count> values = up.biased(acc_of(row, kTileColumns), up_bias);
#pragma unroll
    for (int i = 0; i < Count; ++i) values.at[i] *= activate(gates.at[i], kSiLU);
    gate.store(first_row + row, values);
  }
}

// CTA (x, y) takes row x, and a thread four columns of the output.
template <class T>
__global__ void silu_and_multiply(const SiluAndMultiplyParams p) {
  struct alignas(8) Four {
    T at[4];
  };
  const uint32_t column = (blockIdx.y * blockDim.x + threadIdx.x) * 4;
  pdl_launch_dependents();
  pdl_wait();
  write_gated<T, 4>(p.output, column, 1, blockIdx.x, 0, 1, 1, [&](int, uint32_t offset) {
    const T* row = static_cast<const T*>(p.gate_up) + uint64_t{blockIdx.x} * p.output.n;
    const Four own = *reinterpret_cast<const Four*>(row + gate_column(column) + offset);
    return Floats<4>{own.at[0], own.at[1], own.at[2], own.at[3]};
  });
}
