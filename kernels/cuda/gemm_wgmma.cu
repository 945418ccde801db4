// GEMM on Hopper's matrix pipe.
//
// Blocks are persistent, and walk the output in TILE_M x TILE_N tiles, or with SPLIT_K in parts of
// them. In each block, one producer thread has TMA fill a ring of STAGES slices of A and B, each
// 128 bytes of K deep, and up to three consumer warpgroups multiply them with wgmma. The blocks of
// a cluster take neighbouring tiles: each fetches a part of the operand that they share, and
// multicasts it. With CLUSTER_K, the cluster has that many blocks for each tile, one for each part.
// An SM stores slowly, so the last HELD_BOXES of a tile's output wait in registers, and leave while
// the next tile is multiplied.
//
// wgmma's M is 64, while its N may be any multiple of 16. With SWAPPED, the host passes B as A and
// A as B, so that it is the output's rows that a tile fits closely.
//
// TMA pads operands with zeros, so any shape takes the same main loop. But a row of padding takes
// it four times as long as one that it loads. So a tile at the edge moves back over its neighbour,
// and both store the same bits; and where an operand is narrower than a tile, so is its box.
#include "cluster_split.cuh"
#include "wgmma_writer.cuh"

constexpr int ROW_BYTES = 128;
constexpr int TILE_K = ROW_BYTES * 8 / IN_BITS;
constexpr int PANEL_BYTES = 64 * ROW_BYTES;  // the part of a slice for 64 rows or columns
constexpr int A_BYTES = TILE_M * ROW_BYTES;
constexpr int B_BYTES = B_K_MAJOR ? TILE_N * ROW_BYTES : ceil_div(TILE_N, 64) * PANEL_BYTES;
constexpr int STAGE_BYTES = A_BYTES + B_BYTES;
constexpr int SLICES_A_BOX = 2;  // multiplied between the stores of held boxes
constexpr int STAGING_BYTES = 4 * CONSUMERS * WARP_STAGING_BYTES;
static_assert(CLUSTER_K == 1 || sizeof(Scalar) * TILE_M * TILE_N <= STAGES * STAGE_BYTES,
              "the partial sums do not fit in the ring");

// A place in the ring. `full` completes when a slice has landed, and `empty` when every warp of the
// blocks that share it has read it.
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

// Where a tile starts that would reach past `extent`, if it may start only at multiples of STEP.
template <int TILE, int STEP>
__device__ inline int moved_inside(int first, int extent) {
  return min(first, ceil_div(max(extent - TILE, 0), STEP) * STEP);
}

// The rows of 128 bytes in one operand's slice that TMA fills. The host sizes the boxes alike.
template <int TILE, bool K_MAJOR, int BLOCKS>
__device__ inline int loaded_rows(int extent) {
  return !K_MAJOR ? 64 * ceil_div(TILE, 64) : BLOCKS == 1 ? min(TILE, extent) : TILE;
}

struct LoadedRows {
  int a, b;

  __device__ LoadedRows(const Gemm &g)
      : a(loaded_rows<TILE_M, A_K_MAJOR, CLUSTER_N>(SWAPPED ? g.n : g.m)),
        b(loaded_rows<TILE_N, B_K_MAJOR, CLUSTER_M>(SWAPPED ? g.m : g.n)) {}

  // The other rows reach no output, but they do reach the checksums.
  __device__ void clear_the_rest(char *ring) const {
    const auto clear = [&](int first_row, int end_row) {
      for (int at = first_row * ROW_BYTES + 16 * threadIdx.x; at < end_row * ROW_BYTES;
           at += 16 * blockDim.x) {
        for (int stage = 0; stage < STAGES; ++stage) {
          *reinterpret_cast<uint4 *>(ring + stage * STAGE_BYTES + at) = {};
        }
      }
    };
    clear(a, TILE_M), clear(TILE_M + b, TILE_M + TILE_N);
    fence_for_copy_engine();
  }
};

// A tile, and the part of K to sum for it.
struct Task {
  Tile tile;
  u32 tile_number, part;
  int first_k, end_k;
};

// Calls `work` with each task of this block.
template <typename Work>
__device__ inline void for_each_task(const Gemm &g, const Split &split, u32 launch, Work work) {
  constexpr int ALONG_M = CLUSTER_M * TILE_M, ALONG_N = CLUSTER_N * TILE_N;
  constexpr int ROWS = SWAPPED ? ALONG_N : ALONG_M, COLUMNS = SWAPPED ? ALONG_M : ALONG_N;
  const u32 tiles = u32(ceil_div(g.m, ROWS)) * ceil_div(g.n, COLUMNS) * g.batch;
  const u32 clusters = gridDim.x / CLUSTER, first = shifted(blockIdx.x / CLUSTER, clusters, launch);
  const u32 slices = ceil_div(g.k, TILE_K);
  const Tile size = oriented({g.batch, g.m, g.n});
  // A box must start on 16 bytes within a row in memory.
  constexpr int STEP_M = A_K_MAJOR && !SWAPPED ? 1 : 8, STEP_N = B_K_MAJOR && SWAPPED ? 1 : 8;
  for (u32 index = first; index < tiles * split.parts() / CLUSTER_K; index += clusters) {
    // Neighbouring blocks take the same part of K, and so load some of the same rows.
    const u32 first_part = SPLIT_K && CLUSTER_K == 1 ? index / tiles : 0;
    const u32 part = first_part + part_in_cluster(), number = index - first_part * tiles;
    Tile tile = oriented(tile_at<ROWS, COLUMNS>(number, g));
    tile.m = moved_inside<TILE_M, STEP_M>(tile.m + cluster_rank() % CLUSTER_M * TILE_M, size.m);
    tile.n = moved_inside<TILE_N, STEP_N>(tile.n + cluster_rank() % CLUSTER_N * TILE_N, size.n);
    const Task task{tile, number * CLUSTER_TILES + tile_in_cluster(), part,
                    split.first_slice(part, slices) * TILE_K,
                    split.first_slice(part + 1, slices) * TILE_K};
    if (index == first) await_previous_launch();  // nothing before this touches global memory
    work(task);
  }
}

// Loads this block's share of one operand's slice, which BLOCKS blocks need.
template <int EXTENT, bool K_MAJOR, int BLOCKS>
__device__ inline void load_slice(u32 target, const TensorMap &map, int first, int k, int batch,
                                  Barrier landed) {
  const int share = cluster_rank() % BLOCKS;
  const u16 ranks = ((1 << BLOCKS) - 1) << first_rank();
  if constexpr (K_MAJOR) {
    const int skip = share * (EXTENT / BLOCKS);
    load_box<BLOCKS>(target + skip * ROW_BYTES, map, k, first + skip, batch, landed, ranks);
  } else {
    const int skip = share * (TILE_K / BLOCKS);
#pragma unroll
    for (int panel = 0; panel < ceil_div(EXTENT, 64); ++panel) {
      load_box<BLOCKS>(target + panel * PANEL_BYTES + skip * ROW_BYTES, map, first + 64 * panel,
                       k + skip, batch, landed, ranks);
    }
  }
}

__device__ inline void produce(const Gemm &g, const Split &split, u32 launch, const TensorMap &a,
                               const TensorMap &b, Ring ring) {
  const LoadedRows rows(g);
  for_each_task(g, split, launch, [&](Task task) {
    const Tile tile = task.tile;
    for (int k = task.first_k; k < task.end_k; k += TILE_K, ring.advance()) {
      ring.empty().wait(ring.parity ^ 1);
      const Barrier full = ring.full();
      full.arrive_expecting((rows.a + rows.b) * ROW_BYTES);
      load_slice<TILE_M, A_K_MAJOR, CLUSTER_N>(ring.slice(), a, tile.m, k, tile.batch, full);
      load_slice<TILE_N, B_K_MAJOR, CLUSTER_M>(ring.slice() + A_BYTES, b, tile.n, k, tile.batch,
                                               full);
    }
  });
}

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

__device__ inline void consume(const Gemm &g, const Split &split, u32 launch, const TensorMap &d,
                               Ring ring, char *shared) {
  // Broadcast, so that the compiler keeps the descriptors in uniform registers.
  const int warp = from_first_lane(threadIdx.x / 32 - 4), lane = threadIdx.x % 32;
  const int consumer = warp / 4;
  const u32 thread = threadIdx.x - 128, threads = 128 * CONSUMERS;
  char *staging = shared + STAGES * STAGE_BYTES + warp * WARP_STAGING_BYTES;
  Writer writer{g, d, staging, consumer * PANELS * 64 + warp % 4 * 16};
  const auto release = [&](Barrier empty) {
    if (lane < CLUSTER_TILES) empty.arrive_in(first_rank() + lane);
  };
  // Edges, C and partial sums take the registers that holding would need.
  constexpr int MOST_HELD = RAGGED || USE_C || SPLIT_K ? 0 : HELD_BOXES * (16 * 128 / Box::BYTES);
  constexpr int HELD = MOST_HELD < Writer::BOXES ? MOST_HELD : Writer::BOXES;
  constexpr int PROMPT = Writer::BOXES - HELD;
  Sums sums;
  Box held[HELD ? HELD : 1];
  Tile held_tile{-1};

  for_each_task(g, split, launch, [&](Task task) {
    const Tile tile = task.tile;
    const TileCheck own(g.checks, launch, task.tile_number * split.parts() + task.part, thread,
                        threads);
    int k = task.first_k + TILE_K;
    const auto multiply_next = [&] {
      const Barrier previous = ring.empty();
      ring.advance();
      multiply_slice(sums, ring, consumer, false);
      wgmma_wait<1>();
      release(previous);
      k += TILE_K;
    };
    multiply_slice(sums, ring, consumer, true);
#pragma unroll
    for (int i = 0; i < HELD; ++i) {
#pragma unroll 1
      for (int j = 0; j < SLICES_A_BOX && k < task.end_k; ++j) multiply_next();
      if (held_tile.batch >= 0) writer.store(held[i], held_tile, PROMPT + i);
    }
#pragma unroll 1
    while (k < task.end_k) multiply_next();
    wgmma_wait<0>();
    release(ring.empty());
    ring.advance();

#pragma unroll
    for (int panel = 0; panel < PANELS; ++panel) pin(sums[panel]);
    // The check runs while TMA empties the first buffers, but before other SMs' sums join these.
    constexpr int EARLY = SPLIT_K ? 0 : PROMPT < Writer::BUFFERS ? PROMPT : Writer::BUFFERS;
#pragma unroll
    for (int i = 0; i < EARLY; ++i) writer.store(writer.finished(sums, tile, i), tile, i);
    own.check(sums);
    const bool stores =
        CLUSTER_K > 1 ? add_up_in_cluster<Scalar>(sums, shared, thread, threads)
                      : split.add_up<Scalar>(sums, task.tile_number, task.part, thread, threads);
    if (!stores) return;
#pragma unroll
    for (int i = EARLY; i < PROMPT; ++i) writer.store(writer.finished(sums, tile, i), tile, i);
#pragma unroll
    for (int i = 0; i < HELD; ++i) held[i] = writer.finished(sums, tile, PROMPT + i);
    held_tile = tile;
  });

#pragma unroll
  for (int i = 0; i < HELD; ++i) writer.store(held[i], held_tile, PROMPT + i);
  if (lane == 0) wait_for_stores<0>();
}

extern "C" __global__ void __launch_bounds__(128 * (1 + CONSUMERS), 1)
#if CLUSTER_M * CLUSTER_N * CLUSTER_K > 1
    __cluster_dims__(CLUSTER, 1, 1)
#endif
        gemm_wgmma(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                   const __grid_constant__ TensorMap d, const Gemm g, const Split split,
                   u32 launch) {
  extern __shared__ __align__(1024) char shared[];
  const Ring ring{shared_address(shared)};
  if (threadIdx.x < STAGES) {
    const Ring own{ring.base, threadIdx.x};
    own.full().init(1);
    own.empty().init(4 * CONSUMERS * CLUSTER_TILES);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  if (threadIdx.x == 32) prefetch(a), prefetch(b), prefetch(d);
  LoadedRows(g).clear_the_rest(shared);
  __syncthreads();
  if (CLUSTER_TILES > 1) cluster_sync();

  // With several consumers, the producer's warpgroup hands most of its registers to them. A
  // thread of each warpgroup may have 512 in all.
  constexpr int KEPT = SPLIT_K || CONSUMERS == 3 ? 56 : 40;
  constexpr int TAKEN = (512 - KEPT) / CONSUMERS / 8 * 8;
  if (threadIdx.x < 128) {
    if (CONSUMERS > 1) give_up_registers<KEPT>();
    if (threadIdx.x == 0) produce(g, split, launch, a, b, ring);
    if (CLUSTER_K > 1) cluster_sync_memory();
    if (CLUSTER > 1) cluster_sync();  // a block must outlive its neighbours' arrivals and reads
  } else {
    if constexpr (CONSUMERS > 1) take_registers<TAKEN>();
    consume(g, split, launch, d, ring, shared);
    if (CLUSTER > 1) cluster_sync();
  }
}
