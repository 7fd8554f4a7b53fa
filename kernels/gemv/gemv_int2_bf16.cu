#include "../weights/integer.cuh"
#include "kernels.cuh"

// At 80 registers, this instance spills.
template <>
constexpr int direct_registers<Integer<bf16, 2, 4>, 1, 2>() {
  return kOnHopper ? 96 : 255;
}

void list_kernels() { list_grouped_kernels<Integer, bf16, 2>(); }
