// The element types of a GEMM, chosen by IN_TYPE, ACC_TYPE and OUT_TYPE. No ROCm header is used, so
// hipRTC alone compiles every kernel.
#pragma once
#include "chunk.hpp"

#define FP64 1
#define FP32 2
#define FP16 4
#define BF16 5
#define FP8_E4M3 6
#define FP8_E5M2 7
#define INT8 8
#define INT4 9
#define INT32 10

// Scalar is the type of alpha and beta, and of the sums.
#if ACC_TYPE == FP64
using Scalar = double;
#elif ACC_TYPE == INT32
using Scalar = int;
#else
using Scalar = float;
#endif

#if OUT_TYPE == FP16
using Out = _Float16;
__device__ inline Scalar widen(Out value) { return value; }
__device__ inline Out narrow(Scalar value) {
  // Hidden from the compiler, which would fuse this rounding with the product for some elements.
  asm("" : "+v"(value));
  return Out(value);
}
#elif OUT_TYPE == BF16
using Out = u16;
__device__ inline Scalar widen(Out value) { return __builtin_bit_cast(float, u32(value) << 16); }
__device__ inline Out narrow(Scalar value) {  // to nearest, ties to even; no instruction does it
  const u32 bits = __builtin_bit_cast(u32, value);
  return (value != value ? 0x7fc00000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#else
using Out = Scalar;
__device__ inline Scalar widen(Out value) { return value; }
__device__ inline Out narrow(Scalar value) { return value; }
#endif

// A run is a chunk of neighbours in a row of the output.
constexpr int RUN = sizeof(Chunk) / sizeof(Out);
using Run = Vector<Out, RUN>;

// Spelt out, so that every element is rounded alike.
__device__ inline float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
__device__ inline double multiply_add(double a, double b, double c) {
  return __builtin_fma(a, b, c);
}
__device__ inline int multiply_add(int a, int b, int c) { return int(u32(a) * u32(b) + u32(c)); }
