// The struct that Go shares with the kernel that scales an INT8 GEMM's accumulators.
#pragma once

#include "../common/params.cuh"

// A thread takes this many consecutive columns: one vector of accumulators.
constexpr int kRescaleThreadColumns = 4;

struct RescaleParams {
  const int32_t* accumulators;  // [rows, n]
  const float* row_scales;
  const void* column_scales;  // in the output's dtype
  void* output;
  int32_t n;  // a multiple of kRescaleThreadColumns
};
