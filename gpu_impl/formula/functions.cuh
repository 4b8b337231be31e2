// Elementary functions. Those of float32 use the GPU's approximations, which are within 2 ulps.
#pragma once
#include "common/numbers.cuh"

constexpr float LOG2_E = 1.44269504088896340736f;

#ifdef __CUDA_ARCH__
DEVICE float exponential(float x) { return exp2f(x * LOG2_E); }
DEVICE float inverse_root(float x) { return rsqrtf(x); }
// These two flush subnormals, which makes them one instruction each.
DEVICE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE float flushed_exponential(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * LOG2_E));
  return x;
}
DEVICE float logarithm(float x) { return logf(x); }
DEVICE float error_function(float x) { return erff(x); }
DEVICE float maximum(float a, float b) { return fmaxf(a, b); }

DEVICE double exponential(double x) { return exp(x); }
DEVICE double inverse_root(double x) { return rsqrt(x); }
DEVICE double logarithm(double x) { return log(x); }
DEVICE double error_function(double x) { return erf(x); }
DEVICE double maximum(double a, double b) { return fmax(a, b); }
#else
inline float exponential(float x) { return __builtin_exp2f(x * LOG2_E); }
inline float inverse_root(float x) { return 1 / __builtin_sqrtf(x); }
inline float flushed(float x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x; }
inline float reciprocal(float x) { return flushed(1 / flushed(x)); }
inline float flushed_exponential(float x) { return flushed(exponential(x)); }
inline float logarithm(float x) { return __builtin_logf(x); }
inline float error_function(float x) { return __builtin_erff(x); }
inline float maximum(float a, float b) { return __builtin_fmaxf(a, b); }

inline double exponential(double x) { return __builtin_exp(x); }
inline double inverse_root(double x) { return 1 / __builtin_sqrt(x); }
inline double logarithm(double x) { return __builtin_log(x); }
inline double error_function(double x) { return __builtin_erf(x); }
inline double maximum(double a, double b) { return __builtin_fmax(a, b); }
#endif

DEVICE double reciprocal(double x) { return 1 / x; }
DEVICE double flushed_exponential(double x) { return exponential(x); }

// The quarters keep the reciprocal from being flushed.
template <class R>
DEVICE R sigmoid(R x) { return R(0.25) * reciprocal(multiply_add(flushed_exponential(-x), R(0.25), R(0.25))); }

// The lowest finite value.
template <class R>
DEVICE R lowest() { return sizeof(R) == 4 ? R(-0x1.fffffep127) : R(-0x1.fffffffffffffp1023); }

// A real parameter in a Geometry, whose fields are aligned only as an Index is.
template <class R>
struct Number {
  u32 words[2];

  DEVICE operator R() const {
    R value;
    memcpy(&value, words, sizeof(R));
    return value;
  }
};
