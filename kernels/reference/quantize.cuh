// The quantize workload's reference. Its error is summed in f64.
#pragma once

#include "recipes.cuh"

template <class T>
__global__ void reference_amax(const ReferenceAmaxParams p) {
  const T* input = static_cast<const T*>(p.input) + blockIdx.y * p.count;
  float largest = 0;
  for (int64_t i = grid_thread(); i < p.count; i += grid_threads()) largest = fmaxf(largest, fabsf(input[i]));
  for (int lanes = 16; lanes > 0; lanes /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, lanes));
  if (threadIdx.x % 32 == 0) atomicMax(reinterpret_cast<int*>(p.amax + blockIdx.y), __float_as_int(largest));
}

// A thread takes a scale block. Without scales, a block is any even number of elements, and the last may be
// short.
template <class T>
__global__ void reference_quantize(const ReferenceQuantizeParams p) {
  const int64_t pass = blockIdx.y, blocks = (p.count + p.block - 1) / p.block;
  const T* input = static_cast<const T*>(p.input) + pass * p.count;
  uint8_t* codes = p.codes + pass * ((p.count + 1) / 2);
  const bool is_nvfp4 = p.global_scale != nullptr;
  const float g = is_nvfp4 ? global_scale<T>(p.rule, p.amax[pass]) : 1;
  if (is_nvfp4 && grid_thread() == 0) p.global_scale[pass] = g;

  double input_power = 0, noise_power = 0, not_finite = 0;
  for (int64_t block = grid_thread(); block < blocks; block += grid_threads()) {
    const int64_t first = block * p.block;
    const int length = min(p.count - first, int64_t{p.block});
    BlockScale scale{0, 1, 1};
    if (p.rule != kBareE2M1) {
      float largest = 0;
      for (int i = 0; i < length; ++i) largest = fmaxf(largest, fabsf(input[first + i]));
      scale = is_nvfp4 ? nvfp4_scale<T>(p.rule, largest, g) : mxfp4_scale<T>(p.rule, largest);
      p.scales[pass * blocks + block] = scale.byte;
    }
    const auto quantized = [&](float x) {
      const int code = element_code<T>(p.rule, x, scale.factor);
      if (isfinite(x)) {
        const double error = x - e2m1_value(code) * scale.unit;
        input_power += double{x} * x;
        noise_power += error * error;
      } else {
        ++not_finite;
      }
      return code;
    };
    for (int i = 0; i < length; i += 2) {
      const int low = quantized(input[first + i]),
                high = i + 1 < length ? quantized(input[first + i + 1]) : 0;
      codes[(first + i) / 2] = low | high << 4;
    }
  }
  add_to(p.loss + kInputPower, input_power);
  add_to(p.loss + kNoisePower, noise_power);
  add_to(p.loss + kNotFinite, not_finite);
}

// The schemes of 8-bit codes. A warp takes a scale block, and a row's last may be short.
template <class T>
__global__ void reference_bytes(const ReferenceBytesParams p) {
  const int64_t row_blocks = (p.k + p.block - 1) / p.block, blocks = p.rows * row_blocks;
  const int lane = threadIdx.x % kWarpLanes;
  double input_power = 0, noise_power = 0;
  for (int64_t own = grid_thread() / kWarpLanes; own < blocks; own += grid_threads() / kWarpLanes) {
    const int64_t block = blockIdx.y * blocks + own, column = block % row_blocks * p.block;
    const int64_t first = block / row_blocks * p.k + column, end = first + min(p.block, p.k - column);
    const T* input = static_cast<const T*>(p.input);
    float amax = 0;
    for (int64_t i = first + lane; i < end; i += kWarpLanes) amax = fmaxf(amax, fabsf(input[i]));
    amax = warp_max(amax);
    float scale = p.static_scale ? *p.static_scale : fmaxf(amax / (p.is_int8 ? 127 : 448), 1e-12f);
    if (p.scales && lane == 0) p.scales[block] = scale;
    if (p.exponents) {
      const int exponent = max(ilogb(fmax(double{amax}, 0x1p-140)) - 8, -127);
      scale = power_of_two(exponent);
      if (lane == 0) p.exponents[block] = exponent + 127;
    }
    for (int64_t i = first + lane; i < end; i += kWarpLanes) {
      const float x = input[i], scaled = x / scale;
      const double value = p.is_int8 ? fmin(fmax(rint(double{scaled}), -127.0), 127.0) : round_e4m3(scaled);
      p.codes[i] = p.is_int8 ? static_cast<int>(value) : e4m3_code(fabs(value)) + (signbit(x) ? 128 : 0);
      input_power += double{x} * x;
      noise_power += (x - value * scale) * (x - value * scale);
    }
  }
  add_to(p.loss + kInputPower, input_power);
  add_to(p.loss + kNoisePower, noise_power);
}

// Reads the swizzled bytes as [row tiles, column tiles, 32, 4, 4], and finds the scale that each holds.
__global__ void reference_swizzle(const ReferenceSwizzleParams p) {
  const int64_t pass = blockIdx.y, across = (p.columns + 3) / 4, bytes = (p.rows + 127) / 128 * across * 512;
  for (int64_t i = grid_thread(); i < bytes; i += grid_threads()) {
    const int64_t row = i / 512 / across * 128 + i / 4 % 4 * 32 + i / 16 % 32;
    const int64_t column = i / 512 % across * 4 + i % 4;
    const bool is_scale = row < p.rows && column < p.columns;
    p.swizzled[pass * bytes + i] = is_scale ? p.row_major[(pass * p.rows + row) * p.columns + column] : 0;
  }
}
