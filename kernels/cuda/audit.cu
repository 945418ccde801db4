// Counts the 16-byte chunks in which an output differs from a verified one, and poisons the output,
// so that the next launch to use it must write all of it again. One thread takes one chunk.

extern "C" __global__ void audit(uint4 *output, const uint4 *verified, unsigned long long *count,
                                 long long chunks, unsigned poison) {
  const long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (at >= chunks) return;
  const uint4 got = output[at], wanted = verified[at];
  if ((got.x ^ wanted.x) | (got.y ^ wanted.y) | (got.z ^ wanted.z) | (got.w ^ wanted.w)) {
    atomicAdd(count, 1ull);
  }
  output[at] = {poison, poison, poison, poison};
}
