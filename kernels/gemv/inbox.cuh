// Where the blocks of a cluster send each other their sums. They take turns at owning the rows, and an owner
// has a line for each block's part of each of its rows. With three blocks:
//
//   block 1's inbox   | barrier | row 1 of block 0 | of block 1 | of block 2 | row 4 of block 0 | ...
//
// The sums then cross the cluster once. To fetch them takes a barrier, a trip there and back, and another
// barrier. But another block may send while this one still multiplies, so an inbox needs room of its own.
#pragma once

#include "../common/cluster.cuh"
#include "params.cuh"

#if __CUDA_ARCH__ == 900

struct Inbox : InboxShape {
  __device__ bool exists() const { return at != 0; }

  // Every warp must call this early, as compute-sanitizer waits here for all of them. The block must then
  // meet before it waits for its inbox.
  __device__ void open(bool first_thread) const {
    if (!exists()) return;
    if (first_thread) {
      landed().init(1);
      publish_barriers();
    }
    arrive_at_cluster_as_warp();
  }

  __device__ void wait_until_all_are_open() const {
    if (exists()) wait_for_cluster();
  }

  template <class Sums>
  __device__ void send(uint32_t row, uint32_t column, Sums sums) const {
    const uint32_t first_line = over_blocks(row) * cluster_blocks(), owner = row - first_line;
    send_to_block(owner, place(first_line + cluster_rank(), column), sums, landed());
  }

  // The cluster has so many rows. Bytes may land before the first thread has announced them.
  __device__ void wait_until_full(bool first_thread, uint32_t rows) const {
    const uint32_t own_rows = over_blocks(rows + cluster_blocks() - 1 - cluster_rank());
    if (first_thread) landed().arrive_announcing(own_rows * cluster_blocks() * pitch);
    landed().wait(0);
  }

  // What a block sent for one of this block's rows.
  __device__ float4 from(uint32_t rank, uint32_t row, uint32_t column) const {
    return shared_at<float4>(place(row - cluster_rank() + rank, column));
  }

 private:
  __device__ Barrier landed() const { return {at}; }
  __device__ uint32_t over_blocks(uint32_t rows) const { return rows * reciprocal >> kReciprocalBits; }
  __device__ uint32_t place(uint32_t line, uint32_t column) const {
    return at + kVectorBytes + line * pitch + column * sizeof(float);
  }
};

#else

// Other GPUs have none.
struct Inbox : InboxShape {
  __device__ bool exists() const { return false; }
  __device__ void open(bool) const {}
  __device__ void wait_until_all_are_open() const {}
  __device__ void send(uint32_t, uint32_t, float) const {}
  __device__ void wait_until_full(bool, uint32_t) const {}
  __device__ float4 from(uint32_t, uint32_t, uint32_t) const { return {}; }
};

#endif
