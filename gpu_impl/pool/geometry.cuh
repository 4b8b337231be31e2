// The geometry of pooling, forward and backward. Threads run along the innermost axis, and each holds LANES
// adjacent channels.
#pragma once
#include "common/memory.cuh"
#include "common/numbers.cuh"
#include "common/planes.cuh"

template <class Index>
struct Window {
  Divisor<Index> threads;  // along this axis
  Divisor<Index> step, by_inputs, by_outputs;
  Index inputs, outputs, taps, padding, dilation;
  Index stride, index_stride;  // of the values that are read, and of the indices
  Index weight;                // what a step along this axis adds to an index

  DEVICE bool adaptive() const { return taps == 0; }

  DEVICE Index start(Index o) const { return o * step.value - padding; }
  DEVICE Index clamped(Index i) const { return clamp<Index>(i, 0, inputs - 1); }
  DEVICE Index first_tap(Index o) const {
    if (adaptive()) return by_outputs.quotient(o * inputs);
    const Index i = start(o);
    return i >= 0 ? i : i + (dilation - 1 - i) / dilation * dilation;
  }
  DEVICE Index end_of_taps(Index o) const {
    if (adaptive()) return by_outputs.quotient((o + 1) * inputs - 1) + 1;
    return lesser<Index>(start(o) + (taps - 1) * dilation + 1, inputs);
  }

  // The windows whose span holds input `i`.
  DEVICE Index first_over(Index i) const {
    if (adaptive()) return by_inputs.quotient(i * outputs);
    return step.quotient(greater<Index>(i + padding - (taps - 1) * dilation + step.value - 1, 0));
  }
  DEVICE Index last_over(Index i) const {
    if (adaptive()) return outputs ? by_inputs.quotient((i + 1) * outputs - 1) : -1;
    return lesser<Index>(step.quotient(i + padding), outputs - 1);
  }
};

template <class Index>
struct PoolGeometry {
  Index workers;
  Divisor<Index> inner, middle;
  PlaneStrides<Index> planes, index_planes;
  Window<Index> d, h, w;
  Divisor<Index> width;
};

template <class Index>
struct Site {
  Index channel, x, y, z, plane;

  DEVICE Site(Index thread, const PoolGeometry<Index>& g)
      : channel(g.inner.peel(thread)), x(g.w.threads.peel(thread)), y(g.h.threads.peel(thread)),
        z(g.d.threads.peel(thread)), plane(thread) {}

  // The place of an element of this site's plane in a dense result of the given sizes.
  DEVICE Index result(const PoolGeometry<Index>& g, Index depth, Index height, Index width, Index row,
                      Index column) const {
    return (((plane * depth + z) * height + row) * width + column) * g.inner.value + channel;
  }
};
