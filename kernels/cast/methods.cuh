// Seven ways to round to the FP4 values 0, 0.5, 1, 1.5, 2, 3, 4, 6, from plain to fast:
//
//   Original          a two-sided range for each value, then a multiply by the sign
//   InplacePublished  one-sided comparisons, with results shifted above the inputs; wrong
//   Inplace           InplacePublished, corrected
//   InplaceV2         results scaled down below the inputs
//   Current           a ladder of thresholds into a second register, then a multiply by the sign
//   Direct            the same ladder, then a copy of the sign bit
//   Tuned             no comparisons: a magic-number addition rounds
//
// Ties go to the even code, which is why strict and non-strict comparisons alternate.
#pragma once

#include "lanes.cuh"

template <class T>
__device__ Lanes<T> signed_like(Lanes<T> x, float magnitude) {
  return Lanes<T>(magnitude).replace(x < 0, -magnitude);
}

struct OriginalMethod {
  template <class T>
  __device__ static Lanes<T> round(Lanes<T> x) {
    const Lanes<T> sign = Lanes<T>(0).replace(x > 0, 1).replace(x < 0, -1);
    Lanes<T> a = x.magnitude();
    a = a.replace((a >= 0) & (a <= 0.25f), 0);
    a = a.replace((a > 0.25f) & (a < 0.75f), 0.5f);
    a = a.replace((a >= 0.75f) & (a <= 1.25f), 1);
    a = a.replace((a > 1.25f) & (a < 1.75f), 1.5f);
    a = a.replace((a >= 1.75f) & (a <= 2.5f), 2);
    a = a.replace((a > 2.5f) & (a < 3.5f), 3);
    a = a.replace((a >= 3.5f) & (a <= 5), 4);
    a = a.replace(a > 5, 6);
    return a * sign;
  }
};

// Returns each result plus 7, which is above every later threshold.
template <class T>
__device__ Lanes<T> rounded_plus_seven(Lanes<T> a, float shifted_six) {
  a = a.replace(a > 6, shifted_six);
  a = a.replace(a <= 0.25f, 7);
  a = a.replace(a < 0.75f, 7.5f);
  a = a.replace(a <= 1.25f, 8);
  a = a.replace(a < 1.75f, 8.5f);
  a = a.replace(a <= 2.5f, 9);
  a = a.replace(a < 3.5f, 10);
  a = a.replace(a <= 5, 11);
  return a.replace(a <= 6, shifted_six);
}

// Keeps both of the Triton kernel's bugs: 6 is shifted to 12, not 13, and 7 is subtracted after the sign is
// applied.
struct InplacePublishedMethod {
  template <class T>
  __device__ static Lanes<T> round(Lanes<T> x) {
    return rounded_plus_seven(x.magnitude(), 12) * signed_like(x, 1) - 7;
  }
};

struct InplaceMethod {
  template <class T>
  __device__ static Lanes<T> round(Lanes<T> x) {
    return (rounded_plus_seven(x.magnitude(), 13) - 7) * signed_like(x, 1);
  }
};

// Stores result / 32, which is below the lowest threshold. The multiply by the sign undoes that.
struct InplaceV2Method {
  template <class T>
  __device__ static Lanes<T> round(Lanes<T> x) {
    constexpr float kShrink = 32;
    Lanes<T> a = x.magnitude();
    a = a.replace(a <= 0.25f, 0);
    a = a.replace(a > 5, 6 / kShrink);
    a = a.replace(a >= 3.5f, 4 / kShrink);
    a = a.replace(a > 2.5f, 3 / kShrink);
    a = a.replace(a >= 1.75f, 2 / kShrink);
    a = a.replace(a > 1.25f, 1.5f / kShrink);
    a = a.replace(a >= 0.75f, 1 / kShrink);
    a = a.replace(a > 0.25f, 0.5f / kShrink);
    return a * signed_like(x, kShrink);
  }
};

template <class T>
__device__ Lanes<T> ladder(Lanes<T> a) {
  return Lanes<T>(0)
      .replace(a > 0.25f, 0.5f)
      .replace(a >= 0.75f, 1)
      .replace(a > 1.25f, 1.5f)
      .replace(a >= 1.75f, 2)
      .replace(a > 2.5f, 3)
      .replace(a >= 3.5f, 4)
      .replace(a > 5, 6);
}

struct CurrentMethod {
  template <class T>
  __device__ static Lanes<T> round(Lanes<T> x) {
    return ladder(x.magnitude()) * signed_like(x, 1);
  }
};

struct DirectMethod {
  template <class T>
  __device__ static Lanes<T> round(Lanes<T> x) {
    return ladder(x.magnitude()).with_sign_of(x);
  }
};

// FP4 values are binade / 2 apart, where binade is 1 below 2, then 2, then 4. At binade * kLift, T's ulp is
// exactly that spacing, so adding it rounds to nearest even.
struct TunedMethod {
  template <class T>
  __device__ static Lanes<T> round(Lanes<T> x) {
    constexpr float kLift = 1 << (Format<T>::kMantissaBits - 1);
    const Lanes<T> a = x.magnitude().at_most_or_nan(6);
    const Lanes<T> binade = a.power_of_two_below().at_least(1);
    const Lanes<T> lift = binade * kLift;
    return (a + lift - lift).with_sign_of(x);
  }
};
