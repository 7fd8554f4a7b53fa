// The multistage pipeline of every warp-specialised kernel. Producers copy into a circular buffer of stages
// in shared memory, and consumers run MMAs on them. Each stage has a full and an empty mbarrier:
//
//   producers --copy--> | stage 0 | stage 1 | stage 2 | --full--> consumers
//       ^--------------------------- empty --------------------------'
//
// warpgroups.cuh assigns the roles for wgmma, and ../gemv/staged_pipeline.cuh for mma.sync.
#pragma once

#include "async.cuh"

// A stage is an offset in shared memory. The mbarriers take the first line.
struct Pipeline : PipelineShape {
  static_assert(16 * kMaxPipelineDepth <= kLineBytes, "the first stage may start after one line");

  uint32_t start;

  __device__ uint32_t stage(int slot) const { return start + slot * stage_bytes; }

#if __CUDA_ARCH__ >= 900

  // Sets a stage's arrival counts. fence_mbarrier_init() and a CTA barrier must follow.
  __device__ static void init(int slot, int producer_arrivals, int consumer_threads) {
    full(slot).init(producer_arrivals);
    empty(slot).init(consumer_threads);
  }

  // Calls fill(k_iter, stage, full mbarrier) as each stage becomes empty.
  template <class Fill>
  __device__ void produce(int k_iters, Fill fill) const {
    for_each_k_iter(0, 1, k_iters, [&](int k_iter, int slot, uint32_t parity) {
      if (k_iter >= depth) empty(slot).wait(parity ^ 1);
      fill(k_iter, stage(slot), full(slot));
    });
  }

  // Calls use(k_iter, stage) as each stage becomes full. Consumer groups alternate K iterations. Their number
  // must divide the depth, or one group could mistake another's mbarrier phase for its own. Every lane
  // arrives at the empty mbarrier, because racecheck does not understand one lane arriving for its warp.
  template <class Use>
  __device__ void consume(int k_iters, Use use, int group = 0, int groups = 1) const {
    for_each_k_iter(group, groups, k_iters, [&](int k_iter, int slot, uint32_t parity) {
      full(slot).wait(parity);
      use(k_iter, stage(slot));
      empty(slot).arrive();
    });
  }

  // A persistent kernel's place in the circular buffer, which carries over from one output tile to the next.
  struct Cursor {
    int slot = 0;
    uint32_t parity = 0;
  };

  // Calls fill(stage, full mbarrier) once the cursor's stage is empty, as it is at first.
  template <class Fill>
  __device__ void produce_one(Cursor& at, Fill fill) const {
    empty(at.slot).wait(at.parity ^ 1);
    fill(stage(at.slot), full(at.slot));
    advance(at);
  }

  __device__ uint32_t acquire(Cursor at) const {
    full(at.slot).wait(at.parity);
    return stage(at.slot);
  }

  __device__ void release(Cursor& at) const {
    empty(at.slot).arrive();
    advance(at);
  }

  __device__ void advance(Cursor& at) const {
    if (++at.slot == depth) at = {0, at.parity ^ 1};
  }

 private:
  __device__ static MBarrier full(uint32_t slot) { return {16 * slot}; }
  __device__ static MBarrier empty(uint32_t slot) { return {16 * slot + 8}; }

  // parity is the phase of the slot's mbarriers in that iteration.
  template <class Body>
  __device__ void for_each_k_iter(int first, int stride, int end, Body body) const {
    uint32_t parity = 0;
#pragma unroll 1
    for (int k_iter = first, slot = first; k_iter < end; k_iter += stride) {
      body(k_iter, slot, parity);
      slot += stride;
      if (slot == depth + first) {
        slot = first;
        parity ^= 1;
      }
    }
  }

#endif
};
