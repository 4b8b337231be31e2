// One axis of a pad, a resize or a shuffle, and what a Map says about it.
//
// A Map has `read(axis, o, phase)`: where output `o` comes from. If its backward sums, it also has
// `readers(axis, i)`: the outputs that come from input `i`.
#pragma once
#include "runtime/kernel.cuh"

template <class Index>
struct Axis {
  Divisor<Index> length;  // of the tensor that the kernel writes
  Index size;             // of the tensor that it reads
  Index stride;           // likewise
  Index mapped;           // 0 where the op leaves the axis alone
  Index before;           // the leading pad
  Index detail;           // one more number, whose meaning is the Map's
  Divisor<Index> block;   // space-to-batch and its inverse
};

template <class Index>
struct Read {
  Index offset;
  bool inside = true;  // otherwise the element is the fill
};

template <class Index>
struct Progression {
  Index first, count, step = 1;
  DEVICE Index operator[](Index k) const { return first + k * step; }
};

struct PlainMap {
  static constexpr bool FILLS = false;   // some outputs read nothing
  static constexpr bool PHASED = false;  // the output is several tensors, one per offset within a block
  static constexpr bool JOINT = false;   // the axes cannot be mapped one by one, so it has `read_jointly`
};
