// The steps of attention that are neither products nor a softmax. Each thread has one element of a dense result.
#include "formula/functions.cuh"
#include "formula/teams.cuh"

// Copies a tensor to or from the type of its arithmetic.
template <class Index, class From, class To>
struct Convert {
  struct Geometry {
    Index workers;
    Loops<Index> loops;
  };

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Real<From> value = widen(static_cast<const From*>(buffers.at[0])[g.loops.at(thread).input]);
    narrow(value, static_cast<To*>(buffers.at[1])[thread]);
  }
};

// Scales the scores in place, and adds the mask. What a causal or a boolean mask hides has minus infinity added.
template <class Index, class T>
struct MaskScores {
  using R = Real<T>;
  enum { NONE, CAUSAL, BOOLEAN, OF_FLOAT32, OF_T };

  struct Geometry {
    Index workers, kind;
    Divisor<Index> keys, queries;
    Number<R> scale;
    Loops<Index> loops;
  };

  static DEVICE R mask_at(Index thread, const void* mask, const Geometry& g) {
    const R hidden = -__uint_as_float(0x7f800000u);
    const Index offset = g.loops.at(thread).input, key = g.keys.peel(thread), query = g.queries.peel(thread);
    switch (g.kind) {
      case CAUSAL: return key <= query ? 0 : hidden;
      case BOOLEAN: return static_cast<const u8*>(mask)[offset] ? 0 : hidden;
      case OF_FLOAT32: return static_cast<const float*>(mask)[offset];
      case OF_T: return widen(static_cast<const T*>(mask)[offset]);
      default: return 0;
    }
  }

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    R& score = static_cast<R*>(buffers.at[1])[thread];
    score = multiply_add(score, R(g.scale), mask_at(thread, buffers.at[0], g));
  }
};
