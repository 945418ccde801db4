// What the GEMM kernels share: their arguments, the order of tiles, edges, and the epilogue.
//
// Kernels compute a row-major D[m][n] = alpha * sum over k of A(m, k) * B(n, k) + beta * C[m][n].
// An operand is stored with K along its rows if A_K_MAJOR or B_K_MAJOR, and otherwise across them.
// Rows start on 16-byte boundaries, and the matrices of a batch follow each other.
#pragma once
#include "tile_check.cuh"
#include "types.hpp"

struct Gemm {
  const char *a, *b, *c;
  char *d;
  Checks checks;
  i64 pitch_a, pitch_b, pitch_d;  // bytes from row to row; C is laid out as D
  int m, n, k, batch;
  Scalar alpha, beta;
};

__device__ constexpr u32 ceil_div(u32 count, u32 size) { return (count + size - 1) / size; }

__device__ inline void lds_barrier() {
#ifdef __GFX12__  // where __syncthreads would also invalidate the first cache of global memory
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
#else
  __syncthreads();
#endif
}

// The compiler moves no instruction across this. Otherwise it delays loads to their first use.
__device__ inline void keep_order() { __builtin_amdgcn_sched_barrier(0); }

template <typename Value>
__device__ inline void swap(Value &one, Value &other) {
  const Value first = one;
  one = other, other = first;
}

struct Tile {
  int batch, m, n;  // its matrix, and its first row and column
};

// The number of this block's tile, or part of one. The grid's size would cost a hidden argument.
__device__ inline u32 own_index(const Gemm &g, u32 launch, u32 parts = 1) {
  const u32 tiles = ceil_div(g.m, TILE_M) * ceil_div(g.n, TILE_N) * g.batch;
  return shifted(blockIdx.x, tiles * parts, launch);
}

// Tiles are taken in bands of GROUP tile rows, column by column, with every other band walked
// backwards. Blocks that run together then share their operands in L2.
__device__ inline Tile tile_at(u32 index, const Gemm &g) {
  const u32 down = ceil_div(g.m, TILE_M), across = ceil_div(g.n, TILE_N);
  const u32 batch = index / (down * across), in_matrix = index % (down * across);
  const u32 band = in_matrix / (GROUP * across), in_band = in_matrix % (GROUP * across);
  const u32 height = min(u32(GROUP), down - band * GROUP);
  const u32 column = band % 2 ? across - 1 - in_band / height : in_band / height;
  return {int(batch), int((band * GROUP + in_band % height) * TILE_M), int(column * TILE_N)};
}

// A thread's place in an operand in global memory. `along` counts M or N, and `deep` counts K.
//
// What the whole block shares of an address stays in scalar registers, and moves on at no cost to
// the vector pipe. A load adds the thread's own part by itself if that has 32 bits. RAGGED is also
// set for rows so long that it may need more.
template <bool K_MAJOR>
struct Cursor {
  static constexpr int ELEMENTS = 128 / IN_BITS;  // in a chunk
#if RAGGED
  using Own = u64;
#else
  using Own = u32;
#endif

  const char *slice;
  i64 pitch;
  Own own;
  int along_left, deep_left;  // to the matrix's edges

  __device__ Cursor(const char *matrices, i64 pitch, int extent, int k, int batch, int first,
                    int along, int deep)
      : pitch(pitch), along_left(extent - first - along), deep_left(k - deep) {
    slice = matrices + i64(batch) * (K_MAJOR ? extent : k) * pitch + offset(first, 0);
    own = offset(along, deep);
  }

  __device__ i64 offset(u32 along, u32 deep) const {
    return (K_MAJOR ? along : deep) * pitch + i64((K_MAJOR ? deep : along) / ELEMENTS) * 16;
  }

  // The chunk that starts so far from here, or zeros if that is outside the matrix.
  __device__ Chunk load(int along, int deep) {
    asm("" : "+v"(own));  // or the compiler adds the parts early, and keeps a vector of pointers
    if (RAGGED && (along >= along_left || deep >= deep_left)) return Chunk{};
    return *reinterpret_cast<const Chunk *>(slice + offset(along, deep) + own);
  }

  // Clears what a chunk loaded at this depth took from its row's padding, if K ends within it.
  // Padding beyond M or N may stay, as it reaches only sums that nobody stores.
  template <int COUNT>
  __device__ void trim(Chunk (&chunks)[COUNT]) const {
    if (!RAGGED || !K_MAJOR || deep_left >= ELEMENTS || deep_left <= 0) return;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const int bits = deep_left * IN_BITS - 32 * word;
      const u32 mask = bits >= 32 ? ~0u : (1u << max(bits, 0)) - 1;
#pragma unroll
      for (Chunk &chunk : chunks) chunk[word] &= mask;
    }
  }

  __device__ void advance(int deep) {
    slice += offset(0, deep);
    deep_left -= deep;
  }
};

// Stores alpha * sums + beta * C, for the run that starts at `column`.
__device__ inline void store_run(const Gemm &g, int batch, int row, int column,
                                 const Scalar (&sums)[RUN]) {
  if (RAGGED && (row >= g.m || column >= g.n)) return;
  const i64 offset = (i64(batch) * g.m + row) * g.pitch_d + i64(column) * sizeof(Out);
  // A row's last run of C may reach into the padding, and nobody stores those results.
  Run run = USE_C ? *reinterpret_cast<const Run *>(g.c + offset) : Run{};
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const Scalar product = sums[i] * g.alpha;
    run[i] = narrow(USE_C ? multiply_add(g.beta, widen(run[i]), product) : product);
  }
  if (!RAGGED || column + RUN <= g.n) {
    *reinterpret_cast<Run *>(g.d + offset) = run;
    return;
  }
#pragma unroll
  for (int i = 0; i < RUN - 1; ++i) {
    if (column + i < g.n) reinterpret_cast<Out *>(g.d + offset)[i] = run[i];
  }
}
