// What the portable sources need of either vendor.
#pragma once

using u32 = unsigned int;
using u64 = unsigned long long;

// The SM or CU that runs this thread, as a number under 4,096. AMD's numbers have gaps: in
// hexadecimal, their digits are the die, the shader engine and array, and the CU or WGP.
#ifdef __HIP__
template <int REGISTER, int FIRST_BIT, int BITS>
__device__ inline u32 hardware_field() {
  return __builtin_amdgcn_s_getreg((BITS - 1) << 11 | FIRST_BIT << 6 | REGISTER);
}

__device__ inline u32 unit_id() {
  constexpr int CDNA_PLACE = 4, DIE = 20, RDNA_PLACE = 23;  // HW_ID, XCC_ID and HW_ID1
#if defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
  return hardware_field<DIE, 0, 4>() << 8 | hardware_field<CDNA_PLACE, 8, 7>();
#elif defined(__GFX9__)
  return hardware_field<CDNA_PLACE, 8, 8>();
#else
  const u32 id = hardware_field<RDNA_PLACE, 0, 32>();
#if defined(__GFX12__)
  constexpr int GET_ENGINE = 0x87;  // RTN_GET_SE_HW_ID, since gfx12's HW_ID1 lacks the engine
  const u32 engine = __builtin_amdgcn_s_sendmsg_rtn(GET_ENGINE) & 15;
#else
  const u32 engine = id >> 18 & 7;
#endif
  return engine << 5 | (id >> 16 & 1) << 4 | (id >> 10 & 15);
#endif
}

// What the lane at this one's number xor `mask` holds. `mask` is under 32.
__device__ inline u32 exchange(u32 value, int mask) { return __shfl_xor(value, mask, 32); }
__device__ inline u32 from_first_lane(u32 value) { return __builtin_amdgcn_readfirstlane(value); }

// Orders the accesses of all the warp's lanes before it against those after, for the whole device.
__device__ inline void fence_warp_and_device() {
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent");
}

// HIP's own memcpy is a loop, and would move registers to scratch memory.
template <typename Target, typename Source>
__device__ inline void copy_bits(Target &target, const Source &source) {
  __builtin_memcpy(&target, &source, sizeof(Target));
}
#else
__device__ inline u32 unit_id() {
  u32 id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

__device__ inline u32 exchange(u32 value, int mask) { return __shfl_xor_sync(~0u, value, mask); }
__device__ inline u32 from_first_lane(u32 value) { return __shfl_sync(~0u, value, 0); }

__device__ inline void fence_warp_and_device() {
  __syncwarp();
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
  __syncwarp();
}

template <typename Target, typename Source>
__device__ inline void copy_bits(Target &target, const Source &source) {
  memcpy(&target, &source, sizeof(Target));
}
#endif
