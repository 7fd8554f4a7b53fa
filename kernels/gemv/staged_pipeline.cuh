// ../common/pipeline.cuh's roles in gemv_staged.
//
// From Hopper on, the first warps are producers, which issue TMA copies. A warp takes about 45 ns to issue
// one, so there are several. The rest are consumers, which spend no instructions on global addresses.
// Earlier GPUs double-buffer with cp.async: every warp is a consumer, and shares the producers' copies.
#pragma once

#include "../common/pipeline.cuh"
#include "params.cuh"

// run() takes K iterations 0 to k_iters - 1 through the pipeline. Every thread must call it.
//   fill(producer, k_iter, stage, copy) calls copy(to, from, bytes) for each of that producer's ranges.
//   consumer(each_stage) calls each_stage(use) once, which calls use(k_iter, stage) for every iteration.
struct StagedPipeline : Pipeline {
  const int producers, warp;

  // The shuffle tells the compiler that `warp` is warp-uniform.
  __device__ explicit StagedPipeline(const GemvStagedParams& s)
      : Pipeline{s.pipeline, kLineBytes},
        producers(s.producers),
        warp(__shfl_sync(~0u, threadIdx.x / 32, 0)) {}

  __device__ uint32_t end() const { return stage(depth); }

#if __CUDA_ARCH__ >= 900

  // This warp's index among the consumers. It is negative in a producer.
  __device__ int consumer() const { return warp - producers; }

  __device__ void sync_consumers() const {
    asm volatile("bar.sync 2, %0;" ::"r"(consumer_threads()) : "memory");
  }

  template <class Fill, class Consumer>
  __device__ void run(int k_iters, Fill fill, Consumer consumer) const {
    if (warp < producers) {
      run_producer(k_iters, fill);
    } else {
      named_barrier_sync();  // before any setup, as the other producers wait here too
      consumer([&](auto use) { consume(k_iters, use); });
    }
  }

 private:
  __device__ uint32_t consumer_threads() const { return blockDim.x - 32 * producers; }

  // Producer 0 initialises the mbarriers, and starts loading without waiting for the other warps.
  template <class Fill>
  __device__ void run_producer(int k_iters, Fill fill) const {
    if (warp == 0) {
      if (elect_one()) {
#pragma unroll
        for (int slot = 0; slot < kMaxStagedDepth && slot < depth; ++slot)
          init(slot, producers, consumer_threads());
        fence_mbarrier_init();
      }
      __syncwarp();
      named_barrier_arrive();
    } else {
      named_barrier_sync();
    }
    if (elect_one()) {
      produce(k_iters, [&](int k_iter, uint32_t stage, MBarrier full) {
        uint32_t tx_bytes = 0;
        fill(warp, k_iter, stage, [&](uint32_t to, const uint8_t* from, uint32_t bytes) {
          cp_async_bulk(to, from, bytes, full);
          tx_bytes += bytes;
        });
        full.arrive_expect_tx(tx_bytes);
      });
    }
    __syncwarp();
  }

#else

  __device__ int consumer() const { return warp; }
  __device__ void sync_consumers() const { __syncthreads(); }

  template <class Fill, class Consumer>
  __device__ void run(int k_iters, Fill fill, Consumer consumer) const {
    const auto copy = [](uint32_t to, const uint8_t* from, uint32_t bytes) {
#pragma unroll 1
      for (uint32_t i = threadIdx.x * 16; i < bytes; i += blockDim.x * 16) cp_async_16(to + i, from + i);
    };
    consumer([&](auto use) {
#pragma unroll 1
      for (int next = 0; next <= k_iters; ++next) {
#pragma unroll 1
        for (int producer = 0; producer < producers && next < k_iters; ++producer)
          fill(producer, next, stage(next % 2), copy);
        cp_async_commit_and_wait<1>();
        __syncthreads();
        if (next > 0) use(next - 1, stage((next - 1) % 2));
        __syncthreads();
      }
    });
  }

#endif
};
