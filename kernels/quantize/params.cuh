// Structs and constants that Go shares with the quantize kernels. A scheme's unused pointers are null.
#pragma once

#include "../common/params.cuh"
#include "../swizzle/params.cuh"

// A thread's work: elements in quantize_fused, and vectors in find_amax.
constexpr int kRunElements = 16, kAmaxThreadVectors = 4;

struct ClearAmaxParams {
  float* amax;
};

struct FindAmaxParams {
  const void* input;
  float* amax;
  int64_t vectors;
};

// The parameters of quantize_fused and quantize_floor.
struct QuantizeParams {
  const void* input;
  const float* amax;
  uint8_t *codes, *scales;
  float* global_scale;
  int64_t count;
  uint32_t backwards;  // CTAs that start from the tensor's end
};

struct QuantizeSwizzledParams {
  QuantizeParams quantize;
  ScaleTiles tiles;
};

struct QuantizeCopyParams {
  QuantizeParams quantize;
  int64_t scale_words;
};

struct QuantizeBytesParams {
  const void* input;
  const float* global_scale;
  uint8_t* codes;
  void* scales;
  int64_t count;
  uint32_t k;  // only where a row has one scale
};

struct QuantizeSwizzledBytesParams {
  QuantizeBytesParams quantize;
  ScaleTiles tiles;
};

struct NaiveBytesParams {
  const void* input;
  const float* global_scale;
  float* maxima;
  uint8_t* codes;
  void* scales;
  int64_t count, k, block;
};

struct NaiveMaximaParams {
  const void* input;
  float* maxima;
  int64_t blocks;
};

struct NaiveAmaxParams {
  const float* maxima;
  float* amax;
  int64_t blocks;
};

struct NaiveScalesParams {
  const float *maxima, *amax;
  uint8_t* scales;
  float *factors, *global_scale;
  int64_t blocks;
};

struct NaiveApplyParams {
  const void* input;
  const float* factors;
  float* scaled;
  int64_t count;
};

struct NaiveRoundParams {
  const void* values;
  uint8_t* unpacked;
  int64_t count;
};

struct NaivePackParams {
  const uint8_t* unpacked;
  uint8_t* codes;
  int64_t count;
};
