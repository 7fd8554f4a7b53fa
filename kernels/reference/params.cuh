// Structs and constants that Go shares with the reference kernels.
#pragma once

#include "../common/params.cuh"
#include "../common/pieces.cuh"

// One expected output. For value = sum(terms), norm = sqrt(sum(terms^2)). slack is extra absolute error that
// this output may have, on top of the comparison's tolerance.
struct Expected {
  double value, norm, slack;
};
constexpr int kExpectedBytes = sizeof(Expected);

// The CTA tile of reference_product is kReferenceTile x kReferenceTile x kReferenceTileK.
constexpr int kReferenceTile = 64, kReferenceTileK = 32, kReferenceThreads = 256;

constexpr int kF16Integers = 0, kBF16Integers = 1, kNVFP4Weights = 2, kMXFP4Weights = 3, kFP8Weights = 4,
              kFP8ChannelWeights = 5, kMXFP8Weights = 6;

// `extra` is qzeros for integers, and global_scale for NVFP4. 16-bit weights have only codes, and no kind.
struct ReferenceWeights {
  const void *codes, *scales, *extra;
  int32_t kind, bits, group, k, n;
};

struct ReferenceProductParams {
  const double* a;  // [rows, k]
  ReferenceWeights weights;
  Expected* products;  // [rows, n]
  int64_t rows;
};

struct ReferenceRootsParams {
  Expected* products;
  int64_t count;
};

struct ReferenceWidenParams {
  const void* from;
  double* to;
  int64_t count;
};

// How a block of activations gets its scale, and what reference_activations leaves in their place.
constexpr int kAmaxScaling = 0, kStaticScaling = 1, kNVFP4Scaling = 2, kMXScaling = 3, kUE8M0Scaling = 4;
constexpr int kQuantisedValues = 0, kQuantiserErrors = 1, kQuantiserErrorBounds = 2;

// The codes are a float format with subnormals, which saturates. INT8 is one whose least normal value is 64.
struct ReferenceActivationsParams {
  double* values;  // [rows, k]
  const float* global_scale;
  int64_t rows, k, block;
  double least_normal, largest;
  int32_t mantissa_bits, scaling, part;
};

struct ReferencePermuteParams {
  const double* from;  // [rows, k]
  const int32_t* order;
  double* to;
  int64_t rows, k;
};

struct ReferenceSlackenParams {
  Expected* expected;
  const Expected* by;
  int64_t count;
  double factor;
};

struct ReferenceDequantiseParams {
  const uint8_t* codes;
  const float* scales;
  double* to;
  int64_t count;
};

struct ReferenceRequantiseParams {
  double* values;
  int64_t blocks;
};

struct ReferenceGatedParams {
  const Expected* gate_up;  // [rows, 2 * inter]
  Expected* gated;          // [rows, inter]
  double* values;           // the same values, as the next GEMM's input
  int64_t rows, inter;
  double sum_error;  // relative to the norm
  int32_t activation;
  bool any_rounding;  // whether gate, up and the activation may each be rounded to bf16 or not
};

// A list is an expert, and then this many of its assignments, with -1 after the last.
constexpr int kReferenceListed = 16;
// The columns of one CTA of reference_experts.
constexpr int kReferenceListColumns = 128;

struct ReferenceExpertsParams {
  const int32_t* lists;
  const double *values, *sizes;  // [rows, k]
  int32_t assignments_per_row;
  ReferenceWeights weights;                        // of expert 0
  int64_t codes_bytes, scales_bytes, extra_bytes;  // of each expert
  const void* biases;                              // [experts, n], or null
  const int32_t* orders;                           // [experts, k], or null without act-order
  Expected* products;                              // [assignments, n]
};

struct ReferenceExpertGatedParams {
  const int32_t* ids;
  const Expected *gate, *up;  // with a null gate, the activation is a squared ReLU
  double *values, *sizes;     // [assignments, inter], as gate and up are
  int64_t assignments, inter;
  double nudge, least_size;
  double limit, alpha;  // as in kernels/moe's GLU
  int32_t activation;
};

struct ReferenceExpertSizesParams {
  const double* parts;
  double* sizes;
  int64_t count;
  double unit;
};

struct ReferenceExpertErrorsParams {
  Expected* quantised;
  const Expected* exact;
  int64_t count;
  double unit;
};

struct ReferenceExpertSumParams {
  const int32_t* ids;
  const float* weights;
  const Expected* results;  // [tokens * top_k, hidden]
  Expected* outputs;        // [tokens, hidden]
  int64_t tokens, top_k, hidden;
};

// Indices of the sums and maxima that a comparison accumulates.
constexpr int kErrorPower = 0, kSignalPower = 1, kErrorAlongSignal = 2, kMostUsed = 3, kMostLacking = 4,
              kFigureCount = 5;

// An output may be off by of_value * |value| + of_norm * norm + absolute + slack. If `exact`, it must equal
// the rounded value.
struct ReferenceCompareParams {
  Pieces outputs;
  int64_t piece_elements;
  const Expected* expected;  // for elements first to first + count of all the pieces
  int64_t first, count;
  double of_value, of_norm, absolute;
  bool exact;
  double* figures;
  Mismatches* mismatches;
};

// In the next two, blockIdx.y is the pass, and each tensor has the passes one after another.

struct ReferenceAmaxParams {
  const void* input;
  float* amax;  // starts at 0
  int64_t count;
};

constexpr int kBareE2M1 = 0, kTorchaoNVFP4 = 1, kTorchaoMXFP4 = 2, kCompressedTensorsNVFP4 = 3,
              kCompressedTensorsMXFP4 = 4, kModelOptNVFP4 = 5, kModelOptMXFP4 = 6;

// Indices of the sums that reference_quantize accumulates.
constexpr int kInputPower = 0, kNoisePower = 1, kNotFinite = 2, kLossCount = 3;

struct ReferenceQuantizeParams {
  const void* input;
  const float* amax;
  uint8_t *codes, *scales;
  float* global_scale;
  double* loss;
  int64_t count;
  int32_t block, rule;
};

// In the next two also, blockIdx.y is the pass.

// Of the three kinds of scale, two are null.
struct ReferenceBytesParams {
  const void* input;  // [rows, k]
  const float* static_scale;
  float* scales;
  uint8_t *exponents, *codes;
  double* loss;
  int64_t rows, k, block;
  bool is_int8;
};

struct ReferenceSwizzleParams {
  const uint8_t* row_major;  // [rows, columns]
  uint8_t* swizzled;
  int64_t rows, columns;
};

// Indices of the doubles that each warp of reference_loss writes.
constexpr int kWarpNoise = 0, kWarpLargestError = 1, kWarpClipped = 2, kWarpFlushed = 3, kWarpFigures = 4;

// `kind` is as in ReferenceWeights. Only integers use `bits`, and only FP4 uses `rule` and `global_scale`.
struct ReferenceLossParams {
  const float* band;  // [rows, k], of up to kFP8Block rows
  double* figures;    // [groups, warps, kWarpFigures]
  int64_t rows, k, group;
  int32_t kind, bits, rule;
  float global_scale;
};
