// A kernel that stands in front of PyTorch's own, in the dispatcher, for each op that may be swapped.
//
// It is not in Python, because inside a model each visit to Python runs from cold caches. That costs tens of
// microseconds, which a model that is bound by its host would pay in full, and every other model of the process too.
// Python is asked only once for each shape.
#include <ATen/core/dispatch/Dispatcher.h>

#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ownership.h"
#include "route.h"

namespace opconform {
namespace {

constexpr size_t MOST_ROUTES = 4096;

using Routes = std::unordered_map<std::string, std::shared_ptr<Route>>;

// A Route takes the GIL when it dies, so none may die while the mutex is held.
struct State {
  std::mutex mutex;
  Driver driver;
  Routes recent, older;
  size_t recent_weight = 0;
  std::unordered_set<std::shared_ptr<Route>> in_graphs;  // which may be replayed at any time
  std::unordered_map<Owner, std::vector<int64_t>> counts;
  std::vector<c10::RegistrationHandleRAII> registrations;
};

State& state = *new State;  // it outlives Python, and so is never destroyed

template <class T>
void append(std::string& key, T value) { key.append(reinterpret_cast<const char*>(&value), sizeof(value)); }

// Adds all that a route can depend on.
void describe(std::string& key, const c10::IValue& value) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    append(key, tensor.key_set()), append(key, tensor.scalar_type()), append(key, tensor.device());
    append(key, reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % 16), append(key, tensor.dim());
    for (int64_t a = 0; a < tensor.dim(); ++a) append(key, tensor.size(a)), append(key, tensor.stride(a));
  } else if (value.isList()) {
    append(key, value.toListRef().size());
    for (const c10::IValue& each : value.toListRef()) describe(key, each);
  } else if (value.isInt()) {
    append(key, 'i'), append(key, value.toInt());
  } else if (value.isDouble()) {
    append(key, 'd'), append(key, value.toDouble());
  } else if (value.isBool()) {
    append(key, value.toBool() ? 't' : 'f');
  } else if (value.isComplexDouble()) {
    append(key, 'c'), append(key, value.toComplexDouble());
  } else {
    key += value.isNone() ? "n" : c10::str('?', value, '?');
  }
}

std::shared_ptr<Route> known_route(const std::string& key) {
  const std::lock_guard lock(state.mutex);
  if (auto old = state.older.extract(key)) {
    state.recent_weight += old.mapped()->weight();
    state.recent.insert(std::move(old));
  }
  const auto found = state.recent.find(key);
  return found == state.recent.end() ? nullptr : found->second;
}

void remember(const std::string& key, std::shared_ptr<Route> route) {
  Routes forgotten;
  const std::lock_guard lock(state.mutex);
  if (state.recent_weight >= MOST_ROUTES / 2) {
    forgotten.swap(state.older), state.older.swap(state.recent);
    state.recent_weight = 0;
  }
  state.recent_weight += route->weight();
  state.recent[key].swap(route);
}

// Calls the kernel of opconform::route itself, so that no mode or transform sees the call.
std::shared_ptr<Route> ask_python(const c10::OperatorHandle& op, at::ArrayRef<c10::IValue> arguments, bool specialised) {
  const auto asked = c10::Dispatcher::singleton().findSchemaOrThrow("opconform::route", "");
  c10::impl::GenericList given(c10::AnyType::get());
  for (const c10::IValue& each : arguments) given.push_back(each);
  torch::jit::Stack stack{op.operator_name().name, given, specialised};
  const auto key = c10::DispatchKey::CPU;
  asked.getComputedKernelForDispatchKey(key).callBoxed(asked, c10::DispatchKeySet(key), &stack);
  std::vector<Route::Row> rows;
  for (const c10::IValue& row : stack.back().toListRef()) rows.push_back(row.toIntVector());
  return std::make_shared<Route>(std::move(rows));
}

void count(Owner owner, size_t call) {
  const std::lock_guard lock(state.mutex);
  const auto found = state.counts.find(owner);
  if (found == state.counts.end()) return;  // the model has died before its backward
  if (found->second.size() <= call) found->second.resize(call + 1);
  ++found->second[call];
}

// Some of PyTorch's kernels call their own op again. Those calls are not the model's.
struct Serving {
  static inline thread_local bool any = false;
  Serving() { any = true; }
  ~Serving() { any = false; }
};

class Interceptor final : public c10::OperatorKernel {
 public:
  explicit Interceptor(c10::SafeKernelFunction pytorch) : pytorch_(std::move(pytorch)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
    const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
    const Owner owner = Serving::any ? 0 : owner_of_call(arguments[0].toTensor());
    if (!owner) return pytorch_.callBoxed(op, keys, stack);

    const Serving serving;
    std::string key = op.operator_name().name;
    for (const c10::IValue& each : arguments) describe(key, each);
    std::shared_ptr<Route> route = known_route(key);
    if (!route) remember(key, route = ask_python(op, arguments, false));
    if (route->outgrows_shared_kernel()) remember(key, route = ask_python(op, arguments, true));

    count(owner, route->call());
    if (!route->is_ours()) return pytorch_.callBoxed(op, keys, stack);
    if (route->run(state.driver, *stack, arguments.size())) {
      const std::lock_guard lock(state.mutex);
      state.in_graphs.insert(route);
    }
  }

 private:
  const c10::SafeKernelFunction pytorch_;
};

// PyTorch warns when one of its kernels is overridden.
struct Silence : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

}  // namespace

// Python calls these, and holds the GIL.
extern "C" {

void opconform_set_driver(const Driver* driver) { state.driver = *driver; }

void opconform_intercept(const char* name, const char* backend) {
  auto& dispatcher = c10::Dispatcher::singleton();
  const auto op = dispatcher.findSchemaOrThrow(name, "");
  const auto key = c10::parseDispatchKey(backend);
  auto kernel = c10::KernelFunction::makeFromBoxedKernel(
      c10::BoxedKernel::makeFromFunctor(std::make_unique<Interceptor>(op.getComputedKernelForDispatchKey(key))));
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard guard(&silence);
  state.registrations.push_back(
      dispatcher.registerImpl(op.operator_name(), key, std::move(kernel), std::nullopt, nullptr, "opconform"));
}

void opconform_stop_intercepting() { state.registrations.clear(); }

void opconform_forget_routes() {
  Routes recent, older;
  const std::lock_guard lock(state.mutex);
  recent.swap(state.recent), older.swap(state.older);
  state.recent_weight = 0;
}

Owner opconform_new_owner() {
  static Owner last = 0;
  const std::lock_guard lock(state.mutex);
  return state.counts.try_emplace(++last).first->first;
}

void opconform_drop_owner(Owner owner) {
  const std::lock_guard lock(state.mutex);
  state.counts.erase(owner);
}

int64_t opconform_count(Owner owner, int64_t call) {
  const std::lock_guard lock(state.mutex);
  const std::vector<int64_t>& counts = state.counts[owner];
  return size_t(call) < counts.size() ? counts[call] : 0;
}

void opconform_enter(Owner owner, PyObject* frame) { begin_forward(owner, frame); }

void opconform_leave(Owner owner) {
  if (!forwards.empty() && forwards.back().owner == owner) end_forward(at::sequence_number::peek());
}

}  // extern "C"
}  // namespace opconform
