// How the blocks of one cluster share a tile, each summing a part of K.
//
// Each leaves its partial sums in its own shared memory, which the others can read. That spares
// the trips to L2 that split_k.cuh makes. The warps' rows are dealt out among the blocks, and each
// block adds up its own in the order of the parts.
#pragma once
#include "hopper.cuh"
#include "split_k.cuh"

// Consecutive ranks take the cluster's tiles, and the same part of K.
constexpr int CLUSTER_TILES = CLUSTER_M * CLUSTER_N, CLUSTER = CLUSTER_TILES * CLUSTER_K;

__device__ inline u32 part_in_cluster() {
  return CLUSTER_K > 1 ? cluster_rank() / CLUSTER_TILES : 0;
}

// The rank of the first block that has this block's part of K.
__device__ inline u32 first_rank() { return part_in_cluster() * CLUSTER_TILES; }
__device__ inline u32 tile_in_cluster() { return cluster_rank() - first_rank(); }

// Whether this warp is the one to store its rows. If so, `sums` have become those of all parts.
// They overwrite `ring`, so a block has only one task. Its other threads must call
// `cluster_sync_memory` too.
template <typename Scalar, typename Sums>
__device__ inline bool add_up_in_cluster(Sums &sums, char *ring, u32 thread, u32 threads) {
  using Partial = PartialSums<Scalar, Sums>;
  auto *own = reinterpret_cast<typename Partial::Four *>(ring);
  sync_threads(threads);  // another warp may still be reading the last slice
  Partial::write(sums, [&](int i) { return own + (i * threads + thread); });
  cluster_sync_memory();
  if (thread / 32 % CLUSTER_K != part_in_cluster()) return false;
  Partial::add(sums, CLUSTER_K, [&](u32 part, int i) {
    return in_block(part * CLUSTER_TILES + tile_in_cluster(), own) + (i * threads + thread);
  });
  return true;
}
