// The small kernels that may follow a GEMM.
#include "gated.cuh"
#include "reduce.cuh"

void list_kernels() {
  instantiate(add_partials<bf16>, add_partials<f16>, silu_and_multiply<bf16>, silu_and_multiply<f16>);
}
