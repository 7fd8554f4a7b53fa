// The cast kernels: each method of methods.cuh for each element type, and their comparer.
#include <type_traits>

#include "../common/stream.cuh"
#include "../common/tally.cuh"
#include "methods.cuh"

template <class T>
using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;

// A thread takes 8 elements. In-place variants pass one pointer twice.
template <class T, Lanes<T> (*Method)(Lanes<T>)>
__device__ inline void cast(const Bits<T>* input, Bits<T>* output, int64_t count) {
  constexpr int kPerVector = 16 / sizeof(T);
  const auto round = [](uint32_t bits) { return Method(Lanes<T>::from_bits(bits)).bits(); };
  const int64_t vectors = static_cast<uint64_t>(count) / kPerVector;
  for_block_vectors<8 / kPerVector>(input, vectors, [=](int64_t i, uint4 v) {
    reinterpret_cast<uint4*>(output)[i] = {round(v.x), round(v.y), round(v.z), round(v.w)};
  });
  if (blockIdx.x == 0) {
    const int64_t leftover = vectors * kPerVector + threadIdx.x;
    if (leftover < count) output[leftover] = round(input[leftover]);
  }
}

// What the reference demands of an output: (output ^ bits) & mask must be 0.
struct Expectation {
  uint32_t bits, mask;
};

// The table's index. For f32 it is the top half, then whether any lower bit is set.
__device__ inline uint32_t table_key(uint16_t bits) { return bits; }
__device__ inline uint32_t table_key(uint32_t bits) { return bits >> 16 << 1 | ((bits & 0xffff) != 0); }

template <class B>
__device__ inline void check(const B* input, const B* output, int64_t count, const Expectation* table,
                             Tally* tally) {
  ThreadTally found;
  for (int64_t i = grid_thread(); i < count; i += grid_threads()) {
    const Expectation want = table[table_key(input[i])];
    if ((output[i] ^ want.bits) & want.mask) found.add(i);
  }
  found.report(tally);
}

#define CAST_KERNEL(method, T)                                                       \
  KERNEL cast_##method##_##T(const Bits<T>* input, Bits<T>* output, int64_t count) { \
    cast<T, method<T>>(input, output, count);                                        \
  }

#define CAST_KERNELS(T)                                                                                  \
  CAST_KERNEL(original, T)                                                                               \
  CAST_KERNEL(inplace_published, T)                                                                      \
  CAST_KERNEL(inplace, T)                                                                                \
  CAST_KERNEL(inplace_v2, T)                                                                             \
  CAST_KERNEL(current, T)                                                                                \
  CAST_KERNEL(direct, T)                                                                                 \
  CAST_KERNEL(tuned, T)                                                                                  \
  KERNEL check_##T(const Bits<T>* input, const Bits<T>* output, int64_t count, const Expectation* table, \
                   Tally* tally) {                                                                       \
    check(input, output, count, table, tally);                                                           \
  }

CAST_KERNELS(bf16)
CAST_KERNELS(f16)
CAST_KERNELS(f32)
