// TMA multicast between a pair of CTAs. Each loads half of an operand that both need, into both their stages,
// which halves that operand's traffic from L2.
//
// So a load must wait until the peer's stage is empty too. One producer of each CTA relays that to the peer's
// `ready` mbarrier, and the consumers arrive only in their own CTA.
#pragma once

#include "../common/cluster.cuh"
#include "../common/pipeline.cuh"

#if __CUDA_ARCH__ == 900

struct MulticastPair {
  bool exists;
  uint32_t at;  // of an mbarrier for each stage

  // Must precede the pipeline's own initialisation, whose fence and barrier it shares.
  __device__ void init(int depth) const {
    if (exists && threadIdx.x < depth) ready(threadIdx.x).init(1);
  }

  // Every warp must call this, once the pipeline is initialised.
  __device__ void wait_for_peer_init() const {
    if (!exists) return;
    cluster_arrive_aligned();
    cluster_wait();
  }

  __device__ void tell_peer_empty(Pipeline::Cursor stage) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(
                     dsmem_address(cluster_rank() ^ 1, ready(stage.slot).offset))
                 : "memory");
  }

  // tma_load_2d into the same place in both CTAs. Each one's mbarrier counts the bytes.
  __device__ void load(Pipeline::Cursor stage, uint32_t to, const TensorMap& from, int byte, int row,
                       MBarrier full) const {
    ready(stage.slot).wait(stage.parity);
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(to)),
        "l"(&from), "r"(byte), "r"(row), "r"(shared_address(full.offset)), "h"(uint16_t{0b11})
        : "memory");
  }

 private:
  __device__ MBarrier ready(uint32_t slot) const { return {at + 8 * slot}; }
};

#endif
