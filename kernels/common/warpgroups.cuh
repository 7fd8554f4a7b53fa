// The skeleton of a wgmma kernel: pipeline.cuh's roles by warpgroup, and the CTA's output tile.
//
// Warpgroup 0 is the producers, which issue TMA loads, and the others are the consumers, which issue wgmma.
// setmaxnreg moves the producers' registers to the consumers' accumulators.
#pragma once

#include "pipeline.cuh"
#include "wgmma.cuh"

#if __CUDA_ARCH__ == 900

// The launch bound of a kernel with one producer warpgroup and this many consumer warpgroups.
__host__ __device__ constexpr int pipeline_threads(int consumers) {
  return (1 + consumers) * kWarpgroupLanes;
}

struct WgmmaPipeline : Pipeline {
  const int consumer_groups, warp;

  // The stages are aligned to the swizzle. The shuffles tell the compiler that a value is warp-uniform.
  __device__ explicit WgmmaPipeline(PipelineShape shape, int consumer_groups = 1)
      : Pipeline{shape, __shfl_sync(~0u, kSwizzleBytes - shared_address(0) % kSwizzleBytes, 0)},
        consumer_groups(consumer_groups),
        warp(__shfl_sync(~0u, threadIdx.x / 32, 0)) {}

  // Every thread must call this. producer() gets its warp's index, and consumer() its warp's index among the
  // consumers. `arrivals` is the arrival count of a stage's full mbarrier.
  template <int MaxConsumers, int BlocksPerSM = 1, int MinForProducer = 24, class Producer, class Consumer>
  __device__ __forceinline__ void run(int arrivals, Producer producer, Consumer consumer) const {
    // setmaxnreg can only redistribute the registers that the CTA was launched with. Asking for more hangs.
    constexpr int kAtStart = (64 << 10) / BlocksPerSM / pipeline_threads(MaxConsumers) / 8 * 8;
    constexpr int kInAll = kAtStart * (1 + MaxConsumers);
    constexpr int kForConsumer = (kInAll - MinForProducer) / MaxConsumers / 8 * 8;
    constexpr int kForProducer = kInAll - MaxConsumers * kForConsumer;
    if (threadIdx.x < depth) {
      init(threadIdx.x, arrivals, (blockDim.x - kWarpgroupLanes) / consumer_groups);
      fence_mbarrier_init();
    }
    __syncthreads();
    if (warp < kWarpgroupWarps) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kForProducer));
      producer(warp);
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kForConsumer));
      consumer(warp - kWarpgroupWarps);
    }
  }

  // Calls use(stage) with the warp converged, as wgmma needs. use() must wait for its wgmmas.
  template <class Use>
  __device__ void consume(int k_iters, Use use, int consumer_group = 0) const {
    const auto converged = [&](int, uint32_t stage) {
      __syncwarp();
      use(stage);
    };
    Pipeline::consume(k_iters, converged, consumer_group, consumer_groups);
  }

  __device__ static void sync_consumers() {
    asm volatile("bar.sync 1, %0;" ::"r"(blockDim.x - kWarpgroupLanes) : "memory");
  }

  // sync_consumers(), which also counts the threads for which `own` holds.
  __device__ static int count_among_consumers(bool own) {
    int count;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.popc.u32 %0, 1, %2, p; }"
                 : "=r"(count)
                 : "r"(uint32_t{own}), "r"(blockDim.x - kWarpgroupLanes)
                 : "memory");
    return count;
  }
};

// The output tile of CTA `index`. CTAs are rasterised down a band of kBandBlocks row tiles, and then
// across, so that concurrent CTAs find most of both operands in L2.
struct CtaCoord {
  static constexpr uint32_t kBandBlocks = 8;

  uint32_t row_block, column_block;

  __device__ explicit CtaCoord(Tiling all, uint32_t index = blockIdx.x) {
    const uint32_t per_band = kBandBlocks * all.column_blocks;
    const uint32_t first = index / per_band * kBandBlocks, in_band = index % per_band;
    const uint32_t height = min(all.row_blocks - first, kBandBlocks);
    row_block = first + in_band % height;
    column_block = in_band / height;
  }
};

#endif
