// Reduces RUN windows of TAPS inputs each, STEP apart, in about three joins each whatever their length (van Herk,
// 1992). Of windows that all overlap, each is the end of what lies before their common part, that part, and the
// start of what lies after it. Running has `then`, which must be associative.
#pragma once
#include "runtime/kernel.cuh"

// N reductions side by side, so that those along one axis can slide along another.
template <class Running, int N>
struct Several {
  Running each[N];

  DEVICE Several then(const Several& later) const {
    Several both;
#pragma unroll
    for (int n = 0; n < N; ++n) both.each[n] = each[n].then(later.each[n]);
    return both;
  }
};

template <int TAPS, int STEP, int RUN, class Running, class Get>
DEVICE void slide(Running (&reduced)[RUN], Get get) {
  constexpr int OVERLAPPING = (TAPS + STEP - 1) / STEP;
#pragma unroll
  for (int first = 0; first < RUN; first += OVERLAPPING) {
    const int last = lesser(first + OVERLAPPING, RUN) - 1;
#pragma unroll
    for (int k = 0; k < TAPS; ++k) {
      const int i = first * STEP + k, w = lesser(i / STEP, last);
      reduced[w] = i == w * STEP ? get(i) : reduced[w].then(get(i));
    }
#pragma unroll
    for (int k = OVERLAPPING - 2; k >= 0; --k)
      if (first + k < last) reduced[first + k] = reduced[first + k].then(reduced[first + k + 1]);
    Running after;
#pragma unroll
    for (int k = 0; k < (OVERLAPPING - 1) * STEP; ++k) {
      const int i = first * STEP + TAPS + k, w = first + k / STEP + 1;
      if (w > last) break;
      after = k == 0 ? get(i) : after.then(get(i));
      if ((k + 1) % STEP == 0) reduced[w] = reduced[w].then(after);
    }
  }
}
