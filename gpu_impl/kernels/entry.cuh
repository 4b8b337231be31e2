// Makes the struct that KERNEL names into the function ENTRY: a CUDA kernel, or a loop on the host.
using Kernel = KERNEL;
using Geometry = Kernel::Geometry;
using Thread = decltype(Geometry::threads);
static_assert(sizeof(Geometry) == GEOMETRY_BYTES, "the launcher packs another Geometry");

#ifdef __CUDACC__
// Narrow loads keep too few bytes in flight to fill the memory bus. So each block asks L2 for its share of the
// input, a little ahead of the blocks that will read it.
DEVICE void prefetch(const Buffers& buffers) {
#if __CUDA_ARCH__ >= 900
  const auto& stream = buffers.streamed[threadIdx.x];
  const i64 start = blockIdx.x * stream.per_block + stream.lead, bytes = lesser(stream.per_block, stream.bytes - start);
  if (bytes > 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(static_cast<char*>(buffers.at[threadIdx.x]) + start), "r"(u32(bytes)));
#endif
}

extern "C" __global__ void __launch_bounds__(BLOCK, 65536 / REGISTERS<Kernel> / BLOCK)
    ENTRY(const __grid_constant__ Buffers buffers, const __grid_constant__ Geometry geometry) {
  if (buffers.streamed[0].bytes && threadIdx.x < 2) prefetch(buffers);
  const Thread thread = Thread(blockIdx.x) * BLOCK + threadIdx.x;
  if (thread < geometry.threads) Kernel::run(thread, buffers, geometry);
}
#else
extern "C" void ENTRY(const Buffers* buffers, const Geometry* geometry) {
  for (Thread thread = 0; thread < geometry->threads; ++thread) Kernel::run(thread, *buffers, *geometry);
}
#endif
