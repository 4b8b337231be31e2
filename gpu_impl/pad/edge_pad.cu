// Replication, reflection and circular pads. In `readers`, `length` is the input's and `size` the output's.
#include "common/gather.cuh"
#include "common/sum.cuh"

struct Replicate : PlainMap {
  template <class Index>
  static DEVICE Read<Index> read(const Axis<Index>& axis, Index o, Index) {
    return {clamp<Index>(o - axis.before, 0, axis.size - 1) * axis.stride};
  }

  template <class Index>
  static DEVICE Progression<Index> readers(const Axis<Index>& axis, Index i) {
    const Index first = i == 0 ? 0 : greater<Index>(i + axis.before, 0);
    const Index end = i == axis.length.value - 1 ? axis.size : lesser<Index>(i + axis.before + 1, axis.size);
    return {first, end - first};
  }
};

struct Reflect : PlainMap {
  template <class Index>
  struct UpToThree {
    Index first, count, second = 0, third = 0;
    DEVICE Index operator[](Index k) const { return k == 0 ? first : k == 1 ? second : third; }
    DEVICE void add(bool wanted, Index o, Index size) {
      if (wanted && 0 <= o && o < size) *this = {o, count + 1, first, second};
    }
  };

  template <class Index>
  static DEVICE Read<Index> read(const Axis<Index>& axis, Index o, Index) {
    Index i = o - axis.before;
    if (i < 0) i = -i;
    if (i >= axis.size) i = 2 * axis.size - 2 - i;
    return {i * axis.stride};
  }

  template <class Index>
  static DEVICE UpToThree<Index> readers(const Axis<Index>& axis, Index i) {
    const Index last = axis.length.value - 1;
    UpToThree<Index> found{0, 0};
    found.add(i < last, axis.before + 2 * last - i, axis.size);
    found.add(true, axis.before + i, axis.size);
    found.add(i > 0, axis.before - i, axis.size);
    return found;
  }
};

// `detail` is the length that the crops leave, which is the period.
struct Wrap : PlainMap {
  template <class Index>
  static DEVICE Read<Index> read(const Axis<Index>& axis, Index o, Index) {
    const Index start = greater<Index>(-axis.before, 0);
    Index i = o - axis.before;
    if (i < start) i += axis.detail;
    if (i >= start + axis.detail) i -= axis.detail;
    return {i * axis.stride};
  }

  template <class Index>
  static DEVICE Progression<Index> readers(const Axis<Index>& axis, Index i) {
    const Index start = greater<Index>(-axis.before, 0), period = axis.detail, o = i + axis.before;
    if (i < start || i >= start + period) return {0, 0};
    return {o >= period ? o - period : o, Index(1) + (o >= period) + (o + period < axis.size), period};
  }
};
