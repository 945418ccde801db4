// GEMM on the vector pipe, in fp64, fp32 or fp16, on any architecture.
//
// A block computes one TILE_M x TILE_N tile, and each thread THREAD_M x THREAD_N of it in
// registers, as a sum of outer products. Slices TILE_K deep pass through registers into two
// shared buffers, where they lie with K down the rows whatever their layout was. A thread's rows
// and columns come in 16-byte runs that interleave with its neighbours', so reads are wide and
// free of bank conflicts. fp16 works on pairs of columns, and sums in fp16.

// Scaling by 1 costs nothing here. Without it, ptxas puts more of the loop's operands in the same
// bank of registers, and fp32 loses 7% on an H100.
#define USE_ALPHA 1
#include "gemm.cuh"

using Element = Out;
constexpr int RUN = 16 / sizeof(Element);
constexpr int THREADS_M = TILE_M / THREAD_M, THREADS_N = TILE_N / THREAD_N;
constexpr int THREADS = THREADS_M * THREADS_N;

// A Word is what one instruction works on.
#if IN_TYPE == FP16
using Word = u32;
#else
using Word = Element;
#endif
constexpr int LANES = sizeof(Word) / sizeof(Element);

union alignas(16) Run {
  uint4 bits;
  Element elements[RUN];
  Word words[RUN / LANES];
};

constexpr int WORDS = THREAD_N / LANES, RUN_WORDS = RUN / LANES;
using Sums = Word[THREAD_M][WORDS];

#if IN_TYPE == FP16
// Rows i and i + 1 meet a pair of columns twice, the second time with the rows exchanged. That
// gives all four products, and unlike a broadcast it is open to both of the units that do HFMA2.
__device__ inline void accumulate(Sums &sums, int i, int j, const Run &a, Word b) {
  const Word pair = a.words[i % RUN / 2], rows = i % 2 ? __byte_perm(pair, 0, 0x1032) : pair;
  asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(sums[i][j]) : "r"(rows), "r"(b));
}
__device__ inline Scalar sum_at(const Sums &sums, int i, int j) {
  return widen(u16(sums[i ^ j % 2][j / 2] >> j % 2 * 16));
}
#else
__device__ inline void accumulate(Sums &sums, int i, int j, const Run &a, Word b) {
  sums[i][j] = multiply_add(a.words[i % RUN], b, sums[i][j]);
}
__device__ inline Scalar sum_at(const Sums &sums, int i, int j) { return sums[i][j]; }
#endif

// Moves one operand from global memory, through its two buffers, into runs.
template <int EXTENT, int THREAD_EXTENT, bool K_MAJOR>
struct Operand {
  static constexpr int PITCH = EXTENT + RUN;  // padded, against conflicts when transposing
  static constexpr int BUFFER = TILE_K * PITCH;
  static constexpr int PASSES = EXTENT * TILE_K / RUN / THREADS;
  static constexpr int RUNS = THREAD_EXTENT / RUN;
  // Threads side by side in a row of global memory, and the rows that they cover in one pass.
  static constexpr int ACROSS = (K_MAJOR ? TILE_K : EXTENT) / RUN, DOWN = THREADS / ACROSS;

  const char *source;
  i64 pitch;
  int rows_left, columns_left;
  Element *buffers;
  Run in_flight[PASSES];

  __device__ static int own_row() { return threadIdx.x / ACROSS; }
  __device__ static int own_column() { return threadIdx.x % ACROSS * RUN; }

  __device__ Operand(const char *matrices, i64 pitch, int extent, int k, int batch, int first,
                     Element *buffers)
      : pitch(pitch), buffers(buffers) {
    const int rows = K_MAJOR ? extent : k;
    const int row = (K_MAJOR ? first : 0) + own_row();
    const int column = (K_MAJOR ? 0 : first) + own_column();
    source = matrices + (i64(batch) * rows + row) * pitch + i64(column) * sizeof(Element);
    rows_left = rows - row;
    columns_left = (K_MAJOR ? k : extent) - column;
  }

  __device__ void fetch() {
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      const bool inside = !RAGGED || (pass * DOWN < rows_left && columns_left > 0);
      const auto *run = reinterpret_cast<const uint4 *>(source + pass * DOWN * pitch);
      in_flight[pass].bits = inside ? __ldg(run) : uint4{};
    }
  }

  __device__ void deposit(int buffer) {
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      const int row = own_row() + pass * DOWN;
      Element *slice = buffers + buffer * BUFFER;
      if constexpr (K_MAJOR) {
#pragma unroll
        for (int i = 0; i < RUN; ++i) {
          const bool inside = !RAGGED || i < columns_left;
          slice[(own_column() + i) * PITCH + row] = inside ? in_flight[pass].elements[i] : 0;
        }
      } else {
        *reinterpret_cast<uint4 *>(slice + row * PITCH + own_column()) = in_flight[pass].bits;
      }
    }
    source += K_MAJOR ? TILE_K * sizeof(Element) : TILE_K * pitch;
    (K_MAJOR ? columns_left : rows_left) -= TILE_K;
  }

  // Where a thread's i-th row or column lies in the tile.
  __device__ static int place(int thread, int i) {
    return i / RUN * (EXTENT / RUNS) + thread * RUN + i % RUN;
  }

  __device__ void load(Run (&runs)[RUNS], int buffer, int k, int thread) const {
#pragma unroll
    for (int i = 0; i < RUNS; ++i) {
      const Element *run = buffers + buffer * BUFFER + k * PITCH + place(thread, i * RUN);
      runs[i].bits = *reinterpret_cast<const uint4 *>(run);
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_UNIT)
    gemm_vector(const Gemm g, u32 launch) {
  extern __shared__ __align__(16) Element shared[];
  const Tile tile = tile_at<TILE_M, TILE_N>(shifted(blockIdx.x, gridDim.x, launch), g);
  Operand<TILE_M, THREAD_M, A_K_MAJOR> a(g.a, g.pitch_a, g.m, g.k, tile.batch, tile.m, shared);
  Operand<TILE_N, THREAD_N, B_K_MAJOR> b(g.b, g.pitch_b, g.n, g.k, tile.batch, tile.n,
                                         shared + 2 * a.BUFFER);
  // A warp covers 4 x 8 threads, in 2 x 2 squares: neighbouring lanes then share their reads.
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int thread_m = warp / (THREADS_N / 8) * 4 + lane / 16 * 2 + lane % 2;
  const int thread_n = warp % (THREADS_N / 8) * 8 + lane / 2 % 8;

  a.fetch(), b.fetch();
  a.deposit(0), b.deposit(0);
  __syncthreads();

  Sums sums = {};
  Run from_a[2][THREAD_M / RUN], from_b[2][THREAD_N / RUN];
  int buffer = 0;
  a.load(from_a[0], buffer, 0, thread_m);
  b.load(from_b[0], buffer, 0, thread_n);

#pragma unroll 1
  for (int left = ceil_div(g.k, TILE_K); left > 0; --left) {
    if (left > 1) a.fetch(), b.fetch();
#pragma unroll
    for (int k = 0; k < TILE_K; ++k) {
      if (k == TILE_K - 1) {
        buffer ^= 1;
        a.deposit(buffer), b.deposit(buffer);
        __syncthreads();
      }
      a.load(from_a[(k + 1) % 2], buffer, (k + 1) % TILE_K, thread_m);
      b.load(from_b[(k + 1) % 2], buffer, (k + 1) % TILE_K, thread_n);
#pragma unroll
      for (int at = 0; at < THREAD_M * WORDS; ++at) {
        // Alternating direction, so that each instruction shares an operand with the one before.
        const int j = at / THREAD_M, i = j % 2 ? THREAD_M - 1 - at % THREAD_M : at % THREAD_M;
        accumulate(sums, i, j, from_a[k % 2][i / RUN],
                   from_b[k % 2][j / RUN_WORDS].words[j % RUN_WORDS]);
      }
    }
  }

  // The check's place and chains decide the main loop's registers, and move the rate by up to 10%.
  // After a change here, run benchmarks/check_cost.py.
  const TileCheck own(g.checks, launch, shifted(blockIdx.x, gridDim.x, launch), threadIdx.x,
                      THREADS);
#pragma unroll
  for (int i = 0; i < THREAD_M; ++i) {
#pragma unroll
    for (int j = 0; j < THREAD_N; j += 2) {
      const int row = tile.m + a.place(thread_m, i), column = tile.n + b.place(thread_n, j);
      const Scalar first = sum_at(sums, i, j), second = sum_at(sums, i, j + 1);
      store_pair(g, tile.batch, row, column, finish(g, tile.batch, row, column, first, second));
    }
  }
  own.check<2>(sums);
}
