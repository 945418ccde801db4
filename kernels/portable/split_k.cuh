// How several blocks share one tile, each summing a part of K.
//
// Each warp leaves its partial sums in global memory. The last to arrive adds them up in the order
// of the parts, so equal inputs give equal bits whichever warp that is, and no block waits.
#pragma once
#include "unit.cuh"

// A thread's sums move four at a time. `place` says where in memory each four lies.
template <typename Scalar, typename Sums>
struct PartialSums {
  struct alignas(4 * sizeof(Scalar)) Four {
    Scalar values[4];
  };
  static constexpr int FOURS = sizeof(Sums) / sizeof(Four);

  template <typename Place>
  __device__ static void write(const Sums &sums, Place place) {
    Four own[FOURS];
    copy_bits(own, sums);
#pragma unroll
    for (int i = 0; i < FOURS; ++i) *place(i) = own[i];
  }

  template <typename Place>
  __device__ static void add(Sums &sums, u32 parts, Place place) {
    Four total[FOURS];
#pragma unroll
    for (Four &four : total) four = {};
    // Loads of several parts are in flight together, where there are registers for them.
    constexpr int PARTS_AT_ONCE = FOURS <= 4 ? 4 : FOURS <= 8 ? 2 : 1;
#pragma unroll PARTS_AT_ONCE
    for (u32 part = 0; part < parts; ++part) {
#pragma unroll
      for (int i = 0; i < FOURS; ++i) {
        const Four more = *place(part, i);
#pragma unroll
        for (int j = 0; j < 4; ++j) total[i].values[j] += more.values[j];
      }
    }
    copy_bits(sums, total);
  }
};

struct Split {
  u32 *arrivals;  // for each warp of each tile; 0 between launches
  char *partial_sums;
  u32 most_parts;

  __device__ u32 parts() const { return SPLIT_K ? most_parts : 1; }

  // Where a part starts, and so where the one before ends.
  __device__ int first_slice(u32 part, u32 slices) const {
    return slices / parts() * part + min(part, slices % parts());
  }

  // Whether this warp is the one to store the tile. If so, `sums` have become those of all parts.
  template <typename Scalar, typename Sums>
  __device__ bool add_up(Sums &sums, u32 tile, u32 part, u32 thread, u32 threads) const {
    if (!SPLIT_K) return true;
    using Partial = PartialSums<Scalar, Sums>;
    auto *all = reinterpret_cast<typename Partial::Four *>(partial_sums);
    all += u64(tile) * parts() * Partial::FOURS * threads;
    const auto place = [=](u32 of_part, int i) {
      return all + ((of_part * Partial::FOURS + i) * threads + thread);
    };
    Partial::write(sums, [=](int i) { return place(part, i); });
    if (!arrives_last(arrivals + (u64(tile) * threads + thread) / 32, parts())) return false;
    Partial::add(sums, parts(), place);
    return true;
  }

  // Counts this warp in. The last of `warps` then sees all that the others wrote before they came.
  // A wave of 64 lanes has two counts, of which only the first is read.
  __device__ static bool arrives_last(u32 *count, u32 warps) {
    u32 arrived = 0;
    fence_warp_and_device();
    if (threadIdx.x % 32 == 0) arrived = atomicAdd(count, 1u) + 1;
    if (from_first_lane(arrived) < warps) return false;
    fence_warp_and_device();
    if (threadIdx.x % 32 == 0) *count = 0;
    return true;
  }
};
