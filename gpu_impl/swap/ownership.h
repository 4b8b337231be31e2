// Finds the swapped model, if any, that a call belongs to. An Owner is a model's number, and 0 is none.
//
// A call belongs to a model while that model's forward runs in the same thread, and while autograd runs a node that
// the forward made. Autograd numbers the nodes of each thread in order, so it is enough to record where the owner
// changes. That covers the recomputation of a checkpoint too, whichever node starts it.
#pragma once
#include <torch/csrc/autograd/function.h>

#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "python.h"

namespace opconform {

using Owner = int64_t;

class NodeOwners {
 public:
  // The nodes that this thread makes from `number` on belong to `owner`.
  void assign_from(uint64_t number, Owner owner) {
    const uint64_t thread = at::RecordFunction::currentThreadId();
    const std::lock_guard lock(mutex_);
    changes_.erase(changes_.upper_bound({thread, number}), changes_.lower_bound({thread + 1, 0}));
    if (changes_.insert_or_assign({thread, number}, owner).second) oldest_first_.emplace_back(thread, number);
    if (oldest_first_.size() > MOST_CHANGES) {
      changes_.erase(oldest_first_.front());
      oldest_first_.pop_front();
    }
  }

  Owner of(const torch::autograd::Node& node) {
    const std::lock_guard lock(mutex_);
    auto change = changes_.upper_bound({node.thread_id(), node.sequence_nr()});
    if (change == changes_.begin()) return 0;
    --change;
    return change->first.first == node.thread_id() ? change->second : 0;
  }

 private:
  static constexpr size_t MOST_CHANGES = 1 << 17;
  using Place = std::pair<uint64_t, uint64_t>;  // a thread, and the number of a node
  std::mutex mutex_;
  std::map<Place, Owner> changes_;
  std::deque<Place> oldest_first_;
};

// One run of a swapped model's forward.
struct Forward {
  Owner owner;
  PyObject* frame;  // of the Python function that runs it
  uint64_t first_node;
};

inline NodeOwners& node_owners = *new NodeOwners;
inline thread_local std::vector<Forward> forwards;

// Needs the GIL. The nodes from `next_node` on go back to the forward around this one, if there is one.
inline void end_forward(uint64_t next_node) {
  PyObject* const frame = forwards.back().frame;
  forwards.pop_back();
  node_owners.assign_from(next_node, forwards.empty() ? 0 : forwards.back().owner);
  Py_DecRef(frame);
}

// Needs the GIL. PyTorch calls no hook after a KeyboardInterrupt, so the end of such a forward has to be noticed.
inline void drop_interrupted_forwards() {
  while (!forwards.empty() && !is_running(forwards.back().frame)) end_forward(forwards.back().first_node);
}

// Needs the GIL.
inline void begin_forward(Owner owner, PyObject* frame) {
  drop_interrupted_forwards();
  Py_IncRef(frame);
  forwards.push_back({owner, frame, at::sequence_number::peek()});
  node_owners.assign_from(forwards.back().first_node, owner);
}

inline Owner owner_of_call(const at::Tensor& input) {
  if (!forwards.empty()) {
    const Gil gil;
    drop_interrupted_forwards();
    if (!forwards.empty()) return forwards.back().owner;
  }
  const auto node = torch::autograd::get_current_node();
  const Owner owner = node ? node_owners.of(*node) : 0;
  // In a reentrant checkpoint and under `create_graph`, a backward makes nodes too. This call's is the latest.
  const uint64_t next_node = at::sequence_number::peek();
  if (owner && next_node && at::GradMode::is_enabled() && input.requires_grad()) {
    node_owners.assign_from(next_node - 1, owner);
    node_owners.assign_from(next_node, 0);
  }
  return owner;
}

}  // namespace opconform
