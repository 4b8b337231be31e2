// Makes the struct that KERNEL names into the function ENTRY: a CUDA kernel, or a loop on the host.
#include "runtime/read_ahead.cuh"

using Kernel = KERNEL;
using Geometry = Kernel::Geometry;
using Worker = decltype(Geometry::workers);
static_assert(sizeof(Geometry) == GEOMETRY_BYTES, "the launcher packs another Geometry");

#ifdef __CUDACC__
struct Arguments {
  Geometry geometry;
  ReadAhead read_ahead;
};

extern "C" __global__ void __launch_bounds__(BLOCK, 65536 / REGISTERS / BLOCK)
    ENTRY(const __grid_constant__ Buffers buffers, const __grid_constant__ Arguments given) {
  given.read_ahead.request(buffers);
#ifdef GEOMETRY
  // With every size a constant, loops unroll and most of the index arithmetic folds away.
  const u32 words[] = {GEOMETRY};
  Geometry geometry;
  memcpy(&geometry, words, sizeof(geometry));
#else
  const Geometry& geometry = given.geometry;
#endif
#if TILED
  extern __shared__ Pack<char, 16> shared[];
  Kernel::run(Worker(blockIdx.x), buffers, geometry, reinterpret_cast<char*>(shared));
#else
  const Worker thread = Worker(blockIdx.x) * BLOCK + threadIdx.x;
  if (thread < geometry.workers) Kernel::run(thread, buffers, geometry);
#endif
}
#else
extern "C" void ENTRY(const Buffers* buffers, const Geometry* geometry, char* shared) {
  for (Worker worker = 0; worker < geometry->workers; ++worker)
#if TILED
    Kernel::run(worker, *buffers, *geometry, shared);
#else
    Kernel::run(worker, *buffers, *geometry);
#endif
}
#endif
