// The wgmma instruction: a warpgroup multiplies 64 x 32 bytes of A by TILE_N x 32 bytes of B.
#pragma once
#include "types.cuh"

constexpr int WGMMA_SUMS = TILE_N / 2;  // accumulators in each thread

// Inline PTX must name each accumulator. They follow the three other operands, 8 to 16 columns.
#define NAMES_16 "%3, %4, %5, %6, %7, %8, %9, %10"
#define NAMES_32 NAMES_16 ", %11, %12, %13, %14, %15, %16, %17, %18"
#define NAMES_48 NAMES_32 ", %19, %20, %21, %22, %23, %24, %25, %26"
#define NAMES_64 NAMES_48 ", %27, %28, %29, %30, %31, %32, %33, %34"
#define NAMES_80 NAMES_64 ", %35, %36, %37, %38, %39, %40, %41, %42"
#define NAMES_96 NAMES_80 ", %43, %44, %45, %46, %47, %48, %49, %50"
#define NAMES_112 NAMES_96 ", %51, %52, %53, %54, %55, %56, %57, %58"
#define NAMES_128 NAMES_112 ", %59, %60, %61, %62, %63, %64, %65, %66"
#define NAMES_144 NAMES_128 ", %67, %68, %69, %70, %71, %72, %73, %74"
#define NAMES_160 NAMES_144 ", %75, %76, %77, %78, %79, %80, %81, %82"
#define NAMES_176 NAMES_160 ", %83, %84, %85, %86, %87, %88, %89, %90"
#define NAMES_192 NAMES_176 ", %91, %92, %93, %94, %95, %96, %97, %98"
#define NAMES_208 NAMES_192 ", %99, %100, %101, %102, %103, %104, %105, %106"
#define NAMES_224 NAMES_208 ", %107, %108, %109, %110, %111, %112, %113, %114"
#define NAMES_240 NAMES_224 ", %115, %116, %117, %118, %119, %120, %121, %122"
#define NAMES_256 NAMES_240 ", %123, %124, %125, %126, %127, %128, %129, %130"
#define FOUR(i) \
  ACC_OPERAND(d[i]), ACC_OPERAND(d[i + 1]), ACC_OPERAND(d[i + 2]), ACC_OPERAND(d[i + 3])
#define EIGHT(i) FOUR(i), FOUR(i + 4)
#define SUMS_16 EIGHT(0)
#define SUMS_32 SUMS_16, EIGHT(8)
#define SUMS_48 SUMS_32, EIGHT(16)
#define SUMS_64 SUMS_48, EIGHT(24)
#define SUMS_80 SUMS_64, EIGHT(32)
#define SUMS_96 SUMS_80, EIGHT(40)
#define SUMS_112 SUMS_96, EIGHT(48)
#define SUMS_128 SUMS_112, EIGHT(56)
#define SUMS_144 SUMS_128, EIGHT(64)
#define SUMS_160 SUMS_144, EIGHT(72)
#define SUMS_176 SUMS_160, EIGHT(80)
#define SUMS_192 SUMS_176, EIGHT(88)
#define SUMS_208 SUMS_192, EIGHT(96)
#define SUMS_224 SUMS_208, EIGHT(104)
#define SUMS_240 SUMS_224, EIGHT(112)
#define SUMS_256 SUMS_240, EIGHT(120)
#define JOIN_TOKENS(left, right) left##right
#define JOIN(left, right) JOIN_TOKENS(left, right)

// Floating-point forms take a sign for each operand, and 16-bit forms a transposition too.
#if ACC_TYPE == INT32
#define WGMMA_OPTIONS ""
#elif IN_BITS == 16
#define TRANSPOSED_0 ", 1"
#define TRANSPOSED_1 ", 0"
#define WGMMA_OPTIONS ", 1, 1" JOIN(TRANSPOSED_, A_K_MAJOR) JOIN(TRANSPOSED_, B_K_MAJOR)
#else
#define WGMMA_OPTIONS ", 1, 1"
#endif

// d = A * B + (accumulate ? d : 0), with A and B given by their descriptors.
__device__ inline void wgmma(Scalar (&d)[WGMMA_SUMS], u64 a, u64 b, u32 accumulate) {
  asm volatile(
      "{ .reg .pred add; setp.ne.u32 add, %2, 0;"
      "  wgmma.mma_async.sync.aligned.m64n" QUOTE(TILE_N) MMA_SUFFIX("")
      "  {" JOIN(NAMES_, TILE_N) "}, %0, %1, add" WGMMA_OPTIONS "; }"
      : "+l"(a), "+l"(b), "+r"(accumulate), JOIN(SUMS_, TILE_N));
}

// Describes a tile of 128-byte rows under the 128-byte swizzle. Groups of eight rows lie 1,024
// bytes apart. A tile that is not K-major is made of 64-element panels, 8,192 bytes apart.
__device__ inline u64 descriptor(u32 address) {
  constexpr u64 PANELS = u64(8192 / 16) << 16, GROUPS = u64(1024 / 16) << 32, SWIZZLE = 1ull << 62;
  return ((address & 0x3ffff) / 16) | PANELS | GROUPS | SWIZZLE;
}

__device__ inline void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING>
__device__ inline void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving reads of the sums to before the wait that completes them.
__device__ inline void pin(Scalar (&d)[WGMMA_SUMS]) {
  asm volatile("" : JOIN(SUMS_, TILE_N)::"memory");
}
