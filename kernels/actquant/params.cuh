// Structs and constants that Go shares with the activation quantiser.
#pragma once

#include "../common/params.cuh"

// A thread quantises this many consecutive values: one vector of 8-bit codes.
constexpr int kActThreadValues = 16;

struct ActQuantParams {
  const void* x;              // [rows, x_pitch]
  const float* global_scale;  // the static scale, for the formats that have one
  // Either `values`, which gets code * scale in x's dtype, or `codes` and `scales`. The rest are null.
  void *values, *codes, *scales;
  int32_t k, x_pitch;
  int32_t pitch;  // of values or codes, in elements. Those past k are zero
  // A block's scale goes to row * row_stride + block * block_stride.
  int32_t row_stride, block_stride;
  // Whether each 16 codes are in the order of packed integer and FP4 weights: see ../gemm8/decoders.cuh.
  bool interleaved;
  // Whether the previous kernel writes x. If not, this one overlaps it under PDL, and only ends after it.
  bool follows_producer;
};
