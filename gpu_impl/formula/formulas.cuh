// What each op computes, for sweep.cu. A formula boils a row down to a Summary. It then gives one `result` for the row,
// or it `finish`es the Summary into a Row of coefficients and `apply`s those to each element.
//
// A Summary takes two passes over any share of the row. The first lets the Centre `see` each element, which gives a
// pivot: the peak or the mean. The second `add`s terms about that pivot to the Sums. Shares are merged by combining
// their Centres, and adding their Sums once those are `moved` to the common pivot.
#pragma once
#include "formula/functions.cuh"
#include "formula/teams.cuh"

template <class R>
struct Element {
  R x, gradient, weight, bias;
};

template <class Index, class R>
struct Settings {
  Index choice;             // among the formula's CHOICES
  Number<R> count, factor;  // the elements of a row, and whatever else the formula needs
};

template <class F, bool HAS_SUMS = F::PASSES == 2>
struct Summary {
  typename F::Centre centre;
  typename F::Sums sums;
};

template <class F>
struct Summary<F, false> {
  typename F::Centre centre;
};

// The defaults. As they stand, they total a row in its Centre.
template <class R>
struct Formula {
  static constexpr bool READS_INPUT = true, READS_GRADIENT = false, APPLIES = true, WEIGHS_SUMMARIES = false;
  static constexpr int PASSES = 1, CHOICES = 1;
  template <class T> using Parameter = T;  // the type of the weight and the bias
  using Centre = R;
  using Sums = R;
  using Row = Pack<R, 4>;

  static DEVICE R none() { return 0; }
  static DEVICE void see(R& total, const Element<R>& e) { total += e.x; }
  template <class Centre> static DEVICE void count(Centre&, R) {}
  template <class Centre> static DEVICE Centre combine(const Centre& a, const Centre& b) { return a + b; }
};

template <class R>
struct Elementwise : Formula<R> {
  static constexpr int PASSES = 0;
};

template <class R>
struct Total : Formula<R> {
  static constexpr bool APPLIES = false;

  static DEVICE R result(R total, R, R divisor) { return total / divisor; }
};

// The gradient of a total comes in as the weight, since it is broadcast.
template <class R>
struct TotalGradient : Elementwise<R> {
  static constexpr bool READS_INPUT = false;

  static DEVICE R apply(int, const Pack<R, 4>&, const Element<R>& e, R factor) { return e.weight * factor; }
};

enum { SOFTMAX, LOG_SOFTMAX, MASKED_SOFTMAX };  // the last gives zeros for a row that is all minus infinity

template <class R>
struct Softmax : Formula<R> {
  static constexpr int PASSES = 2, CHOICES = 2;
  using Row = Pack<R, 4>;

  // The peak stays finite in a share that is all minus infinity, so that its sum is 0 and not NaN.
  static DEVICE R none() { return lowest<R>(); }
  static DEVICE void see(R& peak, const Element<R>& e) { peak = maximum(peak, e.x); }
  static DEVICE R combine(R a, R b) { return maximum(a, b); }
  static DEVICE R pivot(int, R peak) { return peak; }
  static DEVICE void add(int, R& sum, R peak, const Element<R>& e) { sum += flushed_exponential(e.x - peak); }
  static DEVICE R moved(int, R peak, R sum, R higher) { return sum * flushed_exponential(peak - higher); }

  static DEVICE Row finish(int choice, R peak, R sum, R, R) {
    if (choice == LOG_SOFTMAX) return {peak, logarithm(sum)};
    return {peak, choice == MASKED_SOFTMAX && sum == 0 ? 0 : reciprocal(sum)};
  }

  static DEVICE R apply(int choice, const Row& row, const Element<R>& e, R) {
    const R shifted = e.x - row.lane[0];
    return choice == LOG_SOFTMAX ? shifted - row.lane[1] : exponential(shifted) * row.lane[1];
  }
};

template <class R>
struct SoftmaxGradient : Softmax<R> {
  static constexpr bool READS_GRADIENT = true;
  using Row = Pack<R, 4>;
  static constexpr R SHRUNK = 0x1p-40;

  // The terms weight the gradients, unless it is a logarithm. They are not yet divided by their sum, so the weighted
  // sum can overflow where the mean would not. A SHRUNK copy of it serves then.
  struct Sums {
    R terms, gradients, shrunk;

    DEVICE Sums operator+(const Sums& b) const { return {terms + b.terms, gradients + b.gradients, shrunk + b.shrunk}; }
  };

  static DEVICE void add(int choice, Sums& sums, R peak, const Element<R>& e) {
    if (choice == LOG_SOFTMAX) {
      sums.terms += flushed_exponential(e.x - peak), sums.gradients += e.gradient;
    } else {
      const R term = exponential(e.x - peak), weighted = e.gradient * term;
      sums = {sums.terms + term, sums.gradients + weighted, multiply_add(weighted, SHRUNK, sums.shrunk)};
    }
  }

  static DEVICE Sums moved(int choice, R peak, const Sums& sums, R higher) {
    const R factor = exponential(peak - higher);
    return {sums.terms * factor, sums.gradients * (choice == LOG_SOFTMAX ? 1 : factor), sums.shrunk * factor};
  }

  static DEVICE Row finish(int choice, R peak, const Sums& sums, R, R) {
    const R inverse = reciprocal(sums.terms);
    if (choice == LOG_SOFTMAX) return {peak, inverse, sums.gradients};
    const bool is_finite = sums.gradients * 0 == 0;
    return {peak, inverse, is_finite ? sums.gradients * inverse : sums.shrunk * inverse * (1 / SHRUNK)};
  }

  static DEVICE R apply(int choice, const Row& row, const Element<R>& e, R) {
    const R y = exponential(e.x - row.lane[0]) * row.lane[1];
    return choice == LOG_SOFTMAX ? multiply_add(-y, row.lane[2], e.gradient) : y * (e.gradient - row.lane[2]);
  }
};

// The gradient of attention's scores, from its probabilities and their gradient.
template <class R>
struct ScoreGradient : Formula<R> {
  static constexpr bool READS_GRADIENT = true;

  static DEVICE void see(R& total, const Element<R>& e) { total = multiply_add(e.x, e.gradient, total); }
  static DEVICE Pack<R, 4> finish(int, R total, R, R, R) { return {total}; }

  static DEVICE R apply(int, const Pack<R, 4>& row, const Element<R>& e, R scale) {
    return e.x * (e.gradient - row.lane[0]) * scale;
  }
};

enum { CENTRED, UNCENTRED };  // whether the mean is subtracted, or taken as 0

template <class R>
struct Mass {
  R count, total;

  DEVICE Mass operator+(const Mass& b) const { return {count + b.count, total + b.total}; }
};

// The Sums are the squared distances from the mean. Moving them is the update of Chan, Golub and LeVeque.
template <class R>
struct Moments : Formula<R> {
  static constexpr int PASSES = 2;
  using Centre = Mass<R>;

  static DEVICE Centre none() { return {}; }
  static DEVICE void see(Centre& centre, const Element<R>& e) { centre.total += e.x; }
  static DEVICE void count(Centre& centre, R more) { centre.count += more; }

  static DEVICE R pivot(int choice, const Centre& centre) {
    return choice == UNCENTRED ? 0 : centre.total * reciprocal(maximum(centre.count, R(1)));
  }

  static DEVICE void add(int, R& squares, R mean, const Element<R>& e) {
    squares = multiply_add(e.x - mean, e.x - mean, squares);
  }

  static DEVICE R moved(int choice, const Centre& centre, R squares, R mean) {
    const R apart = pivot(choice, centre) - mean;
    return multiply_add(apart * centre.count, apart, squares);
  }
};

template <class R>
struct Variance : Moments<R> {
  static constexpr bool APPLIES = false;

  static DEVICE R result(const Mass<R>&, R squares, R freedom) { return squares / freedom; }
};

// The gradient of a variance comes in as the weight too.
template <class R>
struct VarianceGradient : Formula<R> {
  static DEVICE Pack<R, 4> finish(int, R total, R, R count, R) { return {total / count}; }

  static DEVICE R apply(int, const Pack<R, 4>& row, const Element<R>& e, R factor) {
    return e.weight * factor * (e.x - row.lane[0]);
  }
};

template <class R>
struct Norm : Moments<R> {
  using Row = Pack<R, 4>;

  static DEVICE Row finish(int choice, const Mass<R>& centre, R squares, R count, R eps) {
    return {Moments<R>::pivot(choice, centre), inverse_root(multiply_add(squares, reciprocal(count), eps))};
  }

  static DEVICE R normalised(const Row& row, R x) { return (x - row.lane[0]) * row.lane[1]; }

  static DEVICE R apply(int, const Row& row, const Element<R>& e, R) {
    return multiply_add(normalised(row, e.x), e.weight, e.bias);
  }
};

template <class R>
struct NormGradient : Moments<R> {
  static constexpr bool READS_GRADIENT = true, WEIGHS_SUMMARIES = true;
  using Row = Pack<R, 4>;
  using Centre = Mass<R>;

  struct Sums {
    R squares, gradients, products;  // the last two of gradient * weight, and of that times the distance from the mean

    DEVICE Sums operator+(const Sums& b) const {
      return {squares + b.squares, gradients + b.gradients, products + b.products};
    }
  };

  static DEVICE void add(int choice, Sums& sums, R mean, const Element<R>& e) {
    const R gradient = e.gradient * e.weight;
    Moments<R>::add(choice, sums.squares, mean, e);
    sums.gradients += gradient, sums.products = multiply_add(gradient, e.x - mean, sums.products);
  }

  static DEVICE Sums moved(int choice, const Centre& centre, const Sums& sums, R mean) {
    if (choice == UNCENTRED) return {sums.squares, 0, sums.products};
    const R products = multiply_add(Moments<R>::pivot(choice, centre) - mean, sums.gradients, sums.products);
    return {Moments<R>::moved(choice, centre, sums.squares, mean), sums.gradients, products};
  }

  static DEVICE Sums weighted(const Sums& sums, R weight) {
    return {sums.squares, sums.gradients * weight, sums.products * weight};
  }

  static DEVICE Row finish(int choice, const Centre& centre, const Sums& sums, R count, R eps) {
    Row row = Norm<R>::finish(choice, centre, sums.squares, count, eps);
    row.lane[2] = choice == UNCENTRED ? 0 : sums.gradients * reciprocal(count);
    row.lane[3] = sums.products * row.lane[1] * reciprocal(count);
    return row;
  }

  static DEVICE R apply(int, const Row& row, const Element<R>& e, R) {
    const R centred = multiply_add(e.gradient, e.weight, -row.lane[2]);
    return row.lane[1] * multiply_add(-Norm<R>::normalised(row, e.x), row.lane[3], centred);
  }
};

// Sums down the columns of a norm. The first two coefficients of each row come in as the weight and the bias.
template <class R>
struct WeightGradient : Total<R> {
  static constexpr bool READS_GRADIENT = true;
  template <class T> using Parameter = R;

  static DEVICE void see(R& total, const Element<R>& e) {
    total = multiply_add(e.gradient, (e.x - e.weight) * e.bias, total);
  }
};

enum { GELU, TANH_GELU, SILU };

// Each activation is x times a gate. (1 + tanh(u)) / 2 is the sigmoid of 2u.
template <class R>
struct Activation : Elementwise<R> {
  static constexpr int CHOICES = 3;
  static constexpr R LINEAR = 1.59576912160573071176, CUBIC = 1.59576912160573071176 * 0.044715;  // of 2u

  static DEVICE R gate(int choice, R x) {
    if (choice == GELU) return multiply_add(R(0.5), error_function(x * R(0.70710678118654752440)), R(0.5));
    return sigmoid(choice == SILU ? x : x * multiply_add(CUBIC, x * x, LINEAR));
  }

  static DEVICE R apply(int choice, const Pack<R, 4>&, const Element<R>& e, R) { return e.x * gate(choice, e.x); }
};

template <class R>
struct ActivationGradient : Activation<R> {
  static constexpr bool READS_GRADIENT = true;
  using Forward = Activation<R>;

  static DEVICE R apply(int choice, const Pack<R, 4>&, const Element<R>& e, R) {
    const R gate = Forward::gate(choice, e.x);
    R slope = choice == GELU ? R(0.39894228040143267794) * flushed_exponential(R(-0.5) * e.x * e.x) : gate * (1 - gate);
    if (choice == TANH_GELU) slope *= multiply_add(3 * Forward::CUBIC, e.x * e.x, R(Forward::LINEAR));
    return e.gradient * multiply_add(e.x, slope, gate);
  }
};

// Something for each of a thread's rows.
template <class T, int N>
struct PerRow {
  T lane[N];
};

// Merges the summaries of each team's members.
// A thread has `centres` and `sums` PerRow, and room for `earlier` centres.
template <class F, class Index, class Thread, int MOST>
DEVICE void merge_members(PerThread<Thread, MOST>& threads, const Teams<Index>& teams, int choice, char* shared) {
  using Centres = decltype(Thread::centres);
  using Sums = decltype(Thread::sums);
  constexpr int ROWS = sizeof(Centres) / sizeof(typename F::Centre);
  if (teams.members == 1) return;
  Centres none, *const of_centres = reinterpret_cast<Centres*>(shared);
#pragma unroll
  for (auto& each : none.lane) each = F::none();
  threads.each([](int, Thread& own) { own.earlier = own.centres; });
  combine_members(threads, &Thread::centres, teams, of_centres, none, [](Centres a, const Centres& b) {
#pragma unroll
    for (int row = 0; row < ROWS; ++row) a.lane[row] = F::combine(a.lane[row], b.lane[row]);
    return a;
  });
  if constexpr (F::PASSES == 2) {
    threads.each([&](int, Thread& own) {
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        const auto pivot = F::pivot(choice, own.centres.lane[row]);
        own.sums.lane[row] = F::moved(choice, own.earlier.lane[row], own.sums.lane[row], pivot);
      }
    });
    Sums* const of_sums = reinterpret_cast<Sums*>(of_centres + threads.count / WARP * teams.width());
    combine_members(threads, &Thread::sums, teams, of_sums, Sums{}, [](Sums a, const Sums& b) {
#pragma unroll
      for (int row = 0; row < ROWS; ++row) a.lane[row] = a.lane[row] + b.lane[row];
      return a;
    });
  }
}
