// Runs a formula of formulas.cuh over rows. A team loads its row in batches of HELD chunks for each member, merges its
// members' summaries, and writes the results. It writes the last batch first, since that is still in registers, so a
// row of one batch is read only once.
//
// A chunk is LANES adjacent elements. They lie along the row, or ACROSS that many rows. Along a row that starts or ends
// between two chunks, the members take the elements at its edges one at a time.
//
// A row that is cut into parts takes three launches: from elements to summaries, from those to coefficients, and from
// those and the elements to results.
#include "formula/formulas.cuh"

// How the weight and the bias change along a run: not at all, from chunk to chunk, or from element to element.
// The last needs a weight.
enum { FIXED, BY_CHUNK, BY_LANE };

// What a launch does. A kernel for ANY stage is told by its Geometry, and one for a single stage needs fewer registers.
enum { WHOLE, SUMMARISE, MERGE, APPLY, ANY };

template <class Index, template <class> class Of, class T, int LANES, int HELD, bool ACROSS, int PARAMETERS, int STAGE>
struct Sweep {
  using R = Real<T>;
  using F = Of<R>;
  using Centre = typename F::Centre;
  using Sums = typename F::Sums;
  using Row = typename F::Row;
  using Parameter = typename F::template Parameter<T>;
  static constexpr int ROWS = ACROSS ? LANES : 1, ALONG = ACROSS ? 1 : LANES;  // the shape of a chunk
  enum { INPUT, GRADIENT, WEIGHT, BIAS, OUTPUT, SUMMARIES, COEFFICIENTS };    // the buffers

  struct Geometry {
    Index workers;
    Teams<Index> teams;
    Index runs, length, part_length, parts;
    Index stage, copies;  // so many copies of each row's coefficients are written
    Index has_weight, has_bias;
    Divisor<Index> repeat;     // how many elements of a run share a weight and a bias
    Places<Index> step, lane;  // from one element of a run to the next, and from one row of a chunk to the next
    Settings<Index, R> settings;
    Loops<Index> loops;
  };

  struct Thread {
    Seat seat;
    bool is_active;
    Places<Index> at;
    Index begin, end, position;  // of the run's chunks, and of this member's first in the batch that it holds
    int head, edges;             // how many elements come before the chunks, and how many lie outside them
    Chunk<T, LANES> input[HELD], gradient[HELD];
    R weight[ROWS], bias[ROWS];  // if they are fixed
    PerRow<Centre, ROWS> centres, earlier;
    PerRow<Sums, ROWS> sums;
  };

  static DEVICE bool is_stage(int stage, const Geometry& g) { return stage == (STAGE == ANY ? g.stage : STAGE); }

  static DEVICE R parameter(const Buffers& buffers, int buffer, bool is_present, Index offset) {
    return is_present ? widen(*element(static_cast<const Parameter*>(buffers.at[buffer]), offset)) : buffer == WEIGHT;
  }

  static DEVICE void find_run(Thread& own, Index run, const Buffers& buffers, const Geometry& g) {
    own.is_active = run < g.runs;
    own.at = g.loops.at(own.is_active ? run : 0);
    const Index begin = own.at.part * g.part_length;
    const Index length = own.is_active ? lesser(g.length - begin, g.part_length) : 0;
    own.head = 0;
    if constexpr (ALONG > 1) {
      const T* const lead = static_cast<const T*>(buffers.at[F::READS_INPUT ? INPUT : OUTPUT]);
      const int skew = skew_of<ALONG>(lead + ((F::READS_INPUT ? own.at.input : own.at.output) + begin));
      own.head = int(lesser<Index>(-skew & (ALONG - 1), length));
    }
    own.begin = begin + own.head, own.end = own.begin + ((length - own.head) & -ALONG);
    own.edges = int(length - (own.end - own.begin)), own.position = own.begin + own.seat.member * ALONG;
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      own.centres.lane[row] = F::none(), own.sums.lane[row] = {};
      if constexpr (PARAMETERS == FIXED) {
        own.weight[row] = parameter(buffers, WEIGHT, g.has_weight, own.at.weight + row * g.lane.weight);
        own.bias[row] = parameter(buffers, BIAS, g.has_bias, own.at.bias + row * g.lane.bias);
      }
    }
  }

  static DEVICE Index apart(int chunks, const Geometry& g) { return chunks * ALONG * g.teams.members; }
  static DEVICE bool holds(const Thread& own, int k, const Geometry& g) { return apart(k, g) < own.end - own.position; }
  static DEVICE Index along(Index position, Index step) { return ALONG > 1 ? position : position * step; }

  static DEVICE Index edge_position(const Thread& own, int edge) {
    return edge - own.head + (edge < own.head ? own.begin : own.end);
  }

  static DEVICE const T* input_at(const Thread& own, Index position, const Buffers& buffers, const Geometry& g) {
    return kept(static_cast<const T*>(buffers.at[INPUT]), own.at.input + along(position, g.step.input));
  }

  static DEVICE const T* gradient_at(const Thread& own, Index position, const Buffers& buffers, const Geometry& g) {
    return kept(static_cast<const T*>(buffers.at[GRADIENT]), own.at.gradient + along(position, g.step.gradient));
  }

  static DEVICE void load_batch(Thread& own, const Buffers& buffers, const Geometry& g) {
    const T* const input = F::READS_INPUT ? input_at(own, own.position, buffers, g) : nullptr;
    const T* const gradient = F::READS_GRADIENT ? gradient_at(own, own.position, buffers, g) : nullptr;
#pragma unroll
    for (int k = 0; k < HELD; ++k) {
      if (!holds(own, k, g)) continue;
      if (F::READS_INPUT) own.input[k] = Chunk<T, LANES>::at(stepped(input, k, along(apart(1, g), g.step.input)));
      if (F::READS_GRADIENT)
        own.gradient[k] = Chunk<T, LANES>::at(stepped(gradient, k, along(apart(1, g), g.step.gradient)));
    }
  }

  // These loads are plain, so that the compiler drops the ones that a pass does not use.
  template <int N>
  static DEVICE void moving_parameter(R* values, int buffer, bool is_present, Index start, Index step, Index position,
                                      const Buffers& buffers, const Geometry& g) {
    if constexpr (PARAMETERS == BY_LANE && N > 1) {
      const Parameter* const place = static_cast<const Parameter*>(buffers.at[buffer]) + (start + position);
      const Pack<u32, 4> words = is_present ? *reinterpret_cast<const Pack<u32, 4>*>(place) : Pack<u32, 4>{};
      Pack<Parameter, N> chunk;
      memcpy(&chunk, &words, sizeof(chunk));
      widen_into(values, chunk);
    } else {
      const R value = parameter(buffers, buffer, is_present, start + g.repeat.quotient(position) * step);
#pragma unroll
      for (int l = 0; l < N; ++l) values[l] = value;
    }
  }

  template <int N>
  static DEVICE Pack<Element<R>, N> elements(const Chunk<T, N>& input, const Chunk<T, N>& gradient, const Thread& own,
                                             Index position, const Buffers& buffers, const Geometry& g) {
    R x[N] = {}, gradients[N] = {}, weights[N], biases[N];
    if constexpr (F::READS_INPUT) input.widen_to(x);
    if constexpr (F::READS_GRADIENT) gradient.widen_to(gradients);
    if constexpr (PARAMETERS == FIXED) {
#pragma unroll
      for (int l = 0; l < N; ++l) weights[l] = own.weight[l % ROWS], biases[l] = own.bias[l % ROWS];
    } else {
      const bool has_weight = PARAMETERS == BY_LANE || g.has_weight;
      moving_parameter<N>(weights, WEIGHT, has_weight, own.at.weight, g.step.weight, position, buffers, g);
      moving_parameter<N>(biases, BIAS, g.has_bias, own.at.bias, g.step.bias, position, buffers, g);
    }
    Pack<Element<R>, N> chunk;
#pragma unroll
    for (int l = 0; l < N; ++l) chunk.lane[l] = {x[l], gradients[l], weights[l], biases[l]};
    return chunk;
  }

  static DEVICE Pack<Element<R>, LANES> held(const Thread& own, int k, const Buffers& buffers, const Geometry& g) {
    return elements(own.input[k], own.gradient[k], own, own.position + apart(k, g), buffers, g);
  }

  static DEVICE Element<R> at_edge(const Thread& own, int edge, const Buffers& buffers, const Geometry& g) {
    const Index position = edge_position(own, edge);
    Chunk<T, 1> input, gradient;
    if (F::READS_INPUT) input = Chunk<T, 1>::at(input_at(own, position, buffers, g));
    if (F::READS_GRADIENT) gradient = Chunk<T, 1>::at(gradient_at(own, position, buffers, g));
    return elements(input, gradient, own, position, buffers, g).lane[0];
  }

  // Visits each element that a member holds, with its row, and returns how many it has of one row. The edges come
  // first, so that they are loaded while the batch is on its way.
  template <class Work>
  static DEVICE int each_held(const Thread& own, int edges, const Buffers& buffers, const Geometry& g, Work work) {
    int count = 0;
    if constexpr (ALONG > 1) {
#pragma unroll 1
      for (int edge = own.seat.member; edge < edges; edge += int(g.teams.members))
        work(0, at_edge(own, edge, buffers, g)), ++count;
#pragma unroll
    }
    for (int k = 0; k < HELD; ++k) {
      if (!holds(own, k, g)) break;
      const Pack<Element<R>, LANES> chunk = held(own, k, buffers, g);
#pragma unroll
      for (int l = 0; l < LANES; ++l) work(l % ROWS, chunk.lane[l]);
      count += ALONG;
    }
    return count;
  }

  // A loop over this is unrolled, so the choice is a constant in each copy of the formula. Later ones count as 0.
  static DEVICE bool is_chosen(int choice, const Geometry& g) {
    return choice == (g.settings.choice < F::CHOICES ? g.settings.choice : 0);
  }

  static DEVICE void summarise_batch(Thread& own, int edges, const Buffers& buffers, const Geometry& g) {
    own.earlier = own.centres;
    const int count = each_held(own, edges, buffers, g, [&](int row, const Element<R>& e) {
      F::see(own.centres.lane[row], e);
    });
    if constexpr (F::PASSES == 2) {
      R pivots[ROWS];
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        F::count(own.centres.lane[row], R(count));
        pivots[row] = F::pivot(int(g.settings.choice), own.centres.lane[row]);
        own.sums.lane[row] = F::moved(int(g.settings.choice), own.earlier.lane[row], own.sums.lane[row], pivots[row]);
      }
#pragma unroll
      for (int choice = 0; choice < F::CHOICES; ++choice)
        if (is_chosen(choice, g))
          each_held(own, edges, buffers, g, [&](int row, const Element<R>& e) {
            F::add(choice, own.sums.lane[row], pivots[row], e);
          });
    }
  }

  static DEVICE void merge_parts(Thread& own, const Buffers& buffers, const Geometry& g) {
    const auto* const parts = element(static_cast<const Summary<F>*>(buffers.at[SUMMARIES]), own.at.row * g.parts);
    Centre& centre = own.centres.lane[0];
#pragma unroll 4
    for (Index k = own.seat.member; k < own.end; k += g.teams.members) centre = F::combine(centre, parts[k].centre);
    if constexpr (F::PASSES == 2) {
#pragma unroll 4
      for (Index k = own.seat.member; k < own.end; k += g.teams.members) {
        const int choice = int(g.settings.choice);
        Sums sums = F::moved(choice, parts[k].centre, parts[k].sums, F::pivot(choice, centre));
        if constexpr (F::WEIGHS_SUMMARIES) {
          const Index offset = own.at.weight + g.repeat.quotient(k) * g.step.weight;
          sums = F::weighted(sums, parameter(buffers, WEIGHT, g.has_weight, offset));
        }
        own.sums.lane[0] = own.sums.lane[0] + sums;
      }
    }
  }

  static DEVICE void summarise(Thread& own, const Buffers& buffers, const Geometry& g) {
    if constexpr (LANES == 1)
      if (is_stage(MERGE, g)) return merge_parts(own, buffers, g);
#pragma unroll 1
    for (int edges = own.edges;; edges = 0, own.position += apart(HELD, g)) {
      load_batch(own, buffers, g);
      summarise_batch(own, edges, buffers, g);
      if (!holds(own, HELD, g)) break;
    }
  }

  static DEVICE void apply(Thread& own, const Row (&rows)[ROWS], bool is_loaded, const Buffers& buffers,
                           const Geometry& g) {
    T* const output = static_cast<T*>(buffers.at[OUTPUT]);
    const Index stride = apart(is_loaded ? -HELD : HELD, g);
    if (!is_loaded) load_batch(own, buffers, g);
    if constexpr (ALONG > 1) {
#pragma unroll 1
      for (int edge = own.seat.member; edge < own.edges; edge += int(g.teams.members)) {
        const R result = F::apply(int(g.settings.choice), rows[0], at_edge(own, edge, buffers, g), g.settings.factor);
        narrow(result, output[own.at.output + edge_position(own, edge)]);
      }
#pragma unroll 1
    }
    while (true) {
      T* const first = kept(output, own.at.output + along(own.position, g.step.output));
#pragma unroll
      for (int choice = 0; choice < F::CHOICES; ++choice) {
        if (!is_chosen(choice, g)) continue;
#pragma unroll
        for (int k = 0; k < HELD; ++k) {
          if (!holds(own, k, g)) break;
          const Pack<Element<R>, LANES> chunk = held(own, k, buffers, g);
          R results[LANES];
#pragma unroll
          for (int l = 0; l < LANES; ++l)
            results[l] = F::apply(choice, rows[l % ROWS], chunk.lane[l], g.settings.factor);
          Chunk<T, LANES>::store(stepped(first, k, along(apart(1, g), g.step.output)), results);
        }
      }
      own.position += stride;
      if (!within(own.position - own.begin, own.end - own.begin)) break;
      load_batch(own, buffers, g);
    }
  }

  static DEVICE void write(Thread& own, const Buffers& buffers, const Geometry& g) {
    const auto& centres = own.centres.lane;
    const auto& sums = own.sums.lane;
    if (F::PASSES > 0 && is_stage(SUMMARISE, g)) {
      if (own.seat.member == 0)
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
          const Index number = (own.at.row + row * g.lane.row) * g.parts + own.at.part;
          Summary<F>& stored = static_cast<Summary<F>*>(buffers.at[SUMMARIES])[number];
          stored.centre = centres[row];
          if constexpr (F::PASSES == 2) stored.sums = sums[row];
        }
    } else if constexpr (!F::APPLIES) {
      if (own.seat.member != 0) return;
      R results[ROWS];
#pragma unroll
      for (int row = 0; row < ROWS; ++row) results[row] = F::result(centres[row], sums[row], g.settings.factor);
      Chunk<T, ROWS>::store(static_cast<T*>(buffers.at[OUTPUT]) + own.at.output, results);
    } else {
      Row rows[ROWS] = {};
      if constexpr (F::PASSES > 0) {
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
          Row* const stored = static_cast<Row*>(buffers.at[COEFFICIENTS]) + own.at.row + row * g.lane.row;
          const Settings<Index, R>& s = g.settings;
          if (is_stage(APPLY, g)) rows[row] = *stored;
          else rows[row] = F::finish(int(s.choice), centres[row], sums[row], s.count, s.factor);
          if (is_stage(APPLY, g)) continue;
#pragma unroll 1
          for (Index copy = own.seat.member; copy < g.copies; copy += g.teams.members) stored[copy] = rows[row];
        }
      }
      if (!is_stage(MERGE, g)) apply(own, rows, F::PASSES > 0 && is_stage(WHOLE, g), buffers, g);
    }
  }

  static DEVICE void run(Index block, const Buffers& buffers, const Geometry& g, char* shared) {
    PerThread<Thread, 1024> threads;
    threads.count = int(g.teams.threads);
    // The L2 cache still has what was summarised last.
    if (F::PASSES > 0 && is_stage(APPLY, g)) block = g.workers - 1 - block;
    threads.each([&](int thread, Thread& own) {
      own.seat = g.teams.seat(thread);
      find_run(own, block * g.teams.per_block + own.seat.team, buffers, g);
    });
    if constexpr (F::PASSES > 0)
      if (!is_stage(APPLY, g)) {
        threads.each([&](int, Thread& own) { summarise(own, buffers, g); });
        merge_members<F>(threads, g.teams, int(g.settings.choice), shared);
      }
    threads.each([&](int, Thread& own) {
      if (own.is_active) write(own, buffers, g);
    });
  }
};
