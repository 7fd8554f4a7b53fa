// The frame of a wgmma kernel: who loads, who multiplies, and which part of the output a block takes.
//
//   warpgroup 0, the producers           shared memory            warpgroups 1.., the consumers
//   tell the copy engine to fill  --->  | stage 0 | stage 1 | ..  --full-->  multiply
//        ^------------------------------------ empty ---------------------------'
//
// It is ring.cuh's idea, with what wgmma needs: whole warpgroups, stages that start on a swizzle, and the
// producers' registers handed to the consumers, whose sums need them.
#pragma once

#include "async.cuh"
#include "wgmma.cuh"

#if __CUDA_ARCH__ == 900

// The launch bound of a kernel with up to so many consumer warpgroups.
__host__ __device__ constexpr int pipeline_threads(int consumers) {
  return (1 + consumers) * kWarpgroupLanes;
}

struct Pipeline : PipelineShape {
  // The consumers make so many crews, which take turns at the items. A slot must always serve the same crew,
  // or one could mistake another's phase for its own.
  int crews = 1;
  // Taken from lane 0, so that the compiler knows it to be the same across the warp.
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  const uint32_t start = __shfl_sync(~0u, kSwizzleBytes - shared_address(0) % kSwizzleBytes, 0);

  // Every thread must call this. Producers get their warp's number, and consumers theirs among the consumers.
  // A stage is full after so many arrivals.
  template <int MostConsumers, int BlocksPerSM = 1, class Producer, class Consumer>
  __device__ void run(int arrivals, Producer producer, Consumer consumer) const {
    // A block has only the registers that it started with. To ask for more would wait for ever.
    constexpr int kAtStart = (64 << 10) / BlocksPerSM / pipeline_threads(MostConsumers) / 8 * 8;
    constexpr int kInAll = kAtStart * (1 + MostConsumers), kLeastForProducer = 24;
    constexpr int kForConsumer = (kInAll - kLeastForProducer) / MostConsumers / 8 * 8;
    constexpr int kForProducer = kInAll - MostConsumers * kForConsumer;
    make_barriers(arrivals);
    if (warp < kWarpgroupWarps) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kForProducer));
      producer(warp);
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kForConsumer));
      consumer(warp - kWarpgroupWarps);
    }
  }

  // Calls fill(item, stage, barrier to arrive at) as each stage comes free.
  template <class Fill>
  __device__ void produce(int count, Fill fill) const {
    each_item(count, depth, [&](int item, int slot, uint32_t parity) {
      if (item >= depth) empty(slot).wait(parity ^ 1);
      fill(item, stage(slot), full(slot));
    });
  }

  // Calls use(stage) on each of this crew's items, which must finish its products. Every lane arrives, since
  // racecheck does not follow one that arrives for its warp.
  template <class Use>
  __device__ void consume(int count, Use use, int crew = 0) const {
    each_item(
        count, depth,
        [&](int, int slot, uint32_t parity) {
          full(slot).wait(parity);
          __syncwarp();
          use(stage(slot));
          empty(slot).arrive();
        },
        crew, crews);
  }

  __device__ static void sync_consumers() {
    asm volatile("bar.sync 1, %0;" ::"r"(blockDim.x - kWarpgroupLanes) : "memory");
  }

 private:
  static_assert(16 * kMaxPipelineDepth <= kLineBytes, "the first stage may start after one line");
  __device__ uint32_t stage(int slot) const { return start + slot * stage_bytes; }
  __device__ static Barrier full(uint32_t slot) { return {16 * slot}; }
  __device__ static Barrier empty(uint32_t slot) { return {16 * slot + 8}; }

  __device__ void make_barriers(int arrivals) const {
    if (threadIdx.x < depth) {
      full(threadIdx.x).init(arrivals);
      empty(threadIdx.x).init((blockDim.x - kWarpgroupLanes) / crews);
      publish_barriers();
    }
    __syncthreads();
  }
};

// Which rows and columns block blockIdx.x takes. Blocks go down a band of rows before they go across, so that
// those that run at once find most of both operands in L2.
struct Place {
  static constexpr uint32_t kBandBlocks = 8;

  uint32_t row_block, column_block;

  __device__ explicit Place(Tiling all) {
    const uint32_t per_band = kBandBlocks * all.column_blocks;
    const uint32_t first = blockIdx.x / per_band * kBandBlocks, in_band = blockIdx.x % per_band;
    const uint32_t height = min(all.row_blocks - first, kBandBlocks);
    row_block = first + in_band % height;
    column_block = in_band / height;
  }
};

#endif
