// What the GEMM kernels share: their arguments, the order of tiles, and the epilogue.
//
// Kernels compute a row-major D[m][n] = alpha * sum over k of A(m, k) * B(n, k) + beta * C[m][n].
// An operand is stored with K along its rows if A_K_MAJOR or B_K_MAJOR, and otherwise across them.
// Rows start on 16-byte boundaries, and the matrices of a batch follow each other.
#pragma once
#include "tile_check.cuh"
#include "types.cuh"

struct Gemm {
  const char *a, *b, *c;
  char *d;
  Checks checks;
  i64 pitch_a, pitch_b, pitch_d;  // bytes from row to row; C is laid out as D
  int m, n, k, batch;
  Scalar alpha, beta;
};

__host__ __device__ constexpr int ceil_div(int count, int size) {
  return (count + size - 1) / size;
}

__device__ inline u32 shared_address(const void *pointer) {
  return u32(__cvta_generic_to_shared(pointer));
}

struct Tile {
  int batch, m, n;  // its matrix, and its first row and column
};

// Tiles are taken in bands of GROUP tile rows, column by column, with every other band walked
// backwards. Blocks that run together then share their operands in L2.
template <int ROWS, int COLUMNS>
__device__ inline Tile tile_at(u32 index, const Gemm &g) {
  const u32 down = ceil_div(g.m, ROWS), across = ceil_div(g.n, COLUMNS);
  const u32 batch = index / (down * across), in_matrix = index % (down * across);
  const u32 band = in_matrix / (GROUP * across), in_band = in_matrix % (GROUP * across);
  const u32 height = min(u32(GROUP), down - band * GROUP);
  const u32 column = band % 2 ? across - 1 - in_band / height : in_band / height;
  return {int(batch), int((band * GROUP + in_band % height) * ROWS), int(column * COLUMNS)};
}

__device__ inline i64 output_offset(const Gemm &g, int batch, int row, int column) {
  return (i64(batch) * g.m + row) * g.pitch_d + i64(column) * sizeof(Out);
}

// Spelt out, so that every element is rounded alike whatever the compiler would choose to fuse.
__device__ inline float multiply_add(float a, float b, float c) { return __fmaf_rn(a, b, c); }
__device__ inline double multiply_add(double a, double b, double c) { return __fma_rn(a, b, c); }
__device__ inline int multiply_add(int a, int b, int c) { return int(u32(a) * u32(b) + u32(c)); }

// alpha * sums + beta * C, for an even column and the next one.
__device__ inline OutPair finish(const Gemm &g, int batch, int row, int column, Scalar first,
                                 Scalar second) {
  if (USE_ALPHA) first *= g.alpha, second *= g.alpha;
  if (USE_C && (!RAGGED || (row < g.m && column < g.n))) {
    // A last odd column reads its neighbour from the row's padding, and nobody stores the result.
    const auto c = *reinterpret_cast<const OutPair *>(g.c + output_offset(g, batch, row, column));
    first = multiply_add(g.beta, widen(first_of(c)), first);
    second = multiply_add(g.beta, widen(second_of(c)), second);
  }
  return narrow(first, second);
}

__device__ inline void store_pair(const Gemm &g, int batch, int row, int column, OutPair pair) {
  char *target = g.d + output_offset(g, batch, row, column);
  if (!RAGGED || (row < g.m && column + 1 < g.n)) {
    *reinterpret_cast<OutPair *>(target) = pair;
  } else if (row < g.m && column < g.n) {
    *reinterpret_cast<Out *>(target) = first_of(pair);
  }
}
