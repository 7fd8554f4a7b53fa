// The split-K reduction of gemv_split and gemv_wgmma. blockIdx.y is a CTA's split of K, and consecutive
// splits form a cluster. The f32 partial sums are added in a fixed order, with no atomics:
//
//   1. In a CTA, the kernel sums its warps' accumulators through shared memory, and calls put().
//   2. In a cluster, CTA `row % cluster_size` owns that row, and sums it in reduce() through distributed
//      shared memory (DSMEM). Peers push their sums to the owner's reduction buffer (dsmem.cuh). If there is
//      no room for a buffer, the owner pulls them from its peers, between two cluster barriers.
//   3. With one cluster along K, the owner writes the output. With more, it writes to the `partials`
//      workspace, and a second kernel, add_partials, sums over the clusters.
//
//   CTA 0  partial sums --.                              .--> output, or with several clusters
//   CTA 1  partial sums ---+-- each sums its own rows --+
//   CTA 2  partial sums --'                              '--> partials --> add_partials --> output
//
// A cluster costs far less than a second launch, but has at most 8 CTAs, and needs Hopper or later.
#pragma once

#include "../common/pdl.cuh"
#include "dsmem.cuh"
#include "tuned.cuh"

__device__ inline float4 operator+(float4 a, float4 b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

__device__ inline float4& partial(const GemvSplitParams& s, int cluster, int row, int column) {
  const int64_t vectors_per_row = (s.problem.output.n + 3) / 4;
  return reinterpret_cast<float4*>(
      s.partials)[(cluster * s.problem.batch + row) * vectors_per_row + column / 4];
}

// Sums part(rank) over the cluster's CTAs, in a fixed tree.
template <class Part>
__device__ inline float4 sum_over_cluster(Part part) {
  static_assert(kMaxClusterBlocks == 8);
  const auto four = [&](int first) {
    float4 parts[4];  // all loads issue before the first add
#pragma unroll
    for (int i = 0; i < 4; ++i) parts[i] = first + i < cluster_size() ? part(first + i) : float4{};
    return (parts[0] + parts[1]) + (parts[2] + parts[3]);
  };
  const float4 low = four(0);
  return cluster_size() > 4 ? low + four(4) : low;
}

// Reduces Columns columns over the cluster, and stores them. Without a reduction buffer, the CTA's partial
// sums lie at `start`, in SharedAccumulators' layout.
template <int Columns>
struct SplitKReducer {
  static constexpr int kPitch = Columns + kAccPadding, kVectorsPerRow = Columns / 4;

  const GemvSplitParams& s;
  uint32_t start;
  int first_row, rows;
  int first_column, first_in_block;  // in the output, and in the CTA's tile
  const ReductionBuffer dsmem{s.dsmem};

  // Contributes a partial sum. With a reduction buffer, every one must be put. Without, those that are
  // already at `start` need not be.
  template <class Partial>
  __device__ void put(int row, int column, Partial value) const {
    if (dsmem.exists()) {
      dsmem.send(row, first_in_block + column, value);
    } else {
      shared_at<Partial>(at(row, column)) = value;
    }
  }

  // Every thread of the cluster that has not exited must call this, after its put()s. `threads` threads of
  // each CTA share this reducer, and sync_block() is their CTA's barrier.
  template <class T, class Sync>
  __device__ void reduce(float factor, int thread, int threads, Sync sync_block) const {
    if (dsmem.exists()) {
      dsmem.wait_until_full(thread == 0 && first_in_block == 0, rows);
      write<T>(factor, thread, threads, [&](int row, int column) {
        return sum_over_cluster([&](int rank) { return dsmem.from(rank, row, first_in_block + column); });
      });
    } else if (cluster_size() == 1) {
      sync_block();
      write<T, 4>(factor, thread, threads,
                  [&](int row, int column) { return shared_at<float4>(at(row, column)); });
    } else {
      cluster_sync();
      write<T>(factor, thread, threads, [&](int row, int column) {
        return sum_over_cluster([&](int rank) { return dsmem_load(rank, at(row, column)); });
      });
      cluster_sync_relaxed();
    }
  }

 private:
  __device__ uint32_t at(int row, int column) const {
    return start + (row * kPitch + column) * sizeof(float);
  }

  // Stores factor * sum(row, column) for the rows that this CTA owns: row % cluster_size == cluster_rank.
  template <class T, int InFlight = 1, class Sum>
  __device__ void write(float factor, uint32_t thread, uint32_t threads, Sum sum) const {
    const int own = thread % kVectorsPerRow * 4, column = first_column + own, blocks = cluster_size();
    const int first = thread / kVectorsPerRow * blocks + cluster_rank(),
              stride = threads / kVectorsPerRow * blocks;
    if (!s.partials) {
      const Epilogue<T, 4> epilogue{s.problem.output, uint32_t(column), factor};
      return epilogue.template write<InFlight>(first_row, first, stride, rows,
                                               [&](int row) { return floats_of(sum(row, own)); });
    }
    if (column >= s.problem.output.n) return;
    const int cluster = blockIdx.y / blocks;
#pragma unroll 1
    for (int row = first; row < rows; row += stride) {
      const float4 v = sum(row, own);
      partial(s, cluster, first_row + row, column) = {v.x * factor, v.y * factor, v.z * factor, v.w * factor};
    }
  }
};

// A thread sums four outputs over the clusters. Without __maxnreg__, the compiler would sink the loads to
// save registers.
template <class T>
__global__ void __maxnreg__(64) add_partials(const AddPartialsParams p) {
  const GemvParams& problem = p.split.problem;
  const uint32_t vectors_per_row = (problem.output.n + 3) / 4, index = grid_thread();
  const int row = index / vectors_per_row, column = index % vectors_per_row * 4;
  pdl_wait();
  if (row >= problem.batch) return;
  float4 total{};
#pragma unroll 1
  for (int first = 0; first < p.clusters; first += kPartialsInFlight) {
    float4 parts[kPartialsInFlight];  // all loads issue before the first add
#pragma unroll
    for (int i = 0; i < kPartialsInFlight; ++i)
      parts[i] = first + i < p.clusters ? partial(p.split, first + i, row, column) : float4{};
#pragma unroll
    for (const float4& part : parts) total = total + part;
  }
  const Epilogue<T, 4> epilogue{problem.output, uint32_t(column), 1};
  epilogue.write(row, floats_of(total));
}
