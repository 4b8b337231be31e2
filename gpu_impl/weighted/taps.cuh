// What the kernels of weighted sums share. Each adds along the width, then the depth, then the height.
#pragma once
#include "common/memory.cuh"
#include "common/numbers.cuh"

// A row of the table: the weights of K adjacent inputs, all within their axis.
template <class R, int K>
struct alignas(16) Taps {
  union {
    i32 first;
    R word;
  };
  R weight[K];
};

template <class R, int N>
struct Sums {
  R lane[N] = {};

  DEVICE void add(R weight, const Sums& terms) {
#pragma unroll
    for (int n = 0; n < N; ++n) lane[n] = multiply_add(weight, terms.lane[n], lane[n]);
  }

  // A weight of 0 only fills a row of the table up, and must not make NaN of an infinity.
  DEVICE void add_unless_zero(R weight, const Sums& terms) {
#pragma unroll
    for (int n = 0; n < N; ++n)
      if (weight != 0) lane[n] = multiply_add(weight, terms.lane[n], lane[n]);
  }

  // Makes `alarm` NaN if any sum is, with half an instruction for each. A false alarm, from huge sums, costs only time.
  DEVICE void watch(R& alarm) const {
#pragma unroll
    for (int n = 0; n < N; n += 2) alarm = multiply_add(lane[n], lane[lesser(n + 1, N - 1)], alarm);
  }
};

// The table of one axis. An axis that the op lacks has no taps.
template <class R, int K>
struct Weights {
  using Row = Taps<R, K + !K>;
  const Row* row;

  template <class Index>
  DEVICE Weights(const Buffers& buffers, Index table, Index o)
      : row(reinterpret_cast<const Row*>(buffers.table + table) + o) {}

  DEVICE Row taps() const { return K ? load(row) : Row{}; }

  // Sums as the kernels do, but skips an infinity or a NaN whose weight is 0. Testing each weight costs more than the
  // sum does, so the kernels come here only once they have made a NaN.
  template <class Term>
  DEVICE R careful_sum(int later, Term term) const {
    if constexpr (K == 0) return term(0);
    R sum = 0;
#pragma unroll 1
    for (int k = 0; k < K; ++k) {
      const R weight = row[later].weight[k], value = term(row[later].first + k);
      sum = multiply_add(weight, weight == 0 && value - value != 0 ? 0 : value, sum);
    }
    return sum;
  }
};

// Sums the output that lies `later` rows below that of `rows`. `input` takes a layer, a row and a column.
template <class R, int HEIGHT, int DEPTH, int WIDTH, class Input>
DEVICE R careful_sum(const Weights<R, HEIGHT>& rows, int later, const Weights<R, DEPTH>& layers,
                     const Weights<R, WIDTH>& columns, Input input) {
  return rows.careful_sum(later, [&](int y) {
    return layers.careful_sum(0, [&](int z) {
      return columns.careful_sum(0, [&](int x) { return R(input(z, y, x)); });
    });
  });
}

// Walks down a strip of one output column. It sums each input row once, and keeps the last K sums in a ring, so the
// work grows with a window's side and not with its area. The first input of an output never lies before that of the one
// above it. `next_row` sums the input rows in turn, from the first of `down` on, and `emit` takes the outputs in turn.
template <class R, int K, class Total>
struct Strip {
  const Taps<R, K>* coming;
  Taps<R, K> down;
  int left, row;  // the outputs to come, and the first input row of the ring
  R alarm = 0;
  Total ring[K];

  DEVICE Strip(const Weights<R, K>& weights, int count)
      : coming(weights.row), down(weights.taps()), left(count), row(down.first - K) {}

  template <class NextRow, class Emit>
  DEVICE void walk(NextRow next_row, Emit emit) {
    while (turn<0>(next_row, emit)) {}
  }

  // One turn of the ring, unrolled so that the ring stays in registers. It returns false after the last output.
  template <int NEWEST, class NextRow, class Emit>
  DEVICE bool turn(NextRow& next_row, Emit& emit) {
    ring[NEWEST] = next_row(), ++row;
#pragma unroll 1
    while (down.first == row) {
      Total total;
#pragma unroll
      for (int k = 0; k < K; ++k) total.add(down.weight[k], ring[(NEWEST + 1 + k) % K]);
      down = load(++coming);  // the table has a spare row at its end
      total.watch(alarm);
      emit(total);
      if (--left == 0) return false;
    }
    if constexpr (NEWEST + 1 < K) return turn<NEWEST + 1>(next_row, emit);
    return true;
  }
};
