// The GEMMs' epilogue: output = accumulator * factor + bias + residual, in f32 and rounded once.
#pragma once

#include "mma.cuh"

template <int Count>
struct Floats {
  float at[Count];
};

__device__ inline Floats<4> floats_of(float4 v) { return {v.x, v.y, v.z, v.w}; }

// A thread's Count consecutive columns, in any number of rows. `column` must be a multiple of Count.
template <class T, int Count>
struct Epilogue {
  static_assert(Count == 1 || Count == 4, "a store is one value, or one 8-byte vector");

  // A bias or a residual. It is widened only when used, so that its loads are in flight together.
  struct Addend {
    T at[Count];
  };

  const OutputParams output;
  const uint32_t column;
  const float factor;

  // Writes acc_of(row) to output row first_row + row, for row = first, first + stride, ... below end. The
  // epilogue is on a small GEMM's critical path, so the plain case has a loop of its own, with InFlight rows
  // at a time.
  template <int InFlight = 1, class Acc>
  __device__ void write(int first_row, int first, int stride, int end, Acc acc_of) const {
    if (column >= output.pitch) return;
    if (output.bias || output.residual || output.pitch % Count != 0) {
      const Addend own_bias = bias();
#pragma unroll 1
      for (int row = first; row < end; row += stride) {
        const Addend residual = load(output.residual, index(first_row + row));
        Floats<Count> values = biased(acc_of(row), own_bias);
#pragma unroll
        for (int i = 0; i < Count; ++i) values.at[i] += float(residual.at[i]);
        store_each(first_row + row, values);
      }
      return;
    }
#pragma unroll 1
    for (int row = first; row < end; row += InFlight * stride) {
      Floats<Count> acc[InFlight];
#pragma unroll
      for (int i = 0; i < InFlight; ++i)
        acc[i] = acc_of(i == 0 || row + i * stride < end ? row + i * stride : row);
#pragma unroll
      for (int i = 0; i < InFlight; ++i) {
        if (i == 0 || row + i * stride < end) store(first_row + row + i * stride, scaled(acc[i]));
      }
    }
  }

  // write() for one row.
  __device__ void write(int row, Floats<Count> acc) const {
    write(row, 0, 1, 1, [&](int) { return acc; });
  }

  // The steps of write(), for a kernel that puts an activation between them.
  __device__ Addend bias() const { return load(output.bias, column); }

  __device__ Floats<Count> biased(Floats<Count> acc, Addend bias) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) acc.at[i] = acc.at[i] * factor + float(bias.at[i]);
    return acc;
  }

  // One store. The pitch must be a multiple of Count, and above `column`.
  __device__ void store(uint32_t row, Floats<Count> values) const {
    T* to = static_cast<T*>(output.values) + index(row);
    if constexpr (Count == 1) {
      *to = T(values.at[0]);
    } else {
      const auto pair = [&](int i) {
        return bit_cast<uint32_t>(Pair<T>{T(values.at[i]), T(values.at[i + 1])});
      };
      *reinterpret_cast<uint2*>(to) = {pair(0), pair(2)};
    }
  }

 private:
  __device__ void store_each(uint32_t row, Floats<Count> values) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (column + i < output.pitch) static_cast<T*>(output.values)[index(row) + i] = T(values.at[i]);
    }
  }

  __device__ Floats<Count> scaled(Floats<Count> acc) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) acc.at[i] *= factor;
    return acc;
  }

  __device__ uint64_t index(uint32_t row) const { return uint64_t{row} * output.pitch + column; }

  // A null tensor, or a column past N, gives zero.
  __device__ Addend load(const void* tensor, uint64_t first) const {
    Addend addend;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const bool exists = tensor && column + i < output.n;
      addend.at[i] = bit_cast<T>(exists ? static_cast<const uint16_t*>(tensor)[first + i] : uint16_t{0});
    }
    return addend;
  }
};
