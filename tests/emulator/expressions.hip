// Evaluates the same expressions for each thread's operands, on the vector unit, and for each
// block's, on the scalar unit. test_arithmetic.py holds them again, in the same order, in NumPy.
using u32 = unsigned int;
using u64 = unsigned long long;

struct Operands {
  u32 a, b;
  float x, y;
};

__device__ void evaluate(const Operands in, u32 *out) {
  const auto [a, b, x, y] = in;
  const int i = a, j = b;
  const u64 wide = u64(a) << 32 | b;
  const u32 results[] = {
      a + b, a - b, a * b, a > b ? a - b : 0, min(a, b), u32(max(i, j)),
      a / (b | 1), a % (b | 1), u32(i / (j & 0xffff | 1)),
      a << b % 32, a >> b % 32, u32(i >> b % 32), a >> 5 & 0x7ff, u32(int(a << 7) >> 20),
      a & ~b, (a & 0xff00ff) | (b & ~0xff00ff), __builtin_bswap32(a), (a << 8) | (b >> 24),
      u32(u64(a) * b >> 32), u32((long long)(i) * j >> 32), (a & 0xffff) * (b & 0xfff) + b,
      u32((wide + a) >> 32), u32((wide - a) >> 32), u32(wide >> a % 64), u32(wide * wide >> 32),
      i < j, a < b, x < y, !(x >= y), u32(int(x * 1000)),
      __builtin_bit_cast(u32, float(i)), __builtin_bit_cast(u32, x / y),
      __builtin_bit_cast(u32, __builtin_sqrtf(__builtin_fabsf(x))),
  };
#pragma unroll
  for (const u32 result : results) *out++ = result;
}

extern "C" __global__ void __launch_bounds__(32)
    expressions(const Operands *__restrict__ in, u32 *by_thread, u32 *by_block) {
  const u32 thread = blockIdx.x * 32 + threadIdx.x;
  evaluate(in[blockIdx.x], by_block + blockIdx.x * RESULTS);
  evaluate(in[thread], by_thread + thread * RESULTS);
}
