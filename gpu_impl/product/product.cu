// Sums of products over a nest of loops: matrix products, convolutions and all their gradients. The loops are grouped
// into the four sides of a batched matrix product, result[batch, row, column] += left[batch, row, term] *
// right[batch, term, column]. No matrix is ever made, since an element's offset is a sum of one part for each side.
// Every size is an argument, so one kernel serves a dtype.
#include "common/threads.cuh"
#include "common/tiles.cuh"

constexpr int SPATIAL = 3;

// Offsets into each tensor, and positions along the spatial axes of the left one.
template <class Index>
struct Offsets {
  Index left, right, result, bias, position[SPATIAL];
};

// The loops of one side, innermost first.
template <class Index, int LOOPS>
struct Side {
  Index count;
  struct {
    Divisor<Index> extent;
    Offsets<Index> step;
  } loops[LOOPS];

  DEVICE Offsets<Index> at(Index number) const {
    Offsets<Index> sum = {};
#pragma unroll
    for (int l = 0; l < LOOPS; ++l) {
      const Index i = loops[l].extent.peel(number);
      if (i == 0) continue;
      const Offsets<Index>& step = loops[l].step;
      sum.left += i * step.left, sum.right += i * step.right, sum.result += i * step.result, sum.bias += i * step.bias;
#pragma unroll
      for (int a = 0; a < SPATIAL; ++a) sum.position[a] += i * step.position[a];
    }
    return sum;
  }
};

// A block owns ROWS by COLUMNS sums, and walks through one part of the terms, TERMS at a time. Each sum takes its terms
// in order. Several parts go to a scratch buffer, in the type of the sums, for SumParts to add up.
template <class Index, class T, int LOOPS>
struct Product {
  using R = Real<T>;
  static constexpr int ROWS = 128, COLUMNS = 64, TERMS = 16;
  static constexpr int QUAD = 4, DOWN = ROWS / (2 * QUAD);  // a thread has two quads of rows, and one of columns
  static constexpr int THREADS = DOWN * COLUMNS / QUAD;

  struct Geometry {
    Index workers;
    Divisor<Index> row_tiles, column_tiles, parts;
    Index part_terms, results, has_right, has_bias;
    Index left_along_terms, right_along_terms, result_along_columns;  // the way in which neighbouring threads go
    Side<Index, LOOPS> batch, rows, columns, terms;
    // A spatial axis of the left tensor is read at (start + the row's position + direction * the term's) / divisor.
    struct {
      Divisor<Index> divisor;
      Index size, stride, start, direction, apart;
    } axes[SPATIAL];
  };

  // What a row or a term adds to the place of an element of the left tensor.
  struct alignas(16) Reach {
    Index offset, coordinate[SPATIAL];
  };

  struct Ends {
    Index result, bias;
  };

  struct Shared {
    alignas(16) R left[TERMS][ROWS + QUAD];  // the spare quad spreads a column over the banks
    alignas(16) R right[TERMS][COLUMNS + QUAD];
    Reach rows[ROWS], terms[THREADS];
    Index right_columns[COLUMNS], right_terms[THREADS];
    Ends row_ends[ROWS], column_ends[COLUMNS];
  };

  struct Totals {
    R sum[2 * QUAD][QUAD];
  };

  // A difference divides evenly only if both sides leave one remainder. Unequal remainders are set so far apart that
  // the coordinate falls outside the axis. A position is negative only where the divisor is 1.
  static DEVICE Reach reach_of(const Offsets<Index>& at, const Geometry& g, bool is_row) {
    Reach reach = {at.left};
#pragma unroll
    for (int a = 0; a < SPATIAL; ++a) {
      const auto& axis = g.axes[a];
      Index whole = at.position[a] + (is_row ? axis.start : 0);
      const Index remainder = axis.divisor.peel(whole), sign = is_row ? 1 : axis.direction;
      reach.offset += sign * whole * axis.stride;
      reach.coordinate[a] = sign * (whole + remainder * axis.apart);
    }
    return reach;
  }

  static DEVICE bool is_inside(const Reach& row, const Reach& term, const Geometry& g) {
    bool inside = true;
#pragma unroll
    for (int a = 0; a < SPATIAL; ++a) inside &= within(row.coordinate[a] + term.coordinate[a], g.axes[a].size);
    return inside;
  }

  // Fills a thread's share of a tile of `lines` rows or columns. All its loads start before the first is needed.
  template <int LINES, class Element>
  static DEVICE void fill(R (&tile)[TERMS][LINES + QUAD], int thread, bool along_terms, int lines, int terms,
                          Element element_at) {
    constexpr int EACH = TERMS * LINES / THREADS;
    const int line = along_terms ? thread / TERMS : thread % LINES, line_step = along_terms ? THREADS / TERMS : 0;
    const int term = along_terms ? thread % TERMS : thread / LINES, term_step = along_terms ? 0 : THREADS / LINES;
    if (line >= lines || term >= terms) return;
    T loaded[EACH];
#pragma unroll
    for (int n = 0; n < EACH; ++n) {
      const int i = line + n * line_step, k = term + n * term_step;
      loaded[n] = element_at(i, k, (i < lines) & (k < terms));
    }
#pragma unroll
    for (int n = 0; n < EACH; ++n) tile[term + n * term_step][line + n * line_step] = widen(loaded[n]);
  }

  // What lies past the last row or column is junk, and makes sums that are never stored.
  static DEVICE void multiply(Totals& totals, const Shared& s, int row, int column, int terms) {
    using Quad = Pack<R, QUAD>;
#pragma unroll 4
    for (int k = 0; k < terms; ++k) {
      const Quad upper = *reinterpret_cast<const Quad*>(&s.left[k][row]);
      const Quad lower = *reinterpret_cast<const Quad*>(&s.left[k][row + ROWS / 2]);
      const Quad across = *reinterpret_cast<const Quad*>(&s.right[k][column]);
#pragma unroll
      for (int i = 0; i < QUAD; ++i)
#pragma unroll
        for (int j = 0; j < QUAD; ++j) {
          totals.sum[i][j] = multiply_add(upper.lane[i], across.lane[j], totals.sum[i][j]);
          totals.sum[QUAD + i][j] = multiply_add(lower.lane[i], across.lane[j], totals.sum[QUAD + i][j]);
        }
    }
  }

  // Tiles hold 0 where a window leaves its tensor, which would make NaN of an infinite weight. So a sum that is NaN is
  // worked out again without those terms.
  static DEVICE R careful_sum(const T* left, const T* right, const Reach& row, Index begin, Index end,
                              const Geometry& g) {
    R sum = 0;
#pragma unroll 1
    for (Index k = begin; k < end && sum == sum; ++k) {
      const Offsets<Index> at = g.terms.at(k);
      const Reach term = reach_of(at, g, false);
      if (is_inside(row, term, g))
        sum = multiply_add(widen(left[row.offset + term.offset]), g.has_right ? widen(right[at.right]) : R(1), sum);
    }
    return sum;
  }

  static DEVICE void run(Index tile, const Buffers& buffers, const Geometry& g, char* shared) {
    Shared& s = *reinterpret_cast<Shared*>(shared);
    const Index first_column = g.column_tiles.peel(tile) * COLUMNS, first_row = g.row_tiles.peel(tile) * ROWS;
    const Index part = g.parts.peel(tile), begin = part * g.part_terms;
    const Index end = lesser<Index>(begin + g.part_terms, g.terms.count);
    const int rows = int(lesser<Index>(g.rows.count - first_row, ROWS));
    const int columns = int(lesser<Index>(g.columns.count - first_column, COLUMNS));
    const Offsets<Index> sample = g.batch.at(tile);
    const T* const left = element(static_cast<const T*>(buffers.at[0]), sample.left);
    const T* const right = element(static_cast<const T*>(buffers.at[1]), sample.right);

    share<1>(rows, [&](int i) {
      const Offsets<Index> at = g.rows.at(first_row + i);
      s.rows[i] = reach_of(at, g, true), s.row_ends[i] = {sample.result + at.result, sample.bias + at.bias};
    });
    share<1>(columns, [&](int j) {
      const Offsets<Index> at = g.columns.at(first_column + j);
      s.right_columns[j] = at.right, s.column_ends[j] = {at.result, at.bias};
    });

    T one;
    narrow(R(1), one);
    PerThread<Totals, THREADS> threads = {};
#pragma unroll 1
    for (Index first = begin; first < end; first += TERMS) {
      // The places of a whole block of terms are worked out at once, so that every thread has one to do.
      const int listed = int((first - begin) & (THREADS - 1)), terms = int(lesser<Index>(end - first, TERMS));
      if (listed == 0)
        share<1>(int(lesser<Index>(end - first, THREADS)), [&](int k) {
          const Offsets<Index> at = g.terms.at(first + k);
          s.terms[k] = reach_of(at, g, false), s.right_terms[k] = at.right;
        });
      barrier();
      threads.each([&](int thread, Totals&) {
        fill<ROWS>(s.left, thread, g.left_along_terms, rows, terms, [&](int i, int k, bool exists) {
          const Reach row = s.rows[i], term = s.terms[listed + k];
          return exists && is_inside(row, term, g) ? load(left, row.offset + term.offset) : T{};
        });
        fill<COLUMNS>(s.right, thread, g.right_along_terms, columns, terms, [&](int j, int k, bool exists) {
          const Index column = s.right_columns[j], term = s.right_terms[listed + k];
          return exists && g.has_right ? load(right, column + term) : one;
        });
      });
      barrier();
      threads.each([&](int thread, Totals& totals) {
        const int row = thread % DOWN * QUAD, column = thread / DOWN * QUAD;
        if (row < rows && column < columns) multiply(totals, s, row, column, terms);
      });
    }

    const auto store = [&](int i, int j, R sum) {
      if (sum != sum) sum = careful_sum(left, right + s.right_columns[j], s.rows[i], begin, end, g);
      const Ends row = s.row_ends[i], column = s.column_ends[j];
      if (g.has_bias && part == 0) sum += widen(static_cast<const T*>(buffers.at[2])[row.bias + column.bias]);
      if (g.parts.value == 1) narrow(sum, static_cast<T*>(buffers.at[3])[row.result + column.result]);
      else static_cast<R*>(buffers.at[3])[part * g.results + row.result + column.result] = sum;
    };

    // The sums pass through the left tile, TERMS columns at a time, so that neighbouring threads store neighbours.
#pragma unroll 1
    for (int first = 0; first < columns; first += TERMS) {
      barrier();
      threads.each([&](int thread, const Totals& totals) {
        const int row = thread % DOWN * QUAD, column = thread / DOWN * QUAD - first;
        if (row >= rows || !within(column, TERMS)) return;
#pragma unroll
        for (int i = 0; i < 2 * QUAD; ++i)
#pragma unroll
          for (int j = 0; j < QUAD; ++j) s.left[column + j][row + i / QUAD * (ROWS / 2) + i % QUAD] = totals.sum[i][j];
      });
      barrier();
      const int width = lesser(columns - first, TERMS);
      share<1>(g.result_along_columns ? rows * TERMS : width * ROWS, [&](int item) {
        const int i = g.result_along_columns ? item / TERMS : item % ROWS;
        const int j = g.result_along_columns ? item % TERMS : item / ROWS;
        if (i < rows && j < width) store(i, first + j, s.left[j][i]);
      });
    }
  }
};

// Adds up the parts of split sums, in order.
template <class Index, class T>
struct SumParts {
  struct Geometry {
    Index workers, parts;
  };

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Real<T>* const parts = static_cast<const Real<T>*>(buffers.at[0]);
    Real<T> sum = 0;
#pragma unroll 8
    for (Index part = 0; part < g.parts; ++part) sum += load(parts, part * g.workers + thread);
    narrow(sum, static_cast<T*>(buffers.at[1])[thread]);
  }
};
