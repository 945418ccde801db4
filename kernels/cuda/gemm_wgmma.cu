// GEMM on Hopper's matrix pipe.
//
// Blocks are persistent, and walk the output in TILE_M x TILE_N tiles. In each, one producer thread
// has TMA fill a ring of STAGES slices of A and B, each 128 bytes of K deep, and CONSUMERS
// warpgroups multiply them with wgmma. The two blocks of a cluster take neighbouring tiles: each
// fetches half of the operand that they share, and multicasts it. Every warp sends its rows of the
// result through a swizzled staging area, from which TMA stores them while the next tile begins.
// TMA pads and clips at the edges, so any shape takes the same path.
#include "gemm.cuh"
#include "hopper.cuh"
#include "wgmma.cuh"

constexpr int ROW_BYTES = 128;
constexpr int TILE_K = ROW_BYTES * 8 / IN_BITS;
constexpr int PANEL_BYTES = 64 * ROW_BYTES;  // 64 rows of the output's worth of one slice
constexpr int A_BYTES = TILE_M * ROW_BYTES;
constexpr int STAGE_BYTES = (TILE_M + TILE_N) * ROW_BYTES;
constexpr int PANELS = TILE_M / 64 / CONSUMERS;  // of A, for each consumer
constexpr int CLUSTER = CLUSTER_M * CLUSTER_N;
constexpr int BOX_BYTES = 16 * ROW_BYTES;  // what a warp stores at a time
constexpr int BOX_COLUMNS = ROW_BYTES / sizeof(Out);
constexpr int STAGING_BYTES = 4 * CONSUMERS * STORE_BUFFERS * BOX_BYTES;

// A place in the ring. `full` completes when a slice has landed, and `empty` when every warp of the
// cluster has read it.
struct Ring {
  u32 base, stage = 0, parity = 0;

  __device__ u32 slice() const { return base + stage * STAGE_BYTES; }
  __device__ u32 barriers() const { return base + STAGES * STAGE_BYTES + STAGING_BYTES; }
  __device__ Barrier full() const { return {barriers() + 8 * stage}; }
  __device__ Barrier empty() const { return {barriers() + 8 * (STAGES + stage)}; }
  __device__ void advance() {
    if (++stage == STAGES) stage = 0, parity ^= 1;
  }
};

// Calls `work` with each tile of this block.
template <typename Work>
__device__ inline void for_each_tile(const Gemm &g, Work work) {
  constexpr int ROWS = CLUSTER_M * TILE_M, COLUMNS = CLUSTER_N * TILE_N;
  const u32 count = u32(ceil_div(g.m, ROWS)) * ceil_div(g.n, COLUMNS) * g.batch;
  for (u32 index = blockIdx.x / CLUSTER; index < count; index += gridDim.x / CLUSTER) {
    Tile tile = tile_at<ROWS, COLUMNS>(index, g);
    tile.m += cluster_rank() % CLUSTER_M * TILE_M;
    tile.n += cluster_rank() % CLUSTER_N * TILE_N;
    work(tile);
  }
}

// Loads this block's share of one operand's slice, which BLOCKS blocks need.
template <int EXTENT, bool K_MAJOR, int BLOCKS>
__device__ inline void load_slice(u32 target, const TensorMap &map, int first, int k, int batch,
                                  Barrier landed) {
  const int share = cluster_rank() % BLOCKS;
  if constexpr (K_MAJOR) {
    const int skip = share * (EXTENT / BLOCKS);
    load_box<BLOCKS>(target + skip * ROW_BYTES, map, k, first + skip, batch, landed);
  } else {
    const int skip = share * (TILE_K / BLOCKS);
#pragma unroll
    for (int panel = 0; panel < EXTENT / 64; ++panel) {
      load_box<BLOCKS>(target + panel * PANEL_BYTES + skip * ROW_BYTES, map, first + 64 * panel,
                       k + skip, batch, landed);
    }
  }
}

__device__ inline void produce(const Gemm &g, const TensorMap &a, const TensorMap &b, Ring ring) {
  for_each_tile(g, [&](Tile tile) {
    for (int k = 0; k < g.k; k += TILE_K, ring.advance()) {
      ring.empty().wait(ring.parity ^ 1);
      const Barrier full = ring.full();
      full.arrive_expecting(STAGE_BYTES);
      load_slice<TILE_M, A_K_MAJOR, CLUSTER_N>(ring.slice(), a, tile.m, k, tile.batch, full);
      load_slice<TILE_N, B_K_MAJOR, CLUSTER_M>(ring.slice() + A_BYTES, b, tile.n, k, tile.batch,
                                               full);
    }
  });
}

using Sums = Scalar[PANELS][WGMMA_SUMS];

// Starts the products of the ring's current slice.
__device__ inline void multiply_slice(Sums &sums, const Ring &ring, int consumer, bool is_first) {
  // How far 32 bytes of K move a descriptor, which counts in 16 bytes: along a row, or 16 rows on.
  constexpr int A_STEP = A_K_MAJOR ? 2 : ROW_BYTES, B_STEP = B_K_MAJOR ? 2 : ROW_BYTES;
  const u64 a = descriptor(ring.slice() + consumer * PANELS * PANEL_BYTES);
  const u64 b = descriptor(ring.slice() + A_BYTES);
  ring.full().wait(ring.parity);
  wgmma_begin();
#pragma unroll
  for (int step = 0; step < ROW_BYTES / 32; ++step) {
#pragma unroll
    for (int panel = 0; panel < PANELS; ++panel) {
      wgmma(sums[panel], a + panel * (PANEL_BYTES / 16) + step * A_STEP, b + step * B_STEP,
            step > 0 || !is_first);
    }
  }
  wgmma_commit();
}

// Stores a warp's 16 rows of one panel. `boxes` counts its stores, to take the buffers in turn.
__device__ inline void store_rows(const Gemm &g, const TensorMap &d, Tile rows,
                                  const Scalar (&sums)[WGMMA_SUMS], char *staging, u32 &boxes) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int first = 0; first < TILE_N; first += BOX_COLUMNS) {
    char *box = staging + boxes++ % STORE_BUFFERS * BOX_BYTES;
    if (lane == 0) wait_for_stores<STORE_BUFFERS - 1>();
    __syncwarp();
#pragma unroll
    for (int pair = 0; pair < BOX_COLUMNS / 4; ++pair) {
      const int row = lane / 4 + pair % 2 * 8, column = pair / 2 * 8 + lane % 4 * 2;
      const int sum = first / 2 + 2 * pair;
      const int swizzled = row * ROW_BYTES + (column * sizeof(Out) ^ row % 8 * 16);
      *reinterpret_cast<OutPair *>(box + swizzled) =
          finish(g, rows.batch, rows.m + row, rows.n + first + column, sums[sum], sums[sum + 1]);
    }
    fence_for_copy_engine();
    __syncwarp();
    if (lane == 0) store_box(d, rows.n + first, rows.m, rows.batch, shared_address(box));
  }
}

__device__ inline void consume(const Gemm &g, const TensorMap &d, Ring ring, char *staging) {
  // Broadcast, so that the compiler keeps the descriptors in uniform registers.
  const int warp = __shfl_sync(~0u, threadIdx.x / 32 - 4, 0), lane = threadIdx.x % 32;
  const int consumer = warp / 4;
  staging += warp * STORE_BUFFERS * BOX_BYTES;
  u32 boxes = 0;
  Sums sums;
  for_each_tile(g, [&](Tile tile) {
    multiply_slice(sums, ring, consumer, true);
    for (int k = TILE_K; k < g.k; k += TILE_K) {
      const Barrier previous = ring.empty();
      ring.advance();
      multiply_slice(sums, ring, consumer, false);
      wgmma_wait<1>();
      if (lane < CLUSTER) previous.arrive_in(lane);
    }
    wgmma_wait<0>();
    if (lane < CLUSTER) ring.empty().arrive_in(lane);
    ring.advance();
#pragma unroll
    for (int panel = 0; panel < PANELS; ++panel) {
      const int row = tile.m + (consumer * PANELS + panel) * 64 + warp % 4 * 16;
      pin(sums[panel]);
      store_rows(g, d, {tile.batch, row, tile.n}, sums[panel], staging, boxes);
    }
  });
  if (lane == 0) wait_for_stores<0>();
}

extern "C" __global__ void __launch_bounds__(128 * (1 + CONSUMERS), 1)
    __cluster_dims__(CLUSTER, 1, 1)
        gemm_wgmma(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                   const __grid_constant__ TensorMap d, const Gemm g) {
  extern __shared__ __align__(1024) char shared[];
  const Ring ring{shared_address(shared)};
  if (threadIdx.x < STAGES) {
    const Ring own{ring.base, threadIdx.x};
    own.full().init(1);
    own.empty().init(4 * CONSUMERS * CLUSTER);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  cluster_sync();

  // The producer's warpgroup hands most of its registers to the consumers.
  if (threadIdx.x < 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(CONSUMERS == 2 ? 40 : 32));
    if (threadIdx.x == 0) produce(g, a, b, ring);
    cluster_sync();  // a block must outlive its neighbour's arrivals at its barriers
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMERS == 2 ? 232 : 160));
    consume(g, d, ring, shared + STAGES * STAGE_BYTES);
    cluster_sync();
  }
}
