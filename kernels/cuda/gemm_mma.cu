// GEMM on the matrix pipe through mma.sync: Turing, Ampere, Ada, and fp64 on Hopper.
//
// A block of WARPS_M x WARPS_N warps computes one TILE_M x TILE_N tile, or with SPLIT_K its sums
// over a part of K. cp.async fills a ring of STAGES slices of A and B, each K_BYTES of K deep and
// swizzled so that no access meets a bank conflict. A slice is multiplied in steps of 32 bytes.
// During each step the next one's fragments are loaded and a part of a later slice is requested, so
// there is one barrier a slice and the matrix pipe has work across it. Counting K in bytes lets
// this serve every type.
#include "gemm.cuh"
#include "mma.cuh"
#include "split_k.cuh"

constexpr int THREADS = 32 * WARPS_M * WARPS_N;
constexpr int STEPS = K_BYTES / 32;
constexpr int TILE_K = K_BYTES * 8 / IN_BITS;
constexpr int STAGE_BYTES = (TILE_M + TILE_N) * K_BYTES;
constexpr int WARP_M = TILE_M / WARPS_M, WARP_N = TILE_N / WARPS_N;
constexpr int STAGING_PITCH = 2 * WARP_N + 16;  // padded against bank conflicts
static_assert(THREADS / 32 * 16 * STAGING_PITCH <= STAGES * STAGE_BYTES, "staging is in the ring");

__device__ inline i64 bytes_of(i64 elements) { return (elements * IN_BITS + 7) / 8; }

// Moves one operand from global memory, through its slices, into fragments.
template <int EXTENT, int WARP_EXTENT, bool K_MAJOR, bool IS_A>
struct Operand {
  static constexpr int ROW_BYTES = K_MAJOR ? K_BYTES : EXTENT * IN_BITS / 8;
  static constexpr int CHUNKS = ROW_BYTES / 16;  // in a row
  static constexpr int ROWS_A_PASS = THREADS / CHUNKS;
  static constexpr int PASSES = EXTENT * K_BYTES / 16 / THREADS;
  static constexpr int FRAGMENTS = WARP_EXTENT / 16;

  const char *source;  // this thread's first chunk of the next slice
  i64 pitch;
  int rows_left, bytes_left;  // from that chunk to the matrix's edges
  u32 base, read_offset;

  __device__ static u32 swizzle(int row, int chunk) {
    return row * ROW_BYTES + (chunk ^ (CHUNKS >= 8 ? row % 8 : row * CHUNKS / 8 % CHUNKS)) * 16;
  }

  __device__ Operand(const char *matrices, i64 pitch, int extent, int k, int batch, int first,
                     int warp_first, u32 base)
      : pitch(pitch), base(base) {
    const int rows = K_MAJOR ? extent : k;
    const int row = (K_MAJOR ? first : 0) + threadIdx.x / CHUNKS;
    const i64 byte = (K_MAJOR ? 0 : bytes_of(first)) + threadIdx.x % CHUNKS * 16;
    source = matrices + (i64(batch) * rows + row) * pitch + byte;
    rows_left = rows - row;
    bytes_left = bytes_of(K_MAJOR ? k : extent) - byte;

    const int lane = threadIdx.x % 32;
    if constexpr (IN_TYPE == FP64) {
      // A and B may take K in any order that they agree on. This one avoids bank conflicts.
      read_offset = swizzle(warp_first + lane / 4, lane % 4 / 2 * 4) + lane % 2 * 8;
    } else {
      // Eight lanes address each 8 x 16-byte matrix. A wants them rows first, and B wants K first.
      const int low = lane / 8 % 2, high = lane / 16;
      const int along = warp_first + 8 * (IS_A ? low : high), deep = IS_A ? high : low;
      read_offset = K_MAJOR ? swizzle(along + lane % 8, deep)
                            : swizzle(8 * deep + lane % 8, along / 8);
    }
  }

  // Requests one of `parts` parts of the next slice.
  __device__ void request(u32 stage, int part, int parts) {
#pragma unroll
    for (int pass = PASSES * part / parts; pass < PASSES * (part + 1) / parts; ++pass) {
      const int row = pass * ROWS_A_PASS;
      const int bytes = !RAGGED ? 16 : row < rows_left ? min(max(bytes_left, 0), 16) : 0;
      const u32 target = swizzle(threadIdx.x / CHUNKS + row % 8, threadIdx.x % CHUNKS);
      copy_chunk(base + stage + target + row / 8 * 8 * ROW_BYTES, source + row * pitch, bytes);
    }
    if (part == parts - 1) skip(1);
  }

  __device__ void skip(int slices) {
    source += slices * (K_MAJOR ? K_BYTES : TILE_K * pitch);
    (K_MAJOR ? bytes_left : rows_left) -= slices * (K_MAJOR ? K_BYTES : TILE_K);
  }

  __device__ void load(Fragment (&fragments)[FRAGMENTS], u32 stage, int step) const {
#pragma unroll
    for (int i = 0; i < FRAGMENTS; ++i) {
#if IN_TYPE == FP64
      const u32 address = base + stage + (read_offset ^ step * 16) + i * 16 * ROW_BYTES;
      fragments[i] = {load_double(address), load_double(address + 8 * ROW_BYTES)};
#else
      const int across = K_MAJOR ? step : i, down = K_MAJOR ? i : step;
      const u32 address = base + stage + (read_offset ^ across * 32) + down * 16 * ROW_BYTES;
      fragments[i] = load_matrices<!K_MAJOR>(address);
#endif
    }
  }
};

__device__ inline u32 next_stage(u32 stage) {
  return stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
}

using Sums = Scalar[WARP_M / 16][WARP_N / 8][4];

// The output for two neighbouring sums: those in a warp's i-th eight rows and j-th eight columns.
__device__ inline OutPair finished(const Gemm &g, const Sums &sums, Tile own, int i, int j) {
  const Scalar *pair = &sums[i / 2][j][i % 2 * 2];
  return finish(g, own.batch, own.m + 8 * i, own.n + 8 * j, pair[0], pair[1]);
}

// Stores a warp's part of the tile, which starts at `corner`. A lane's pairs of 16-bit values would
// fill half sectors of memory, so those are gathered into whole rows in `staging`, 16 at a time.
__device__ inline void store(const Gemm &g, const Sums &sums, Tile corner, char *staging) {
  const int lane = threadIdx.x % 32;
  const Tile own{corner.batch, corner.m + lane / 4, corner.n + lane % 4 * 2};
  const bool is_staged = sizeof(Out) == 2 && (!RAGGED || corner.n + WARP_N <= g.n);
#pragma unroll
  for (int i = 0; i < WARP_M / 8; ++i) {
#pragma unroll
    for (int j = 0; j < WARP_N / 8; ++j) {
      const OutPair pair = finished(g, sums, own, i, j);
      char *staged = staging + (i % 2 * 8 + lane / 4) * STAGING_PITCH + 16 * j + lane % 4 * 4;
      if (is_staged) {
        *reinterpret_cast<OutPair *>(staged) = pair;
      } else {
        store_pair(g, own.batch, own.m + 8 * i, own.n + 8 * j, pair);
      }
    }
    if (!is_staged || i % 2 == 0) continue;
    __syncwarp();
#pragma unroll
    for (int pass = 0; pass < WARP_N / 16; ++pass) {
      constexpr int CHUNKS = WARP_N / 8;
      const int row = pass * (32 / CHUNKS) + lane / CHUNKS, chunk = lane % CHUNKS;
      const int target_row = corner.m + i / 2 * 16 + row;
      char *target = g.d + output_offset(g, corner.batch, target_row, corner.n + 8 * chunk);
      const uint4 eight = *reinterpret_cast<uint4 *>(staging + row * STAGING_PITCH + 16 * chunk);
      if (!RAGGED || target_row < g.m) *reinterpret_cast<uint4 *>(target) = eight;
    }
    __syncwarp();
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    gemm_mma(const Gemm g, const Split split, u32 launch) {
  extern __shared__ __align__(1024) char shared[];
  const u32 index = shifted(blockIdx.x, gridDim.x, launch);
  const u32 tile_number = index / split.parts(), part = index % split.parts();
  const Tile tile = tile_at<TILE_M, TILE_N>(tile_number, g);
  const int warp = threadIdx.x / 32;
  const int warp_m = warp / WARPS_N * WARP_M, warp_n = warp % WARPS_N * WARP_N;
  Operand<TILE_M, WARP_M, A_K_MAJOR, true> a(g.a, g.pitch_a, g.m, g.k, tile.batch, tile.m, warp_m,
                                             shared_address(shared));
  Operand<TILE_N, WARP_N, B_K_MAJOR, false> b(g.b, g.pitch_b, g.n, g.k, tile.batch, tile.n, warp_n,
                                              shared_address(shared) + TILE_M * K_BYTES);
  const int first = split.first_slice(part, ceil_div(g.k, TILE_K));
  const int slices = split.first_slice(part + 1, ceil_div(g.k, TILE_K)) - first;
  a.skip(first), b.skip(first);

#pragma unroll
  for (int slice = 0; slice < STAGES - 1; ++slice) {
    if (slice < slices) {
      a.request(slice * STAGE_BYTES, 0, 1);
      b.request(slice * STAGE_BYTES, 0, 1);
    }
    commit_copies();
  }
  wait_for_copies<STAGES - 2>();
  __syncthreads();

  Sums sums = {};
  Fragment from_a[2][WARP_M / 16], from_b[2][WARP_N / 16];
  u32 reading = 0, writing = (STAGES - 1) * STAGE_BYTES;
  a.load(from_a[0], reading, 0);
  b.load(from_b[0], reading, 0);

#pragma unroll 1
  for (int left = slices; left > 0; --left) {
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      if (step == STEPS - 1) {
        commit_copies();
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        writing = reading;
        reading = next_stage(reading);
      }
      a.load(from_a[(step + 1) % 2], reading, (step + 1) % STEPS);
      b.load(from_b[(step + 1) % 2], reading, (step + 1) % STEPS);
      if (step < STEPS - 1 && left >= STAGES) {
        a.request(writing, step, STEPS - 1);
        b.request(writing, step, STEPS - 1);
      }
#pragma unroll
      for (int j = 0; j < WARP_N / 8; ++j) {
#pragma unroll
        for (int down = 0; down < WARP_M / 16; ++down) {
          // Alternating direction, so that each instruction shares an operand with the one before.
          const int i = j % 2 ? WARP_M / 16 - 1 - down : down;
          mma(sums[i][j], from_a[step % 2][i], from_b[step % 2][j / 2], j % 2);
        }
      }
    }
  }

  const TileCheck own(g.checks, launch, index, threadIdx.x, THREADS);
  if (SPLIT_K) own.check(sums);  // before other SMs' sums join them
  if (!split.add_up<Scalar>(sums, tile_number, part, threadIdx.x, THREADS)) return;
  // The ring is free: after the loop's last barrier, warps load only fragments that go unused.
  const Tile corner{tile.batch, tile.m + warp_m, tile.n + warp_n};
  store(g, sums, corner, shared + warp * 16 * STAGING_PITCH);
  if (!SPLIT_K) own.check(sums);
}
