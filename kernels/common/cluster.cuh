// PTX for CTA clusters and distributed shared memory (DSMEM). Before Hopper a CTA acts as a cluster of one.
#pragma once

#include "async.cuh"

#if __CUDA_ARCH__ >= 900

__device__ inline uint32_t cluster_size() { return __clusterSizeInBlocks(); }
__device__ inline uint32_t cluster_rank() { return __clusterRelativeBlockRank(); }

// The cluster barrier, which counts every thread that has not exited. A relaxed arrival orders no stores.
__device__ inline void cluster_arrive_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}
__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// The whole warp must call this. The .aligned form lets the compiler assume that the warp stays converged.
__device__ inline void cluster_arrive_aligned() {
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

// A cluster barrier that also publishes shared-memory stores. The barrier's default release would cover
// global memory too, at the cost of a round trip to L2.
__device__ inline void cluster_sync() {
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
  cluster_arrive_relaxed();
  cluster_wait();
}

// A cluster barrier with no fence. It keeps a CTA from exiting while a peer still reads its shared memory.
__device__ inline void cluster_sync_relaxed() {
  cluster_arrive_relaxed();
  cluster_wait();
}

__device__ inline uint32_t dsmem_address(uint32_t rank, uint32_t offset) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(offset)), "r"(rank));
  return address;
}

__device__ inline float4 dsmem_load(uint32_t rank, uint32_t offset) {
  float4 v;
  asm volatile("ld.shared::cluster.v4.f32 {%0,%1,%2,%3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "r"(dsmem_address(rank, offset))
               : "memory");
  return v;
}

// Stores asynchronously to CTA `rank`, whose mbarrier counts the bytes as they arrive.
__device__ inline void dsmem_store_async(uint32_t rank, uint32_t offset, float v, MBarrier mbar) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(
                   dsmem_address(rank, offset)),
               "f"(v), "r"(dsmem_address(rank, mbar.offset))
               : "memory");
}

__device__ inline void dsmem_store_async(uint32_t rank, uint32_t offset, float4 v, MBarrier mbar) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1,%2,%3,%4}, [%5];" ::"r"(
          dsmem_address(rank, offset)),
      "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w), "r"(dsmem_address(rank, mbar.offset))
      : "memory");
}

#else

__device__ inline uint32_t cluster_size() { return 1; }
__device__ inline uint32_t cluster_rank() { return 0; }
__device__ inline void cluster_sync() { __syncthreads(); }
__device__ inline void cluster_sync_relaxed() {}
__device__ inline float4 dsmem_load(uint32_t, uint32_t offset) { return shared_at<float4>(offset); }

#endif
