// PTX for the warp-wide matrix instructions and asynchronous copies of sm_80 and later.
// With SOURCE_ARCH 75 each is composed of what Turing has.
#pragma once
#include "types.cuh"

// Copies `bytes` (at most 16) to shared memory, and fills the rest of the 16 with zeros.
__device__ inline void copy_chunk(u32 target, const char *source, int bytes) {
#if SOURCE_ARCH >= 80
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(target), "l"(source),
               "r"(bytes));
#else
  const uint4 chunk = bytes ? *reinterpret_cast<const uint4 *>(source) : uint4{};
  const auto keep = [&](u32 word, int first) {
    return bytes >= first + 4 ? word : word & ((1u << 8 * max(bytes - first, 0)) - 1);
  };
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(target), "r"(keep(chunk.x, 0)),
               "r"(keep(chunk.y, 4)), "r"(keep(chunk.z, 8)), "r"(keep(chunk.w, 12)));
#endif
}

__device__ inline void commit_copies() {
#if SOURCE_ARCH >= 80
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int PENDING>
__device__ inline void wait_for_copies() {
#if SOURCE_ARCH >= 80
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

// A thread's part of 16 rows x 32 bytes of K: the A of one instruction, or the B of two.
#if IN_TYPE == FP64
struct Fragment {
  double part[2];
};

__device__ inline double load_double(u32 address) {
  double value;
  asm volatile("ld.shared.f64 %0, [%1];" : "=d"(value) : "r"(address));
  return value;
}
#else
struct Fragment {
  u32 part[4];
};

#define LDMATRIX(options)                                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" options ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(f.part[0]), "=r"(f.part[1]), "=r"(f.part[2]), "=r"(f.part[3])    \
               : "r"(address))

template <bool TRANSPOSED>
__device__ inline Fragment load_matrices(u32 address) {
  Fragment f;
  if constexpr (TRANSPOSED) {
    LDMATRIX(".trans");
  } else {
    LDMATRIX("");
  }
  return f;
}
#endif

#define TWO_SUMS(i) ACC_OPERAND(d[i]), ACC_OPERAND(d[i + 1])
#define M16N8 "mma.sync.aligned.m16n8" MMA_SUFFIX(".row.col") ACC_PTX

// d += a * (the given half of b), for a 16 x 8 piece of the output.
__device__ inline void mma(Scalar (&d)[4], const Fragment &a, const Fragment &b, int half) {
#if IN_TYPE == FP64 && SOURCE_ARCH >= 90
  asm volatile(M16N8 " {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
               : TWO_SUMS(0), TWO_SUMS(2)
               : "d"(a.part[0]), "d"(a.part[1]), "d"(b.part[half]));
#elif IN_TYPE == FP64
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : TWO_SUMS(2 * i)
                 : "d"(a.part[i]), "d"(b.part[half]));
  }
#elif SOURCE_ARCH >= 80
  asm volatile(M16N8 " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : TWO_SUMS(0), TWO_SUMS(2)
               : "r"(a.part[0]), "r"(a.part[1]), "r"(a.part[2]), "r"(a.part[3]),
                 "r"(b.part[2 * half]), "r"(b.part[2 * half + 1]));
#elif IN_TYPE == FP16
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
        " {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : TWO_SUMS(0), TWO_SUMS(2)
        : "r"(a.part[2 * k]), "r"(a.part[2 * k + 1]), "r"(b.part[2 * half + k]));
  }
#else
#if IN_TYPE == INT8
#define M8N8 "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32"
#else
#define M8N8 "mma.sync.aligned.m8n8k32.row.col.s32.s4.s4.s32"
#endif
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm volatile(M8N8 " {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : TWO_SUMS(i % 2 * 2)
                 : "r"(a.part[i]), "r"(b.part[2 * half + i / 2]));
  }
#endif
}
