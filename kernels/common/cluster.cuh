// PTX for a cluster of blocks, which run at once and can read each other's shared memory. Before Hopper a
// block is a cluster of one.
#pragma once

#include "shared.cuh"

#if __CUDA_ARCH__ >= 900

__device__ inline uint32_t cluster_blocks() { return __clusterSizeInBlocks(); }
__device__ inline uint32_t cluster_rank() { return __clusterRelativeBlockRank(); }

// Waits for every thread of the cluster that has not ended, and sees what it wrote to its shared memory.
// The barrier's own fence would cover global memory too, which takes a trip to L2.
__device__ inline void sync_cluster() {
  asm volatile(
      "fence.release.sync_restrict::shared::cta.cluster; barrier.cluster.arrive.relaxed; "
      "barrier.cluster.wait;" ::
          : "memory");
}

// A block must not end while another reads its memory. This does not wait for stores to land.
__device__ inline void stay_for_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

__device__ inline float4 cluster_vector(uint32_t rank, uint32_t offset) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(offset)), "r"(rank));
  float4 v;
  asm volatile("ld.shared::cluster.v4.f32 {%0,%1,%2,%3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "r"(address)
               : "memory");
  return v;
}

#else

__device__ inline uint32_t cluster_blocks() { return 1; }
__device__ inline uint32_t cluster_rank() { return 0; }
__device__ inline void sync_cluster() { __syncthreads(); }
__device__ inline void stay_for_cluster() {}
__device__ inline float4 cluster_vector(uint32_t, uint32_t offset) { return shared_at<float4>(offset); }

#endif
