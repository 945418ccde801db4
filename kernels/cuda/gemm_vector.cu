// GEMM on the vector pipe, in fp64, fp32 or fp16, on any architecture.
//
// A block computes one TILE_M x TILE_N tile, and each thread THREAD_M x THREAD_N of it in
// registers, as a sum of outer products. Slices TILE_K deep pass through registers into two
// shared buffers, where they lie with K down the rows whatever their layout was. A thread's rows
// and columns come in 16-byte runs that interleave with its neighbours', so reads are wide and
// free of bank conflicts. fp16 works on pairs of columns, and sums in fp16.
//
// A small tile has too few threads to keep an SM busy. So a block may have TEAMS sets of them,
// which take turns along K and add up their sums at the end. With SPLIT_K, a block sums only a part
// of K. From Hopper on, a launch may start while the one before ends.
//
// The main loop has no branch, not even with RAGGED: one costs a tenth of the rate. A load beyond M
// or N moves inside the matrix, and reaches only sums that nobody stores. A block's last slice,
// which may reach past K, is taken first.

// Scaling by 1 costs nothing here, and moves the sums to the registers that the stores need.
#define USE_ALPHA 1
#include "gemm.cuh"
#include "hopper.cuh"
#include "split_k.cuh"

using Element = Out;
constexpr int RUN = 16 / sizeof(Element);
constexpr int THREADS_M = TILE_M / THREAD_M, THREADS_N = TILE_N / THREAD_N;
constexpr int TEAM = THREADS_M * THREADS_N, THREADS = TEAMS * TEAM;
constexpr int STEPS = TILE_K / TEAMS;  // of a thread, in a slice
constexpr int STORING_THREADS = TEAM < 32 ? 32 : TEAM;  // whole warps; a twin stores the same bits
// A warp covers 4 x 8 threads, unless the tile is too narrow for that.
constexpr int LANES_N = THREADS_N < 16 ? THREADS_N : THREADS_M < 4 ? 16 : 8;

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

// Sums are added up four neighbours at a time, so this order decides their registers. It keeps each
// in another bank than the row's operand that it is read with.
struct WideSums {
  Scalar columns[THREAD_N][THREAD_M];

  __device__ Scalar &at(int i, int j) { return columns[j][i ^ 1]; }
};
using Partial = PartialSums<Scalar, WideSums>;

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
  // The runs of one row that neighbouring threads take, and that they transpose together.
  static constexpr int ACROSS = !K_MAJOR ? EXTENT / RUN : TILE_K < 8 * RUN ? TILE_K / RUN : 8;
  // A gap follows every RUN rows of a buffer, against conflicts when transposing.
  static constexpr int GAP = TILE_K < 8 * RUN ? 8 * RUN * RUN / TILE_K : RUN;
  static constexpr int BUFFER = TILE_K * EXTENT + TILE_K / RUN * GAP;
  static constexpr int PASSES = EXTENT * TILE_K / RUN / THREADS;
  static constexpr int RUNS = THREAD_EXTENT / RUN;

  const char *matrices;
  i64 pitch;
  int extent, k, batch, first;
  Element *buffers;
  const char *sources[PASSES];
  Run in_flight[PASSES];

  // Where a slice's n-th run starts, in M or N and in K. All sizes are powers of two, so a thread's
  // share of n and a pass's may be placed apart, and the pass's becomes a constant offset.
  __device__ static int along(u32 n) { return K_MAJOR ? n / ACROSS % EXTENT : n % ACROSS * RUN; }
  __device__ static int deep(u32 n) {
    return K_MAJOR ? (n / (ACROSS * EXTENT) * ACROSS + n % ACROSS) * RUN : n / ACROSS;
  }
  __device__ static int own(int (*place)(u32), int pass) {
    return place(threadIdx.x % THREADS) + place(pass * THREADS);
  }

  __device__ static int row_at(u32 depth) { return depth * EXTENT + depth / RUN * GAP; }
  __device__ static int in_buffer(u32 n) { return row_at(deep(n)) + along(n); }

  __device__ void start_at(int slice) {
    const int rows = K_MAJOR ? extent : k, columns = K_MAJOR ? k : extent;
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      const int place = first + own(along, pass), depth = slice * TILE_K + own(deep, pass);
      int row = K_MAJOR ? place : depth, column = K_MAJOR ? depth : place;
      if (RAGGED) row = min(row, rows - 1), column = min(column, (columns - 1) & -RUN);
      sources[pass] = matrices + (i64(batch) * rows + row) * pitch + column * sizeof(Element);
    }
  }

  // Moves on by a slice, or else loads the same again.
  __device__ void fetch(bool advances = false) {
    const i64 step = !advances ? 0 : K_MAJOR ? TILE_K * sizeof(Element) : TILE_K * pitch;
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      in_flight[pass].bits = __ldg(reinterpret_cast<const uint4 *>(sources[pass] += step));
    }
  }

  // Clears what lies beyond K, of the slice in flight.
  __device__ void trim(int slice) {
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
#pragma unroll
      for (int i = 0; i < RUN; ++i) {
        const int depth = own(deep, pass) + K_MAJOR * i;
        if (RAGGED && depth >= k - slice * TILE_K) in_flight[pass].elements[i] = 0;
      }
    }
  }

  __device__ void deposit(int buffer) {
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      Element *target = buffers + buffer * BUFFER + own(in_buffer, pass);
      if constexpr (K_MAJOR) {
#pragma unroll
        for (int i = 0; i < RUN; ++i) target[i * EXTENT] = in_flight[pass].elements[i];
      } else {
        *reinterpret_cast<uint4 *>(target) = in_flight[pass].bits;
      }
    }
  }

  // Where a thread's i-th row or column lies in the tile.
  __device__ static int place(int thread, int i) {
    return i / RUN * (EXTENT / RUNS) + thread * RUN + i % RUN;
  }

  __device__ void load(Run (&runs)[RUNS], int buffer, int step, int thread) const {
    const int row = row_at(step * TEAMS) + (TEAMS > 1 ? row_at(threadIdx.x / TEAM) : 0);
#pragma unroll
    for (int i = 0; i < RUNS; ++i) {
      const Element *run = buffers + buffer * BUFFER + row + place(thread, i * RUN);
      runs[i].bits = *reinterpret_cast<const uint4 *>(run);
    }
  }
};

// Whether this thread is one to go on. If so, `sums` have become those of all teams.
__device__ inline bool add_up_teams(WideSums &sums, void *shared) {
#pragma unroll
  for (int lanes = TEAM; lanes < 32; lanes *= 2) {
#pragma unroll
    for (int i = 0; i < THREAD_M * THREAD_N; ++i) {
      Scalar &sum = sums.at(i % THREAD_M, i / THREAD_M);
      sum += __shfl_xor_sync(~0u, sum, lanes);
    }
  }
  if (THREADS == STORING_THREADS) return true;
  auto *own = static_cast<Partial::Four *>(shared) + threadIdx.x;
  __syncthreads();  // another warp may still be reading a buffer
  Partial::write(sums, [=](int i) { return own + i * THREADS; });
  __syncthreads();
  if (threadIdx.x >= STORING_THREADS) return false;
  Partial::add(sums, THREADS / STORING_THREADS, [=](u32 part, int i) {
    return own + (i * THREADS + part * STORING_THREADS);
  });
  return true;
}

// Stores a run of the output in one access, unless it crosses an edge.
template <typename Sum>
__device__ inline void store_run(const Gemm &g, int batch, int row, int column, Sum sum) {
  OutPair pairs[RUN / 2];
#pragma unroll
  for (int i = 0; i < RUN; i += 2) {
    pairs[i / 2] = finish(g, batch, row, column + i, sum(i), sum(i + 1));
  }
  if (!RAGGED || (row < g.m && column + RUN <= g.n)) {
    uint4 bits;
    copy_bits(bits, pairs);
    *reinterpret_cast<uint4 *>(g.d + output_offset(g, batch, row, column)) = bits;
  } else {
#pragma unroll
    for (int i = 0; i < RUN; i += 2) store_pair(g, batch, row, column + i, pairs[i / 2]);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_UNIT)
    gemm_vector(const Gemm g, const Split split, u32 launch) {
  extern __shared__ __align__(32) Element shared[];
  const u32 index = shifted(blockIdx.x, gridDim.x, launch);
  const u32 tile_number = index / split.parts(), part = index % split.parts();
  const Tile tile = tile_at<TILE_M, TILE_N>(tile_number, g);
  Operand<TILE_M, THREAD_M, A_K_MAJOR> a{g.a, g.pitch_a, g.m, g.k, tile.batch, tile.m, shared};
  Operand<TILE_N, THREAD_N, B_K_MAJOR> b{g.b, g.pitch_b, g.n, g.k, tile.batch, tile.n,
                                         shared + 2 * a.BUFFER};
  // Lanes lie in 2 x 2 squares: neighbouring ones then share their reads.
  constexpr int WARPS_N = THREADS_N / LANES_N, SIDE = THREADS_M < 2 ? 1 : 2;
  const int warp = threadIdx.x % TEAM / 32, lane = threadIdx.x % TEAM % 32;
  const int thread_m =
      warp / WARPS_N * (32 / LANES_N) + lane / (SIDE * LANES_N) * SIDE + lane % SIDE;
  const int thread_n = warp % WARPS_N * LANES_N + lane / SIDE % LANES_N;

  const int first = split.first_slice(part, ceil_div(g.k, TILE_K));
  const int last = split.first_slice(part + 1, ceil_div(g.k, TILE_K)) - 1;
  a.start_at(last), b.start_at(last);
#if __CUDA_ARCH__ >= 900
  await_previous_launch();  // nothing before this touches global memory
#endif
  a.fetch(), b.fetch();
  a.trim(last), b.trim(last);
  a.deposit(0), b.deposit(0);
  a.start_at(first), b.start_at(first);
  a.fetch(), b.fetch();
  __syncthreads();

  Sums sums = {};
  Run from_a[2][THREAD_M / RUN], from_b[2][THREAD_N / RUN];
  int buffer = 0;
  a.load(from_a[0], buffer, 0, thread_m);
  b.load(from_b[0], buffer, 0, thread_n);

#pragma unroll 1
  for (int left = last - first + 1; left > 0; --left) {
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      if (step == STEPS - 1) {
        buffer ^= 1;
        a.deposit(buffer), b.deposit(buffer);
        // Loads start a turn ahead. Within one turn, ptxas would delay them to their first use.
        a.fetch(left > 2), b.fetch(left > 2);
        __syncthreads();
      }
      a.load(from_a[(step + 1) % 2], buffer, (step + 1) % STEPS, thread_m);
      b.load(from_b[(step + 1) % 2], buffer, (step + 1) % STEPS, thread_n);
#pragma unroll
      for (int at = 0; at < THREAD_M * WORDS; ++at) {
        // Alternating direction, so that each instruction shares an operand with the one before.
        const int j = at / THREAD_M, i = j % 2 ? THREAD_M - 1 - at % THREAD_M : at % THREAD_M;
        accumulate(sums, i, j, from_a[step % 2][i / RUN],
                   from_b[step % 2][j / RUN_WORDS].words[j % RUN_WORDS]);
      }
    }
  }

  const auto store = [&](auto sum) {
#pragma unroll
    for (int i = 0; i < THREAD_M; ++i) {
#pragma unroll
      for (int j = 0; j < THREAD_N; j += RUN) {
        const int row = tile.m + a.place(thread_m, i), column = tile.n + b.place(thread_n, j);
        store_run(g, tile.batch, row, column, [&](int e) { return sum(i, j + e); });
      }
    }
  };
  const TileCheck own(g.checks, launch, index, threadIdx.x, THREADS);
  constexpr bool ADDS_UP = SPLIT_K || TEAMS > 1;
  if constexpr (!ADDS_UP && IN_TYPE != FP32) {
    // The check's place shapes the main loop. Last, it gains fp16 4% on Hopper, but needs registers
    // that edges, C and sm_80 do not leave.
    constexpr bool CHECKS_LAST = __CUDA_ARCH__ != 800 && !RAGGED && !USE_C;
    if (!CHECKS_LAST) own.check<2>(sums);
    store([&](int i, int j) { return sum_at(sums, i, j); });
    if (CHECKS_LAST) own.check<2>(sums);
    return;
  }

  own.check<2>(sums);  // before others' sums join them
  WideSums wide;
#pragma unroll
  for (int i = 0; i < THREAD_M; ++i) {
#pragma unroll
    for (int j = 0; j < THREAD_N; ++j) wide.at(i, j) = sum_at(sums, i, j);
  }
  // Never true. But ptxas must allow for it, and so gives the sums the registers of `WideSums`.
  // By itself it often puts half of the products' operands in one bank, which costs up to 10%.
  if (!ADDS_UP && split.arrivals) {
    auto *nowhere = reinterpret_cast<Partial::Four *>(split.arrivals);
    Partial::write(wide, [=](int i) { return nowhere + i; });
  }
  if (!add_up_teams(wide, shared)) return;
  if (!split.add_up<Scalar>(wide, tile_number, part, threadIdx.x, STORING_THREADS)) return;
  store([&](int i, int j) { return wide.at(i, j); });
}
