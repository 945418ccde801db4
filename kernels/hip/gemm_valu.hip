// GEMM on the vector pipe, in fp32 or fp64, on any AMD architecture and with waves of any size.
//
// A block computes one TILE_M x TILE_N tile, and each thread THREAD_M x THREAD_N of it in
// registers, as a sum of outer products. Slices TILE_K deep pass through registers into two LDS
// buffers, where they lie with K down the rows whatever their layout was. A thread's rows and
// columns come in 16-byte runs that interleave with its neighbours', so reads are wide and free of
// bank conflicts. With SPLIT_K, a block sums only a part of K.
#include "gemm.hpp"
#include "split_k.cuh"

constexpr int THREADS_M = TILE_M / THREAD_M, THREADS_N = TILE_N / THREAD_N;
constexpr int THREADS = THREADS_M * THREADS_N;

template <int EXTENT>
using Slice = Run[TILE_K][EXTENT / RUN + 1];  // padded, against conflicts when transposing

// Moves one operand from global memory into its slices. A narrow one leaves some threads idle.
template <int EXTENT, bool K_MAJOR>
struct Feed {
  // Threads side by side in a row of global memory, and the rows that they cover in one pass.
  static constexpr int ACROSS = (K_MAJOR ? TILE_K : EXTENT) / RUN, DOWN = THREADS / ACROSS;
  static constexpr int CHUNKS = EXTENT * TILE_K / RUN, PASSES = ceil_div(CHUNKS, THREADS);

  const u32 row = threadIdx.x / ACROSS, run = threadIdx.x % ACROSS;
  Cursor<K_MAJOR> cursor;
  Chunk in_flight[PASSES];

  __device__ Feed(const char *matrices, i64 pitch, int extent, int k, int batch, int first)
      : cursor(matrices, pitch, extent, k, batch, first, K_MAJOR ? row : run * RUN,
               K_MAJOR ? run * RUN : row) {}

  __device__ static bool is_idle() { return CHUNKS < THREADS && threadIdx.x >= CHUNKS; }

  __device__ void fetch() {
    if (is_idle()) return;
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      in_flight[pass] = K_MAJOR ? cursor.load(pass * DOWN, 0) : cursor.load(0, pass * DOWN);
    }
  }

  __device__ void deposit(Slice<EXTENT> &slice) {
    cursor.trim(in_flight);
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      if (is_idle()) break;
      const Run values = __builtin_bit_cast(Run, in_flight[pass]);
      if constexpr (K_MAJOR) {
#pragma unroll
        for (int i = 0; i < RUN; ++i) {
          reinterpret_cast<Scalar *>(slice[run * RUN + i])[row + pass * DOWN] = values[i];
        }
      } else {
        slice[row + pass * DOWN][run] = values;
      }
    }
    cursor.advance(TILE_K);
  }
};

// One thread's share of the tile.
struct Thread {
  const u32 down = threadIdx.x / THREADS_N, across = threadIdx.x % THREADS_N;
  Scalar sums[THREAD_M][THREAD_N / RUN][RUN] = {};

  __device__ void multiply(const Slice<TILE_M> &a, const Slice<TILE_N> &b) {
#pragma unroll 2
    for (int k = 0; k < TILE_K; ++k) {
      Run from_a[THREAD_M / RUN], from_b[THREAD_N / RUN];
#pragma unroll
      for (int i = 0; i < THREAD_M / RUN; ++i) from_a[i] = a[k][i * THREADS_M + down];
#pragma unroll
      for (int j = 0; j < THREAD_N / RUN; ++j) from_b[j] = b[k][j * THREADS_N + across];
#pragma unroll
      for (int j = 0; j < THREAD_N / RUN; ++j) {
#pragma unroll
        for (int i = 0; i < THREAD_M; ++i) {
#pragma unroll
          for (int e = 0; e < RUN; ++e) {
            sums[i][j][e] = multiply_add(from_a[i / RUN][i % RUN], from_b[j][e], sums[i][j][e]);
          }
        }
      }
    }
  }

  __device__ void store(const Gemm &g, Tile tile) const {
#pragma unroll
    for (int i = 0; i < THREAD_M; ++i) {
#pragma unroll
      for (int j = 0; j < THREAD_N / RUN; ++j) {
        store_run(g, tile.batch, tile.m + (i / RUN * THREADS_M + down) * RUN + i % RUN,
                  tile.n + (j * THREADS_N + across) * RUN, sums[i][j]);
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    gemm_valu(const Gemm g, const Split split, u32 launch) {
  __shared__ struct Buffer {
    Slice<TILE_M> a;
    Slice<TILE_N> b;
  } buffers[2];
  Buffer *reading = &buffers[0], *writing = &buffers[1];
  const u32 index = own_index(g, launch, split.parts());
  const u32 tile_number = index / split.parts(), part = index % split.parts();
  const Tile tile = tile_at(tile_number, g);
  Feed<TILE_M, A_K_MAJOR> a(g.a, g.pitch_a, g.m, g.k, tile.batch, tile.m);
  Feed<TILE_N, B_K_MAJOR> b(g.b, g.pitch_b, g.n, g.k, tile.batch, tile.n);
  const int first = split.first_slice(part, ceil_div(g.k, TILE_K));
  const int slices = split.first_slice(part + 1, ceil_div(g.k, TILE_K)) - first;
  a.cursor.advance(first * TILE_K), b.cursor.advance(first * TILE_K);
  Thread thread;

  a.fetch(), b.fetch();
  a.deposit(reading->a), b.deposit(reading->b);
  lds_barrier();

#pragma unroll 1
  for (int left = slices; left > 1; --left) {
    a.fetch(), b.fetch();
    keep_order();
    thread.multiply(reading->a, reading->b);
    keep_order();
    a.deposit(writing->a), b.deposit(writing->b);
    lds_barrier();
    swap(reading, writing);
  }
  thread.multiply(reading->a, reading->b);
  TileCheck(g.checks, launch, index, threadIdx.x, THREADS).check(thread.sums);
  if (!split.add_up<Scalar>(thread.sums, tile_number, part, threadIdx.x, THREADS)) return;
  thread.store(g, tile);
}
