// Where the calls of one op with one shape go, and the launches that serve them. routing.py decides all of it.
#pragma once
#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>
#include <ATen/ops/empty_strided.h>

#include <atomic>
#include <vector>

#include "python.h"

namespace opconform {

// These come from Python, so that nothing of CUDA is needed to build this. Each returns 0 unless it fails.
struct Driver {
  int (*current_stream)(int32_t device, void** stream);
  int (*is_capturing)(void* stream, int* status);
  int (*get_context)(void** context);
  int (*set_context)(void* context);
  int (*launch)(void* function, unsigned blocks, unsigned, unsigned, unsigned block, unsigned, unsigned,
                unsigned shared, void* stream, void** parameters, void**);
};

inline void check_cuda(int status) { TORCH_CHECK(status == 0, "opconform: CUDA driver error ", status); }

class Route {
 public:
  using Row = std::vector<int64_t>;

  // The rows are those of `Route.rows` in routing.py.
  explicit Route(std::vector<Row> rows) : rows_(std::move(rows)), shared_calls_(header(SHARED_CALLS)) {}

  ~Route() {
    const Gil gil;
    Py_DecRef(reinterpret_cast<PyObject*>(header(KEPT)));
  }

  int64_t call() const { return header(CALL); }
  size_t weight() const { return header(WEIGHT); }  // how many ordinary routes it counts as in a cache
  bool is_ours() const { return header(RESULTS) > 0; }

  // Counts a call. It returns true once, when a specialised kernel has begun to pay.
  bool outgrows_shared_kernel() { return shared_calls_-- == 0; }

  // Replaces the op's arguments with its results. Returns whether the launches went into a CUDA graph.
  bool run(const Driver& driver, torch::jit::Stack& stack, size_t arguments) const {
    at::Tensor input = (stack.end() - arguments)->toTensor();
    const at::TensorOptions options = input.options();
    if (!rows_[REARRANGED].empty()) input = at::empty_strided(input.sizes(), rows_[REARRANGED], options).copy_(input);

    // The inputs, the results and then the scratch, which may be dropped at once: memory is reused in stream order.
    c10::SmallVector<at::Tensor, 6> buffers{input};
    if (header(READS_INDICES)) buffers.push_back(stack.back().toTensor());
    const size_t first_result = buffers.size();
    for (int64_t k = 0; k < header(RESULTS); ++k)
      buffers.push_back(at::empty_strided(rows_[SHAPE], rows_[STRIDES], k ? options.dtype(at::kLong) : options));
    for (const int64_t bytes : rows_[SCRATCH]) buffers.push_back(at::empty_strided(bytes, 1, options.dtype(at::kByte)));

    void *stream = nullptr, *previous = nullptr, *const context = reinterpret_cast<void*>(header(CONTEXT));
    int capturing = 0;
    check_cuda(driver.current_stream(input.get_device(), &stream));
    check_cuda(driver.get_context(&previous));
    if (previous != context) check_cuda(driver.set_context(context));
    int status = stream ? driver.is_capturing(stream, &capturing) : 0;
    for (size_t k = LAUNCHES; k < rows_.size() && !status; ++k) status = launch(driver, rows_[k], buffers, stream);
    if (previous && previous != context) check_cuda(driver.set_context(previous));
    check_cuda(status);

    torch::jit::drop(stack, arguments);
    for (int64_t k = 0; k < header(RESULTS); ++k) stack.emplace_back(std::move(buffers[first_result + k]));
    return capturing != 0;
  }

 private:
  enum { HEADER, SHAPE, STRIDES, REARRANGED, SCRATCH, LAUNCHES };
  enum { CALL, KEPT, SHARED_CALLS, WEIGHT, RESULTS, READS_INDICES, CONTEXT };
  enum { FUNCTION, BLOCKS, BLOCK, SHARED_BYTES, GEOMETRY, TABLE, BUFFERS };

  int64_t header(int field) const { return rows_[HEADER][field]; }

  static int launch(const Driver& driver, const Row& row, at::ArrayRef<at::Tensor> buffers, void* stream) {
    const void* addresses[8] = {};  // the Buffers of kernel.cuh
    for (size_t k = BUFFERS; k < row.size(); ++k) addresses[k - BUFFERS] = buffers[row[k]].const_data_ptr();
    addresses[7] = reinterpret_cast<void*>(row[TABLE]);
    void* parameters[] = {addresses, reinterpret_cast<void*>(row[GEOMETRY])};
    return driver.launch(reinterpret_cast<void*>(row[FUNCTION]), row[BLOCKS], 1, 1, row[BLOCK], 1, 1,
                         row[SHARED_BYTES], stream, parameters, nullptr);
  }

  const std::vector<Row> rows_;
  std::atomic<int64_t> shared_calls_;  // that are left; negative if there is no end to them
};

}  // namespace opconform
