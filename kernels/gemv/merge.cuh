// Where the blocks that split K meet. blockIdx.y is a block's split, and consecutive ones make a cluster.
//
//   block 0  sums --.                                   .--> output, or with several clusters
//   block 1  sums ---+-- each adds up some of the rows -+
//   block 2  sums --'                                   '--> partials --> add_partials --> output
//
// A cluster costs far less than a second launch, but it has at most 8 blocks, and earlier GPUs have none.
// Its blocks send their sums to each other's inbox. Where there is no room for one, they fetch them from each
// other's tables.
#pragma once

#include "../common/overlap.cuh"
#include "inbox.cuh"
#include "tuned.cuh"

__device__ inline float4 operator+(float4 a, float4 b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

__device__ inline float4& partial(const GemvSplitParams& s, int part, int row, int column) {
  const int64_t vectors_per_row = (s.problem.n + 3) / 4;
  return reinterpret_cast<float4*>(s.partials)[(part * s.problem.batch + row) * vectors_per_row + column / 4];
}

// The sum of part(rank) over the cluster's blocks.
template <class Part>
__device__ inline float4 add_blocks(Part part) {
  float4 parts[kMaxClusterBlocks];  // all are on their way before the first is needed
#pragma unroll
  for (int rank = 0; rank < kMaxClusterBlocks; ++rank)
    parts[rank] = rank < cluster_blocks() ? part(rank) : float4{};
  return ((parts[0] + parts[1]) + (parts[2] + parts[3])) + ((parts[4] + parts[5]) + (parts[6] + parts[7]));
}

// A block's sums of Columns columns, in shared memory as WarpTotals lays them out.
template <int Columns>
struct SumTable {
  static constexpr int kPitch = Columns + kTotalsPadding, kVectorsPerRow = Columns / 4;

  const GemvSplitParams& s;
  uint32_t start;
  int first_row, rows;
  int first_column, first_in_block;  // among the output's columns, and among the block's
  const Inbox inbox{s.inbox};

  // With an inbox, every sum must be put. Without, the table may hold them already.
  template <class Sums>
  __device__ void put(int row, int column, Sums sums) const {
    if (inbox.exists()) {
      inbox.send(row, first_in_block + column, sums);
    } else {
      shared_at<Sums>(at(row, column)) = sums;
    }
  }

  // Each thread of the cluster that has not ended must call this, once it has put its sums.
  // So many threads of each block share this table. sync_block() waits for the block's threads.
  template <class T, class Sync>
  __device__ void merge(float factor, int thread, int threads, Sync sync_block) const {
    if (inbox.exists()) {
      inbox.wait_until_full(thread == 0 && first_in_block == 0, rows);
      write<T>(factor, thread, threads, [&](int row, int column) {
        return add_blocks([&](int rank) { return inbox.from(rank, row, first_in_block + column); });
      });
    } else if (cluster_blocks() == 1) {
      sync_block();
      write<T>(factor, thread, threads,
               [&](int row, int column) { return shared_at<float4>(at(row, column)); });
    } else {
      sync_cluster();
      write<T>(factor, thread, threads, [&](int row, int column) {
        return add_blocks([&](int rank) { return cluster_vector(rank, at(row, column)); });
      });
      stay_for_cluster();
    }
  }

 private:
  __device__ uint32_t at(int row, int column) const {
    return start + (row * kPitch + column) * sizeof(float);
  }

  // The cluster's blocks take turns at the rows.
  template <class T, class Sum>
  __device__ void write(float factor, uint32_t thread, uint32_t threads, Sum sum) const {
    const int own = thread % kVectorsPerRow * 4, column = first_column + own, blocks = cluster_blocks();
    const int first = thread / kVectorsPerRow * blocks + cluster_rank(),
              stride = threads / kVectorsPerRow * blocks;
    const int part = s.partials ? blockIdx.y / blocks : 0;
    if (column >= s.problem.n) return;
#pragma unroll 2
    for (int row = first; row < rows; row += stride) {
      const float4 v = sum(row, own);
      if (s.partials) {
        partial(s, part, first_row + row, column) = {v.x * factor, v.y * factor, v.z * factor, v.w * factor};
      } else {
        store_four<T>(s.problem, first_row + row, column, v, factor);
      }
    }
  }
};

// A thread adds up four outputs. Left to choose its registers, the compiler would save some by loading late.
template <class T>
__global__ void __maxnreg__(64) add_partials(const AddPartialsParams p) {
  const GemvParams& problem = p.split.problem;
  const uint32_t vectors_per_row = (problem.n + 3) / 4, index = grid_thread();
  const int row = index / vectors_per_row, column = index % vectors_per_row * 4;
  wait_for_previous_kernel();
  if (row >= problem.batch) return;
  float4 total{};
#pragma unroll 1
  for (int first = 0; first < p.parts; first += kPartsPerTrip) {
    float4 parts[kPartsPerTrip];  // all are on their way before the first is needed
#pragma unroll
    for (int i = 0; i < kPartsPerTrip; ++i)
      parts[i] = first + i < p.parts ? partial(p.split, first + i, row, column) : float4{};
#pragma unroll
    for (const float4& part : parts) total = total + part;
  }
  store_four<T>(problem, row, column, total, 1);
}
