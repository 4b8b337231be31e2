// The few CUDA intrinsics that the kernels use, for a host compiler.
#pragma once

#define DEVICE inline

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __ll2float_ru(long long n) {  // n >= 0
  return __uint_as_float(__float_as_uint(float(n)) + ((long long)float(n) < n));
}
inline float __int2float_ru(int n) { return __ll2float_ru(n); }
inline void memcpy(void* to, const void* from, unsigned long bytes) { __builtin_memcpy(to, from, bytes); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int k = 0; k < 4; ++k) result |= unsigned(bytes >> 8 * (selector >> 4 * k & 7) & 0xff) << 8 * k;
  return result;
}
inline void atomicAdd(double* sum, double term) { *sum += term; }
inline double fabs(double x) { return __builtin_fabs(x); }
inline double rint(double x) { return fabs(x) < 0x1p52 ? __builtin_copysign(fabs(x) + 0x1p52 - 0x1p52, x) : x; }
inline double floor(double x) { return rint(x) - (rint(x) > x); }
inline float rintf(float x) { return rint(x); }

// The GPU rounds these once, and the host twice. Both are within the interval.
inline float __fmaf_rn(float a, float b, float c) { return a * b + c; }
inline double __fma_rn(double a, double b, double c) { return a * b + c; }
