// How a warp of gemm_wgmma.cu moves its sums to global memory.
//
// It sends them box by box through a swizzled staging area, from which TMA stores them. A box is 16
// rows of the tile by up to 128 bytes. With SWAPPED, the tile's rows are the output's columns, so
// each box is transposed on its way.
#pragma once
#include "gemm.cuh"
#include "hopper.cuh"
#include "wgmma.cuh"

constexpr int CONSUMERS = TILE_M == 256 ? 2 : TILE_M / 64;
constexpr int PANELS = TILE_M / 64 / CONSUMERS;  // of 64 rows, for each consumer
constexpr int WARP_STAGING_BYTES = STORE_BUFFERS * 16 * 128;
// stmatrix moves 16-bit values, and transposes them too late for C and for edges.
constexpr bool USE_STMATRIX = sizeof(Out) == 2 && !(SWAPPED && (USE_C || RAGGED));

using Sums = Scalar[PANELS][WGMMA_SUMS];

// Turns a place in the output into one in the product that wgmma computes, and back.
__device__ inline Tile oriented(Tile at) { return SWAPPED ? Tile{at.batch, at.n, at.m} : at; }

// The most columns, in eights, that divide a tile and fit in 128 bytes.
constexpr int box_columns(int most = 128 / sizeof(Out)) {
  return TILE_N % most == 0 ? most : box_columns(most - 8);
}

// A thread's part of a box of finished output.
struct Box {
  static constexpr int TILE_COLUMNS = box_columns();
  static constexpr int BYTES = 16 * TILE_COLUMNS * sizeof(Out), PAIRS = TILE_COLUMNS / 4;
  static constexpr int COLUMNS = SWAPPED ? 16 : TILE_COLUMNS;  // of the output
  OutPair pairs[PAIRS];

  // Where a pair goes in the output, from the box's corner.
  __device__ static Tile place(int pair) {
    const int row = threadIdx.x % 32 / 4 + pair % 2 * 8;
    const int column = pair / 2 * 8 + threadIdx.x % 4 * 2;
    return SWAPPED ? Tile{0, column + row % 2, row - row % 2} : Tile{0, row, column};
  }

  // TMA has a swizzle for rows of 32, 64 and 128 bytes.
  __device__ static int swizzled_offset(Tile at) {
    constexpr int ROW_BYTES = COLUMNS * sizeof(Out);
    const int chunks = 128 % ROW_BYTES ? 0 : u32(at.m) * ROW_BYTES / 128 % (ROW_BYTES / 16);
    return at.m * ROW_BYTES + (at.n * int(sizeof(Out)) ^ chunks * 16);
  }

  __device__ void write(char *buffer) const {
    if constexpr (USE_STMATRIX) {
      const int row = threadIdx.x % 8, matrix = threadIdx.x & 8;
#pragma unroll
      for (int i = 0; i < PAIRS; i += 2) {
        const Tile at = SWAPPED ? Tile{0, 4 * i + row, matrix} : Tile{0, matrix + row, 4 * i};
        store_matrices<SWAPPED>(shared_address(buffer) + swizzled_offset(at), pairs + i);
      }
    } else {
#pragma unroll
      for (int i = 0; i < PAIRS; ++i) {
        *reinterpret_cast<OutPair *>(buffer + swizzled_offset(place(i))) = pairs[i];
      }
    }
  }
};

// Two lanes that hold neighbouring rows of a 2 x 2 block get its columns instead.
__device__ inline void transpose_pairs(Scalar &first, Scalar &second) {
  const bool has_lower_row = threadIdx.x / 4 % 2;
  const Scalar received = __shfl_xor_sync(~0u, has_lower_row ? first : second, 4);
  first = has_lower_row ? received : first;
  second = has_lower_row ? second : received;
}

struct Writer {
  static constexpr int ACROSS = TILE_N / Box::TILE_COLUMNS, BOXES = PANELS * ACROSS;  // in a tile
  static constexpr int BUFFERS = WARP_STAGING_BYTES / Box::BYTES;

  const Gemm &g;
  const TensorMap &d;
  char *staging;
  int first_row;   // of this warp, in a tile
  u32 stores = 0;  // so far, to take the buffers in turn

  // Where a box starts in the output.
  __device__ Tile corner(Tile tile, int box) const {
    return oriented({tile.batch, tile.m + first_row + box / ACROSS * 64,
                     tile.n + box % ACROSS * Box::TILE_COLUMNS});
  }

  __device__ Box finished(const Sums &sums, Tile tile, int box) const {
    const Tile at = corner(tile, box);
    Box result;
#pragma unroll
    for (int i = 0; i < Box::PAIRS; ++i) {
      const Scalar *pair = &sums[box / ACROSS][2 * (box % ACROSS * Box::PAIRS + i)];
      Scalar first = pair[0], second = pair[1];
      if (SWAPPED && !USE_STMATRIX) transpose_pairs(first, second);
      const Tile own = Box::place(i);
      result.pairs[i] = finish(g, at.batch, at.m + own.m, at.n + own.n, first, second);
    }
    return result;
  }

  __device__ void store(const Box &values, Tile tile, int box) {
    const Tile at = corner(tile, box);
    // TMA stores whole 16-byte chunks, and would write past a row that ends inside one.
    if (RAGGED && at.n + Box::COLUMNS > g.n) {
#pragma unroll
      for (int i = 0; i < Box::PAIRS; ++i) {
        const Tile own = Box::place(i);
        store_pair(g, at.batch, at.m + own.m, at.n + own.n, values.pairs[i]);
      }
      return;
    }
    const bool is_leader = threadIdx.x % 32 == 0;
    char *buffer = staging + stores++ % BUFFERS * Box::BYTES;
    if (is_leader) wait_for_stores<BUFFERS - 1>();
    __syncwarp();
    values.write(buffer);
    fence_for_copy_engine();
    __syncwarp();
    if (is_leader) store_box<EVICT_OUTPUT>(d, at.n, at.m, at.batch, shared_address(buffer));
  }
};
