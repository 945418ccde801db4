// GEMM on the matrix pipe through WMMA: RDNA4.
//
// A block of WAVES_M x WAVES_N waves computes one TILE_M x TILE_N tile, and each wave its share in
// 16 x 16 fragments. Slices of A and B, K_BYTES of K deep, pass through registers into two LDS
// buffers. The next slice is on its way while this one is multiplied, and there is one barrier a
// slice. A slice is multiplied in steps of 32 bytes, of which each half of a wave reads one chunk.
// Counting K in bytes lets this serve every type. With SPLIT_K, a block sums only a part of K.
#include "gemm.hpp"
#include "split_k.cuh"
#include "wmma.hpp"

constexpr int THREADS = 32 * WAVES_M * WAVES_N;
constexpr int TILE_K = K_BYTES * 8 / IN_BITS;
constexpr int CHUNKS = K_BYTES / 16;  // in a row of a slice
constexpr int WAVE_M = TILE_M / WAVES_M, WAVE_N = TILE_N / WAVES_N;

// A slice in LDS: one plane for each chunk of K. The 32 banks are eight chunks wide, so eight lanes
// that read neighbouring rows meet no conflict. A gap after every eighth row, and one after each
// plane, do the same for the two ways of writing below.
template <int EXTENT>
struct Slice {
  Chunk planes[CHUNKS][EXTENT + EXTENT / 8 + 8 / CHUNKS];

  // `skip` is a multiple of eight rows. Given apart, it becomes an instruction's constant offset.
  __device__ Chunk &at(u32 chunk, u32 row, u32 skip) {
    return (planes[chunk] + row + row / 8)[skip + skip / 8];
  }
};

// Moves one operand from global memory into its slices. A narrow one leaves some threads idle.
template <int EXTENT, bool K_MAJOR>
struct Feed;

// With K along the rows, chunks move as they are. Neighbouring threads take one row.
template <int EXTENT>
struct Feed<EXTENT, true> {
  static constexpr int ROWS_A_PASS = THREADS / CHUNKS, PASSES = ceil_div(EXTENT, ROWS_A_PASS);

  const u32 row = threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS;
  Cursor<true> cursor;
  Chunk in_flight[PASSES];

  __device__ Feed(const char *matrices, i64 pitch, int extent, int k, int batch, int first)
      : cursor(matrices, pitch, extent, k, batch, first, row, chunk * cursor.ELEMENTS) {}

  __device__ void fetch() {
    if (EXTENT < ROWS_A_PASS && row >= EXTENT) return;
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) in_flight[pass] = cursor.load(pass * ROWS_A_PASS, 0);
  }

  __device__ void deposit(Slice<EXTENT> &slice) {
    cursor.trim(in_flight);
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      if (EXTENT < ROWS_A_PASS && row >= EXTENT) break;
      slice.at(chunk, row, pass * ROWS_A_PASS) = in_flight[pass];
    }
    cursor.advance(TILE_K);
  }
};

// With K across the rows, 16-bit elements are transposed on the way. A thread takes eight rows of
// the slice at a pair of depths, and writes that pair to each row as one word.
template <int EXTENT>
struct Feed<EXTENT, false> {
  static constexpr int PAIRS = TILE_K / 2;
  static constexpr int ROWS_A_PASS = 8 * THREADS / PAIRS, PASSES = ceil_div(EXTENT, ROWS_A_PASS);

  const u32 row = threadIdx.x / (8 * PAIRS) * 64 + threadIdx.x % 8 * 8;
  const u32 pair = threadIdx.x / 8 % PAIRS;
  Cursor<false> cursor;
  Chunk even[PASSES], odd[PASSES];

  __device__ Feed(const char *matrices, i64 pitch, int extent, int k, int batch, int first)
      : cursor(matrices, pitch, extent, k, batch, first, row, 2 * pair) {}

  __device__ void fetch() {
    if (EXTENT < ROWS_A_PASS && row >= EXTENT) return;
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      even[pass] = cursor.load(pass * ROWS_A_PASS, 0);
      odd[pass] = cursor.load(pass * ROWS_A_PASS, 1);
    }
  }

  __device__ void deposit(Slice<EXTENT> &slice) {
    constexpr u32 LOW_HALVES = 0x05040100, HIGH_HALVES = 0x07060302;
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      if (EXTENT < ROWS_A_PASS && row >= EXTENT) break;
      Chunk *rows = &slice.at(pair / 4, row, pass * ROWS_A_PASS);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const u32 halves = i % 2 ? HIGH_HALVES : LOW_HALVES;
        const u32 word = __builtin_amdgcn_perm(odd[pass][i / 2], even[pass][i / 2], halves);
        reinterpret_cast<u32 *>(rows + i)[pair % 4] = word;
      }
    }
    cursor.advance(TILE_K);
  }
};

// One wave's share of the tile. B is the instruction's first operand, so that a lane's eight sums
// are neighbours in a row of D, and leave in wide stores.
struct Wave {
  const u32 row = threadIdx.x / 32 / WAVES_N * WAVE_M, column = threadIdx.x / 32 % WAVES_N * WAVE_N;
  const u32 line = threadIdx.x % 16, half = threadIdx.x / 16 % 2;
  Sums sums[WAVE_M / 16][WAVE_N / 16] = {};

  __device__ void multiply(Slice<TILE_M> &a, Slice<TILE_N> &b) {
#pragma unroll
    for (int step = 0; step < CHUNKS / 2; ++step) {
      const u32 chunk = 2 * step + half;
      Chunk from_a[WAVE_M / 16], from_b[WAVE_N / 16];
#pragma unroll
      for (int i = 0; i < WAVE_M / 16; ++i) from_a[i] = a.at(chunk, row + line, 16 * i);
#pragma unroll
      for (int j = 0; j < WAVE_N / 16; ++j) from_b[j] = b.at(chunk, column + line, 16 * j);
#pragma unroll
      for (int part = 0; part < PARTS; ++part) {
#pragma unroll
        for (int j = 0; j < WAVE_N / 16; ++j) {
#pragma unroll
          for (int i = 0; i < WAVE_M / 16; ++i) {
            sums[i][j] = wmma(fragment(from_b[j], part), fragment(from_a[i], part), sums[i][j]);
          }
        }
      }
    }
  }

  // WMMA needs every lane. Some releases of LLVM do not know that, and unless the sums are pinned
  // here, they move the last products into the branches that guard the edges.
  __device__ void settle() {
#pragma unroll
    for (auto &fragments : sums) {
#pragma unroll
      for (Sums &one : fragments) asm volatile("" : "+v"(one));
    }
  }

  __device__ void store(const Gemm &g, Tile tile) const {
#pragma unroll
    for (int i = 0; i < WAVE_M / 16; ++i) {
#pragma unroll
      for (int j = 0; j < WAVE_N / 16; ++j) {
#pragma unroll
        for (int first = 0; first < 8; first += RUN) {
          Scalar run[RUN];
#pragma unroll
          for (int e = 0; e < RUN; ++e) run[e] = sums[i][j][first + e];
          store_run(g, tile.batch, tile.m + row + 16 * i + line,
                    tile.n + column + 16 * j + 8 * half + first, run);
        }
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    gemm_wmma(const Gemm g, const Split split, u32 launch) {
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
  Wave wave;

  a.fetch(), b.fetch();
  a.deposit(reading->a), b.deposit(reading->b);
  lds_barrier();

#pragma unroll 1
  for (int left = slices; left > 1; --left) {
    a.fetch(), b.fetch();
    keep_order();
    wave.multiply(reading->a, reading->b);
    keep_order();
    a.deposit(writing->a), b.deposit(writing->b);
    lds_barrier();
    swap(reading, writing);
  }
  wave.multiply(reading->a, reading->b);
  wave.settle();
  TileCheck(g.checks, launch, index, threadIdx.x, THREADS).check(wave.sums);
  if (split.add_up<Scalar>(wave.sums, tile_number, part, threadIdx.x, THREADS)) wave.store(g, tile);
}
