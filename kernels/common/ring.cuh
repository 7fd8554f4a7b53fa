// A multistage pipeline in shared memory for mma.sync kernels, which overlaps a CTA's loads with its MMAs.
//
// From Hopper on it is warp-specialised. The first warps are producers, which issue TMA copies. The rest are
// consumers, which spend no instructions on global addresses. mbarriers hand the stages over:
//
//   producers --copy--> | stage 0 | stage 1 | stage 2 | --full--> consumers
//       ^--------------------------- empty --------------------------'
//
// A warp takes about 45 ns to issue one copy, so there are several producers.
// Earlier GPUs double-buffer with cp.async: every warp is a consumer, and shares the producers' copies.
#pragma once

#include "async.cuh"

// stream() runs K iterations 0 to count - 1 through the pipeline. Every thread must call it.
//   fill(producer, k_iter, stage, copy) calls copy(to, from, bytes) for each of that producer's ranges.
//   consumer(each_stage) calls each_stage(use) once, which calls use(k_iter, stage) for every iteration.
// A stage is an offset in shared memory.
struct Ring : RingShape {
  // Broadcast from lane 0, so that the compiler knows that it is warp-uniform.
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);

  __device__ uint32_t end() const { return stage(depth); }

#if __CUDA_ARCH__ >= 900

  // This warp's index among the consumers. It is negative in a producer.
  __device__ int consumer() const { return warp - producers; }

  __device__ void sync_consumers() const {
    asm volatile("bar.sync 2, %0;" ::"r"(blockDim.x - 32 * producers) : "memory");
  }

  template <class Fill, class Consumer>
  __device__ void stream(int count, Fill fill, Consumer consumer) const {
    if (warp < producers) {
      produce(warp, count, fill);
    } else {
      named_barrier_sync();  // before any setup, as the other producers wait here too
      consumer([&](auto use) { consume(count, use); });
    }
  }

 private:
  __device__ static MBarrier full(uint32_t slot) { return {16 * slot}; }
  __device__ static MBarrier empty(uint32_t slot) { return {16 * slot + 8}; }

  // Producer 0 initialises the mbarriers, and starts loading without waiting for the other warps.
  __device__ void init_barriers() const {
    if (elect_one()) {
#pragma unroll
      for (int slot = 0; slot < kMaxRingDepth && slot < depth; ++slot) {
        full(slot).init(producers);
        empty(slot).init(blockDim.x - 32 * producers);
      }
      fence_mbarrier_init();
    }
    __syncwarp();
    named_barrier_arrive();
  }

  template <class Fill>
  __device__ void produce(int producer, int count, Fill fill) const {
    if (producer == 0) {
      init_barriers();
    } else {
      named_barrier_sync();
    }
    if (elect_one()) {
      for_each_k_iter(count, depth, [&](int k_iter, int slot, uint32_t parity) {
        if (k_iter >= depth) empty(slot).wait(parity ^ 1);
        uint32_t tx_bytes = 0;
        fill(producer, k_iter, stage(slot), [&](uint32_t to, const uint8_t* from, uint32_t bytes) {
          cp_async_bulk(to, from, bytes, full(slot));
          tx_bytes += bytes;
        });
        full(slot).arrive_expect_tx(tx_bytes);
      });
    }
    __syncwarp();
  }

  template <class Use>
  __device__ void consume(int count, Use use) const {
    for_each_k_iter(count, depth, [&](int k_iter, int slot, uint32_t parity) {
      full(slot).wait(parity);
      use(k_iter, stage(slot));
      empty(slot).arrive();
    });
  }

#else

  __device__ int consumer() const { return warp; }
  __device__ void sync_consumers() const { __syncthreads(); }

  template <class Fill, class Consumer>
  __device__ void stream(int count, Fill fill, Consumer consumer) const {
    const auto copy = [](uint32_t to, const uint8_t* from, uint32_t bytes) {
#pragma unroll 1
      for (uint32_t i = threadIdx.x * 16; i < bytes; i += blockDim.x * 16) cp_async_16(to + i, from + i);
    };
    consumer([&](auto use) {
#pragma unroll 1
      for (int next = 0; next <= count; ++next) {
#pragma unroll 1
        for (int producer = 0; producer < producers && next < count; ++producer)
          fill(producer, next, stage(next % 2), copy);
        cp_async_commit_and_wait<1>();
        __syncthreads();
        if (next > 0) use(next - 1, stage((next - 1) % 2));
        __syncthreads();
      }
    });
  }

 private:
#endif

  __device__ uint32_t stage(int slot) const { return kRingStart + slot * stage_bytes; }
};
