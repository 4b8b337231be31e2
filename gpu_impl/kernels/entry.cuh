// Makes the struct that KERNEL names into the function ENTRY: a CUDA kernel, or a loop on the host.
using Kernel = KERNEL;
using Geometry = Kernel::Geometry;
using Thread = decltype(Geometry::threads);
static_assert(sizeof(Geometry) == GEOMETRY_BYTES, "the launcher packs another Geometry");

#ifdef __CUDACC__
extern "C" __global__ void __launch_bounds__(BLOCK, 65536 / REGISTERS / BLOCK)
    ENTRY(const __grid_constant__ Buffers buffers, const __grid_constant__ Geometry geometry) {
  const Thread thread = Thread(blockIdx.x) * BLOCK + threadIdx.x;
  if (thread < geometry.threads) Kernel::run(thread, buffers, geometry);
}
#else
extern "C" void ENTRY(const Buffers* buffers, const Geometry* geometry) {
  for (Thread thread = 0; thread < geometry->threads; ++thread) Kernel::run(thread, *buffers, *geometry);
}
#endif
