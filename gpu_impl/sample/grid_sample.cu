// grid_sample2d. A thread owns one point of the grid, in every channel. Coordinates are worked out in float64.
#include "common/numbers.cuh"

enum Padding { ZEROS, BORDER, REFLECTION };

// The K inputs along one axis that a coordinate mixes: 1 for nearest, 2 for linear and 4 for cubic.
template <class Index, int K>
struct Neighbours {
  Index at[K];  // -1 is outside
  double weight[K], slope[K];

  DEVICE Neighbours(double coordinate, Index size, Index padding, Index corners) {
    const double extent = size - corners, last = size - 1;
    double x = (coordinate * extent + last) / 2, speed = extent / 2;
    if (K < 4) pad(x, speed, size, padding, corners);
    if (!(fabs(x) < 1e15)) x = x > 0 ? 1e15 : -1e15;  // NaN too, so that every address is a valid one
    const double base = K == 1 ? rint(x) : floor(x) - (K / 2 - 1);
#pragma unroll
    for (int k = 0; k < K; ++k) {
      const double d = fabs(x - base - k), away = 2 * k < K ? speed : -speed;
      const bool near = k == 1 || k == 2;
      weight[k] = K == 1   ? 1
                  : K == 2 ? 1 - d
                  : near   ? (1.25 * d - 2.25) * d * d + 1
                           : -0.75 * (d - 1) * (d - 2) * (d - 2);
      slope[k] = away * (K == 1 ? 0 : K == 2 ? -1 : near ? (3.75 * d - 4.5) * d : -0.75 * (3 * d - 4) * (d - 2));
      double i = base + k, unused = 0;
      if (K == 4) pad(i, unused, size, padding, corners);
      at[k] = 0 <= i && i <= last ? Index(i) : -1;
    }
  }

  static DEVICE void pad(double& x, double& speed, Index size, Index padding, Index corners) {
    if (padding == ZEROS) return;
    const double extent = size - corners, edge = corners ? 0 : -0.5;
    if (padding == REFLECTION && extent > 0) {
      const double turn = x - edge - floor((x - edge) / (2 * extent)) * 2 * extent;
      x = edge + (turn < extent ? turn : 2 * extent - turn);
      if (turn >= extent) speed = -speed;
    }
    if (!(0 < x && x < size - 1)) x = x > 0 ? size - 1 : 0, speed = 0;
  }
};

template <class Index>
struct Strides {
  Index batch, channel, row, column;
  DEVICE Index of(Index n, Index c, Index y, Index x) const { return n * batch + c * channel + y * row + x * column; }
};

template <class Index>
struct SampleGeometry {
  Index workers;
  Divisor<Index> columns, rows;
  Index channels, height, width, padding, corners;
  Strides<Index> image, samples, grid;  // the grid's channels are x and y
};

template <class Index, class T, int K>
struct Point {
  using Geometry = SampleGeometry<Index>;
  const Geometry& g;
  const Index x, y, n;
  const Neighbours<Index, K> across, down;

  DEVICE Point(Index thread, const void* grid, const Geometry& g)
      : g(g), x(g.columns.peel(thread)), y(g.rows.peel(thread)), n(thread),
        across(widen(static_cast<const T*>(grid)[g.grid.of(n, 0, y, x)]), g.width, g.padding, g.corners),
        down(widen(static_cast<const T*>(grid)[g.grid.of(n, 1, y, x)]), g.height, g.padding, g.corners) {}

  DEVICE Index sample(Index c) const { return g.samples.of(n, c, y, x); }

  template <class Visit>
  DEVICE void each_tap(Index c, Visit visit) const {
#pragma unroll
    for (int a = 0; a < K; ++a)
#pragma unroll
      for (int b = 0; b < K; ++b)
        if (down.at[a] >= 0 && across.at[b] >= 0) visit(g.image.of(n, c, down.at[a], across.at[b]), a, b);
  }
};

template <class Index, class T, int K>
struct Sample {
  using Geometry = SampleGeometry<Index>;

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Point<Index, T, K> point(thread, buffers.at[1], g);
    for (Index c = 0; c < g.channels; ++c) {
      Wide<T> total = K == 1 ? -0.0f : 0.0f;  // adding to -0 keeps the sign of a zero
      point.each_tap(c, [&](Index at, int a, int b) {
        total +=
            Wide<T>(point.down.weight[a] * point.across.weight[b]) * widen(static_cast<const T*>(buffers.at[0])[at]);
      });
      narrow(point.down.at[0] < 0 || point.across.at[0] < 0 ? total + 0 : total,
             static_cast<T*>(buffers.at[2])[point.sample(c)]);
    }
  }
};

// The gradient of the input. Any point may reach any pixel, so this is the one kernel that adds atomically, in
// no fixed order. The sums are float64, since atomics on float32 flush subnormals.
template <class Index, class T, int K>
struct InputGradient {
  using Geometry = SampleGeometry<Index>;

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Point<Index, T, K> point(thread, buffers.at[1], g);
    for (Index c = 0; c < g.channels; ++c) {
      const double gradient = widen(static_cast<const T*>(buffers.at[0])[point.sample(c)]);
      point.each_tap(c, [&](Index at, int a, int b) {
        atomicAdd(static_cast<double*>(buffers.at[2]) + at, point.down.weight[a] * point.across.weight[b] * gradient);
      });
    }
  }
};

template <class Index, class T>
struct Round {
  struct Geometry {
    Index workers;
  };

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry&) {
    narrow(Wide<T>(static_cast<const double*>(buffers.at[0])[thread]), static_cast<T*>(buffers.at[1])[thread]);
  }
};

// The gradient of the grid.
template <class Index, class T, int K>
struct GridGradient {
  using Geometry = SampleGeometry<Index>;

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Point<Index, T, K> point(thread, buffers.at[2], g);
    double along_x = 0, along_y = 0;
    for (Index c = 0; K > 1 && c < g.channels; ++c) {
      const double gradient = widen(static_cast<const T*>(buffers.at[0])[point.sample(c)]);
      point.each_tap(c, [&](Index at, int a, int b) {
        const double product = gradient * widen(static_cast<const T*>(buffers.at[1])[at]);
        along_x += point.down.weight[a] * point.across.slope[b] * product;
        along_y += point.down.slope[a] * point.across.weight[b] * product;
      });
    }
    narrow(Wide<T>(along_x), static_cast<T*>(buffers.at[3])[2 * thread]);
    narrow(Wide<T>(along_y), static_cast<T*>(buffers.at[3])[2 * thread + 1]);
  }
};
