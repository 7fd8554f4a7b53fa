// Structs and constants that Go shares with every module.
//
// Each folder's params.cuh is its half of the launch contract: a parameter struct for each kernel, and the
// constants that the planners need. The build compiles these files as plain C++, and generates the Go structs
// and constants from their debug information.
#pragma once

#include <cstdint>

constexpr int kWarpLanes = 32, kVectorBytes = 16;

// An MMA's A operand is a tile of 16 weight columns, and its B operand an n8 tile of 8 activation rows.
constexpr int kTileColumns = 16, kN8Rows = 8;

// The most n8 tiles in a CTA, on a GPU without wgmma.
constexpr int kMaxN8Tiles = 8;

constexpr int kFP8Block = 128;  // elements along K, and rows of weights, that share a scale

// Activation functions. kClampedSiLU is gpt-oss's, which also adds 1 to up.
constexpr int kSiLU = 0, kGELU = 1, kTanhGELU = 2, kClampedSiLU = 3;

// Floats of padding after each row of accumulators in shared memory, against bank conflicts.
constexpr int kAccPadding = 4;

// A warpgroup issues one wgmma. Each of its four warps holds a 16-row tile of the A operand.
constexpr int kWarpgroupWarps = 4, kWarpgroupLanes = kWarpgroupWarps * kWarpLanes;

// TMA's 128-byte swizzle permutes the 16-byte vectors of each line, with a period of eight lines.
constexpr int kLineBytes = 128, kSwizzleBytes = 8 * kLineBytes;

// A TMA descriptor (CUtensorMap), which the driver encodes. Ours are matrices of bytes, with boxes one line
// wide.
struct alignas(64) TensorMap {
  uint8_t opaque[128];
};

// pipeline.cuh's stages.
constexpr int kMaxPipelineDepth = 8;

struct PipelineShape {
  uint32_t stage_bytes;
  int32_t depth;  // stages
};

// epilogue.cuh's output, of 16-bit values. A bias and a residual have its dtype, and either may be null.
struct OutputParams {
  void* values;          // [rows, pitch]
  const void* bias;      // [n]
  const void* residual;  // [rows, pitch], which may be `values` itself
  uint32_t n, pitch;
};

// The largest portable cluster size.
constexpr int kMaxClusterBlocks = 8;

// How many CTAs tile the output's rows, and its columns.
struct Tiling {
  int32_t row_blocks, column_blocks;
};

// A comparison kernel's result: the number of mismatches, and the lowest index of one.
struct Mismatches {
  unsigned long long count, first;
};
