// Act-order: each expert's weights are sorted by group in an order of their own, so each assignment needs its
// input row in its expert's order.
#include "../common/pdl.cuh"
#include "../common/shared.cuh"
#include "routing.cuh"
#include "rows.cuh"

// blockIdx.x is the assignment, and a thread writes one vector of its row.
__global__ void __launch_bounds__(kMaxGatherThreads) moe_gather(const MoeGatherParams p) {
  constexpr int kColumns = kVectorBytes / 2;
  struct alignas(kVectorBytes) Vector {
    uint16_t values[kColumns];
  };
  struct alignas(kVectorBytes) Places {
    int32_t at[kColumns];
  };
  pdl_launch_dependents();
  const int first = (blockIdx.y * blockDim.x + threadIdx.x) * kColumns;
  const int expert = expert_of(p.routing, blockIdx.x);
  if (expert == kNone) return pdl_wait();

  const int32_t* order = p.orders + int64_t{expert} * p.k + first;
  Places places;
  if (p.k % kColumns == 0 && first < p.k) {
    places = *reinterpret_cast<const Places*>(order);
  } else {
#pragma unroll
    for (int i = 0; i < kColumns; ++i) places.at[i] = first + i < p.k ? order[i] : kNone;
  }
  if (!p.input_is_ready) pdl_wait();
  const uint16_t* row = row_of<uint16_t>(p.input, blockIdx.x / p.assignments_per_row);
  if (p.stages_row) {
    for (int i = threadIdx.x; i < p.input.pitch / kColumns; i += blockDim.x)
      shared_at<uint4>(i * kVectorBytes) = reinterpret_cast<const uint4*>(row)[i];
    __syncthreads();
    row = &shared_at<uint16_t>(0);
  }
  Vector gathered;
#pragma unroll
  for (int i = 0; i < kColumns; ++i) gathered.values[i] = places.at[i] == kNone ? 0 : row[places.at[i]];
  if (first < p.k)
    *reinterpret_cast<uint4*>(row_of<uint16_t>(p.output, blockIdx.x) + first) = bit_cast<uint4>(gathered);
  pdl_wait();  // the next kernel waits only for this one
}
