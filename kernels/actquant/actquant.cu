// The activation quantiser. CTA (x, y) takes row x, and part y of its chunks of kActThreadValues. A row with
// one dynamic scale has one CTA.
#include "../common/mma.cuh"
#include "../common/pdl.cuh"
#include "../quantize/elements.cuh"
#include "params.cuh"
#include "rules.cuh"

using Chunk = float[kActThreadValues];

// Values past k are zero.
template <class T>
__device__ inline void load_chunk(const ActQuantParams& p, int first, Chunk& values) {
  const T* row = static_cast<const T*>(p.x) + int64_t{blockIdx.x} * p.x_pitch;
  if ((p.x_pitch | p.k) % kPerVector<T> == 0) {
#pragma unroll
    for (int i = 0; i < kActThreadValues; i += kPerVector<T>)
      widen<T>(first + i < p.k ? *reinterpret_cast<const uint4*>(row + first + i) : uint4{}, values + i);
  } else {
    // Unrolled, this rare path would set the kernel's registers. So the values shift through them instead.
#pragma unroll 1
    for (int k = first; k < first + kActThreadValues; ++k) {
#pragma unroll
      for (int i = 1; i < kActThreadValues; ++i) values[i - 1] = values[i];
      values[kActThreadValues - 1] = k < p.k ? float(row[k]) : 0;
    }
  }
}

// Stores the words of a chunk that starts at byte `first` of a row of row_bytes.
template <int Words>
__device__ inline void store_chunk(void* rows, int row_bytes, int first, const uint32_t (&words)[Words]) {
  using Vector = std::conditional_t<Words == 2, uint2, uint4>;
  constexpr int kWordsEach = sizeof(Vector) / sizeof *words;
  uint8_t* to = static_cast<uint8_t*>(rows) + int64_t{blockIdx.x} * row_bytes + first;
  if (row_bytes % sizeof(Vector) == 0) {
#pragma unroll
    for (int i = 0; i < Words; i += kWordsEach) {
      Vector v;
      memcpy(&v, words + i, sizeof v);
      if (first + 4 * i < row_bytes) *reinterpret_cast<Vector*>(to + 4 * i) = v;
    }
  } else {
#pragma unroll
    for (int word = 0; word < Words; ++word) {
#pragma unroll 1
      for (int i = 4 * word; i < min(4 * word + 4, row_bytes - first); ++i) to[i] = words[word] >> i % 4 * 8;
    }
  }
}

// The amax of the row. `own` is the first chunk of this thread, which is loaded already.
template <class T>
__device__ inline float row_amax(const ActQuantParams& p, const Chunk& own) {
  float amax = largest_magnitude(own);
#pragma unroll 1
  for (int chunk = threadIdx.x + blockDim.x; chunk * kActThreadValues < p.k; chunk += blockDim.x) {
    Chunk values = {};
    load_chunk<T>(p, chunk * kActThreadValues, values);
    amax = fmaxf(amax, largest_magnitude(values));
  }
  return largest_in_cta(amax);
}

// Rounding up can take code * scale past T's largest value, which no finite input may turn into infinity.
template <class T>
__device__ inline uint32_t saturated_pair(float low, float high) {
  constexpr uint32_t kLargest = std::is_same_v<T, f16> ? 0x7bff7bff : 0x7f7f7f7f;
  const Pair<T> largest = bit_cast<Pair<T>>(kLargest);
  return bit_cast<uint32_t>(__hmax2_nan(__hmin2_nan(Pair<T>{T(low), T(high)}, largest), -largest));
}

template <class T, class Rule>
__device__ inline void quantise_chunk(const ActQuantParams& p, const Rule& rule, int first, Chunk& values) {
  using Codes = typename Rule::Codes;
  constexpr int kWords = kActThreadValues / Codes::kPerWord;
#pragma unroll
  for (float& x : values) x = rule.scaled(x);
  uint32_t codes[kWords];
#pragma unroll
  for (int i = 0; i < kWords; ++i) codes[i] = Codes::encode(values + i * Codes::kPerWord);

  if constexpr (sizeof(T) == 2) {
    if (p.values) {
      const auto value = [&](int i) {
        return Codes::decode(codes[i / Codes::kPerWord], i % Codes::kPerWord) * rule.step();
      };
      uint32_t pairs[kActThreadValues / 2];
#pragma unroll
      for (int i = 0; i < kActThreadValues; i += 2) pairs[i / 2] = saturated_pair<T>(value(i), value(i + 1));
      return store_chunk(p.values, p.pitch * sizeof(T), first * sizeof(T), pairs);
    }
  }
  if constexpr (kWords == 4) {
    if (p.interleaved) interleave(codes);
  }
  constexpr int kPerByte = Codes::kPerWord / 4;
  store_chunk(p.codes, p.pitch / kPerByte, first / kPerByte, codes);

  const int block = Rule::kBlock ? first / max(Rule::kBlock, 1) : 0;
  if (first == block * Rule::kBlock && first < p.k) {
    using Stored = std::remove_const_t<decltype(rule.stored)>;
    static_cast<Stored*>(p.scales)[int64_t{blockIdx.x} * p.row_stride + int64_t{block} * p.block_stride] =
        rule.stored;
  }
}

template <class T, class Rule>
__global__ void __launch_bounds__(1024) quantise_rows(const ActQuantParams p) {
  pdl_launch_dependents();
  if (p.follows_producer) pdl_wait();

  const int stride = gridDim.y * blockDim.x * kActThreadValues;
  int first = (blockIdx.y * blockDim.x + threadIdx.x) * kActThreadValues;
  Chunk values = {};
  load_chunk<T>(p, first, values);
  float amax = 0;
  if constexpr (Rule::kBlock == 0 && Rule::kReadsAmax) amax = row_amax<T>(p, values);
  // Whole warps iterate together, for the shuffles.
#pragma unroll 1
  while (true) {
    if constexpr (Rule::kBlock > 0)
      amax = largest_among<Rule::kBlock / kActThreadValues>(largest_magnitude(values));
    quantise_chunk<T>(p, Rule{amax, p.global_scale}, first, values);
    first += stride;
    if (__all_sync(~0u, first >= p.pitch)) break;
    load_chunk<T>(p, first, values);
  }
  if (blockIdx.x == gridDim.x - 1) pdl_wait();
}

template <class T>
void list_rules() {
  instantiate(quantise_rows<T, ActFP8Block>, quantise_rows<T, ActFP8Token>, quantise_rows<T, ActFP8Tensor>,
              quantise_rows<T, ActInt8Token>, quantise_rows<T, ActNVFP4>, quantise_rows<T, ActMXFP4>,
              quantise_rows<T, ActMXFP8>, quantise_rows<T, ActFP8BlockUE8M0>);
}

void list_kernels() {
  list_rules<f16>();
  list_rules<bf16>();
  // For the quantize workload's ragged and long rows.
  instantiate(quantise_rows<f32, ActFP8Block>, quantise_rows<f32, ActFP8Token>,
              quantise_rows<f32, ActInt8Token>);
}
