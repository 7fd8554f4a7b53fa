// Arithmetic on a 32-bit register that holds one f32 or two 16-bit floats, so that each method is
// written once and 16-bit types never widen.
#pragma once

#include "../common/module.cuh"

// All ones in the lanes where a comparison held.
struct Mask {
  uint32_t bits;
  __device__ Mask operator&(Mask other) const { return {bits & other.bits}; }
};

template <class T>
struct Format;

template <>
struct Format<bf16> {
  using Register = __nv_bfloat162;
  static constexpr uint32_t kSign = 0x80008000, kExponent = 0x7f807f80;
  static constexpr int kMantissaBits = 7;
  // Truncation, which folds at compile time. Every constant in use is exact in bf16.
  __device__ static uint32_t splat(float x) { return (__float_as_uint(x) >> 16) * 0x10001; }
};

template <>
struct Format<f16> {
  using Register = __half2;
  static constexpr uint32_t kSign = 0x80008000, kExponent = 0x7c007c00;
  static constexpr int kMantissaBits = 10;
  __device__ static uint32_t splat(float x) { return bit_cast<uint32_t>(__float2half2_rn(x)); }
};

template <>
struct Format<f32> {
  using Register = float;
  static constexpr uint32_t kSign = 0x80000000, kExponent = 0x7f800000;
  static constexpr int kMantissaBits = 23;
  __device__ static uint32_t splat(float x) { return __float_as_uint(x); }
};

// The f32 counterparts of CUDA's packed intrinsics.
namespace lane {
template <class R>
__device__ uint32_t greater(R a, R b) {
  return __hgt2_mask(a, b);
}
template <class R>
__device__ uint32_t at_least(R a, R b) {
  return __hge2_mask(a, b);
}
template <class R>
__device__ R larger(R a, R b) {
  return __hmax2(a, b);
}
template <class R>
__device__ R smaller_or_nan(R a, R b) {
  return __hmin2_nan(a, b);
}
__device__ inline uint32_t greater(float a, float b) { return a > b ? ~0u : 0; }
__device__ inline uint32_t at_least(float a, float b) { return a >= b ? ~0u : 0; }
__device__ inline float larger(float a, float b) { return fmaxf(a, b); }
__device__ inline float smaller_or_nan(float a, float b) { return a > b ? b : a; }
}  // namespace lane

template <class T>
class Lanes {
  using Register = typename Format<T>::Register;

 public:
  __device__ Lanes(float constant) : bits_(Format<T>::splat(constant)) {}
  __device__ static Lanes from_bits(uint32_t bits) { return Lanes(bits, 0); }
  __device__ uint32_t bits() const { return bits_; }

  __device__ Lanes magnitude() const { return from_bits(bits_ & ~Format<T>::kSign); }
  __device__ Lanes power_of_two_below() const { return from_bits(bits_ & Format<T>::kExponent); }
  __device__ Lanes with_sign_of(Lanes x) const { return from_bits(bits_ | (x.bits_ & Format<T>::kSign)); }

  __device__ Mask operator>(Lanes x) const { return {lane::greater(value(), x.value())}; }
  __device__ Mask operator>=(Lanes x) const { return {lane::at_least(value(), x.value())}; }
  __device__ Mask operator<(Lanes x) const { return x > *this; }
  __device__ Mask operator<=(Lanes x) const { return x >= *this; }

  __device__ Lanes operator*(Lanes x) const { return of(value() * x.value()); }
  __device__ Lanes operator-(Lanes x) const { return of(value() - x.value()); }
  __device__ Lanes operator+(Lanes x) const { return of(value() + x.value()); }
  __device__ Lanes at_least(Lanes x) const { return of(lane::larger(value(), x.value())); }
  __device__ Lanes at_most_or_nan(Lanes x) const { return of(lane::smaller_or_nan(value(), x.value())); }

  // This value, with x in the lanes of the mask.
  __device__ Lanes replace(Mask where, Lanes x) const {
    return from_bits((x.bits_ & where.bits) | (bits_ & ~where.bits));
  }

 private:
  __device__ Lanes(uint32_t bits, int) : bits_(bits) {}
  __device__ static Lanes of(Register value) { return from_bits(bit_cast<uint32_t>(value)); }
  __device__ Register value() const { return bit_cast<Register>(bits_); }

  uint32_t bits_;
};
