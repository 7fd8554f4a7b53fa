// Split-K through distributed shared memory (DSMEM): CTA `row % cluster_size` owns a row, and receives every
// partial sum of it. Its reduction buffer has a slot for each owned row and each sender. With three CTAs:
//
//   CTA 1's buffer   | mbarrier | row 1 from CTA 0 | from CTA 1 | from CTA 2 | row 4 from CTA 0 | ...
//
// Pushing with st.async crosses the cluster once, where pulling costs a barrier, a round trip and another
// barrier. But a peer may send while this CTA is still in its mainloop, so the buffer cannot alias the
// stages.
#pragma once

#include "../common/cluster.cuh"
#include "params.cuh"

#if __CUDA_ARCH__ == 900

struct ReductionBuffer : ReductionBufferShape {
  __device__ bool exists() const { return at != 0; }

  // Initialises the mbarrier, and arrives at the cluster barrier. Every warp must call this early, as
  // compute-sanitizer waits here for all of them. The CTA must synchronise before wait_until_full().
  __device__ void init(bool first_thread) const {
    if (!exists()) return;
    if (first_thread) {
      mbar().init(1);
      fence_mbarrier_init();
    }
    cluster_arrive_aligned();
  }

  __device__ void wait_for_cluster_init() const {
    if (exists()) cluster_wait();
  }

  template <class Partial>
  __device__ void send(uint32_t row, uint32_t column, Partial partial) const {
    const uint32_t first_slot = div_cluster_size(row) * cluster_size(), owner = row - first_slot;
    dsmem_store_async(owner, offset(first_slot + cluster_rank(), column), partial, mbar());
  }

  // Waits for every partial sum of this CTA's rows, out of the cluster's `rows`. Bytes may arrive before the
  // first thread's expect_tx.
  __device__ void wait_until_full(bool first_thread, uint32_t rows) const {
    const uint32_t own_rows = div_cluster_size(rows + cluster_size() - 1 - cluster_rank());
    if (first_thread) mbar().arrive_expect_tx(own_rows * cluster_size() * pitch);
    mbar().wait(0);
  }

  // The partial sums that CTA `rank` sent for one of this CTA's rows.
  __device__ float4 from(uint32_t rank, uint32_t row, uint32_t column) const {
    return shared_at<float4>(offset(row - cluster_rank() + rank, column));
  }

 private:
  __device__ MBarrier mbar() const { return {at}; }
  __device__ uint32_t div_cluster_size(uint32_t rows) const { return rows * reciprocal >> kReciprocalBits; }
  __device__ uint32_t offset(uint32_t slot, uint32_t column) const {
    return at + kVectorBytes + slot * pitch + column * sizeof(float);
  }
};

#else

// Only the Hopper build has a reduction buffer.
struct ReductionBuffer : ReductionBufferShape {
  __device__ bool exists() const { return false; }
  __device__ void init(bool) const {}
  __device__ void wait_for_cluster_init() const {}
  __device__ void send(uint32_t, uint32_t, float) const {}
  __device__ void wait_until_full(bool, uint32_t) const {}
  __device__ float4 from(uint32_t, uint32_t, uint32_t) const { return {}; }
};

#endif
