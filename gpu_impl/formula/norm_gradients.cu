// The gradients of a norm's weight and bias, without another pass over its input.
#include "formula/formulas.cuh"

// The whole backward of a norm whose rows are aligned and fit in registers. A team takes many rows in turn, so each
// member sees the same columns again and again, and sums their gradients. A block writes one Pair for each column.
template <class Index, class T, int LANES, int HELD, int CHOICE, bool LOADS_AHEAD>
struct NormRows {
  using R = Real<T>;
  using F = NormGradient<R>;
  using Pair = Pack<R, 2>;
  using Chunks = PerRow<Chunk<T, LANES>, HELD>;
  enum { INPUT, GRADIENT, WEIGHT, OUTPUT, PAIRS };

  struct Geometry {
    Index workers;
    Teams<Index> teams;
    Index elements, columns, has_weight;
    Settings<Index, R> settings;
  };

  struct Thread {
    Seat seat;
    int chunks;    // that it has of each row
    Index offset;  // of the first of them, in the present row
    Chunks input, gradient, weight, next_input, next_gradient;
    R of_weight[HELD][LANES], of_bias[HELD][LANES];
    R total;
    typename F::Sums sums;
  };

  static DEVICE Index apart(int k, const Geometry& g) { return k * LANES * g.teams.members; }
  static DEVICE Index stride(const Geometry& g) { return g.workers * g.teams.per_block * g.columns; }

  static DEVICE void load(Chunks& chunks, const Thread& own, const void* buffer, Index offset, const Geometry& g) {
    const T* const first = kept(static_cast<const T*>(buffer), offset);
#pragma unroll
    for (int k = 0; k < HELD; ++k)
      if (k < own.chunks) chunks.lane[k] = Chunk<T, LANES>::at(stepped(first, k, apart(1, g)));
  }

  static DEVICE void load_row(Thread& own, Index offset, const Buffers& buffers, const Geometry& g) {
    if (offset >= g.elements) return;
    load(own.next_input, own, buffers.at[INPUT], offset, g);
    load(own.next_gradient, own, buffers.at[GRADIENT], offset, g);
    if (LOADS_AHEAD || offset + stride(g) >= g.elements) return;
#pragma unroll
    for (int buffer = INPUT; buffer <= GRADIENT; ++buffer) {
      const T* const later = kept(static_cast<const T*>(buffers.at[buffer]), offset + stride(g));
#pragma unroll
      for (int k = 0; k < HELD; ++k)
        if (k < own.chunks) prefetch(stepped(later, k, apart(1, g)));
    }
  }

  static DEVICE void prepare(Thread& own, Index block, const Buffers& buffers, const Geometry& g) {
    const Index column = own.seat.member * LANES;
    own.chunks = 0, own.offset = (block * g.teams.per_block + own.seat.team) * g.columns + column;
#pragma unroll
    for (int k = 0; k < HELD; ++k) {
      own.chunks += column + apart(k, g) < g.columns;
      Pack<T, LANES> ones;
#pragma unroll
      for (int l = 0; l < LANES; ++l) own.of_weight[k][l] = own.of_bias[k][l] = 0, narrow(R(1), ones.lane[l]);
      own.weight.lane[k] = Chunk<T, LANES>::of(ones);
    }
    if (g.has_weight) load(own.weight, own, buffers.at[WEIGHT], column, g);
    if (LOADS_AHEAD) load_row(own, own.offset, buffers, g);
  }

  // Visits the elements of each chunk that a member has of the present row.
  template <class Work>
  static DEVICE void each_chunk(Thread& own, const Geometry& g, Work work) {
    if (own.offset >= g.elements) return;
#pragma unroll
    for (int k = 0; k < HELD; ++k) {
      if (k >= own.chunks) break;
      R x[LANES], gradients[LANES], weights[LANES];
      own.input.lane[k].widen_to(x), own.gradient.lane[k].widen_to(gradients);
      own.weight.lane[k].widen_to(weights);
      Element<R> chunk[LANES];
#pragma unroll
      for (int l = 0; l < LANES; ++l) chunk[l] = {x[l], gradients[l], weights[l]};
      work(k, chunk);
    }
  }

  static DEVICE void see_row(Thread& own, const Buffers& buffers, const Geometry& g) {
    if (!LOADS_AHEAD) load_row(own, own.offset, buffers, g);
    own.input = own.next_input, own.gradient = own.next_gradient;
    if (LOADS_AHEAD) load_row(own, own.offset + stride(g), buffers, g);
    own.total = 0;
    if (CHOICE == CENTRED)
      each_chunk(own, g, [&](int, const Element<R>* chunk) {
#pragma unroll
        for (int l = 0; l < LANES; ++l) own.total += chunk[l].x;
      });
  }

  static DEVICE typename F::Centre centre_of(const Thread& own, const Geometry& g) {
    return {g.settings.count, own.total};
  }

  static DEVICE void add_row(Thread& own, const Geometry& g) {
    const R mean = F::pivot(CHOICE, centre_of(own, g));
    own.sums = {};
    each_chunk(own, g, [&](int, const Element<R>* chunk) {
#pragma unroll
      for (int l = 0; l < LANES; ++l) F::add(CHOICE, own.sums, mean, chunk[l]);
    });
    if (CHOICE == UNCENTRED) own.sums.gradients = 0;
  }

  static DEVICE void apply(Thread& own, const Buffers& buffers, const Geometry& g) {
    const typename F::Row row = F::finish(CHOICE, centre_of(own, g), own.sums, g.settings.count, g.settings.factor);
    T* const output = kept(static_cast<T*>(buffers.at[OUTPUT]), own.offset);
    each_chunk(own, g, [&](int k, const Element<R>* chunk) {
      R results[LANES];
#pragma unroll
      for (int l = 0; l < LANES; ++l) {
        const Element<R>& e = chunk[l];
        results[l] = F::apply(CHOICE, row, e, 0);
        own.of_weight[k][l] = multiply_add(e.gradient, Norm<R>::normalised(row, e.x), own.of_weight[k][l]);
        if (CHOICE == CENTRED) own.of_bias[k][l] += e.gradient;
      }
      Chunk<T, LANES>::store(stepped(output, k, apart(1, g)), results);
    });
    own.offset += stride(g);
  }

  static DEVICE void run(Index block, const Buffers& buffers, const Geometry& g, char* shared) {
    using Sums = typename F::Sums;
    PerThread<Thread, 1024> threads;
    threads.count = int(g.teams.threads);
    threads.each([&](int thread, Thread& own) { own.seat = g.teams.seat(thread), prepare(own, block, buffers, g); });
    int half = 0;  // rows use two halves of the slots by turns, since an uncentred one has only one barrier
#pragma unroll 1
    for (Index first = block * g.teams.per_block * g.columns; first < g.elements; first += stride(g), half ^= WARP) {
      Sums* const slots = reinterpret_cast<Sums*>(shared);
      threads.each([&](int, Thread& own) { see_row(own, buffers, g); });
      if (CHOICE == CENTRED)
        combine_members(threads, &Thread::total, g.teams, reinterpret_cast<R*>(slots + 2 * WARP), R(0), Plus());
      threads.each([&](int, Thread& own) { add_row(own, g); });
      combine_members(threads, &Thread::sums, g.teams, slots + half, Sums{}, Plus());
      threads.each([&](int, Thread& own) { apply(own, buffers, g); });
    }

    // The teams of the block add up their sums, for one chunk of each member at a time.
    Pair* const staged = reinterpret_cast<Pair*>(shared);
    const int columns = int(g.columns), each_turn = int(g.teams.members) * LANES;
    Pair* const pairs = element(static_cast<Pair*>(buffers.at[PAIRS]), block * columns);
#pragma unroll
    for (int k = 0; k < HELD; ++k) {
      barrier();
      threads.each([&](int thread, Thread& own) {
#pragma unroll
        for (int l = 0; l < LANES; ++l) staged[thread * LANES + l] = {own.of_weight[k][l], own.of_bias[k][l]};
      });
      barrier();
      share<1>(lesser(columns - k * each_turn, each_turn), [&](int column) {
        Pair sum = {};
        for (int team = 0; team < g.teams.per_block; ++team) sum = sum + staged[team * each_turn + column];
        pairs[k * each_turn + column] = sum;
      });
    }
  }
};

// Adds up the gradients of each column's weight and bias. Their terms are the Pairs of NormRows, or else they come of
// a group norm's summaries, which are [sample, channel, piece, part], and its coefficients, which lack the part.
template <class Index, class T>
struct ParameterGradients {
  using R = Real<T>;
  using F = NormGradient<R>;
  using Pair = Pack<R, 2>;
  enum { TERMS, COEFFICIENTS, OF_WEIGHT, OF_BIAS };

  struct Geometry {
    Index workers;
    Teams<Index> teams;
    Index columns, terms, from_summaries, has_bias;
    Divisor<Index> per_plane, parts;  // the summaries of one channel of one sample, and of one piece
  };

  struct Thread {
    Seat seat;
    Pair value;
  };

  static DEVICE Pair term_of(Index column, Index k, const Buffers& buffers, const Geometry& g) {
    if (!g.from_summaries) return static_cast<const Pair*>(buffers.at[TERMS])[k * g.columns + column];
    const Index within_plane = g.per_plane.peel(k);
    const Index number = (k * g.columns + column) * g.per_plane.value + within_plane;
    const auto summary = static_cast<const Summary<F>*>(buffers.at[TERMS])[number];
    const auto row = static_cast<const typename F::Row*>(buffers.at[COEFFICIENTS])[g.parts.quotient(number)];
    const auto sums = F::moved(CENTRED, summary.centre, summary.sums, row.lane[0]);
    return {sums.products * row.lane[1], sums.gradients};
  }

  static DEVICE void run(Index block, const Buffers& buffers, const Geometry& g, char* shared) {
    PerThread<Thread, 1024> threads;
    threads.count = int(g.teams.threads);
    threads.each([&](int thread, Thread& own) {
      own.seat = g.teams.seat(thread), own.value = {};
      const Index column = block * g.teams.per_block + own.seat.team;
      if (column >= g.columns) return;
#pragma unroll 4
      for (Index k = own.seat.member; k < g.terms; k += g.teams.members)
        own.value = own.value + term_of(column, k, buffers, g);
    });
    combine_members(threads, &Thread::value, g.teams, reinterpret_cast<Pair*>(shared), Pair{}, Plus());
    threads.each([&](int, Thread& own) {
      const Index column = block * g.teams.per_block + own.seat.team;
      if (column >= g.columns || own.seat.member != 0) return;
      narrow(own.value.lane[0], static_cast<T*>(buffers.at[OF_WEIGHT])[column]);
      if (g.has_bias) narrow(own.value.lane[1], static_cast<T*>(buffers.at[OF_BIAS])[column]);
    });
  }
};
