// Where the planes of a batch lie. A result is dense, as [outer, middle, spatial..., inner]: its channels are
// `inner` if it is channels-last, and otherwise `middle`, or merged into `outer` where the strides allow.
#pragma once
#include "runtime/kernel.cuh"

template <class Index>
struct PlaneStrides {
  Index outer, middle, inner;

  DEVICE Index at(Index o, Index m, Index channel) const { return o * outer + m * middle + channel * inner; }

  DEVICE Index offset(const Divisor<Index>& middles, Index plane, Index channel) const {
    const Index m = middles.peel(plane);
    return at(plane, m, channel);
  }
};
