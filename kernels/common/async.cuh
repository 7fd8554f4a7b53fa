// PTX for asynchronous copies from global to shared memory: cp.async, TMA and their mbarriers. Sizes and
// addresses are multiples of 16 unless stated, and shared memory is addressed by offset.
#pragma once

#include "shared.cuh"

// Copies 16 bytes, bypassing L1. Before Ampere the copy is synchronous.
__device__ inline void cp_async_16(uint32_t to, const void* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
#else
  shared_at<uint4>(to) = *static_cast<const uint4*>(from);
#endif
}

// Commits this thread's cp.async group, and waits until at most Pending groups are in flight.
template <int Pending>
__device__ inline void cp_async_commit_and_wait() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

#if __CUDA_ARCH__ >= 900

// An mbarrier in shared memory. A phase completes once all its arrivals and expected bytes are in.
struct MBarrier {
  uint32_t offset;

  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(offset)), "r"(arrivals)
                 : "memory");
  }

  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(offset)) : "memory");
  }

  __device__ void arrive_expect_tx(uint32_t bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(offset)),
                 "r"(bytes)
                 : "memory");
  }

  // try_wait suspends in hardware. The timeout turns a deadlock into an error instead of a hung GPU. It
  // faults by storing to null, because a trap stops ptxas from using the registers that setmaxnreg adds.
  __device__ void wait(uint32_t parity) const {
    if (try_wait(parity)) return;
#pragma unroll 1
    for (int tries = 0; !try_wait(parity); ++tries) {
      if (tries == 1 << 22) asm volatile("st.global.u32 [%0], 0;" ::"l"(int64_t{0}));
    }
  }

 private:
  __device__ bool try_wait(uint32_t parity) const {
    uint32_t complete;
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(complete)
        : "r"(shared_address(offset)), "r"(parity)
        : "memory");
    return complete;
  }
};

// Makes initialised mbarriers visible to TMA and to the cluster.
__device__ inline void fence_mbarrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// A CTA-wide named barrier. Some warps arrive and go on, while the others wait.
__device__ inline void named_barrier_arrive() {
  asm volatile("bar.arrive 1, %0;" ::"r"(blockDim.x) : "memory");
}
__device__ inline void named_barrier_sync() { asm volatile("bar.sync 1, %0;" ::"r"(blockDim.x) : "memory"); }

// True in one lane. Unlike `lane == 0`, elect.sync lets the compiler use uniform registers.
__device__ inline bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// A 1D TMA copy. The destination is shared::cta, because on sm_120 shared::cluster is not a plain copy.
__device__ inline void cp_async_bulk(uint32_t to, const void* from, uint32_t bytes, MBarrier mbar) {
  asm volatile("cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   shared_address(to)),
               "l"(from), "r"(bytes), "r"(shared_address(mbar.offset))
               : "memory");
}

// A 2D TMA load of the box at (byte, row), with the 128-byte swizzle. Out-of-bounds bytes are zero-filled,
// and count toward the mbarrier's expected bytes.
__device__ inline void tma_load_2d(uint32_t to, const TensorMap& from, int byte, int row, MBarrier mbar) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::
          "r"(shared_address(to)),
      "l"(&from), "r"(byte), "r"(row), "r"(shared_address(mbar.offset))
      : "memory");
}

// L2's evict-first policy, for data that is read once.
__device__ inline uint64_t evict_first_policy() {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

// cp_async_bulk and tma_load_2d with a cache policy.
__device__ inline void cp_async_bulk(uint32_t to, const void* from, uint32_t bytes, MBarrier mbar,
                                     uint64_t policy) {
  asm volatile(
      "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], "
      "%4;" ::"r"(shared_address(to)),
      "l"(from), "r"(bytes), "r"(shared_address(mbar.offset)), "l"(policy)
      : "memory");
}

__device__ inline void tma_load_2d(uint32_t to, const TensorMap& from, int byte, int row, MBarrier mbar,
                                   uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(to)),
      "l"(&from), "r"(byte), "r"(row), "r"(shared_address(mbar.offset)), "l"(policy)
      : "memory");
}

// Prefetches the TMA descriptor, so that the first load does not wait for it.
__device__ inline void prefetch_tensormap(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Where TMA's 128-byte swizzle puts this byte of a box. The same vector of 8 lines lands in distinct banks.
__device__ inline uint32_t swizzled(uint32_t offset) {
  return offset ^ offset / kLineBytes % 8 * kVectorBytes;
}

// Copies 4 bytes, from a 4-byte aligned address.
__device__ inline void cp_async_4(uint32_t to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)), "l"(from) : "memory");
}

// cp_async_16, which reads nothing and zero-fills unless in_bounds.
__device__ inline void cp_async_16_zfill(uint32_t to, const void* from, bool in_bounds) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(in_bounds ? kVectorBytes : 0)
               : "memory");
}

// Arrives at the mbarrier once this thread's earlier cp.async copies complete.
__device__ inline void cp_async_mbarrier_arrive(MBarrier mbar) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(mbar.offset))
               : "memory");
}

#endif

// Prefetches a range into L2. A no-op before Hopper.
__device__ inline void prefetch_bulk(const void* from, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  if (elect_one())
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
#endif
}
