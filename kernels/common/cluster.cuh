// PTX for a cluster of blocks, which run at once and can reach each other's shared memory. Before Hopper a
// block is a cluster of one.
#pragma once

#include "async.cuh"

#if __CUDA_ARCH__ >= 900

__device__ inline uint32_t cluster_blocks() { return __clusterSizeInBlocks(); }
__device__ inline uint32_t cluster_rank() { return __clusterRelativeBlockRank(); }

// The halves of a barrier for every thread of the cluster that has not ended. It does not wait for stores.
__device__ inline void arrive_at_cluster() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
__device__ inline void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// For a whole warp at once. Unlike the above, it leaves the compiler sure that the warp stays together.
__device__ inline void arrive_at_cluster_as_warp() {
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

// Also sees what each thread wrote to its shared memory. The barrier's own fence would cover global memory
// too, which takes a trip to L2.
__device__ inline void sync_cluster() {
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
  arrive_at_cluster();
  wait_for_cluster();
}

// A block must not end while another reads its memory.
__device__ inline void stay_for_cluster() {
  arrive_at_cluster();
  wait_for_cluster();
}

__device__ inline uint32_t cluster_address(uint32_t rank, uint32_t offset) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(offset)), "r"(rank));
  return address;
}

__device__ inline float4 cluster_vector(uint32_t rank, uint32_t offset) {
  float4 v;
  asm volatile("ld.shared::cluster.v4.f32 {%0,%1,%2,%3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "r"(cluster_address(rank, offset))
               : "memory");
  return v;
}

// Starts a store to a block's memory. That block's barrier counts the bytes as they land.
__device__ inline void send_to_block(uint32_t rank, uint32_t offset, float v, Barrier landed) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(
                   cluster_address(rank, offset)),
               "f"(v), "r"(cluster_address(rank, landed.offset))
               : "memory");
}

__device__ inline void send_to_block(uint32_t rank, uint32_t offset, float4 v, Barrier landed) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1,%2,%3,%4}, [%5];" ::"r"(
          cluster_address(rank, offset)),
      "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w), "r"(cluster_address(rank, landed.offset))
      : "memory");
}

#else

__device__ inline uint32_t cluster_blocks() { return 1; }
__device__ inline uint32_t cluster_rank() { return 0; }
__device__ inline void sync_cluster() { __syncthreads(); }
__device__ inline void stay_for_cluster() {}
__device__ inline float4 cluster_vector(uint32_t, uint32_t offset) { return shared_at<float4>(offset); }

#endif
