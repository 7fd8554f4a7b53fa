// The schemes of 8-bit codes, by the activation quantiser's rules. That quantiser takes any shape, and here
// serves those that do not divide into runs. This kernel takes half its registers, and so fills the SMs.
#include "../actquant/rules.cuh"
#include "fused.cuh"

template <class Rule>
using StoredScale = std::remove_const_t<decltype(Rule::stored)>;

// How many CTAs of 1,024 threads an SM holds, which caps the registers. f32 has enough loads in flight with
// one.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int kLargestCTAs = 2;
#else
constexpr int kLargestCTAs = 1;
#endif

// A thread takes a run. Where a row has one scale, a CTA takes a row.
template <class Rule, class T, class Layout>
__device__ inline void quantize_byte_run(const QuantizeBytesParams& p, const Layout layout) {
  constexpr bool kPerRow = Rule::kBlock == 0 && Rule::kReadsAmax;
  const T* input = static_cast<const T*>(p.input);
  const uint64_t runs = static_cast<uint64_t>(p.count) / kRunElements;
  const uint32_t row_runs = p.k / kRunElements;
  const uint64_t run = kPerRow ? uint64_t{blockIdx.x} * row_runs + threadIdx.x : grid_thread();
  const bool has_run = kPerRow ? threadIdx.x < row_runs : run < runs;

  float values[kRunElements] = {};
  if (has_run) {
    const Run<T> loaded(input, run);
#pragma unroll
    for (int v = 0; v < Run<T>::kVectors; ++v) widen<T>(loaded.vectors[v], values + v * kPerVector<T>);
  }
  constexpr int kLanes = Rule::kBlock / kRunElements;
  float amax = 0;
  if constexpr (kPerRow) amax = largest_in_cta(largest_magnitude(values));
  if constexpr (kLanes > 0) amax = largest_among<kLanes>(largest_magnitude(values));
  const Rule rule{amax, p.global_scale};

  if (!has_run) return layout.pad(static_cast<uint8_t*>(p.scales), run, runs);
  StoredScale<Rule>* scales = static_cast<StoredScale<Rule>*>(p.scales);
  if (kPerRow && threadIdx.x == 0) scales[blockIdx.x] = rule.stored;
  if constexpr (kLanes > 0) {
    if (threadIdx.x % kLanes == 0) scales[layout.offset(run / kLanes)] = rule.stored;
  }
#pragma unroll
  for (float& x : values) x = rule.scaled(x);
  using Codes = typename Rule::Codes;
  reinterpret_cast<uint4*>(p.codes)[run] = {Codes::encode(values), Codes::encode(values + 4),
                                            Codes::encode(values + 8), Codes::encode(values + 12)};
}

template <class Rule, class T>
__global__ void __launch_bounds__(1024, sizeof(T) == 2 ? kLargestCTAs : 1)
    quantize_bytes(const QuantizeBytesParams p) {
  quantize_byte_run<Rule, T>(p, RowMajor{});
}

template <class T>
__global__ void quantize_swizzled_bytes(const QuantizeSwizzledBytesParams p) {
  quantize_byte_run<ActMXFP8, T>(p.quantize, Swizzled{p.tiles});
}

// The baseline's first step: a thread for each block, the last of a row being short.
template <class T>
__global__ void naive_row_maxima(const NaiveBytesParams p) {
  const int64_t row_blocks = (p.k + p.block - 1) / p.block, b = grid_thread();
  if (b >= p.count / p.k * row_blocks) return;
  const T* row = static_cast<const T*>(p.input) + b / row_blocks * p.k;
  const int64_t first = b % row_blocks * p.block, end = min(first + p.block, p.k);
  float largest = 0;
  for (int64_t i = first; i < end; ++i) largest = fmaxf(largest, fabsf(row[i]));
  p.maxima[b] = largest;
}

// Its second: a thread for each element, of which a block's first also stores the scale.
template <class Rule, class T>
__global__ void naive_bytes(const NaiveBytesParams p) {
  const int64_t i = grid_thread();
  if (i >= p.count) return;
  const int64_t column = i % p.k, b = i / p.k * ((p.k + p.block - 1) / p.block) + column / p.block;
  const Rule rule{Rule::kReadsAmax ? p.maxima[b] : 0, p.global_scale};
  if (Rule::kReadsAmax && column % p.block == 0) static_cast<StoredScale<Rule>*>(p.scales)[b] = rule.stored;
  const float word[Rule::Codes::kPerWord] = {rule.scaled(static_cast<const T*>(p.input)[i])};
  p.codes[i] = Rule::Codes::encode(word);
}

template <class T, class... Rules>
void list_rule_kernels() {
  instantiate(quantize_bytes<Rules, T>..., naive_bytes<Rules, T>...);
}

template <class T>
void list_kernels_of() {
  list_rule_kernels<T, ActFP8Block, ActFP8Token, ActFP8Tensor, ActInt8Token, ActMXFP8>();
  instantiate(quantize_swizzled_bytes<T>, naive_row_maxima<T>, quantize_copy<8, T>);
}

void list_kernels() {
  list_kernels_of<bf16>();
  list_kernels_of<f16>();
  list_kernels_of<f32>();
}
