// The references, which check every timed pass on the device. They are plain f64 code, and share none with
// the kernels that they check. Tests compare each with its Go version.
#include "activations.cuh"
#include "compare.cuh"
#include "ffn.cuh"
#include "gemm.cuh"
#include "loss.cuh"
#include "moe.cuh"
#include "quantize.cuh"

void list_kernels() {
  instantiate(reference_widen<f16>, reference_widen<bf16>, reference_compare<f16>, reference_compare<bf16>);
  instantiate(reference_activations<f16>, reference_activations<bf16>);
  instantiate(reference_experts<f16>, reference_experts<bf16>);
  instantiate(reference_loss<f16>, reference_loss<bf16>, reference_loss<f32>);
  instantiate(reference_amax<f16>, reference_amax<bf16>, reference_amax<f32>);
  instantiate(reference_quantize<f16>, reference_quantize<bf16>, reference_quantize<f32>);
  instantiate(reference_bytes<f16>, reference_bytes<bf16>, reference_bytes<f32>);
}
