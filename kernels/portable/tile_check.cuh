// How every launch of a GEMM checks itself.
//
// Launch 0 records a checksum of each thread's sums in each tile, and later launches compare theirs
// with it. Kernels shift their tiles by the launch's number, so a tile meets every SM in turn.
// agent/backends/tile_checks.py reads the logs.
#pragma once
#include "checksum.cuh"

struct TileLog {
  Mismatches mismatches;
  u32 recording_unit, mismatching_unit;
};

struct Totals {
  Mismatches mismatches;
  u32 number_offset;  // a graph repeats its launches' numbers, and adding this tells them apart
  u32 unused;
};

struct Checks {
  Totals *totals;  // followed by a log for each tile
  u32 *checksums;
};

// CHAINS checksums are taken side by side, to hide their latency.
template <int CHAINS, typename Sums>
__device__ inline u32 checksum_of(const Sums &sums) {
  constexpr int WORDS = sizeof(Sums) / 4;
  u32 words[WORDS];
  copy_bits(words, sums);
  Checksum chains[CHAINS], all;
#pragma unroll
  for (int i = 0; i < WORDS; ++i) chains[i % CHAINS].add(words[i]);
#pragma unroll
  for (const Checksum &chain : chains) all.add(chain.value);
  return all.value;
}

// One thread's check of one tile. Making it starts a load, which `check` awaits.
struct TileCheck {
  u32 *slot;
  Totals *totals;
  u32 launch, tile, recorded;

  __device__ TileCheck(const Checks &checks, u32 launch, u32 tile, u32 thread, u32 threads)
      : slot(checks.checksums + u64(tile) * threads + thread),
        totals(checks.totals),
        launch(launch),
        tile(tile),
        recorded(*slot) {}

  template <int CHAINS = 4, typename Sums>
  __device__ void check(const Sums &sums) const {
    const u32 checksum = checksum_of<CHAINS>(sums);
    TileLog &log = reinterpret_cast<TileLog *>(totals + 1)[tile];
    if (launch == 0) {
      *slot = checksum;
      log.recording_unit = unit_id();
    } else if (checksum != recorded) {
      const u32 number = launch + totals->number_offset;
      log.mismatching_unit = unit_id();
      log.mismatches.count(number);
      totals->mismatches.count(number);
    }
  }
};

// The place that block or cluster `index`, of `count`, takes in this launch.
__device__ inline u32 shifted(u32 index, u32 count, u32 launch) {
  const u32 place = index + launch % count;
  return place < count ? place : place - count;
}
