// The dense GEMM's epilogue for a plain output. stmatrix puts 16-bit values into a warpgroup's buffer, and
// TMA stores them while the next tile's mainloop runs. A box is one line of eight rows: 64 columns.
#pragma once

#include "decoders.cuh"
#include "params.cuh"

#if __CUDA_ARCH__ == 900

constexpr int kBoxColumns = kLineBytes / 2;

template <class T>
__device__ inline uint32_t rounded_pair(const float* two) {
  if constexpr (std::is_same_v<T, bf16>) return bit_cast<uint32_t>(__floats2bfloat162_rn(two[0], two[1]));
  return bit_cast<uint32_t>(__floats2half2_rn(two[0], two[1]));
}

// Stores the accumulators of two n8 tiles as four 8x8 matrices. Lane 8m + r gives the offset of row r of
// matrix m, which is the upper or lower half (m % 2) of n8 tile m / 2.
template <class T, bool Transposed>
__device__ inline void stmatrix_x4(uint32_t offset, const float (&first)[4], const float (&second)[4]) {
#define STMATRIX(modifier)                                                                                 \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" modifier                                                    \
               ".shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(shared_address(offset)),                           \
               "r"(rounded_pair<T>(first)), "r"(rounded_pair<T>(first + 2)), "r"(rounded_pair<T>(second)), \
               "r"(rounded_pair<T>(second + 2))                                                            \
               : "memory")
  if constexpr (Transposed) {
    STMATRIX(".trans");
  } else {
    STMATRIX("");
  }
#undef STMATRIX
}

// A lane's offset for stmatrix_x4<T, true>, in 16 swizzled lines that each hold a warpgroup's 64 columns.
__device__ inline uint32_t transposed_offset() {
  const uint32_t matrix = threadIdx.x % kWarpLanes / 8, row = matrix / 2 * kN8Rows + threadIdx.x % 8;
  const uint32_t warp = threadIdx.x / kWarpLanes % kWarpgroupWarps;
  return swizzled(row * kLineBytes + (2 * warp + matrix % 2) * kVectorBytes);
}

struct BoxStore {
  const Gemm8DenseParams& s;
  const uint32_t buffer;  // this warpgroup's, of s.store_boxes boxes

  // The buffers follow the stages, and share their alignment.
  __device__ BoxStore(const Gemm8DenseParams& s, const Pipeline& pipeline, uint32_t warpgroup)
      : s(s), buffer(pipeline.stage(pipeline.depth) + warpgroup * s.store_boxes * kSwizzleBytes) {}

  // Stores Boxes boxes, a bufferful at a time. fill(first box, offset) writes Step of them. place(box) gives
  // its first column and row in the output, or a negative row to drop it.
  template <int Boxes, int Step, class Fill, class Place>
  __device__ void store(Fill fill, Place place) const {
    int filled = 0;
#pragma unroll
    for (int first = 0; first < Boxes; first += Step) {
      if (filled == 0) {
        wait();
        sync_warpgroup();
      }
      fill(first, buffer + filled * kSwizzleBytes);
      filled += Step;
      if (filled + Step > s.store_boxes || first + Step >= Boxes) {
        flush(first + Step - filled, filled, place);
        filled = 0;
      }
    }
  }

  // Waits until TMA has read the buffer, which must also precede the CTA's exit.
  __device__ static void wait() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

 private:
  // Each warp issues a quarter of the boxes. TMA clips those that pass the output's end.
  template <class Place>
  __device__ void flush(int first, int count, Place place) const {
    fence_proxy_async();
    sync_warpgroup();
    if (elect_one()) {
#pragma unroll 1
      for (int i = threadIdx.x / kWarpLanes % kWarpgroupWarps; i < count; i += kWarpgroupWarps) {
        const int2 at = place(first + i);
        if (at.y < 0) continue;
        asm volatile(
            "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&s.output),
            "r"(2 * at.x), "r"(at.y), "r"(shared_address(buffer + i * kSwizzleBytes))
            : "memory");
      }
      asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    }
    __syncwarp();
  }
};

#endif
