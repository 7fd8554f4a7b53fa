// PTX for copies from global to shared memory that run beside the threads. Sizes and addresses are
// multiples of 16, and shared memory is addressed by offset.
#pragma once

#include "shared.cuh"

// Starts copying 16 bytes, past L1. Before Ampere it finishes at once.
__device__ inline void copy_vector(uint32_t to, const void* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
#else
  shared_at<uint4>(to) = *static_cast<const uint4*>(from);
#endif
}

// Makes a group of this thread's latest such copies, and waits for all but the newest Pending groups.
template <int Pending>
__device__ inline void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

#if __CUDA_ARCH__ >= 900

// A barrier whose phase ends when its arrivals have come and the bytes announced to it have landed.
struct Barrier {
  uint32_t offset;

  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(offset)), "r"(arrivals)
                 : "memory");
  }

  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(offset)) : "memory");
  }

  __device__ void arrive_announcing(uint32_t bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(offset)),
                 "r"(bytes)
                 : "memory");
  }

  // Each try sleeps in hardware. Running out of them turns a bug into an error rather than a hung GPU.
  // The error is a store to null, because with a trap ptxas will not use the registers that setmaxnreg gives.
  __device__ void wait(uint32_t parity) const {
    if (try_wait(parity)) return;
#pragma unroll 1
    for (int tries = 0; !try_wait(parity); ++tries) {
      if (tries == 1 << 22) asm volatile("st.global.u32 [%0], 0;" ::"l"(int64_t{0}));
    }
  }

 private:
  __device__ bool try_wait(uint32_t parity) const {
    uint32_t ended;
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(ended)
        : "r"(shared_address(offset)), "r"(parity)
        : "memory");
    return ended;
  }
};

// Calls step(item, slot, parity) for items that take turns at so many slots, or for every stride-th from the
// first. A slot's barriers have that parity while it holds that item.
template <class Step>
__device__ inline void each_item(int count, int slots, Step step, int first = 0, int stride = 1) {
  uint32_t parity = 0;
#pragma unroll 1
  for (int item = first, slot = first; item < count; item += stride) {
    step(item, slot, parity);
    slot += stride;
    if (slot == slots + first) {
      slot = first;
      parity ^= 1;
    }
  }
}

// Makes new barriers visible to the copy engine.
__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// A block-wide barrier that some warps only pass through, while the others wait.
__device__ inline void signal_block() { asm volatile("bar.arrive 1, %0;" ::"r"(blockDim.x) : "memory"); }
__device__ inline void wait_for_block() { asm volatile("bar.sync 1, %0;" ::"r"(blockDim.x) : "memory"); }

// True in one lane. Unlike a test of the lane's number, it lets the compiler use uniform registers.
__device__ inline bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// The destination is named as the block's own memory. On sm_120 the cluster's form is not a plain copy.
__device__ inline void copy_bulk(uint32_t to, const void* from, uint32_t bytes, Barrier landed) {
  asm volatile("cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   shared_address(to)),
               "l"(from), "r"(bytes), "r"(shared_address(landed.offset))
               : "memory");
}

// Copies the map's box that starts at this byte of this row, swizzled. What lies outside the matrix is zero,
// and counts as landed too.
__device__ inline void copy_box(uint32_t to, const TensorMap& from, int byte, int row, Barrier landed) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::
          "r"(shared_address(to)),
      "l"(&from), "r"(byte), "r"(row), "r"(shared_address(landed.offset))
      : "memory");
}

// The same for bytes that are read once, which L2 then evicts before any others.
__device__ inline void copy_box_once(uint32_t to, const TensorMap& from, int byte, int row, Barrier landed) {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(to)),
      "l"(&from), "r"(byte), "r"(row), "r"(shared_address(landed.offset)), "l"(policy)
      : "memory");
}

// Fetches a map, which the first copy would otherwise wait for.
__device__ inline void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Where copy_box puts this byte of its box. The same vector of eight lines lands in eight sets of banks.
__device__ inline uint32_t swizzled(uint32_t offset) {
  return offset ^ offset / kLineBytes % 8 * kVectorBytes;
}

// Starts copying four bytes, from any address that is a multiple of four.
__device__ inline void copy_word(uint32_t to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)), "l"(from) : "memory");
}

// As copy_vector, but it reads nothing and writes zeros unless the vector is real.
__device__ inline void copy_vector_or_zeros(uint32_t to, const void* from, bool real) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(real ? kVectorBytes : 0)
               : "memory");
}

// Arrives once the words and vectors that this thread is copying have landed.
__device__ inline void arrive_after_copies(Barrier landed) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(landed.offset))
               : "memory");
}

#endif

// Asks L2 to fetch these bytes. Before Hopper it does nothing.
__device__ inline void prefetch_bulk(const void* from, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  if (elect_one())
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
#endif
}
