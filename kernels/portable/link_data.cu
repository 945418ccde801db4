// Writes the data of a link test or, given a log, checks every word of what arrived.
//
// A word is a one-to-one function of its index, and also of its key. So no two words of a buffer
// are equal, and a word that is left over from another launch or sender is never right. A buffer
// may be in shares, each from the next key, and a word may be the sum of several keys' words.
// A thread takes four words.
#include "unit.cuh"

struct alignas(16) Words {
  u32 at[4];
};

struct Log {
  u64 wrong_words, wrong_bits;
  u32 index, key, found, expected;  // of the first wrong word to be seen
};

__device__ inline u32 mix(u32 x) {
  x = (x ^ x >> 16) * 0x7FEB352Du;
  x = (x ^ x >> 15) * 0x846CA68Bu;
  return x ^ x >> 16;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    link_data(Words *buffer, Log *log, u32 key, u32 first, u32 blocks_a_share, u32 addends,
              u32 is_float) {
  const u32 place = blockIdx.x * THREADS + threadIdx.x;
  const u32 share = blockIdx.x / blocks_a_share;
  const u32 index = first + 4 * (place - share * blocks_a_share * THREADS);

  Words expected = {};
#pragma unroll 1
  for (u32 addend = 0; addend < addends; ++addend) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      // Floats are whole numbers so small that their sum is exact in any order.
      expected.at[i] += mix(mix(index + i) + key + share + addend) >> (is_float ? FLOAT_SHIFT : 0);
    }
  }
  if (is_float) {
#pragma unroll
    for (u32 &word : expected.at) copy_bits(word, float(word));
  }
  if (!log) {
    buffer[place] = expected;
    return;
  }

  const Words found = buffer[place];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (found.at[i] == expected.at[i]) continue;
    atomicOr(&log->wrong_bits, u64(found.at[i] ^ expected.at[i]));
    if (atomicAdd(&log->wrong_words, 1ull) == 0) {
      log->index = 4 * place + i;
      log->key = key;
      log->found = found.at[i];
      log->expected = expected.at[i];
    }
  }
}
