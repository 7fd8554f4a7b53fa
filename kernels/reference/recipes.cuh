// The recipes of docs/formats.md, which are defined in f32.
#pragma once

#include <type_traits>

#include "numbers.cuh"

// T is the tensor's dtype, which only compressed-tensors rounds to.
template <class T>
__device__ inline float global_scale(int rule, float amax) {
  const float g = rule == kCompressedTensorsNVFP4 ? float(T(float(T(1 / amax)) * 2688)) : amax / 2688;
  return g == 0 || isinf(g) ? 1 : g;
}

struct BlockScale {
  uint8_t byte;
  float factor;  // multiplies the elements in torchao's NVFP4, and divides them in every other recipe
  double unit;   // what a code of 1 stands for
};

template <class T>
__device__ inline BlockScale nvfp4_scale(int rule, float largest, float g) {
  if (rule == kTorchaoNVFP4) {
    const float s = round_e4m3(fmaxf(largest / 6 / g, 0x1p-6f));
    return {e4m3_code(s), 1 / g / s, double{s} * g};
  }
  if (rule == kCompressedTensorsNVFP4) {
    const float rounded = round_e4m3(g * float(T(largest / 6))), s = rounded == 0 ? 0.125f : rounded;
    return {e4m3_code(s), s / g, double{s} / g};
  }
  const float s = largest == 0 ? 1 : round_e4m3(fmaxf(largest / (6 * g), 0x1p-9f));
  return {e4m3_code(s), s * g, double{s} * g};
}

template <class T>
__device__ inline BlockScale mxfp4_scale(int rule, float largest) {
  const double measured = fmax(double{rule == kModelOptMXFP4 ? largest / 6 : largest}, 0x1p-140);
  const int below = ilogb(measured);
  const double significand = measured * power_of_two(-below);
  int exponent = below - 2;
  if (rule == kCompressedTensorsMXFP4 && significand >= 1.75) exponent = below - 1;
  if (rule == kModelOptMXFP4) exponent = significand > 1 ? below + 1 : below;
  if (rule == kCompressedTensorsMXFP4 && std::is_same_v<T, f16> && largest < 0x1p-14f)
    exponent = largest >= 0.75f * 0x1p-14f ? -16 : 0;
  exponent = max(exponent, -127);
  return {static_cast<uint8_t>(exponent + 127), static_cast<float>(power_of_two(exponent)),
          power_of_two(exponent)};
}

// The code whose value is nearest. A tie goes to the even code, or to the lower.
__device__ inline int nearest_code(float magnitude, bool ties_down) {
  constexpr float kValues[] = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6};
  int code = 0;
#pragma unroll
  for (int above = 1; above < 8; ++above) {
    const float middle = (kValues[above - 1] + kValues[above]) / 2;
    if (magnitude > middle || (magnitude == middle && above % 2 == 0 && !ties_down)) code = above;
  }
  return code;
}

template <class T>
__device__ inline int element_code(int rule, float x, float factor) {
  if (isnan(x)) return 7;
  if (rule == kCompressedTensorsMXFP4 && std::is_same_v<T, f16> && float(T(x / factor)) == 0) return 0;
  const bool keeps_sign_bit = rule == kBareE2M1 || rule == kTorchaoNVFP4 || rule == kTorchaoMXFP4;
  const bool negative = keeps_sign_bit ? signbit(x) : rule == kModelOptMXFP4 ? x <= 0 : x < 0;
  return nearest_code(fabsf(rule == kTorchaoNVFP4 ? x * factor : x / factor), rule == kModelOptMXFP4) +
         8 * negative;
}
