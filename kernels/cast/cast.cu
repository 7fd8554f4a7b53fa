// The cast kernels: each method of methods.cuh for each element type, and the kernel that checks them.
#include <type_traits>

#include "../common/mismatches.cuh"
#include "../common/stream.cuh"
#include "methods.cuh"
#include "params.cuh"

template <class T>
using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;

template <class Method, class T>
__global__ void cast(const CastParams p) {
  constexpr int kPerVector = kVectorBytes / sizeof(T);
  const auto* input = static_cast<const Bits<T>*>(p.input);
  auto* output = static_cast<Bits<T>*>(p.output);
  const auto round = [](uint32_t bits) { return Method::round(Lanes<T>::from_bits(bits)).bits(); };
  const int64_t vectors = static_cast<uint64_t>(p.count) / kPerVector;
  for_block_vectors<kCastThreadElements / kPerVector>(input, vectors, [=](int64_t i, uint4 v) {
    reinterpret_cast<uint4*>(output)[i] = {round(v.x), round(v.y), round(v.z), round(v.w)};
  });
  if (blockIdx.x == 0) {
    const int64_t leftover = vectors * kPerVector + threadIdx.x;
    if (leftover < p.count) output[leftover] = round(input[leftover]);
  }
}

// An input's index in the table of expected outputs. For f32 it is the top 16 bits, and a sticky bit.
__device__ inline uint32_t table_key(uint16_t bits) { return bits; }
__device__ inline uint32_t table_key(uint32_t bits) { return bits >> 16 << 1 | ((bits & 0xffff) != 0); }

template <class T>
__global__ void cast_check(const CastCheckParams p) {
  const int64_t first = blockIdx.y * p.count;
  const Bits<T>* input = static_cast<const Bits<T>*>(p.inputs) + first;
  const Bits<T>* output = piece<Bits<T>>(p.outputs, blockIdx.y);
  ThreadMismatches found;
  for (int64_t i = grid_thread(); i < p.count; i += grid_threads()) {
    const Expectation want = p.table[table_key(input[i])];
    if ((output[i] ^ want.bits) & want.mask) found.add(first + i);
  }
  found.report(p.mismatches);
}

template <class T>
void list_kernels_of() {
  instantiate(cast<OriginalMethod, T>, cast<InplacePublishedMethod, T>, cast<InplaceMethod, T>,
              cast<InplaceV2Method, T>, cast<CurrentMethod, T>, cast<DirectMethod, T>, cast<TunedMethod, T>,
              cast_check<T>);
}

void list_kernels() {
  list_kernels_of<bf16>();
  list_kernels_of<f16>();
  list_kernels_of<f32>();
}
