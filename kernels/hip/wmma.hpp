// gfx12's matrix instructions, for waves of 32.
#pragma once
#include "types.hpp"

// Chosen by architecture, since __has_builtin is true even for builtins that the target lacks.
#ifndef __GFX12__
#error "these WMMA instructions exist on gfx12 alone"
#endif

// What a lane gives an instruction: a chunk of a 16-bit type, or half a chunk of a narrower one.
#if IN_TYPE == FP16
using Fragment = Vector<_Float16, 8>;
#elif IN_TYPE == BF16
using Fragment = Vector<short, 8>;
#else
using Fragment = Vector<int, 2>;
#endif

constexpr int PARTS = sizeof(Chunk) / sizeof(Fragment);

__device__ inline Fragment fragment(Chunk chunk, int part) {
#if IN_BITS == 16
  return __builtin_bit_cast(Fragment, chunk);
#else
  return __builtin_bit_cast(Fragment, part ? chunk.hi : chunk.lo);
#endif
}

// A lane's share of a 16 x 16 product: column lane % 16, and the eight rows from lane / 16 * 8.
using Sums = Vector<Scalar, 8>;

// sums + a * transposed(b). Lanes i and i + 16 hold row i of each. Where in K an element falls does
// not matter, as it falls alike for both.
__device__ inline Sums wmma(Fragment a, Fragment b, Sums sums) {
  [[maybe_unused]] constexpr bool SIGNED = true, CLAMP = false;
#if IN_TYPE == FP16
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, sums);
#elif IN_TYPE == BF16
  return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, sums);
#elif IN_TYPE == FP8_E4M3  // gfx12's fp8 and bf8 are the OCP encodings
  return __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12(a, b, sums);
#elif IN_TYPE == FP8_E5M2
  return __builtin_amdgcn_wmma_f32_16x16x16_bf8_bf8_w32_gfx12(a, b, sums);
#elif IN_TYPE == INT8
  return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(SIGNED, a, SIGNED, b, sums, CLAMP);
#elif IN_TYPE == INT4
  return __builtin_amdgcn_wmma_i32_16x16x32_iu4_w32_gfx12(SIGNED, a, SIGNED, b, sums, CLAMP);
#endif
}
