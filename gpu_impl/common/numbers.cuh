// Floats narrower than float32. They are compared and summed as float32: `widen`, then `narrow`.
#pragma once
#include "runtime/kernel.cuh"

template <class Bits, int FRACTION, bool HAS_INFINITY>
struct Minifloat {
  static constexpr int WIDTH = 8 * sizeof(Bits);
  static constexpr int BIAS = (1 << (WIDTH - FRACTION - 2)) - 1;
  static constexpr int DROPPED = 23 - FRACTION;
  static constexpr u32 SIGN = 1u << (WIDTH - 1);
  static constexpr u32 NOT_A_NUMBER = SIGN - 1;
  static constexpr u32 OVERFLOWED = HAS_INFINITY ? SIGN - (1u << FRACTION) : NOT_A_NUMBER;
  Bits bits;
};
using f16 = Minifloat<u16, 10, true>;
using bf16 = Minifloat<u16, 7, true>;
using e4m3 = Minifloat<u8, 3, false>;
using e5m2 = Minifloat<u8, 2, true>;

DEVICE float power_of_two(int exponent) { return __uint_as_float(u32(127 + exponent) << 23); }

template <class T> DEVICE T widen(T value) { return value; }
template <class T> DEVICE void narrow(T value, T& stored) { stored = value; }

template <class Bits, int FRACTION, bool HAS_INFINITY>
DEVICE float widen(Minifloat<Bits, FRACTION, HAS_INFINITY> stored) {
  using Format = decltype(stored);
  const u32 magnitude = stored.bits & (Format::SIGN - 1);
  float value = __uint_as_float(magnitude << Format::DROPPED) * power_of_two(127 - Format::BIAS);
  if (magnitude >= Format::OVERFLOWED)
    value = __uint_as_float(HAS_INFINITY && magnitude == Format::OVERFLOWED ? 0x7f800000u : 0x7fc00000u);
  return stored.bits & Format::SIGN ? -value : value;
}

template <class Bits, int FRACTION, bool HAS_INFINITY>
DEVICE void narrow(float value, Minifloat<Bits, FRACTION, HAS_INFINITY>& stored) {
  using Format = Minifloat<Bits, FRACTION, HAS_INFINITY>;
  const u32 magnitude = __float_as_uint(value) & 0x7fffffffu;
  u32 bits = Format::NOT_A_NUMBER;
  if (magnitude < __float_as_uint(power_of_two(1 - Format::BIAS))) {
    // The last place of `anchor` is the smallest subnormal, so the addition does the rounding.
    const float anchor = power_of_two(1 - Format::BIAS + Format::DROPPED);
    bits = __float_as_uint(__uint_as_float(magnitude) + anchor) - __float_as_uint(anchor);
  } else if (magnitude <= 0x7f800000u) {
    const u32 rebiased = magnitude - (u32(127 - Format::BIAS) << 23);
    const u32 half_to_even = (1u << (Format::DROPPED - 1)) - 1 + (rebiased >> Format::DROPPED & 1);
    bits = lesser((rebiased + half_to_even) >> Format::DROPPED, u32(Format::OVERFLOWED));
  }
  stored.bits = Bits(bits | (__float_as_uint(value) >> 31 ? Format::SIGN : 0));
}

DEVICE float widen(bf16 stored) { return __uint_as_float(u32(stored.bits) << 16); }

#ifdef __CUDA_ARCH__
DEVICE float widen(f16 stored) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(stored.bits));
  return value;
}
DEVICE void narrow(float value, f16& stored) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(stored.bits) : "f"(value)); }
#if __CUDA_ARCH__ >= 800
DEVICE void narrow(float value, bf16& stored) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(stored.bits) : "f"(value)); }
#endif
#endif

template <class T>
using Wide = decltype(widen(T()));

// What a weighted sum of T is worked out in.
template <class T>
using Real = decltype(widen(T()) * 1.0f);

DEVICE void narrow(float value, u8& stored) { stored = u8(clamp(rintf(value), 0.0f, 255.0f)); }

DEVICE float multiply_add(float a, float b, float c) { return __fmaf_rn(a, b, c); }
DEVICE double multiply_add(double a, double b, double c) { return __fma_rn(a, b, c); }

template <class T, int N, class R>
DEVICE Pack<T, N> narrowed(const R* values) {
  Pack<T, N> stored;
#pragma unroll
  for (int l = 0; l < N; ++l) narrow(values[l], stored.lane[l]);
  return stored;
}

template <class R, class T, int N>
DEVICE void widen_into(R* values, const Pack<T, N>& stored) {
#pragma unroll
  for (int l = 0; l < N; ++l) values[l] = widen(stored.lane[l]);
}

// Takes one instruction for each number. Lane by lane, the upper of a pair would take two.
template <int N>
DEVICE void widen_into(float* values, const Pack<bf16, N>& stored) {
  u32 pairs[(N + 1) / 2] = {stored.lane[0].bits};
  if constexpr (N > 1) memcpy(pairs, &stored, sizeof(stored));
#pragma unroll
  for (int l = 0; l < N; ++l) values[l] = __uint_as_float(l % 2 ? pairs[l / 2] & 0xffff0000u : pairs[l / 2] << 16);
}
