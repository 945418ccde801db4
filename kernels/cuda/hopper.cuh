// PTX for Hopper's barriers, thread-block clusters and tensor copy engine (TMA).
#pragma once
#include "types.cuh"

struct alignas(64) TensorMap {
  u64 opaque[16];
};

__device__ inline void prefetch(const TensorMap &map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

__device__ inline u32 cluster_rank() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// It orders no accesses to memory, and so does not wait for them.
__device__ inline void cluster_sync() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// After it, each thread of the cluster sees what the others wrote before it.
__device__ inline void cluster_sync_memory() {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}

// The counterpart of a place in shared memory, in the given block of the cluster.
template <typename T>
__device__ inline const T *in_block(u32 rank, const T *own) {
  const T *remote;
  asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(own), "r"(rank));
  return remote;
}

// A barrier for so many of a block's threads.
__device__ inline void sync_threads(u32 count) {
  asm volatile("bar.sync 1, %0;" ::"r"(count) : "memory");
}

// Waits until the launch before this one has ended, and then lets the next one set itself up.
__device__ inline void await_previous_launch() {
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
}

// Each thread of a warpgroup has COUNT registers from here on.
template <int COUNT>
__device__ inline void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
__device__ inline void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// An mbarrier, by its address in shared memory.
struct Barrier {
  u32 address;

  __device__ void init(u32 arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }

  __device__ void arrive_expecting(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  // Arrives at this barrier's counterpart in the given block of the cluster.
  __device__ void arrive_in(u32 rank) const {
    asm volatile(
        "{ .reg .b32 remote;"
        "  mapa.shared::cluster.u32 remote, %0, %1;"
        "  mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(address),
        "r"(rank)
        : "memory");
  }

  // Traps after 2^34 cycles, about ten seconds: a lost arrival fails the case and frees the card.
  __device__ void wait(u32 parity) const {
    asm volatile(
        "{ .reg .pred done, in_time; .reg .u64 start, waited;\n"
        "  mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "  @done bra.uni DONE;\n"
        "  mov.u64 start, %%clock64;\n"
        "AGAIN:\n"
        "  mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "  @done bra.uni DONE;\n"
        "  mov.u64 waited, %%clock64;\n"
        "  sub.u64 waited, waited, start;\n"
        "  setp.lt.u64 in_time, waited, 0x400000000;\n"
        "  @in_time bra.uni AGAIN;\n"
        "  trap;\n"
        "DONE: }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// Makes this thread's writes to shared memory visible to the copy engine.
__device__ inline void fence_for_copy_engine() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Stores two 8 x 8 matrices of 16-bit values, as a warp holds them after wgmma. Each of the first
// 16 lanes gives the address of a row.
template <bool TRANSPOSED>
__device__ inline void store_matrices(u32 row, const void *pairs) {
  const u32 *words = static_cast<const u32 *>(pairs);
  if constexpr (TRANSPOSED) {
    asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(row),
                 "r"(words[0]), "r"(words[1])
                 : "memory");
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(row),
                 "r"(words[0]), "r"(words[1])
                 : "memory");
  }
}

// Copies the box at (x, y, z) to shared memory, and unless BLOCKS is 1, to that of each block
// whose rank has a bit in `ranks`. What lies outside the tensor arrives as zeros.
template <int BLOCKS>
__device__ inline void load_box(u32 target, const TensorMap &map, int x, int y, int z,
                                Barrier landed, u16 ranks) {
  if constexpr (BLOCKS == 1) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(target),
        "l"(&map), "r"(x), "r"(y), "r"(z), "r"(landed.address)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(target),
        "l"(&map), "r"(x), "r"(y), "r"(z), "r"(landed.address), "h"(ranks)
        : "memory");
  }
}

// Copies a box from shared memory to (x, y, z). What lies outside the tensor is dropped.
template <bool EVICT_FIRST>
__device__ inline void store_box(const TensorMap &map, int x, int y, int z, u32 source) {
  if constexpr (EVICT_FIRST) {
    u64 policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint"
        " [%0, {%1, %2, %3}], [%4], %5;" ::"l"(&map),
        "r"(x), "r"(y), "r"(z), "r"(source), "l"(policy)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group"
        " [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
        "r"(x), "r"(y), "r"(z), "r"(source)
        : "memory");
  }
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Waits until at most PENDING of this thread's stores have yet to read their source.
template <int PENDING>
__device__ inline void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}
