// The element types of a GEMM, chosen by IN_TYPE, ACC_TYPE and OUT_TYPE. No toolkit header is
// used, so NVRTC alone compiles every kernel.
#pragma once

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#define FP64 1
#define FP32 2
#define TF32 3
#define FP16 4
#define BF16 5
#define FP8_E4M3 6
#define FP8_E5M2 7
#define INT8 8
#define INT4 9
#define INT32 10

#define QUOTE_TOKEN(token) #token
#define QUOTE(macro) QUOTE_TOKEN(macro)

// Every matrix instruction used here takes 32 bytes of K, whatever the type. MMA_SUFFIX is the
// part of its name that follows the M and N extents.
#if IN_TYPE == FP64
#define MMA_SUFFIX(layout) "k4" layout ".f64.f64.f64"
#elif IN_TYPE == TF32
#define MMA_SUFFIX(layout) "k8" layout ".f32.tf32.tf32"
#elif IN_TYPE == FP16
#define MMA_SUFFIX(layout) "k16" layout ".f32.f16.f16"
#elif IN_TYPE == BF16
#define MMA_SUFFIX(layout) "k16" layout ".f32.bf16.bf16"
#elif IN_TYPE == FP8_E4M3
#define MMA_SUFFIX(layout) "k32" layout ".f32.e4m3.e4m3"
#elif IN_TYPE == FP8_E5M2
#define MMA_SUFFIX(layout) "k32" layout ".f32.e5m2.e5m2"
#elif IN_TYPE == INT8
#define MMA_SUFFIX(layout) "k32" layout ".s32.s8.s8"
#elif IN_TYPE == INT4
#define MMA_SUFFIX(layout) "k64" layout ".s32.s4.s4"
#endif

// Scalar is the type of alpha and beta, and of the matrix pipe's accumulators.
#if ACC_TYPE == FP64
using Scalar = double;
#define ACC_OPERAND "+d"
#define ACC_PTX ".f64"
#elif ACC_TYPE == INT32
using Scalar = int;
#define ACC_OPERAND "+r"
#define ACC_PTX ".s32"
#else
using Scalar = float;
#define ACC_OPERAND "+f"
#define ACC_PTX ".f32"
#endif

#if OUT_TYPE == FP16
using Out = u16;
__device__ inline Scalar widen(Out value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value));
  return wide;
}
#elif OUT_TYPE == BF16
using Out = u16;
__device__ inline Scalar widen(Out value) { return __uint_as_float(u32(value) << 16); }
#else
using Out = Scalar;
__device__ inline Scalar widen(Out value) { return value; }
#endif

// Two neighbours in a row of the output, which move as one access.
#if OUT_TYPE == FP16 || OUT_TYPE == BF16
using OutPair = u32;
__device__ inline Out first_of(OutPair pair) { return u16(pair); }
__device__ inline Out second_of(OutPair pair) { return u16(pair >> 16); }
__device__ inline OutPair narrow(Scalar first, Scalar second) {
  OutPair pair;
#if OUT_TYPE == BF16
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
#elif SOURCE_ARCH >= 80
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
#else
  asm("{ .reg .b16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2;"
      "  mov.b32 %0, {low, high}; }"
      : "=r"(pair)
      : "f"(first), "f"(second));
#endif
  return pair;
}
#else
struct alignas(2 * sizeof(Out)) OutPair {
  Out first, second;
};
__device__ inline Out first_of(OutPair pair) { return pair.first; }
__device__ inline Out second_of(OutPair pair) { return pair.second; }
__device__ inline OutPair narrow(Scalar first, Scalar second) { return {first, second}; }
#endif
