// The instructions that a GEMM leaves idle. Every block runs the same program on the same operands.
//
// A thread keeps a checksum of its results for each test. Launch 0 stores them for the host's vote,
// and later launches compare them with those that the host expects. A block takes all the shared
// memory that it may, so the blocks spread over every SM. agent/ops/alu.py has the reference.
#include "checksum.cuh"

enum Test {
  MULTIPLY, DIVIDE, FP32, FP64, CONVERT, SHUFFLE, ATOMIC, SHARED,  // the host computes these
  FP32_FUSED, FP64_FUSED, SPECIAL,                                 // and the SMs vote on these
  TESTS
};
constexpr int SHARED_WORDS = SHARED_KIB * 256, BINS = 32;

struct alignas(16) Operands {
  u32 a, b;
  float x, y;
  double p, q;
};

struct Log {
  Mismatches mismatches;
  struct {
    u32 is_reached, failed_tests;
  } units[4096];
};

struct Alu {
  const Operands *operands;  // rounds x THREADS
  const u32 *expected;       // TESTS x THREADS
  u32 *records;              // for each block, TESTS x THREADS checksums and THREADS times its unit
  Log *log;
  u64 rounds;
};

__device__ inline void add(Checksum &sum, u32 value) { sum.add(value); }
__device__ inline void add(Checksum &sum, int value) { sum.add(value); }
__device__ inline void add(Checksum &sum, u64 value) { sum.add(value), sum.add(value >> 32); }
__device__ inline void add(Checksum &sum, float value) { sum.add(__float_as_uint(value)); }
__device__ inline void add(Checksum &sum, double value) {
  add(sum, u64(__double_as_longlong(value)));
}

template <typename... Values>
__device__ inline void add_all(Checksum &sum, Values... values) {
  (add(sum, values), ...);
}

__device__ inline void compute(Checksum (&sums)[TESTS], const Operands &operands, u32 round) {
  const auto [a, b, x, y, p, q] = operands;
  const u64 wide = u64(a) << 32 | b;
  const u32 divisor = b >> a % 32 | 1;
  const int signed_divisor = (int(b) >> a % 32 & ~3) | 1;  // neither 0 nor -1
  add_all(sums[MULTIPLY], a * b, __umulhi(a, b), wide * wide);
  add_all(sums[DIVIDE], a / divisor, a % divisor, int(a) / signed_divisor, int(a) % signed_divisor,
          wide % divisor);
  add_all(sums[FP32], x + y, x - y, x * y);
  add_all(sums[FP64], p + q, p - q, p * q);
  add_all(sums[CONVERT], float(a), float(int(b)), double(int(a)), int(float(int(a)) * 0.375f),
          int(double(b) * 0.375), double(x), float(double(b) * double(y)));
  add_all(sums[SHUFFLE], exchange(a, round % 31 + 1));

  const float angle = float(int(a)) * 0x1p-26f;
  add_all(sums[FP32_FUSED], fmaf(x, y, x), fmaf(x, 0.75f, x), x / y, sqrtf(fabsf(x)));
  add_all(sums[FP64_FUSED], fma(p, q, p), fma(p, 0.75, p), p / q, sqrt(fabs(p)));
  add_all(sums[SPECIAL], __sinf(angle), __cosf(angle), __expf(angle), __log2f(fabsf(x)),
          rsqrtf(fabsf(y)));
}

// Threads contend for bins in shared memory, and each has a word of global memory to itself.
__device__ inline void test_atomics(Checksum &sum, const Alu &alu, u32 *bins, u32 *own) {
  if (threadIdx.x < 3 * BINS) bins[threadIdx.x] = 0;
  atomicExch(own, 0u);
  __syncthreads();
#pragma unroll 1
  for (u32 round = 0; round < alu.rounds; ++round) {
    const Operands &operands = alu.operands[round * THREADS + threadIdx.x];
    const u32 a = operands.a, bin = operands.b % BINS;
    atomicAdd(&bins[bin], a);
    atomicMax(&bins[BINS + bin], a);
    atomicXor(&bins[2 * BINS + bin], a);
    sum.add(atomicAdd(own, a));
  }
  __syncthreads();
  sum.add(bins[threadIdx.x % (3 * BINS)]);
  __syncthreads();
}

// The bits that were wrong in any word. Each is read by another thread than the one that wrote it.
__device__ inline u32 test_shared(u32 *words, u32 key) {
  const auto pattern = [&](u32 at) { return at * 0x85EBCA6Bu ^ key; };
  u32 wrong = 0;
  for (u32 at = threadIdx.x; at < SHARED_WORDS; at += THREADS) words[at] = pattern(at);
  __syncthreads();
  for (u32 i = threadIdx.x; i < SHARED_WORDS; i += THREADS) {
    const u32 at = SHARED_WORDS - 1 - i;
    wrong |= words[at] ^ pattern(at);
  }
  __syncthreads();
  return wrong;
}

extern "C" __global__ void __launch_bounds__(THREADS) alu(const Alu alu, u32 launch) {
  extern __shared__ u32 shared[];
  u32 *record = alu.records + blockIdx.x * (TESTS + 1) * THREADS + threadIdx.x;
  Checksum sums[TESTS];
#pragma unroll 1
  for (u32 round = 0; round < alu.rounds; ++round) {
    compute(sums, alu.operands[round * THREADS + threadIdx.x], round);
  }
  test_atomics(sums[ATOMIC], alu, shared, record + ATOMIC * THREADS);
  const u32 key = launch * 0x9E3779B1u;
  sums[SHARED].add(test_shared(shared, key) | test_shared(shared, ~key));

  const u32 unit = unit_id();
  u32 failed = 0;
#pragma unroll
  for (int test = 0; test < TESTS; ++test) {
    if (launch == 0) record[test * THREADS] = sums[test].value;
    failed |= u32(sums[test].value != alu.expected[test * THREADS + threadIdx.x]) << test;
  }
  if (launch == 0) {
    record[TESTS * THREADS] = unit;
    return;
  }
  alu.log->units[unit].is_reached = 1;
  if (failed) {
    atomicOr(&alu.log->units[unit].failed_tests, failed);
    alu.log->mismatches.count(launch);
  }
}
