#include "reduce.cuh"

void list_kernels() { instantiate(add_partials<bf16>, add_partials<f16>); }
