// The skeleton of a warp-specialised wgmma kernel: a multistage TMA pipeline, and the CTA's output tile.
//
//   warpgroup 0, the producers           shared memory            warpgroups 1.., the consumers
//   issue TMA loads  ---------------->  | stage 0 | stage 1 | ..  --full-->  issue wgmma
//        ^------------------------------------ empty ---------------------------'
//
// It has ring.cuh's full and empty mbarriers, plus what wgmma needs: whole warpgroups, stages aligned to the
// swizzle, and setmaxnreg, which moves the producers' registers to the consumers' accumulators.
#pragma once

#include "async.cuh"
#include "wgmma.cuh"

#if __CUDA_ARCH__ == 900

// The launch bound of a kernel with one producer warpgroup and this many consumer warpgroups.
__host__ __device__ constexpr int pipeline_threads(int consumers) {
  return (1 + consumers) * kWarpgroupLanes;
}

struct Pipeline : PipelineShape {
  // Consumer groups alternate K iterations. A stage must always serve the same group, or one group could
  // mistake another's mbarrier phase for its own.
  int consumer_groups = 1;
  // Broadcast from lane 0, so that the compiler knows that they are warp-uniform.
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  const uint32_t start = __shfl_sync(~0u, kSwizzleBytes - shared_address(0) % kSwizzleBytes, 0);

  // Every thread must call this. producer() gets its warp's index, and consumer() its warp's index among the
  // consumers. `arrivals` is the arrival count of a stage's full mbarrier.
  template <int MaxConsumers, int BlocksPerSM = 1, class Producer, class Consumer>
  __device__ void run(int arrivals, Producer producer, Consumer consumer) const {
    // setmaxnreg can only redistribute the registers that the CTA was launched with. Asking for more hangs.
    constexpr int kAtStart = (64 << 10) / BlocksPerSM / pipeline_threads(MaxConsumers) / 8 * 8;
    constexpr int kInAll = kAtStart * (1 + MaxConsumers), kMinForProducer = 24;
    constexpr int kForConsumer = (kInAll - kMinForProducer) / MaxConsumers / 8 * 8;
    constexpr int kForProducer = kInAll - MaxConsumers * kForConsumer;
    init_barriers(arrivals);
    if (warp < kWarpgroupWarps) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kForProducer));
      producer(warp);
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kForConsumer));
      consumer(warp - kWarpgroupWarps);
    }
  }

  // Calls fill(k_iter, stage, full mbarrier) as each stage becomes empty.
  template <class Fill>
  __device__ void produce(int count, Fill fill) const {
    for_each_k_iter(count, depth, [&](int k_iter, int slot, uint32_t parity) {
      if (k_iter >= depth) empty(slot).wait(parity ^ 1);
      fill(k_iter, stage(slot), full(slot));
    });
  }

  // Calls use(stage) for each of this group's K iterations. use() must wait for its wgmmas. Every lane
  // arrives at the empty mbarrier, because racecheck does not understand one lane arriving for its warp.
  template <class Use>
  __device__ void consume(int count, Use use, int consumer_group = 0) const {
    for_each_k_iter(
        count, depth,
        [&](int, int slot, uint32_t parity) {
          full(slot).wait(parity);
          __syncwarp();
          use(stage(slot));
          empty(slot).arrive();
        },
        consumer_group, consumer_groups);
  }

  __device__ static void sync_consumers() {
    asm volatile("bar.sync 1, %0;" ::"r"(blockDim.x - kWarpgroupLanes) : "memory");
  }

 private:
  static_assert(16 * kMaxPipelineDepth <= kLineBytes, "the first stage may start after one line");
  __device__ uint32_t stage(int slot) const { return start + slot * stage_bytes; }
  __device__ static MBarrier full(uint32_t slot) { return {16 * slot}; }
  __device__ static MBarrier empty(uint32_t slot) { return {16 * slot + 8}; }

  __device__ void init_barriers(int arrivals) const {
    if (threadIdx.x < depth) {
      full(threadIdx.x).init(arrivals);
      empty(threadIdx.x).init((blockDim.x - kWarpgroupLanes) / consumer_groups);
      fence_mbarrier_init();
    }
    __syncthreads();
  }
};

// The output tile of CTA blockIdx.x. CTAs are rasterised down a band of kBandBlocks row tiles, and then
// across, so that concurrent CTAs find most of both operands in L2.
struct CtaCoord {
  static constexpr uint32_t kBandBlocks = 8;

  uint32_t row_block, column_block;

  __device__ explicit CtaCoord(Tiling all) {
    const uint32_t per_band = kBandBlocks * all.column_blocks;
    const uint32_t first = blockIdx.x / per_band * kBandBlocks, in_band = blockIdx.x % per_band;
    const uint32_t height = min(all.row_blocks - first, kBandBlocks);
    row_block = first + in_band % height;
    column_block = in_band / height;
  }
};

#endif
