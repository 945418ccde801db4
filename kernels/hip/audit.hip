// Counts the 16-byte chunks in which an output differs from a verified one, and poisons the output,
// so that the next launch to use it must write all of it again. One thread takes one chunk.
#include "chunk.hpp"

constexpr int THREADS = 256;

extern "C" __global__ void __launch_bounds__(THREADS)
    audit(Chunk *output, const Chunk *verified, u64 *count, i64 chunks, u32 poison) {
  const i64 at = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (at >= chunks) return;
  const Chunk flips = output[at] ^ verified[at];
  if (flips.x | flips.y | flips.z | flips.w) atomicAdd(count, 1ull);
  output[at] = Chunk(poison);
}
