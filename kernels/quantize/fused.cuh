// The whole recipe in one kernel. A thread takes a run of 16 elements, which is an nvfp4 block or
// half an mxfp4 block, so a warp writes whole sectors of codes and nothing goes through shared memory.
#pragma once

#include "../common/pdl.cuh"
#include "e2m1.cuh"
#include "elements.cuh"
#include "layouts.cuh"
#include "params.cuh"
#include "schemes.cuh"

static_assert(kRunElements == 2 * kCodesPerWord, "a run is two words of codes");

// The index of the thread's run. The amax pass leaves the tensor's end in L2, so the first `backwards` CTAs
// work back from there, and the rest start from the front.
__device__ inline int64_t own_run(uint32_t backwards) {
  const uint32_t block = blockIdx.x < backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x - backwards;
  return uint64_t{block} * blockDim.x + threadIdx.x;
}

template <class T>
struct Run {
  static constexpr int kVectors = kRunElements / kPerVector<T>;
  uint4 vectors[kVectors];

  __device__ Run(const T* input, int64_t run) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) vectors[v] = reinterpret_cast<const uint4*>(input)[run * kVectors + v];
  }
};

// Quantises the elements after the last whole run, two to a thread. Only a scheme without blocks has any.
template <class Encoder, class T>
__device__ inline void quantize_leftover(const T* input, uint8_t* codes, int64_t count) {
  const int64_t i = (count & -kRunElements) + 2 * threadIdx.x;
  if (i >= count) return;
  const float pair[kCodesPerWord] = {input[i], i + 1 < count ? static_cast<float>(input[i + 1]) : 0};
  codes[i / 2] = Encoder::encode(pair, true);
}

template <class Scheme, class Encoder, class T, class Layout>
__device__ inline void quantize_run(const QuantizeParams p, const Layout layout) {
  const T* input = static_cast<const T*>(p.input);
  constexpr bool kScaled = Scheme::kBlock > 0;
  if (!kScaled && blockIdx.x == 0) quantize_leftover<Encoder>(input, p.codes, p.count);
  const int64_t run = own_run(p.backwards);
  const uint64_t runs = static_cast<uint64_t>(p.count) / kRunElements;
  if (run >= runs) return layout.pad(p.scales, run, runs);

  const Run<T> loaded(input, run);
  float values[kRunElements];
#pragma unroll
  for (int v = 0; v < Run<T>::kVectors; ++v) widen<T>(loaded.vectors[v], values + v * kPerVector<T>);

  if constexpr (kScaled) {
    constexpr uint32_t kLanes = Scheme::kBlock / kRunElements;
    static_assert(kLanes * kRunElements == Scheme::kBlock, "a block is a whole number of runs");
    if (Scheme::kReadsAmax) pdl_wait();
    const Scheme scheme(p.amax);
    if (run == 0) scheme.save(p.global_scale);
    const Scale scale = scheme.scale(largest_among<kLanes>(largest_magnitude(values)));
    if (threadIdx.x % kLanes == 0) p.scales[layout.offset(static_cast<uint64_t>(run) / kLanes)] = scale.byte;
    Scheme::apply(values, scale.factor);
  }
  reinterpret_cast<uint2*>(p.codes)[run] = {Encoder::encode(values, !kScaled),
                                            Encoder::encode(values + kCodesPerWord, !kScaled)};
}

template <template <class> class Scheme, class Encoder, class T>
__global__ void quantize_fused(const QuantizeParams p) {
  quantize_run<Scheme<T>, Encoder, T>(p, RowMajor{});
}

// The floor: quantize_fused's loads and stores in the same order, with XORs to keep the loads live.
template <int Block, class T>
__global__ void quantize_floor(const QuantizeParams p) {
  const T* input = static_cast<const T*>(p.input);
  const int64_t run = own_run(p.backwards);
  if (run >= static_cast<uint64_t>(p.count) / kRunElements) return;
  uint2 folded = {};
#pragma unroll
  for (const uint4 v : Run<T>(input, run).vectors) folded = {folded.x ^ v.x ^ v.y, folded.y ^ v.z ^ v.w};
  reinterpret_cast<uint2*>(p.codes)[run] = folded;
  constexpr uint32_t kLanes = Block / kRunElements;
  if constexpr (kLanes > 0) {
    if (threadIdx.x % kLanes == 0) p.scales[static_cast<uint64_t>(run) / kLanes] = folded.x;
  }
}

// The floor of the other schemes and layouts: the same runs, and the scales' bytes as consecutive words.
template <int CodeBits, class T>
__global__ void quantize_copy(const QuantizeCopyParams p) {
  const int64_t run = own_run(p.quantize.backwards);
  uint4 folded = {};
  if (run < p.quantize.count / kRunElements) {
#pragma unroll
    for (const uint4 v : Run<T>(static_cast<const T*>(p.quantize.input), run).vectors)
      folded = {folded.x ^ v.x, folded.y ^ v.y, folded.z ^ v.z, folded.w ^ v.w};
    if constexpr (CodeBits == 8) {
      reinterpret_cast<uint4*>(p.quantize.codes)[run] = folded;
    } else {
      reinterpret_cast<uint2*>(p.quantize.codes)[run] = {folded.x ^ folded.y, folded.z ^ folded.w};
    }
  }
  if (run < p.scale_words) reinterpret_cast<uint32_t*>(p.quantize.scales)[run] = folded.x;
}

// For a module's list_kernels: each library's NVFP4 and MXFP4.
template <class Kernels>
void list_block_schemes() {
  Kernels::template list<TorchaoNVFP4Scheme>();
  Kernels::template list<TorchaoMXFP4Scheme>();
  Kernels::template list<CompressedTensorsNVFP4Scheme>();
  Kernels::template list<CompressedTensorsMXFP4Scheme>();
  Kernels::template list<ModelOptNVFP4Scheme>();
  Kernels::template list<ModelOptMXFP4Scheme>();
}
